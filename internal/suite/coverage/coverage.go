// Package coverage finds the rules and branches of policies that no test case reaches.
package coverage

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Coverage adds up what test files reach. A policy that several of them load counts once,
// as does a rule with its autogen variants. The zero value is ready, and safe for concurrent use.
type Coverage struct {
	mu       sync.Mutex
	rules    map[place]*tally
	branches map[place]*tally
	loaded   map[document]bool
}

// document is the same whichever test has read it, and by whatever path.
type document struct{ file, kind, namespace, name string }

func documentOf(source *policy.Source) document {
	file, _ := filepath.Abs(source.Location.File) // Without a working directory, no file could have been read.
	return document{file, kube.KindOf(source.Object).Kind, kube.Namespace(source.Object), kube.Name(source.Object)}
}

type place struct {
	document
	name      string
	row, part int
}

type tally struct {
	gap          Gap
	wanted, seen policy.Ways
	reached      bool
}

// Begin returns the trace for the policies of one test file, and the function to call once that has run.
func (c *Coverage) Begin() (trace *policy.Trace, end func()) {
	decisions := map[rule][]policy.Decision{}
	trace = &policy.Trace{Evaluated: func(e policy.Evaluation) {
		decision := e.Outcome.Decision
		// Kyverno's CLI passes a mutation that changed nothing.
		if e.Rule.Stage == policy.Mutate && decision == policy.Allow && e.Outcome.Patched == nil {
			decision = policy.Skip
		}
		if key := ruleOf(e.Rule); decision != policy.NoMatch && !slices.Contains(decisions[key], decision) {
			decisions[key] = append(decisions[key], decision)
		}
	}}
	return trace, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.rules == nil {
			c.rules, c.branches, c.loaded = map[place]*tally{}, map[place]*tally{}, map[document]bool{}
		}
		rules, clauses := trace.Declared()
		for _, each := range rules {
			c.addRule(each, decisions[ruleOf(each)])
		}
		for _, clause := range clauses {
			c.addClause(clause)
		}
	}
}

type rule struct {
	policy *policy.Policy
	name   string
	stage  policy.Stage
}

func ruleOf(r *policy.Rule) rule { return rule{r.Policy, kyverno.WrittenName(r), r.Stage} }

// addRule takes an allow for a rule's true branch, and a violation for its false one.
func (c *Coverage) addRule(r *policy.Rule, decisions []policy.Decision) {
	name, source := kyverno.WrittenName(r), r.Policy.Source
	key := place{document: documentOf(source), name: name, part: int(r.Stage)}
	if c.loaded[key.document] = true; c.rules[key] == nil {
		t := &tally{gap: Gap{PolicyID: r.Policy.ID, Rule: name, Source: source.Location}, wanted: policy.WhenTrue}
		if r.Executor == policy.Kyverno {
			t.gap.Source = r.Location
		}
		if r.Stage == policy.Validate || r.Stage == policy.Cleanup {
			t.wanted = policy.BothWays
		}
		c.rules[key] = t
	}
	t := c.rules[key]
	t.reached = t.reached || len(decisions) > 0
	if slices.Contains(decisions, policy.Allow) {
		t.seen |= policy.WhenTrue
	}
	if slices.Contains(decisions, policy.Violation) {
		t.seen |= policy.WhenFalse
	}
}

func (c *Coverage) addClause(clause *policy.Clause) {
	key := place{documentOf(clause.Source), clause.Path.Pointer(), clause.Row, clause.Part}
	if c.loaded[key.document] = true; clause.Branches == 0 {
		return
	}
	// The conditions inside a JMESPath query are not numbered, and their text is rewritten for autogen and for DELETE.
	if clause.Part < 0 {
		key.name += strings.NewReplacer("request.oldObject", "request.object", ".spec.jobTemplate.spec.template", "", ".spec.template", "").Replace(clause.Text)
	}
	if c.branches[key] == nil {
		id := cmp.Or(kube.Annotations(clause.Source.Object).Get(policy.IDAnnotation), key.document.name)
		c.branches[key] = &tally{gap: Gap{PolicyID: id, Clause: strings.TrimSpace(clause.Text), Source: clause.Location()}, wanted: clause.Branches}
	}
	c.branches[key].seen |= clause.Taken
}

// Report returns what has been reached. Documents are those beside the tests, among which policies may have none.
func (c *Coverage) Report(documents []*policy.Source) Report {
	r := Report{Gaps: []Gap{}}
	add := func(gap Gap, missing Missing) {
		gap.Missing = missing
		r.Gaps = append(r.Gaps, gap)
	}
	for _, t := range inOrder(c.rules) {
		r.Rules.count(t.reached)
		if !t.reached {
			add(t.gap, Match)
			continue
		}
		if t.seen&policy.WhenTrue == 0 && t.wanted == policy.WhenTrue {
			add(t.gap, Change)
		} else if t.seen&policy.WhenTrue == 0 {
			add(t.gap, Allow)
		}
		if t.wanted&^t.seen&policy.WhenFalse != 0 {
			add(t.gap, Violation)
		}
	}
	for _, t := range inOrder(c.branches) {
		for _, way := range []policy.Ways{policy.WhenTrue, policy.WhenFalse} {
			if t.wanted&way != 0 {
				r.Branches.count(t.seen&way != 0)
			}
		}
		switch missing := t.wanted &^ t.seen; {
		case missing == 0:
		case t.seen == 0 && t.wanted == policy.BothWays:
			add(t.gap, Evaluation)
		case missing == policy.WhenTrue:
			add(t.gap, True)
		default:
			add(t.gap, False)
		}
	}
	for _, source := range documents {
		if key := documentOf(source); hasLogic(source) && !c.loaded[key] {
			r.Untested++
			add(Gap{PolicyID: policy.NewPolicy(source).ID, Source: source.Location}, Test)
		}
	}
	slices.SortStableFunc(r.Gaps, func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Source.File, b.Source.File), cmp.Compare(a.Source.Line, b.Source.Line))
	})
	return r
}

func inOrder(tallies map[place]*tally) (ordered []*tally) {
	for _, key := range slices.SortedFunc(maps.Keys(tallies), func(a, b place) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.document.name, b.document.name), cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace),
			cmp.Compare(a.name, b.name), cmp.Compare(a.row, b.row), cmp.Compare(a.part, b.part))
	}) {
		ordered = append(ordered, tallies[key])
	}
	return ordered
}

// hasLogic is true of a policy, a template and a mutator, and false of what only configures one.
func hasLogic(source *policy.Source) bool {
	kind := kube.KindOf(source.Object)
	ofEngine := strings.HasSuffix(kind.Group, "kyverno.io") || kind.Group == "admissionregistration.k8s.io"
	return doc.Get[any](source.Object, "spec") != nil &&
		(ofEngine && strings.HasSuffix(kind.Kind, "Policy") || kind.Group == "templates.gatekeeper.sh" || kind.Group == "mutations.gatekeeper.sh")
}
