package template

import (
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// query compiles a query that stands at path. If the rule is traced, its value is a step and its conditions are branches.
func (c *Compiler) query(path doc.Path, text string) *Query {
	trace := c.Build.Trace
	if trace == nil {
		return newQuery(text, c.Build.Probe)
	}
	query := newQuery(text, func(condition string) func(bool) {
		// Its default is for background scans, which no test can stand for.
		if condition == "request.operation" {
			return func(bool) {}
		}
		clause := trace.Declare(policy.Clause{Source: c.Source, Path: path, Part: -1, Text: condition, Branches: policy.BothWays})
		return func(held bool) { clause.Take(policy.TruthOf(held, nil)) }
	})
	query.clause = trace.Declare(policy.Clause{Role: policy.Variable, Source: c.Source, Path: path, Text: query.text})
	return query
}
