// Package form is the one form that every conversion passes through. A front end reads
// an [Input] and returns [Policy] values; a target writes those as documents.
//
// Expressions mean what they would in a ValidatingAdmissionPolicy. Each target makes up
// for the ways in which its engine differs, or refuses.
package form

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Policy is one scope with one body: a Kyverno rule, a Gatekeeper constraint, a native
// policy with one binding. It validates unless Mutation, Generation or Deletion is set.
type Policy struct {
	Identity
	Scope Scope

	// Actions are Deny, Warn and Audit. A validating policy has at least one.
	Actions []admissionv1.ValidationAction
	// FailurePolicy is empty where the source leaves it at Fail.
	FailurePolicy  policy.FailurePolicy
	TimeoutSeconds *int32
	// Scans says that existing objects are checked too, and NoAdmission that only they are.
	Scans, NoAdmission bool

	// Parameters are the values of [expr.Params], or nil if there are none.
	Parameters *Parameters
	// Variables are those that verbatim CEL refers to. The ones made by [expr.Named] need no entry.
	Variables        []Named
	Validations      []Validation
	AuditAnnotations []Named
	Exceptions       []Exception

	Mutation   *Mutation
	Generation *Generation
	Deletion   *Deletion
	// Images is set for a validating policy that verifies them.
	Images *Images
}

// Validates reports whether p only decides requests.
func (p *Policy) Validates() bool {
	return p.Mutation == nil && p.Generation == nil && p.Deletion == nil
}

// Identity says what a policy is called and where it came from. [Input.Identity] fills it in.
type Identity struct {
	// Name is unique among the policies of one input. Namespace is set for a namespaced policy.
	Name, Namespace     string
	Labels, Annotations map[string]string
	// ID and Revision are the source's, and shared by all policies made from it.
	ID, Revision string
	// Rule is the source's rule, by which test files know it.
	Rule string
	At   policy.Location
}

// Scope picks the requests that a policy sees.
type Scope struct {
	// MatchResources has the resource rules, their exclusions and the two selectors.
	admissionv1.MatchResources
	// Conditions must all hold. A name is any short text; the target makes it valid and unique.
	Conditions []Named
	// Controllers are the resources ("deployments", "cronjobs", "replicationcontrollers"...) to
	// which autogen extends a policy for Pods. Leave them out of the resource rules and write
	// every expression for a Pod: in a controller, spec and metadata (but for its namespace) of
	// the object and the old object are then the Pod template's.
	//
	// For a Mutation only Kyverno's own autogen is at hand, which needs a single rule for v1
	// pods and moves conditions and apply configurations alone. Where that will not do, leave
	// Controllers empty and return one policy for each place of the template.
	Controllers []string
}

// Named is a variable, a condition or an audit annotation.
type Named struct {
	Name  string
	Value *expr.Expr
}

// Validation is one check. A request is a violation if any of a policy's checks is false.
type Validation struct {
	Allow   *expr.Expr
	Message string
	// MessageExpression may be nil. If it is a constant, the target writes it as Message.
	MessageExpression *expr.Expr
	// Reason is the status of a denial, such as Forbidden. It may be empty.
	Reason string
}

// Parameters are the settings of one constraint or binding.
type Parameters struct {
	Values doc.Object
	// Schema is their OpenAPI schema, if the source has one.
	Schema doc.Object
}

// Exception exempts the requests for which all its conditions hold. They see the request's
// object as it is, a controller too. The kyverno-cel target writes a PolicyException, merging
// those of equal name and conditions; the others add a condition to the scope.
type Exception struct {
	Name, Namespace string
	Conditions      []Named
}

// Mutation changes the request's object or, with Existing, other objects.
type Mutation struct {
	// Patches are applied in order.
	Patches []Patch
	// ReplaceAtomic lets an apply configuration set atomic lists and maps (useServerSideApply).
	ReplaceAtomic bool
	Existing      *Existing
}

// Patch has one of an apply configuration, Object{...}, and a list of JSONPatch{...}.
type Patch struct {
	Apply, JSON *expr.Expr
}

// Existing picks the objects that a [Mutation] changes in the background.
type Existing struct {
	admissionv1.MatchResources
	// Expression, if set, yields the objects.
	Expression *expr.Expr
	Conditions []Named
}

// Generation makes objects.
type Generation struct {
	// Expressions each call generator.Apply(namespace, objects).
	Expressions []*expr.Expr
	// Existing also generates for the triggers that are already there, and Orphan
	// keeps what was generated when the policy is deleted.
	Synchronize, Existing, Orphan, ServerSideApply bool
}

// Deletion deletes, on a cron schedule, the objects that the scope and its conditions pick.
type Deletion struct {
	Schedule, Propagation string
}
