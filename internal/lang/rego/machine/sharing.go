package machine

import (
	"crypto/sha256"
	"encoding/binary"
	"reflect"
	"unique"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// Templates repeat each other's helpers, and the constraints of one template repeat all of them.
// A machine therefore remembers, for as long as it is given the same review, the results of the
// rules that read nothing else.
//
// That is sound because rules with one [plan.Signature] are the same function of the review and
// their arguments, because documents never change, and because a remembered address keeps its
// value from being collected. A call that meets a conflict or the deadline is never remembered.

const (
	// smallestShared is the size below which a rule is as quick to compute as to recall.
	smallestShared = 24
	// keptCalls bounds the calls that are remembered of one review.
	keptCalls = 1024
)

// arguments are those of a shared rule, padded with nil.
type arguments [3]any

// definition is equal for rules that mean the same, in whichever template.
type definition struct {
	digest unique.Handle[[sha256.Size]byte]
	hash   uint64
}

func newDefinition(rule *plan.Rule) definition {
	digest := rule.Signature().Digest
	return definition{unique.Make(digest), binary.LittleEndian.Uint64(digest[:])}
}

func worthSharing(rule *plan.Rule) bool {
	signature := rule.Signature()
	return signature.OfReview && signature.Size >= smallestShared && len(rule.Params) <= len(arguments{})
}

type sharedCall struct {
	definition definition
	args       arguments
	result     result
}

// shared is what a machine knows of the latest review.
type shared struct {
	review any
	calls  []sharedCall
	// places leads from a hash to a call. It is never cleared, so it may lead to another.
	places [2 * keptCalls]uint16
	// sets and items are how much of the machine's own memory the calls may refer to.
	sets, items int
}

// turnTo forgets what is not about review.
func (m *machine) turnTo(review any) {
	if s := &m.shared; !value.Identical(review, s.review) {
		clear(s.calls)
		s.review, s.calls, s.sets, s.items = review, s.calls[:0], 0, 0
		m.freeSets()
	}
}

// callShared is f.call, unless the result is known.
func (m *machine) callShared(f *function, values []any) (any, bool) {
	s, hash := &m.shared, f.definition.hash
	for _, v := range values {
		const spread = 0x9e3779b97f4a7c15
		hash = (hash + roughHash(v)) * spread
	}
	place := &s.places[(hash>>32)%uint64(len(s.places))]
	if int(*place) < len(s.calls) {
		if earlier := &s.calls[*place]; earlier.matches(f.definition, values) {
			return earlier.result.value, earlier.result.solutions > 0
		}
	}
	v, defined := f.call(m, values)
	if len(s.calls) < keptCalls {
		call := sharedCall{definition: f.definition, result: remember(v, defined)}
		copy(call.args[:], values)
		*place, s.calls = uint16(len(s.calls)), append(s.calls, call)
		s.sets, s.items = m.setsUsed, m.itemsUsed
	}
	return v, defined
}

func (c *sharedCall) matches(definition definition, values []any) bool {
	for i, v := range values {
		if !value.Identical(v, c.args[i]) {
			return false
		}
	}
	return c.definition == definition
}

// roughHash is the same for identical values, and takes constant time.
func roughHash(v any) uint64 {
	switch typed := v.(type) {
	case string:
		if typed != "" {
			return uint64(len(typed))<<16 | uint64(typed[0])<<8 | uint64(typed[len(typed)-1])
		}
	case int64:
		return uint64(typed)
	case doc.Object:
		return uint64(reflect.ValueOf(v).Pointer())
	}
	return 0
}
