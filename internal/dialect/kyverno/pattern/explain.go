package pattern

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
)

// Explanation says why a value did not pass, in Kyverno's words.
type Explanation struct {
	Skipped bool
	Reason  string
	// At is the failing place, as /spec/containers/0/image/. It is empty for a
	// skip, and for a failure that Kyverno reports as an error: one that occurred
	// while the key of a conditional or existence anchor had been found nowhere.
	At string
}

// Explain repeats a match that did not pass, and this time takes notes.
func (p *Pattern) Explain(input Input) Explanation {
	notes := &trace{path: make(doc.Path, 0, 8)}
	outcome := (&matcher{Input: input, trace: notes}).node(p.root, input.Value)
	if outcome.skips() || !notes.forbidden && notes.anchorUnseen() {
		return Explanation{Skipped: outcome.skips(), Reason: notes.reason}
	}
	return Explanation{Reason: notes.reason, At: notes.at}
}

// Failure is one field that breaks a pattern.
type Failure struct {
	Path doc.Path
	// At is the place as [Explanation.At] words it.
	At string
}

// Failures lists every failing field of a value that fails, the reported one first.
func (p *Pattern) Failures(input Input) []Failure {
	notes := &trace{exhaustive: true}
	(&matcher{Input: input, trace: notes}).node(p.root, input.Value)
	return notes.failures
}

// trace is the notes of one match. Its methods do nothing on nil.
type trace struct {
	path doc.Path
	// reason, at and forbidden describe the latest mismatch.
	reason, at string
	forbidden  bool
	seen       map[anchorKey]bool
	exhaustive bool
	failures   []Failure
}

type anchorKey struct {
	kind anchor.Kind
	key  string
}

func (t *trace) enter(key string) { t.path = append(t.path, key) }

func (t *trace) enterIndex(i int) {
	if t != nil {
		t.enter(strconv.Itoa(i))
	}
}

func (t *trace) leave() {
	if t != nil {
		t.path = t.path[:len(t.path)-1]
	}
}

func (t *trace) setReason(reason string) {
	if t != nil {
		t.reason = reason
	}
}

func (t *trace) fail(at, reason string) {
	t.at, t.reason, t.forbidden = at, reason, false
	if t.exhaustive {
		t.failures = append(t.failures, Failure{Path: slices.Clone(t.path), At: at})
	}
}

func (t *trace) failAtParent() {
	if t != nil {
		last := len(t.path) - 1
		parent := slashed(t.path[:last])
		t.fail(parent, parent+"/"+t.path[last]+" not found")
	}
}

func (t *trace) failNowhere(found, wanted int) {
	if t != nil {
		t.fail("", fmt.Sprintf("validate Array failed, array length mismatch, resource Array len is %d and pattern Array len is %d", found, wanted))
	}
}

func (t *trace) markForbidden() {
	if t != nil {
		t.forbidden = true
	}
}

func (t *trace) forgetFailuresBelow(key string) {
	if t == nil || len(t.failures) == 0 {
		return
	}
	prefix := t.path.Child(key)
	t.failures = slices.DeleteFunc(t.failures, func(failure Failure) bool {
		return len(failure.Path) >= len(prefix) && slices.Equal(failure.Path[:len(prefix)], prefix)
	})
}

func (t *trace) noteAnchors(guards []field, object doc.Object) {
	if t == nil {
		return
	}
	for _, guard := range guards {
		if guard.anchor != anchor.Condition && guard.anchor != anchor.Existence {
			continue
		}
		if t.seen == nil {
			t.seen = map[anchorKey]bool{}
		}
		id := anchorKey{guard.anchor, guard.key}
		t.seen[id] = t.seen[id] || guard.foundIn(object)
	}
}

func (t *trace) anchorUnseen() bool {
	for _, seen := range t.seen {
		if !seen {
			return true
		}
	}
	return false
}

func slashed(path doc.Path) string {
	if len(path) == 0 {
		return "/"
	}
	return "/" + strings.Join(path, "/") + "/"
}
