package lint

import (
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
)

// checkConditions looks at the block at path, which may be absent, and reports whether it can hold.
func (r *classicRule) checkConditions(path doc.Path, elements []doc.Path) (canHold bool) {
	all, anyOf := append(r.entries(path), r.entries(path.Child("all"))...), r.entries(path.Child("any"))
	r.readVariables(path, elements)
	for _, entry := range slices.Concat(all, anyOf) {
		r.checkCondition(entry)
	}
	return len(r.operations) == 0 || slices.ContainsFunc(r.operations, func(operation string) bool {
		mayHold := func(entry doc.Path) bool { return r.mayHold(entry, operation) }
		return (r.get(path.Child("any")) == nil || slices.ContainsFunc(anyOf, mayHold)) &&
			!slices.ContainsFunc(all, func(entry doc.Path) bool { return !mayHold(entry) })
	})
}

// mayHold decides a condition that depends on nothing but the operation, and is true of any other.
func (r *classicRule) mayHold(entry doc.Path, operation string) bool {
	onlyOperation := regexp.MustCompile(`^request\.operation(\s*\|\|\s*'\w*')?$`)
	decidable := true
	r.eachText(entry, func(_ doc.Path, text string) {
		decidable = decidable && !strings.Contains(text, "$(") && !slices.ContainsFunc(variablesIn(text), func(query string) bool { return !onlyOperation.MatchString(query) })
	})
	if !decidable {
		return true
	}
	written := []any{r.get(entry)}
	compiler := &template.Compiler{Build: &policy.Build{}, Source: &policy.Source{Object: doc.Object{"all": written}}, Cache: template.NewCache()}
	block := condition.Compile(compiler, doc.Path{"all"}, written)
	if compiler.Build.Failed() {
		return true
	}
	holds, _, err := block.Evaluate(operationScope(operation))
	// In a background scan there is no operation, which is what a default is written for.
	return holds || err != nil || r.says(entry, "||") && operation != "" && r.mayHold(entry, "")
}

// operationScope is a request of which only the operation is known.
type operationScope string

func (operationScope) Deleting() bool { return false }

func (s operationScope) Search(query *template.Query) (any, error) {
	return query.Eval(&jmespath.Env{}, doc.Object{"request": doc.Object{"operation": string(s)}})
}

func (r *classicRule) checkCondition(entry doc.Path) {
	key, operator := entry.Child("key"), r.text(entry.Child("operator"))
	if strings.HasSuffix(operator, "In") && !strings.Contains(operator, "Not") && slices.Contains(r.texts(entry.Child("value")), "*") {
		r.report(ConditionQuirk, entry.Child("value"), operator+` takes "*" for a wildcard, so the condition holds for any value`, "Test for a literal * with contains() in the key.")
	}
	queries := variablesIn(r.text(key))
	if len(queries) != 1 {
		return
	}
	program, err := jmespath.Compile(queries[0])
	if err != nil {
		return
	}
	path, isPath := program.Path()
	if n := len(path); isPath && n == 5 && path[0] == "request" && (path[3] == "labels" || path[3] == "annotations") && !r.isAskedFor(path[4], key) {
		r.report(ConditionQuirk, key, "a missing key is an error, not null, so the rule errs on an object without "+path[4], "Give it a default: {{ "+queries[0]+" || '' }}.")
	}
	if strings.HasSuffix(operator, "NotIn") && strings.Contains(queries[0], "metadata.annotations.") && !strings.Contains(queries[0], "(") && slices.Contains(entry, "deny") {
		r.report(ConditionQuirk, key, operator+` matches wildcards both ways, so an annotation whose value is "*" counts as listed`, "Compare with contains() in the key, or use CEL.")
	}
}

// isAskedFor reports whether the rule names a label or annotation elsewhere than at use, as it does to make sure of it.
func (r *classicRule) isAskedFor(name string, use doc.Path) (asked bool) {
	for _, part := range []string{"match", "preconditions"} {
		r.eachText(r.path.Child(part), func(at doc.Path, text string) {
			asked = asked || strings.Contains(text, name) && !slices.Equal(at, use)
		})
	}
	return asked
}
