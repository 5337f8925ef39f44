package kyvernotest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// check asserts something about each answer that it matches. Its parts are assertion
// trees: objects that must be contained, with JMESPath in parentheses.
type check struct {
	Match struct {
		Resource kyvernofile.Object `json:"resource"`
		Policy   kyvernofile.Object `json:"policy"`
		Rule     kyvernofile.Object `json:"rule"`
	} `json:"match"`
	Assert kyvernofile.Object `json:"assert"`
	// Error must not hold.
	Error kyvernofile.Object `json:"error"`
}

func (s *session) assert(ctx context.Context, c check, location policy.Location) ([]Row, error) {
	var rows []Row
	var a asserter
	for _, of := range s.subjects {
		for _, response := range s.responses(ctx, of, "") {
			if !a.admits(c.Match.Resource, of.object) || !a.admits(c.Match.Policy, response.Policy.Source.Object) {
				continue
			}
			e := expectation{Policy: response.Policy.Name, location: location}
			for _, answer := range response.Answers {
				data := describeAnswer(response, answer)
				if !a.admits(c.Match.Rule, data) || len(c.Assert)+len(c.Error) == 0 {
					continue
				}
				row := e.row(suite.Passed, answer.Name, of.label()).because("Ok", "")
				if !a.admits(c.Assert, data) || len(c.Error) > 0 && a.admits(c.Error, data) {
					row = e.row(suite.Failed, answer.Name, of.label()).because("Assertion failed", "the check does not hold for %s: %s", answer.Status, answer.Message)
				}
				row.Object, row.Result, row.Actual = of.object, &answer.Result, string(answer.Status)
				rows = append(rows, row)
			}
		}
	}
	if len(rows) == 0 {
		rows = append(rows, expectation{Policy: "checks", location: location}.row(suite.Vacuous, "", "").because("", "the check asserts nothing about any result"))
	}
	return rows, a.err
}

func describeAnswer(response kyvernorun.Response, answer kyvernorun.Answer) doc.Object {
	ruleType := "Validation"
	switch {
	case answer.IsAboutImages():
		ruleType = "ImageVerify"
	case response.Stage == policy.Mutate || answer.Target != nil:
		ruleType = "Mutation"
	case response.Stage == policy.Generate:
		ruleType = "Generation"
	case response.Stage == policy.Cleanup:
		ruleType = "Deletion"
	}
	return doc.Object{
		"name": answer.Name, "ruleType": ruleType, "message": answer.Message, "status": string(answer.Status),
		"generatedResources": doc.List(answer.Generated), "patchedTarget": doc.OrNull(answer.Target),
	}
}

// asserter keeps the first fault of the trees that it is given.
type asserter struct{ err error }

func (a *asserter) admits(tree kyvernofile.Object, actual doc.Object) bool {
	return a.holds(doc.Object(tree), actual)
}

func (a *asserter) holds(tree, actual any) bool {
	switch tree := tree.(type) {
	case doc.Object:
		return !slices.ContainsFunc(slices.Sorted(maps.Keys(tree)), func(key string) bool { return !a.holds(tree[key], a.follow(key, actual)) })
	case []any:
		list, ok := actual.([]any)
		return ok && slices.EqualFunc(tree, list, a.holds)
	case string:
		if isExpression(tree) {
			return doc.Equal(a.follow(tree, actual), actual)
		}
	}
	return doc.Equal(tree, actual)
}

func isExpression(text string) bool {
	return strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")")
}

func (a *asserter) follow(key string, actual any) any {
	if a.err == nil && (strings.HasPrefix(key, "~") || strings.Contains(key, "->")) {
		a.err = fmt.Errorf("%s: iteration and bindings are not supported in assertion trees", key)
	}
	if !isExpression(key) {
		value, _ := doc.Lookup(actual, key)
		return value
	}
	program, err := jmespath.Compile(key)
	if err == nil {
		actual, err = program.Eval(nil, actual)
	}
	if err != nil && !jmespath.IsNotFound(err) && a.err == nil {
		a.err = fmt.Errorf("%s: %w", key, err)
	}
	return actual
}
