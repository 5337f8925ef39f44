package kyverno

import (
	"errors"
	"fmt"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
)

// loop is what every foreach has.
type loop struct {
	list *template.Query
	gate
}

// loop compiles the head of a foreach. Its body is compiled before done is called.
func (c *ruleCompiler) loop(path doc.Path, written *spec.Loop) (compiled loop, done func()) {
	compiled.list, done = c.Loop(path.Child("list"), written.List)
	compiled.gate = compileGate(c.Compiler, path, written.Context, written.Preconditions)
	return compiled, done
}

type checkLoop struct {
	loop
	elementScope *bool
	body         check
}

// loopsCheck is validate.foreach.
type loopsCheck []checkLoop

func (c *checkCompiler) loops(path doc.Path, written []spec.ValidationLoop) check {
	loops := make(loopsCheck, len(written))
	inner := &checkCompiler{c.ruleCompiler, c.wording, c.depth + 1}
	for i := range written {
		head, done := c.loop(path.Index(i), &written[i].Loop)
		c.readsLate(&written[i].Loop, written[i].ForEach != nil)
		if countChecks(&written[i].Check) != 1 {
			c.Errorf(path.Index(i), "exactly one of pattern, anyPattern, deny and foreach is required")
		}
		loops[i] = checkLoop{head, written[i].ElementScope, inner.check(path.Index(i), &written[i].Check)}
		done()
	}
	return loops
}

// readsLate is for a loop's context entries. They are loaded on first use, when element may be that of an inner loop.
func (c *ruleCompiler) readsLate(loop *spec.Loop, hasInner bool) {
	if hasInner && len(loop.Context) > 0 {
		c.Usage.ReadsAll()
	}
}

// tally is what the elements so far have come to.
type tally struct {
	applied bool
	// first is the first violation or error. Later violations only add findings.
	first policy.Outcome
}

func (loops loopsCheck) run(s *scope.Scope, element doc.Object) policy.Outcome {
	var sum tally
	var listErr error
	for i := range loops {
		list, err := s.List(loops[i].list)
		switch {
		case err == nil:
			if loops[i].run(s, list, element, &sum) {
				return sum.first
			}
		case scope.Fatal(err) && sum.first.Decision == "":
			return failed("failed to evaluate list", err)
		case !lacksKey(err):
			listErr = err
		}
	}
	switch {
	case sum.first.Decision != "":
		return sum.first
	case sum.applied:
		return allowed("rule passed")
	case listErr != nil:
		return failed("failed to evaluate list", listErr)
	default:
		return policy.Outcome{Decision: policy.NoMatch}
	}
}

func lacksKey(err error) bool {
	var missing *jmespath.NotFoundError
	return errors.As(err, &missing)
}

// run reports whether the rule's outcome is settled.
func (l *checkLoop) run(s *scope.Scope, list []any, outer doc.Object, sum *tally) (settled bool) {
	mark := s.Mark()
	for i, value := range list {
		if value == nil {
			continue
		}
		s.Enter(value, i)
		outcome := l.element(s, value, outer)
		s.Reset(mark)
		switch outcome.Decision {
		case policy.Allow:
			sum.applied = true
		case policy.Violation, policy.Error:
			if sum.add(s, outcome, list, i) {
				return true
			}
		}
	}
	return false
}

func (l *checkLoop) element(s *scope.Scope, value any, outer doc.Object) policy.Outcome {
	if err := s.Context().Err(); err != nil {
		return policy.Failed(err)
	}
	element, isObject := value.(doc.Object)
	if l.elementScope != nil && *l.elementScope && !isObject {
		return failed("failed to process foreach", fmt.Errorf("cannot use elementScope=true foreach rules for elements that are not maps, expected type=map got type=%T", value))
	}
	if !isObject || !isOn(l.elementScope) {
		element = outer
	}
	holds, _, err := l.holds(s)
	switch {
	case holds:
		return l.body.run(s, element)
	case err != nil && scope.Fatal(err):
		return failed("failed to evaluate preconditions", err)
	default:
		// Kyverno also passes over an element whose preconditions are in error.
		return policy.Outcome{Decision: policy.Skip}
	}
}

func (t *tally) add(s *scope.Scope, outcome policy.Outcome, list []any, index int) (settled bool) {
	const prefix = "validation failure: "
	isFirst := t.first.Decision == ""
	if isFirst {
		t.first = policy.Outcome{Decision: outcome.Decision, Reason: outcome.Reason, Message: prefix + outcome.Message}
	}
	if outcome.Decision == policy.Error || !s.Request.Exhaustive {
		return isFirst || outcome.Reason == policy.BudgetExceeded
	}
	for _, finding := range outcome.Failures() {
		finding.Message = prefix + finding.Message
		if finding.Path == nil {
			finding.Path = locateElement(s, list, index)
		}
		t.first.Findings = append(t.first.Findings, finding)
	}
	return false
}

// each calls body for the elements whose preconditions hold, until there is an error.
func (l *loop) each(s *scope.Scope, list []any, descending bool, body func() error) error {
	mark := s.Mark()
	defer s.Reset(mark)
	for i := range list {
		if descending {
			i = len(list) - 1 - i
		}
		if list[i] == nil {
			continue
		}
		if err := s.Context().Err(); err != nil {
			return err
		}
		s.Reset(mark)
		s.Enter(list[i], i)
		holds, _, err := l.holds(s)
		if err != nil {
			return fmt.Errorf("failed to evaluate foreach[%d].preconditions: %w", i, err)
		}
		if !holds {
			continue
		}
		if err := body(); err != nil {
			return err
		}
	}
	return nil
}
