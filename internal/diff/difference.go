package diff

import (
	"cmp"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Class says in what two sides differ.
type Class string

const (
	// Match is which requests they see.
	Match Class = "match"
	// Data is what else they read.
	Data Class = "data"
	// Decision is what they conclude from the same request and data.
	Decision Class = "decision"
	// Action is what they do about it.
	Action Class = "action"
	// Evidence is what they leave on record.
	Evidence Class = "evidence"
)

// Direction says how the new side compares with the old.
type Direction string

// A difference that is neither, such as another message, counts as weaker: something that was there is gone.
const (
	Weaker   Direction = "weaker"
	Stricter Direction = "stricter"
)

// Ability names a difference that shows in the policies themselves and needs no witness.
type Ability string

// The abilities.
const (
	Counterpart      Ability = "counterpart"
	Inventory        Ability = "inventory"
	ExternalData     Ability = "external-data"
	Scans            Ability = "scans"
	AuditAnnotations Ability = "audit-annotations"
	Autogen          Ability = "autogen"
	Exceptions       Ability = "exceptions"
	Enforcement      Ability = "action"
	FailurePolicy    Ability = "failure-policy"
)

// Difference is one cause for which two sides differ. Scripts rely on its JSON keys.
type Difference struct {
	PolicyID  string    `json:"policyId"`
	Class     Class     `json:"difference"`
	Direction Direction `json:"direction"`
	Old       Answer    `json:"old,omitzero"`
	New       Answer    `json:"new,omitzero"`
	// Witness is nil for a difference of Ability.
	*Witness
	Ability Ability `json:"ability,omitempty"`
	Summary string  `json:"summary"`
	// Controllers are the kinds that [Autogen] has lost.
	Controllers []string `json:"-"`
}

// Witness is the smallest request that was found to show a difference.
type Witness struct {
	Operation   policy.Operation           `json:"operation"`
	SubResource string                     `json:"subResource,omitempty"`
	Object      doc.Object                 `json:"witness"`
	OldObject   doc.Object                 `json:"oldObject,omitempty"`
	User        *authenticationv1.UserInfo `json:"user,omitempty"`
	// Inventory has to exist, beside what was supplied.
	Inventory []doc.Object `json:"inventory,omitempty"`
	// Parameters were made up for a template that has no constraint.
	Parameters doc.Object `json:"parameters,omitzero"`
	// ParametersMissing says that both sides were run without theirs.
	ParametersMissing bool `json:"parametersMissing,omitempty"`
	// OfflineOnly says that no cluster would show the difference, and Because why not.
	OfflineOnly bool   `json:"offlineOnly,omitempty"`
	Because     string `json:"offlineReason,omitempty"`
	// Fixture is the given request that the witness was shrunk from, if any.
	Fixture policy.Location `json:"fixture,omitzero"`
	// File is where [Save] wrote the object.
	File string `json:"file,omitempty"`
	// Requester made the request. User is set too only if the search chose it.
	Requester authenticationv1.UserInfo `json:"-"`
}

// Answer is what all the rules of one side together said of a request.
type Answer struct {
	Decision policy.Decision `json:"decision,omitempty"`
	Action   policy.Action   `json:"action,omitempty"`
	Reason   policy.Reason   `json:"reason,omitempty"`
	Message  string          `json:"message,omitempty"`
	// Patch is the side's mutation of the object, as JSON Patch.
	Patch []doc.Object `json:"patch,omitempty"`
	// Objects are those that the side generated, and the existing ones that it changed.
	Objects []doc.Object `json:"objects,omitempty"`

	matched bool
	// blind says that a rule needed a registry and had none.
	blind bool
	// force is how hard the side acts: 0 for not at all, then observe, warn and deny.
	force int
	rule  string
}

// objects reports whether the side has anything against the request.
func (a Answer) objects() bool { return a.Decision == policy.Violation || a.Decision == policy.Error }

func (a Answer) changes() bool { return len(a.Patch)+len(a.Objects) > 0 }

// acts reports whether the side did what it is there for.
func (a Answer) acts() bool { return a.Decision == policy.Violation || a.changes() }

// direction compares by what is done, then by how sure the finding is, then by whether anything is changed.
func direction(old, updated Answer) Direction {
	sureness := map[policy.Decision]int{policy.Error: 1, policy.Violation: 2}
	if cmp.Or(cmp.Compare(updated.force, old.force), cmp.Compare(sureness[updated.Decision], sureness[old.Decision])) > 0 ||
		!old.objects() && !old.changes() && updated.changes() {
		return Stricter
	}
	return Weaker
}
