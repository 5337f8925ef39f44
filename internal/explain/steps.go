package explain

import (
	"go/token"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Step is one evaluation of a clause.
type Step struct {
	Role   policy.Role     `json:"role,omitempty"`
	Text   string          `json:"text"`
	Source policy.Location `json:"source,omitzero"`
	Result policy.Truth    `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
	Facts  []policy.Fact   `json:"facts,omitempty"`
	// Decisive marks the way from the rule's decision down to the clauses that made it.
	Decisive bool   `json:"decisive,omitempty"`
	Steps    []Step `json:"steps,omitempty"`

	// binds is set for a step that, if it holds, does little but give a name to a value.
	binds bool
	// value is a variable's.
	value any
}

// Variable is a value that the rule computed.
type Variable struct {
	Name   string          `json:"name"`
	Value  any             `json:"value"`
	Error  string          `json:"error,omitempty"`
	Source policy.Location `json:"source,omitzero"`
}

// convert keeps of the variables only those that failed or have conditions in them.
func convert(traced []policy.Step) (steps []Step) {
	for _, t := range traced {
		clause := t.Clause
		step := Step{Role: clause.Role, Text: strings.TrimSpace(clause.Text), Result: t.Truth, Steps: convert(t.Steps)}
		if clause.Role == policy.Variable && t.Err == nil && len(step.Steps) == 0 {
			continue
		}
		if t.Err != nil {
			step.Error = t.Err.Error()
		} else if clause.Role == policy.Variable {
			step.value = t.Facts[0].Value
		}
		// A fact that repeats its clause, such as the bare reference x.y, adds nothing to true or false.
		step.Facts = slices.DeleteFunc(slices.Clone(t.Facts), func(fact policy.Fact) bool {
			_, isBool := fact.Value.(bool)
			return fact.Name == step.Text && (isBool || clause.Role == policy.Variable)
		})
		step.Source, step.binds = clause.Location(), binds(clause)
		step.asAttestation(clause)
		steps = append(steps, step)
	}
	return steps
}

func binds(clause *policy.Clause) bool {
	return clause.Role == "" && clause.Branches == policy.WhenTrue
}

// variablesIn lists each value of each variable once, in the order in which they became known.
func variablesIn(traced []policy.Step) (variables []Variable) {
	seen := map[doc.Digest]bool{}
	add := func(clause *policy.Clause, variable Variable) {
		if key := doc.Hash([]any{variable.Name, variable.Value, variable.Error}); !seen[key] {
			seen[key], variable.Source = true, clause.Location()
			variables = append(variables, variable)
		}
	}
	var visit func([]policy.Step)
	visit = func(traced []policy.Step) {
		for _, t := range traced {
			switch visit(t.Steps); {
			case t.Clause.Role == policy.Variable && t.Err != nil:
				add(t.Clause, Variable{Name: t.Clause.Text, Error: t.Err.Error()})
			case t.Clause.Role == policy.Variable:
				add(t.Clause, Variable{Name: t.Clause.Text, Value: t.Facts[0].Value})
			case t.Clause.Role == policy.Prohibition:
				for _, line := range t.Steps {
					for _, fact := range line.Facts {
						// What the lines of a violation rule assign has a bare name.
						if binds(line.Clause) && line.Truth == policy.True && token.IsIdentifier(fact.Name) && fact.Name != "msg" {
							add(line.Clause, Variable{Name: fact.Name, Value: fact.Value})
						}
					}
				}
			}
		}
	}
	visit(traced)
	return variables
}

func pick(steps []Step, wanted func(*Step) bool) (picked []*Step) {
	for i := range steps {
		if wanted(&steps[i]) {
			picked = append(picked, &steps[i])
		}
	}
	return picked
}

func having(steps []Step, result policy.Truth) []*Step {
	return pick(steps, func(s *Step) bool { return s.Result == result })
}
