package lint

import (
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/lazyregexp"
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
	for _, side := range []doc.Path{key, entry.Child("value")} {
		for _, query := range variablesIn(r.text(side)) {
			r.checkDefault(side, query, operator)
		}
	}
	if queries := variablesIn(r.text(key)); len(queries) == 1 && slices.Contains(entry, "deny") && (operator == "AnyNotIn" || operator == "AllNotIn" || operator == "NotIn") {
		if found := mayHoldStar().FindStringSubmatch(queries[0]); found != nil && !strings.Contains(queries[0], "(") && !r.says(r.path, "'*'") {
			r.report(ConditionQuirk, key, operator+` matches wildcards both ways, so a "*" in the object's `+found[1]+found[2]+" counts as listed", "Compare with contains() in the key, or use CEL.")
		}
	}
}

// mayHoldStar finds the fields in which kube-apiserver accepts a "*".
var mayHoldStar = lazyregexp.New(`metadata\.(annotations)\.|(?:rules\[[^]]*\]|element)\.(verbs|apiGroups)\b`)

// checkDefault finds a query, in the side of a condition at path, that fails on an object which lacks its field.
func (r *classicRule) checkDefault(path doc.Path, query, operator string) {
	key, fix := r.unguardedKey(query, path), "Give it a default: {{ "+query+" || '' }}."
	switch inLoopGate := slices.Contains(path, "validate") && slices.Contains(path, "preconditions"); {
	case key == "":
	case !inLoopGate:
		r.report(ConditionQuirk, path, "a missing key is an error, not null, so the rule errs on an object without "+key, fix)
	case strings.Contains(operator, "Not"):
		r.report(ConditionQuirk, path, "a missing key is an error, on which a loop passes over its element, so one without "+key+" is not checked", fix)
	}
}

// unguardedKey returns the last key of a query at use that is only a path to an optional field, unless the rule makes sure of it.
func (r *classicRule) unguardedKey(query string, use doc.Path) string {
	program, err := jmespath.Compile(query)
	if err != nil {
		return ""
	}
	path, isPath := program.Path()
	if last := len(path) - 1; isPath && (path[0] == "request" || path[0] == "element") && mayBeMissing(path[:last]) && !r.isAskedFor(path[last], use) {
		return path[last]
	}
	return ""
}

// isAskedFor reports whether the rule, or a loop around use, names something before it gets there, as it does to make sure of it.
func (r *classicRule) isAskedFor(name string, use doc.Path) (asked bool) {
	for n := len(r.path); n < len(use); n++ {
		for _, part := range []string{"match", "preconditions", "list"} {
			r.eachText(use[:n].Child(part), func(at doc.Path, text string) {
				asked = asked || strings.Contains(text, name) && !slices.Equal(at, use)
			})
		}
	}
	return asked
}
