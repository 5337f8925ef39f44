package kyverno

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/podsecurity"
	"sanmon.dev/sanmon/internal/policy"
)

// exception is a compiled PolicyException.
type exception struct {
	key         string
	rules       []spec.ExceptedRules
	match       *filter.Block
	conditions  *condition.Block
	podSecurity podsecurity.Exclusions
	reads       policy.Reads
	clause      *policy.Clause
	inScans     bool
}

func compileException(c *scope.Compiler) *exception {
	compiled := &exception{key: keyOf(kube.Namespace(c.Source.Object), kube.Name(c.Source.Object))}
	var written spec.Exception
	if !decodeSpec(c.Build, c.Source, &written) {
		return compiled
	}
	path := doc.Path{"spec"}
	if len(written.Exceptions) == 0 {
		c.Errorf(path, "exceptions is required")
	}
	compiled.rules, compiled.inScans = written.Exceptions, isOn(written.Background)
	compiled.clause = c.Build.Trace.Declare(policy.Clause{Role: policy.Exemption, Source: c.Source, Path: path.Child("match"), Text: "PolicyException " + compiled.key})
	compiled.match = filter.Compile(c, path.Child("match"), &written.Match, filter.Standalone)
	compiled.conditions = condition.Compile(c.Compiler, path.Child("conditions"), written.Conditions)
	var err error
	if compiled.podSecurity, err = podsecurity.CompileExclusions(written.PodSecurity); err != nil {
		c.Errorf(path.Child("podSecurity"), "%v", err)
	}
	c.Reads.Fields = doc.Select()
	compiled.reads = readsOf(c)
	return compiled
}

func (e *exception) covers(policyKey, ruleName string) bool {
	return slices.ContainsFunc(e.rules, func(entry spec.ExceptedRules) bool {
		return entry.PolicyName == policyKey && glob.CompileSet(entry.RuleNames).Match(ruleName)
	})
}

// matchingExceptions leaves out an exception that cannot be evaluated, so that its rule still applies.
func matchingExceptions(exceptions []*exception, s *scope.Scope) []*exception {
	var matched []*exception
	for _, e := range exceptions {
		if !e.inScans && s.Request.Origin == policy.Scan {
			continue
		}
		if matches, err := e.match.Matches(s.Context(), &s.Review); err != nil || !matches {
			continue
		}
		if holds, err := e.conditions.Holds(s); err == nil && holds {
			matched = append(matched, e)
		}
	}
	return matched
}

func excepted(by []*exception) policy.Outcome {
	keys := make([]string, len(by))
	for i, e := range by {
		if keys[i] = e.key; e.clause != nil {
			e.clause.Note(policy.Step{Truth: policy.True})
		}
	}
	return policy.Outcome{Decision: policy.Skip, Reason: policy.Excepted, Exceptions: keys, Message: "rule is skipped due to policy exceptions " + strings.Join(keys, ", ")}
}
