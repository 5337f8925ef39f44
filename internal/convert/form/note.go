package form

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// NoteKind says what follows from a [Note].
type NoteKind string

const (
	// Refusal is part of the rule that the target cannot keep. Nothing is written
	// unless the user accepts it by name.
	Refusal NoteKind = "refusal"
	// Loss is something beside the rule that the target lacks, such as scans. It is listed.
	Loss NoteKind = "loss"
	// Quirk is an accident of the source's engine that is deliberately not carried over.
	// It is listed, with its witness, only if the closing comparison runs into it.
	Quirk NoteKind = "quirk"
)

// The notes that the closing comparison knows by name.
const (
	// UnregisteredRequests are those that Gatekeeper's chart keeps from its webhook.
	UnregisteredRequests = "unregistered-requests"
	// ReplicationControllerAutogen is the one controller that Kyverno's CEL kinds do not reach.
	ReplicationControllerAutogen = "replication-controller-autogen"
)

// Note is a way in which the output is not the source.
type Note struct {
	Kind NoteKind
	// Name is short and stable, in lower case with dashes: "inventory", "allow-existing-violations".
	Name string
	// Text names the construct and says what becomes of it, as a clause without a full stop.
	Text string
	At   policy.Location
	// KeptBy is the target that could keep it, if any.
	KeptBy Target
	// Explains tells whether the note accounts for a difference. Keep it narrow: a difference
	// that no note explains refuses the conversion, and that is the user's safety net.
	// Nil explains nothing, or every difference if the note is an accepted refusal.
	Explains func(Witness) bool
}

// Witness is a request, shrunk as far as it goes, that the source and the output decide differently.
type Witness struct {
	// Request has the header, the user and the objects.
	Request  *policy.Request
	Old, New Side
	// Inventory is what the comparison made up for the cluster to hold.
	Inventory []doc.Object
	// Stricter says that the output does more about the request than the source.
	Stricter bool
	// ParametersMissing says that both were run without their parameters.
	ParametersMissing bool
}

// Side is what one of the two made of a [Witness].
type Side struct {
	// Decision is the gravest of any rule, and [policy.Skip] if none matched.
	Decision policy.Decision
	// Message is that of a violation or an error.
	Message string
	// Patch is the mutation as JSON Patch; Objects were generated, or changed in the background.
	Patch, Objects []doc.Object
}

// Objected reports whether the side has anything against the request.
func (s Side) Objected() bool { return s.Decision == policy.Violation || s.Decision == policy.Error }

// FailedWith reports whether the side failed with one of these words in its error.
func (s Side) FailedWith(words ...string) bool {
	return s.Decision == policy.Error && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(s.Message, word) })
}

// FailedOnType reports whether the side's CEL met a value of another type than it was written for.
func (s Side) FailedOnType() bool {
	return s.FailedWith("no such overload", "type conversion", "expected iterable")
}
