package rego

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/lang/rego/machine"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// retraceLimit leaves most of a request's time to the rules that follow.
	retraceLimit = 5 * time.Second
	// mostShown bounds the successes, the failures and the calls that are kept of one body.
	mostShown = 5
	// deepestShown bounds the nesting of the rules that are shown.
	deepestShown = 4
)

// retrace repeats an evaluation on OPA, which tells of each expression and its bindings. It decides nothing.
func (q *Query) retrace(ctx context.Context, review *Review, input machine.Input) {
	ctx, cancel := context.WithTimeout(ctx, retraceLimit)
	defer cancel()
	r := &retracer{clauses: q.program.clauses, frames: map[uint64]*frame{}}
	traced := *r.interpreter
	traced.tracer, traced.unindexed = r, true
	_, err := traced.responses(ctx, review.converted(), q.parameters(), input)
	for _, root := range r.roots {
		if step := root.step(); root.rule.Role == policy.Prohibition && (err == nil || step.Truth == policy.True) {
			root.rule.Note(step)
		}
	}
	if err != nil && ctx.Err() == nil && r.latest != nil {
		r.latest.Note(policy.Step{Truth: policy.Undecided, Err: err})
	}
}

// frame is one evaluation of a body.
type frame struct {
	// rule is nil for a comprehension or a negation.
	rule   *policy.Clause
	parent *frame
	depth  int
	// current is the expression that is being evaluated, and calls holds the rules that each has entered.
	current *ast.Expr
	calls   map[*ast.Expr][]*frame
	// passed holds the lines of each success, and failed those of the failures that came furthest.
	passed, failed [][]policy.Step
}

func (f *frame) step() policy.Step {
	if len(f.passed) > 0 {
		return policy.Step{Clause: f.rule, Truth: policy.True, Steps: slices.Concat(f.passed...)}
	}
	return policy.Step{Clause: f.rule, Truth: policy.False, Steps: slices.Concat(f.failed...)}
}

type retracer struct {
	*clauses
	frames map[uint64]*frame
	roots  []*frame
	// latest is the rule that held last, which is the one to blame for a conflict.
	latest *policy.Clause
}

func (*retracer) Enabled() bool               { return true }
func (*retracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (r *retracer) TraceEvent(event topdown.Event) {
	f := r.frames[event.QueryID]
	if f == nil {
		f = r.enter(event)
	}
	expr, _ := event.Node.(*ast.Expr)
	at, isOurs := r.places[expr]
	switch {
	case event.Op == topdown.EvalOp && isOurs:
		f.current, f.calls[expr] = expr, nil
		if at.line > 0 {
			at.body[at.line-1].clause.Take(policy.True)
		}
	case event.Op == topdown.RedoOp && isOurs:
		f.current = expr
	case event.Op == topdown.FailOp && isOurs && at.line < len(at.body):
		at.body[at.line].clause.Take(policy.False)
		if len(f.failed) > 0 && len(f.failed[0]) <= at.line {
			f.failed = nil
		}
		if f.rule != nil && (len(f.failed) == 0 || len(f.failed[0]) == at.line+1 && len(f.failed) < mostShown) {
			f.failed = append(f.failed, f.lines(&event, at.body[:at.line+1], expr))
		}
	case event.Op == topdown.ExitOp && expr == nil:
		body := r.places[f.current].body
		if len(body) > 0 {
			body[len(body)-1].clause.Take(policy.True)
		}
		r.latest = cmp.Or(f.rule, r.latest)
		// A caller goes on with the latest success.
		if f.depth > 0 {
			f.passed = nil
		}
		if f.rule != nil && len(f.passed) < mostShown {
			f.passed = append(f.passed, f.lines(&event, body, nil))
		}
	}
}

func (r *retracer) enter(event topdown.Event) *frame {
	rule, _ := event.Node.(*ast.Rule)
	f := &frame{rule: r.rules[rule], parent: r.frames[event.ParentID], calls: map[*ast.Expr][]*frame{}}
	r.frames[event.QueryID] = f
	caller := f.parent
	for caller != nil && caller.current == nil {
		caller = caller.parent
	}
	switch {
	case caller != nil:
		if f.depth = caller.depth + 1; f.rule != nil && f.depth < deepestShown {
			caller.calls[caller.current] = append(caller.calls[caller.current], f)
		}
	case f.rule != nil:
		r.roots = append(r.roots, f)
	}
	return f
}

// lines returns the steps of a body that has held so far, or up to the expression that failed.
func (f *frame) lines(event *topdown.Event, body []line, failed *ast.Expr) []policy.Step {
	steps := make([]policy.Step, len(body))
	for i, line := range body {
		step := &steps[i]
		step.Clause, step.Truth = line.clause, policy.True
		for _, expr := range line.exprs {
			step.Steps = append(step.Steps, shownCalls(f.calls[expr])...)
			step.Facts = addFacts(step.Facts, event, expr)
			if expr == failed {
				step.Truth = policy.False
				break
			}
		}
	}
	return steps
}

// shownCalls returns the rule that held last, or else those that failed last.
func shownCalls(calls []*frame) (steps []policy.Step) {
	for _, call := range slices.Backward(calls) {
		if len(call.passed) > 0 {
			return []policy.Step{call.step()}
		}
		if len(call.failed) > 0 && len(steps) < mostShown {
			steps = slices.Insert(steps, 0, call.step())
		}
	}
	return steps
}

// addFacts adds the operands of expr that are written as a variable, a reference or a call.
func addFacts(facts []policy.Fact, event *topdown.Event, expr *ast.Expr) []policy.Fact {
	operands := expr.Operands()
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		operands = []*ast.Term{term}
	}
	for _, operand := range operands {
		if operand.Location == nil {
			continue
		}
		fact, known := factOf(event, operand)
		isListed := slices.ContainsFunc(facts, func(other policy.Fact) bool { return other.Name == fact.Name })
		if known && !isListed && fact.Name != "" && fact.Name != "_" {
			facts = append(facts, fact)
		}
	}
	return facts
}

func factOf(event *topdown.Event, operand *ast.Term) (fact policy.Fact, known bool) {
	fact.Name = string(operand.Location.Text)
	var found ast.Value
	switch written := operand.Value.(type) {
	case ast.Var:
		if found = event.Plug(operand).Value; !found.IsGround() {
			return fact, false
		}
	case ast.Ref:
		head, keys := event.Plug(written[0]), make(ast.Ref, len(written)-1)
		if written.HasPrefix(ast.InputRootRef) {
			head = event.Input()
		}
		for i, key := range written[1:] {
			if keys[i] = event.Plug(key); !keys[i].IsGround() {
				return fact, false
			}
		}
		if head == nil || !head.IsGround() {
			return fact, false
		}
		var err error
		if found, err = head.Value.Find(keys); err != nil {
			fact.Absent = true
			return fact, true
		}
	default:
		return fact, false
	}
	fact.Value = value.Export(value.FromAST(ast.NewTerm(found)))
	return fact, true
}
