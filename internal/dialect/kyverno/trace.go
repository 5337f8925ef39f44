package kyverno

import (
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// patternClauses are a pattern and its tests, in a traced rule.
type patternClauses struct {
	whole *policy.Clause
	tests map[testKey]*policy.Clause
}

type testKey struct {
	path string
	asks pattern.Question
}

// declarePattern registers the tests of the pattern that is written at whole.Path.
func (c *ruleCompiler) declarePattern(whole policy.Clause, compiled *pattern.Pattern) patternClauses {
	whole.Source = c.Source
	declared := patternClauses{c.Build.Trace.Declare(whole), map[testKey]*policy.Clause{}}
	tests := compiled.Tests()
	// Autogen has moved the pattern down into a template, where its tests are still those of the rule as written.
	moved, isWritten := 0, doc.Get[string](c.Source.Object, whole.Path[:3].Child("name")...) == c.written.Name
	if !isWritten && (!slices.Contains(whole.Path, "foreach") || slices.Contains(whole.Path, "mutate")) {
		moved = slices.Index(tests[len(tests)-1].Path, "template") + 1
	}
	for _, test := range tests {
		own := test.Path[min(moved, len(test.Path)):]
		clause := policy.Clause{Source: c.Source, Path: whole.Path.Child(own...), Part: 1 + int(test.Asks), Branches: policy.BothWays}
		name := strings.ReplaceAll(own.String(), "[0]", "[]")
		switch written, _ := doc.Lookup(c.Source.Object, clause.Path...); test.Asks {
		case pattern.Matches:
			clause.Text = name + ": " + doc.Brief(written)
		case pattern.IsPresent:
			clause.Text = name + " is present"
		case pattern.IsAbsent:
			clause.Text = name + " is absent"
		case pattern.HasShape:
			clause.Text, clause.Branches = strings.TrimSpace(name+" is of type "+doc.TypeName(test.Written)), 0
		}
		if test.Guards {
			clause.Role = policy.Precondition
		}
		declared.tests[testKey{test.Path.Pointer(), test.Asks}] = c.Build.Trace.Declare(clause)
	}
	return declared
}

// retrace notes how a pattern fares on input, which lies at base in the object.
func (p patternClauses) retrace(s *scope.Scope, compiled *pattern.Pattern, input pattern.Input, base doc.Path) pattern.Verdict {
	end := p.whole.Begin()
	compiled.Visit(input, func(answer pattern.Answer) {
		clause := p.tests[testKey{answer.Path.Pointer(), answer.Asks}]
		if clause == nil {
			return
		}
		step := policy.Step{Truth: policy.TruthOf(answer.Held, nil)}
		if !answer.Held || answer.Asks != pattern.IsPresent {
			step.Facts = []policy.Fact{{Name: base.Child(answer.At...).String(), Value: answer.Value, Absent: !answer.Present}}
		}
		if answer.Asks == pattern.Matches && strings.Contains(clause.Text, "{{") {
			step.Facts = append(step.Facts, policy.Fact{Name: "pattern", Value: answer.Written})
		}
		clause.Note(step)
	})
	verdict := compiled.Match(input)
	end(policy.Step{Truth: policy.TruthOf(verdict == pattern.Pass, nil), Facts: s.ElementFacts()})
	return verdict
}

// tracedPatterns is a pattern, or the alternatives of an anyPattern, in a traced rule.
type tracedPatterns struct {
	check
	holes    *holes
	patterns []*pattern.Pattern
	clauses  []patternClauses
}

// traced returns compiled, which stands at path, and has it show its patterns if the rule is traced.
func (c *checkCompiler) traced(path doc.Path, compiled check) check {
	if c.Build.Trace == nil {
		return compiled
	}
	t := &tracedPatterns{check: compiled}
	switch compiled := compiled.(type) {
	case *patternCheck:
		t.holes, t.patterns = &compiled.holes, []*pattern.Pattern{compiled.pattern}
		t.clauses = append(t.clauses, c.declarePattern(policy.Clause{Role: policy.Requirement, Path: path.Child("pattern"), Text: "pattern"}, compiled.pattern))
	case *anyPatternCheck:
		t.holes, t.patterns = &compiled.holes, compiled.alternatives
		for i, alternative := range compiled.alternatives {
			whole := policy.Clause{Role: policy.Requirement, Path: path.Child("anyPattern").Index(i), Text: "anyPattern[" + strconv.Itoa(i) + "]", Branches: policy.WhenTrue}
			t.clauses = append(t.clauses, c.declarePattern(whole, alternative))
		}
	default:
		return compiled
	}
	return t
}

func (t *tracedPatterns) run(s *scope.Scope, element doc.Object) policy.Outcome {
	outcome := t.check.run(s, element)
	input, _ := t.holes.input(s, element)
	var base doc.Path
	if element != nil {
		var located bool
		if base, located = locate(s, element); !located {
			base = doc.Path{"element"}
		}
	}
	for i := 0; input.Value != nil && i < len(t.patterns); i++ {
		if t.clauses[i].retrace(s, t.patterns[i], input, base) == pattern.Pass {
			break
		}
	}
	return outcome
}

// tracedPatch is a patch in a traced rule. Its conditional anchors are shown as a pattern.
type tracedPatch struct {
	change  *policy.Clause
	anchors *patternClauses
}

func (c *ruleCompiler) tracePatch(path doc.Path, tree any) *tracedPatch {
	if c.Build.Trace == nil {
		return nil
	}
	t := &tracedPatch{change: c.Build.Trace.Declare(policy.Clause{Role: policy.Change, Source: c.Source, Path: path, Text: path[len(path)-1]})}
	if conditions := conditionsIn(tree); conditions != nil {
		t.anchors = new(c.declarePattern(policy.Clause{Role: policy.Precondition, Path: path, Part: 1 << 8, Text: "conditional anchors"}, pattern.Compile(conditions, nil)))
	}
	return t
}

// note tells of a patch, with its variables substituted, that made after of before.
func (t *tracedPatch) note(s *scope.Scope, tree any, before, after doc.Object) {
	if t.anchors != nil {
		t.anchors.retrace(s, pattern.Compile(conditionsIn(tree), nil), pattern.Input{Value: before}, nil)
	}
	t.change.Note(policy.Step{Truth: policy.TruthOf(!doc.Equal(before, after), nil), Facts: s.ElementFacts()})
}

// conditionsIn returns the conditional anchors of a patch and what leads to them, or nil.
func conditionsIn(tree any) any {
	if list := doc.Get[[]any](tree); len(list) > 0 {
		// A pattern uses only a list's first element.
		if first := conditionsIn(list[0]); first != nil {
			return []any{first}
		}
		return nil
	}
	kept := doc.Object{}
	for key, value := range doc.Get[doc.Object](tree) {
		if kind, _ := anchor.Parse(key); kind.Conditional() {
			kept[key] = value
		} else if below := conditionsIn(value); below != nil {
			kept[key] = below
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}
