package explain

import (
	"regexp"
	"slices"

	"sanmon.dev/sanmon/internal/policy"
)

func markCriteria(criteria []Step) []Step { return marker{}.mark(having(criteria, policy.False)) }

// markDecisive marks the steps that account for a decision, and returns the innermost of them.
func markDecisive(steps []Step, decision policy.Decision, reason policy.Reason) []Step {
	is := func(role policy.Role, result policy.Truth) []*Step {
		return pick(steps, func(s *Step) bool { return s.Role == role && s.Result == result })
	}
	// The first of these groups that is not empty accounts for the decision.
	var groups [][]*Step
	switch failed := having(steps, policy.Undecided); {
	case reason == policy.Excepted:
		groups = [][]*Step{is(policy.Exemption, policy.True)}
	case decision == policy.Error:
		// A variable's error may have been absorbed, unless nothing came after it.
		absorbed := func(s *Step) bool { return s.Role == policy.Variable && s != failed[len(failed)-1] }
		groups = [][]*Step{slices.DeleteFunc(slices.Clone(failed), absorbed), is(policy.Requirement, policy.False)}
	case decision == policy.Violation:
		groups = [][]*Step{slices.Concat(is(policy.Requirement, policy.False), is(policy.Prohibition, policy.True))}
	case decision == policy.Allow:
		groups = [][]*Step{slices.Concat(is(policy.Requirement, policy.True), is(policy.Prohibition, policy.False), is(policy.Change, policy.True), is(policy.Change, ""))}
	default:
		groups = [][]*Step{is(policy.Precondition, policy.False), is(policy.Requirement, policy.False), slices.Concat(is(policy.Change, policy.False), is(policy.Change, ""))}
	}
	m := marker{}
	m.gather(steps)
	for _, group := range groups {
		if len(group) > 0 {
			return m.mark(group)
		}
	}
	return nil
}

// marker holds, by name, the variables with conditions in them that are not yet shown as a cause.
type marker map[string]*Step

func (m marker) gather(steps []Step) {
	for i := range steps {
		if m.gather(steps[i].Steps); steps[i].Role == policy.Variable && steps[i].Result != policy.Undecided {
			m[steps[i].Text] = &steps[i]
		}
	}
}

func (m marker) mark(steps []*Step) (innermost []Step) {
	for _, step := range steps {
		step.Decisive = true
		causes := step.causes()
		if len(causes) == 0 && step.Result == policy.False {
			causes = m.variablesOf(step)
		}
		// What is inside a variable leads to no further ones.
		inner := m
		if step.Role == policy.Variable {
			inner = marker{}
		}
		below := inner.mark(causes)
		if len(below) == 0 {
			below = []Step{*step}
			below[0].Steps = nil
		}
		innermost = append(innermost, below...)
	}
	return innermost
}

var celVariable = regexp.MustCompile(`\bvariables\.\w+`)

// variablesOf moves below a test the conditions of the variables that it names, since
// CEL often gathers the offenders in a variable and only asks whether there are any.
func (m marker) variablesOf(step *Step) []*Step {
	first := len(step.Steps)
	for _, name := range celVariable.FindAllString(step.Text, -1) {
		if variable := m[name]; variable != nil && len(variable.causes()) > 0 {
			moved := *variable
			variable.Steps, step.Steps = nil, append(step.Steps, moved)
			delete(m, name)
		}
	}
	return pick(step.Steps[first:], func(*Step) bool { return true })
}

// causes returns the parts that gave a step its result. Of and, or, all and exists they are those with
// the same result; of a list, the conditions that let an element in. A false step that has none is a
// negation, or something held its parts back.
func (s *Step) causes() []*Step {
	if s.Result == policy.Undecided {
		return having(s.Steps, policy.Undecided)
	}
	result := s.Result
	if s.Role == policy.Variable {
		result = policy.TruthOf(s.value != false, nil)
	}
	isTest := func(part *Step) bool {
		return part.Role != policy.Variable && (part.Result == policy.False || part.Result == policy.True && !part.binds)
	}
	for _, wanted := range []func(*Step) bool{
		func(part *Step) bool { return part.Role != policy.Precondition && part.Result == result },
		func(part *Step) bool { return part.Role == policy.Precondition && part.Result == policy.False },
		func(*Step) bool { return result == policy.False },
	} {
		if parts := pick(s.Steps, func(part *Step) bool { return isTest(part) && wanted(part) }); len(parts) > 0 {
			return parts
		}
	}
	return nil
}

// decisiveOnly drops the other steps.
func decisiveOnly(steps []Step) (kept []Step) {
	for _, step := range steps {
		if step.Decisive {
			step.Steps = decisiveOnly(step.Steps)
			kept = append(kept, step)
		}
	}
	return kept
}
