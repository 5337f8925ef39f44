package pattern

import (
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
)

// Test is one question that a pattern asks of a value.
type Test struct {
	// Path leads to it in the pattern as written.
	Path doc.Path
	Asks Question
	// Guards says that it chooses where the pattern applies, and is no demand of its own.
	Guards bool
	// Written is the leaf of a [Matches], or nil for one with variables.
	Written any
}

// Question is what a [Test] asks.
type Question uint8

// The questions. That of [HasShape] is told only where a value is not the object or list that is wanted.
const (
	Matches Question = iota
	IsPresent
	IsAbsent
	HasShape
)

// Answer is what a test found at one place in the value.
type Answer struct {
	Test
	At      doc.Path
	Value   any
	Present bool
	Held    bool
}

// Tests lists the pattern's questions.
func (p *Pattern) Tests() (tests []Test) {
	watch(p.root, Test{}, func(test Test, _ *node, _ *field) func(bool) {
		tests = append(tests, test)
		return nil
	})
	return tests
}

// Visit repeats a match, past its first failure, and tells of each answer.
func (p *Pattern) Visit(input Input, tell func(Answer)) {
	m := &matcher{Input: input, trace: &trace{exhaustive: true}}
	m.node(watch(p.root, Test{}, func(test Test, n *node, f *field) func(bool) {
		return func(held bool) {
			answer := Answer{Test: test, At: slices.Clone(m.trace.path), Held: held != (test.Asks == IsAbsent)}
			if f != nil {
				// A field is asked for before it is entered.
				key := f.key
				if f.wildcard {
					key = m.expand(f, doc.Get[doc.Object](input.Value, answer.At...))
				}
				answer.At = append(answer.At, key)
			} else if n.shape == holeShape {
				answer.Written = m.filled(n).scalar.written
			}
			answer.Value, answer.Present = doc.Lookup(input.Value, answer.At...)
			if test.Asks != HasShape || !held && doc.TypeName(answer.Value) != doc.TypeName(test.Written) {
				tell(answer)
			}
		}
	}), input.Value)
}

// watch returns a copy of n in which each test reports to the function that hook gives it.
func watch(n *node, at Test, hook func(Test, *node, *field) func(bool)) *node {
	copied, test := *n, at
	switch test.Written = n.scalar.written; n.shape {
	case objectShape:
		test.Asks, test.Written = HasShape, doc.Object{}
	case listShape:
		test.Asks, test.Written = HasShape, []any{}
	}
	copied.decided = hook(test, n, nil)
	copied.guards, copied.fields, copied.elements = slices.Clone(n.guards), slices.Clone(n.fields), slices.Clone(n.elements)
	for i, element := range n.elements {
		copied.elements[i] = watch(element, Test{Path: at.Path.Index(i), Guards: at.Guards}, hook)
	}
	for _, fields := range [][]field{copied.guards, copied.fields} {
		for i := range fields {
			f := &fields[i]
			below := Test{Path: at.Path.Child(f.written()), Guards: at.Guards || f.anchor.Conditional() || f.anchor == anchor.Existence}
			if f.anchor == anchor.Negation {
				f.decided = hook(Test{Path: below.Path, Asks: IsAbsent, Guards: at.Guards}, nil, f)
				continue
			}
			if f.anchor != anchor.None {
				f.decided = hook(Test{Path: below.Path, Asks: IsPresent, Guards: true}, nil, f)
			}
			f.value = watch(f.value, below, hook)
		}
	}
	return &copied
}

func (f *field) written() string {
	if f.anchor == anchor.None {
		return f.key
	}
	return map[anchor.Kind]string{anchor.Global: "<", anchor.Equality: "=", anchor.Existence: "^", anchor.Negation: "X"}[f.anchor] + "(" + f.key + ")"
}
