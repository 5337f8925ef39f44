package pattern

import (
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
)

// Verdict is the result of a match.
type Verdict uint8

const (
	// Pass says that the value satisfies the pattern.
	Pass Verdict = iota
	// Skip says that a conditional or global anchor did not hold.
	Skip
	// Fail says that the value breaks the pattern.
	Fail
)

// result refines Verdict by what the parent node needs to know.
type result uint8

const (
	passed result = iota
	// heldBack comes straight from an anchor, and holds back that anchor's siblings.
	heldBack
	// skipped comes from an object or list in which nothing applied.
	skipped
	failed
)

func (r result) skips() bool { return r == heldBack || r == skipped }

// Input is a value to match, and what goes with it.
type Input struct {
	Value    any
	Fillings Fillings
	// DropsNulls says that kube-apiserver would drop a null that stands for an object
	// or list, so =(key) finds nothing there. For labels and annotations it always does.
	DropsNulls bool
}

// Match decides without allocating. [Pattern.Explain] tells why the value did not pass.
func (p *Pattern) Match(input Input) Verdict {
	m := matcher{Input: input}
	switch result := m.node(p.root, input.Value); {
	case result == passed:
		return Pass
	case result.skips():
		return Skip
	default:
		return Fail
	}
}

// matcher walks a pattern and a value together. Its trace is nil on the fast path.
type matcher struct {
	Input
	trace *trace
}

func (m *matcher) filled(n *node) *node {
	if n.shape == holeShape {
		return m.Fillings[n.hole]
	}
	return n
}

func (m *matcher) node(n *node, value any) result {
	var outcome result
	switch filled := m.filled(n); filled.shape {
	case objectShape:
		outcome = m.object(filled, value)
	case listShape:
		outcome = m.list(filled, value)
	default:
		outcome = m.scalar(filled, value)
	}
	if n.decided != nil {
		n.decided(outcome == passed)
	}
	return outcome
}

func (m *matcher) scalar(n *node, value any) result {
	matches := true
	if list, ok := value.([]any); ok {
		for _, element := range list {
			matches = matches && n.scalar.Match(element)
		}
	} else {
		matches = n.scalar.Match(value)
	}
	if matches {
		return passed
	}
	return m.fail(func(path string) string {
		return fmt.Sprintf("resource value '%v' does not match '%v' at path %s", value, n.scalar.written, path)
	})
}

func (m *matcher) object(n *node, value any) result {
	object, ok := value.(doc.Object)
	if !ok {
		return m.fail(func(path string) string {
			return fmt.Sprintf("pattern and resource have different structures. Path: %s. Expected map[string]interface {}, found %T", path, value)
		})
	}
	outcome := passed
	if len(n.guards) > 0 {
		if outcome = m.guards(n, object); m.endsAt(outcome) {
			return outcome
		}
	}
	for i := range n.fields {
		next := m.field(n, &n.fields[i], object)
		if outcome == passed {
			outcome = next
		}
		if m.endsAt(next) {
			break
		}
	}
	return outcome
}

// endsAt reports whether an outcome leaves the remaining fields or elements unvisited.
func (m *matcher) endsAt(outcome result) bool {
	return outcome != passed && (outcome != failed || m.trace == nil || !m.trace.exhaustive)
}

func (m *matcher) guards(n *node, object doc.Object) result {
	m.trace.noteAnchors(n.guards, object)
	var group siblings
	held := false
	for i := range n.guards {
		outcome := m.field(n, &n.guards[i], object)
		if held && outcome == failed {
			m.trace.forgetFailuresBelow(n.guards[i].key)
			continue
		}
		held = held || outcome == heldBack
		if group.add(m, outcome) {
			break
		}
	}
	if held {
		group.applied = false
	}
	return group.outcome(m)
}

// siblings sums up guards or list elements: they skip only if none of them applied.
type siblings struct {
	applied, skipped, failed bool
	reasons                  []string
}

func (s *siblings) add(m *matcher, outcome result) (done bool) {
	switch {
	case outcome == passed:
		s.applied = true
	case outcome.skips():
		s.skipped = true
		if m.trace != nil {
			s.reasons = append(s.reasons, m.trace.reason)
		}
	default:
		s.failed = true
		return m.endsAt(failed)
	}
	return false
}

func (s *siblings) outcome(m *matcher) result {
	switch {
	case s.failed:
		return failed
	case s.applied || !s.skipped:
		return passed
	}
	if m.trace != nil {
		m.trace.reason = strings.Join(s.reasons, "; ")
	}
	return skipped
}

func (m *matcher) field(parent *node, f *field, object doc.Object) result {
	key := f.key
	if parent.labels {
		if _, isText := m.filled(f.value).scalar.written.(string); !isText {
			return passed
		}
		if f.wildcard {
			key = m.expand(f, object)
		}
	}
	value, present := object[key]
	if f.decided != nil {
		f.decided(present)
	}
	if m.trace == nil {
		return m.anchored(f, value, present)
	}
	m.trace.enter(key)
	defer m.trace.leave()
	return m.anchored(f, value, present)
}

// expand picks the label that a wildcard key stands for. Kyverno picks any of the
// matching ones; this picks the first of those on which the rule is strictest.
func (m *matcher) expand(f *field, labels doc.Object) string {
	chosen, found, strict := f.key, false, false
	for key, value := range labels {
		if _, isText := value.(string); !isText || !glob.Match(f.key, key) {
			continue
		}
		isStrict := m.filled(f.value).scalar.Match(value) == f.anchor.Conditional()
		if !found || isStrict && !strict || isStrict == strict && key < chosen {
			chosen, found, strict = key, true, isStrict
		}
	}
	return chosen
}

func (m *matcher) anchored(f *field, value any, present bool) result {
	switch {
	case f.anchor == anchor.None:
		if m.filled(f.value).star {
			return m.presence(f, value)
		}
		return m.node(f.value, value)
	case !present && f.anchor == anchor.Condition:
		m.trace.setReason("conditional anchor key doesn't exist in the resource")
		return m.holdBack(f.anchor)
	case !present:
		return passed
	case f.anchor == anchor.Equality && value == nil && m.dropsNull(m.filled(f.value)):
		return passed
	case f.anchor == anchor.Equality:
		return m.node(f.value, value)
	case f.anchor == anchor.Existence:
		return m.existence(m.filled(f.value), value)
	case f.anchor == anchor.Negation:
		m.fail(func(path string) string { return "negation anchor matched in resource: " + path + " is not allowed" })
		m.trace.markForbidden()
		return failed
	case m.try(f.value, value):
		return passed
	default:
		return m.holdBack(f.anchor)
	}
}

func (m *matcher) dropsNull(n *node) bool { return n.labels || m.DropsNulls && n.shape != scalarShape }

func (m *matcher) presence(f *field, value any) result {
	if f.value.decided != nil {
		f.value.decided(value != nil)
	}
	if value != nil {
		return passed
	}
	m.trace.failAtParent()
	return failed
}

// try matches where a mismatch is no failure of the object.
func (m *matcher) try(n *node, value any) bool {
	if m.trace == nil {
		return m.node(n, value) == passed
	}
	exhaustive := m.trace.exhaustive
	m.trace.exhaustive = false
	outcome := m.node(n, value)
	m.trace.exhaustive = exhaustive
	return outcome == passed
}

func (m *matcher) holdBack(kind anchor.Kind) result {
	if m.trace != nil {
		prefix := "conditional anchor mismatch: "
		if kind == anchor.Global {
			prefix = "global anchor mismatch: "
		}
		m.trace.reason = prefix + m.trace.reason
	}
	return heldBack
}

func (m *matcher) existence(n *node, value any) result {
	list, ok := value.([]any)
	if !ok {
		return m.fail(func(string) string {
			return fmt.Sprintf("invalid resource type %T: Existence ^ () anchor can be used only on list/array type resource", value)
		})
	}
	if n.shape != listShape {
		return m.fail(func(string) string { return "invalid pattern type: the existence anchor needs a list" })
	}
	for _, wanted := range n.elements {
		if m.filled(wanted).shape != objectShape {
			return m.fail(func(string) string { return "invalid pattern type: the existence anchor needs a list of objects" })
		}
		found := false
		for i := 0; i < len(list) && !found; i++ {
			m.trace.enterIndex(i)
			found = m.try(wanted, list[i])
			m.trace.leave()
		}
		if !found {
			return m.fail(func(path string) string { return "existence anchor validation failed at path " + path })
		}
	}
	return passed
}

func (m *matcher) list(n *node, value any) result {
	list, ok := value.([]any)
	if !ok {
		return m.fail(func(path string) string {
			return "validation rule failed at path " + path + ", resource does not satisfy the expected overlay pattern"
		})
	}
	if len(n.elements) == 0 {
		return m.fail(func(string) string { return "pattern Array empty" })
	}
	wanted := n.elements[0]
	// Lists of lists are compared by position; otherwise the first element stands for all.
	positional := false
	switch m.filled(wanted).shape {
	case scalarShape:
		return m.node(wanted, value)
	case listShape:
		if len(list) < len(n.elements) {
			m.trace.failNowhere(len(list), len(n.elements))
			return failed
		}
		positional, list = true, list[:len(n.elements)]
	}
	var group siblings
	for i, element := range list {
		if positional {
			wanted = n.elements[i]
		}
		m.trace.enterIndex(i)
		outcome := m.node(wanted, element)
		m.trace.leave()
		if group.add(m, outcome) {
			break
		}
	}
	return group.outcome(m)
}

func (m *matcher) fail(describe func(path string) string) result {
	if m.trace != nil {
		at := slashed(m.trace.path)
		m.trace.fail(at, describe(at))
	}
	return failed
}
