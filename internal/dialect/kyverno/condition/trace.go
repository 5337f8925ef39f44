package condition

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// declareBlock gives the block at path the role that its place implies. It returns nil unless the rule is traced.
func declareBlock(c *template.Compiler, path doc.Path) *policy.Clause {
	if c.Build.Trace == nil {
		return nil
	}
	clause := policy.Clause{Role: policy.Prohibition, Source: c.Source, Path: path, Text: path[len(path)-1]}
	switch {
	case kube.KindOf(c.Source.Object).Kind == "PolicyException":
		clause.Role = policy.Exemption
	case clause.Text == "preconditions":
		clause.Role = policy.Precondition
	case slices.Contains(path, "deny"):
		clause.Text = "deny"
	}
	return c.Build.Trace.Declare(clause)
}

func declare(c *template.Compiler, path doc.Path, written spec.Condition) *policy.Clause {
	if c.Build.Trace == nil {
		return nil
	}
	text := fmt.Sprintf("%s %s %s", doc.Brief(written.Key), written.Operator, doc.Brief(written.Value))
	return c.Build.Trace.Declare(policy.Clause{Source: c.Source, Path: path, Text: text, Branches: policy.BothWays})
}

// begin starts the step of a traced block. It returns the block without its clause, to be evaluated.
func (b *Block) begin(scope template.Scope) (bare *Block, end func(holds bool, err error)) {
	finish, copied := b.clause.Begin(), *b
	copied.clause = nil
	return &copied, func(holds bool, err error) {
		step := policy.Step{Truth: policy.TruthOf(holds, err), Err: err}
		if looping, ok := scope.(interface{ ElementFacts() []policy.Fact }); ok {
			step.Facts = looping.ElementFacts()
		}
		finish(step)
	}
}

func (b *Block) evaluateTraced(scope template.Scope) (bool, string, error) {
	bare, end := b.begin(scope)
	holds, message, err := bare.Evaluate(scope)
	end(holds, err)
	return holds, message, err
}

func (b *Block) holdsTraced(scope template.Scope) (bool, error) {
	bare, end := b.begin(scope)
	holds, err := bare.Holds(scope)
	end(holds, err)
	return holds, err
}

// note shows the sides of a condition that are not constants.
func (c *condition) note(key, value any, held bool) {
	step := policy.Step{Truth: policy.TruthOf(held, nil)}
	if _, isConstant := c.key.Constant(); !isConstant {
		step.Facts = append(step.Facts, policy.Fact{Name: "key", Value: key})
	}
	if _, isConstant := c.value.Constant(); !isConstant {
		step.Facts = append(step.Facts, policy.Fact{Name: "value", Value: value})
	}
	c.clause.Note(step)
}
