package policy

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
)

// Trace follows rules clause by clause, for explain and for coverage. It is compiled into
// the rules, which then take turns. Without one, a clause is nil and costs a comparison.
type Trace struct {
	// Evaluated, if set, is told of each evaluation of a rule.
	Evaluated func(Evaluation)

	mu      sync.Mutex
	clauses []*Clause
	rules   []*Rule
	steps   []Step
	stopped bool
}

// Evaluation is one rule's way to its outcome.
type Evaluation struct {
	Rule    *Rule
	Request *Request
	Outcome Outcome
	Steps   []Step
}

// Role is what a clause means to its rule.
type Role string

// The roles. A clause that has none is a part of another.
const (
	// Criterion chooses the requests that a rule is about.
	Criterion Role = "match"
	// Precondition holds a rule, or a part of it, back unless it is true.
	Precondition Role = "precondition"
	// Exemption holds a rule back if it is true.
	Exemption Role = "exception"
	// Requirement must be true, and Prohibition false.
	Requirement Role = "requirement"
	Prohibition Role = "prohibition"
	// Variable has a value, which is its step's only fact.
	Variable Role = "variable"
	// Change makes or mutates an object.
	Change Role = "change"
)

// Truth is what a clause came to. It is empty for a value.
type Truth string

// The truths.
const (
	True      Truth = "true"
	False     Truth = "false"
	Undecided Truth = "error"
)

// TruthOf returns the truth of a condition, which err may have kept from being decided.
func TruthOf(held bool, err error) Truth {
	switch {
	case err != nil:
		return Undecided
	case held:
		return True
	default:
		return False
	}
}

// Ways is a set of the truths True and False.
type Ways uint8

// The sets that are not empty.
const (
	WhenTrue Ways = 1 << iota
	WhenFalse
	BothWays = WhenTrue | WhenFalse
)

// Clause is a part of a policy that is evaluated on its own.
type Clause struct {
	Role Role
	Text string
	// Source and Path lead to the field that holds the clause. Row is its line in that
	// field's text, if known, and Part tells it from the field's other clauses.
	Source    *Source
	Path      doc.Path
	Row, Part int
	// Branches are the ways that tests should make it go, and Taken those that it went.
	Branches, Taken Ways

	trace *Trace
	at    Location
}

// Location returns where the clause is written. That may mean parsing its document, so it is kept, for one goroutine.
func (c *Clause) Location() Location {
	if c.at == (Location{}) {
		c.at = c.Source.AtRow(c.Path, c.Row)
	}
	return c.at
}

// AtRow returns the location of a line, counted from 1, of the code at path.
func (s *Source) AtRow(path doc.Path, row int) Location {
	at := s.At(path)
	// Code of several lines is written in YAML as a block, which starts below its key.
	if row > 0 && at.Line > 0 && strings.Contains(doc.Get[string](s.Object, path...), "\n") && !strings.EqualFold(filepath.Ext(at.File), ".json") {
		at.Line += row
	}
	return at
}

// Step is one evaluation of a clause.
type Step struct {
	Clause *Clause
	Truth  Truth
	Err    error
	// Facts are the values that the clause looked at.
	Facts []Fact
	// Steps are the parts of the clause, and the variables that it was the first to need.
	Steps []Step
}

// Fact is a named document value.
type Fact struct {
	Name   string `json:"name"`
	Value  any    `json:"value"`
	Absent bool   `json:"absent,omitempty"`
}

// Declare registers a clause at compile time. The nil Trace returns nil.
func (t *Trace) Declare(clause Clause) *Clause {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	declared := clause
	declared.trace, t.clauses = t, append(t.clauses, &declared)
	return &declared
}

// Follow makes the engine run rules through [Trace.Evaluate]. The nil Trace does nothing.
func (t *Trace) Follow(rules []*Rule) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, rule := range rules {
		rule.Trace, t.rules = t, append(t.rules, rule)
	}
}

// Declared returns the rules and clauses so far. No rule may be running.
func (t *Trace) Declared() ([]*Rule, []*Clause) { return t.rules, t.clauses }

// Stop keeps later evaluations from counting. The nil Trace does nothing.
func (t *Trace) Stop() {
	if t != nil {
		t.stopped = true
	}
}

// Evaluate runs a rule and gathers its steps.
func (t *Trace) Evaluate(ctx context.Context, rule *Rule, request *Request) Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.steps = nil
	outcome := rule.Evaluator.Evaluate(ctx, request)
	steps := t.steps
	if t.steps = nil; t.Evaluated != nil && !t.stopped {
		t.Evaluated(Evaluation{rule, request, outcome, steps})
	}
	return outcome
}

// Take notes which way the clause went, without making a step of it.
func (c *Clause) Take(truth Truth) {
	switch {
	case c.trace.stopped:
	case truth == True:
		c.Taken |= WhenTrue
	case truth == False:
		c.Taken |= WhenFalse
	}
}

// Begin starts a step that has parts. The function that it returns completes it.
func (c *Clause) Begin() (end func(Step)) {
	t, first := c.trace, len(c.trace.steps)
	return func(step Step) {
		c.Take(step.Truth)
		step.Clause, step.Steps = c, slices.Concat(t.steps[first:], step.Steps)
		t.steps = append(t.steps[:first], step)
	}
}

// Note adds a step.
func (c *Clause) Note(step Step) { c.Begin()(step) }

// NoteValue adds the step of a [Variable].
func (c *Clause) NoteValue(value any, err error) { c.Note(ValueStep(c.Text, value, err)) }

// ValueStep returns the step of a variable.
func ValueStep(name string, value any, err error) Step {
	if err != nil {
		return Step{Truth: Undecided, Err: err}
	}
	return Step{Facts: []Fact{{Name: name, Value: value}}}
}
