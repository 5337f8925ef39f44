package validation

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// trace gives an expression the role that its place in the policy implies. Messages and annotations decide nothing.
func (c *Compiler) trace(path doc.Path, program *cel.Program) {
	if c.Build.Trace == nil || path[len(path)-1] != "expression" {
		return
	}
	within := func(lists ...string) bool {
		return slices.ContainsFunc(lists, func(list string) bool { return slices.Contains(path, list) })
	}
	clause := policy.Clause{Source: c.Source, Path: path, Text: program.Source(), Branches: policy.BothWays}
	switch {
	case kube.KindOf(c.Source.Object).Kind == "PolicyException":
		clause.Role = policy.Exemption
	case within("validations", "expressions"):
		clause.Role = policy.Requirement
	case within("matchConditions", "matchCondition", "celPreconditions", "targetMatchConditions"):
		clause.Role = policy.Precondition
	case within("conditions"):
		clause.Role = policy.Prohibition
	default:
		clause.Role, clause.Branches = policy.Change, 0
	}
	program.Trace(c.Build.Trace, clause)
}

// traceVariable passes over the variables that an engine declares for every policy.
func (c *Compiler) traceVariable(path doc.Path, name string) {
	if c.Build.Trace != nil && doc.Get[string](c.Source.Object, path.Child("name")...) == name {
		c.TraceVariable(c.Build.Trace, policy.Clause{Role: policy.Variable, Source: c.Source, Path: path.Child("expression"), Text: "variables." + name})
	}
}
