package selection

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/podsecurity"
)

// Exception is a PolicyException as it bears on one rule.
type Exception struct {
	form.Exception
	// Waives, if set, are the only controls of a podSecurity rule that it lifts.
	Waives []podsecurity.Exclusion
}

// Exceptions returns those that cover a rule, or the variants that are converted along with it.
func Exceptions(in *form.Input, written *spec.Rule, variants ...spec.Rule) []Exception {
	key := kube.Name(in.Main.Object)
	if namespace := in.Namespace(); namespace != "" {
		key = namespace + "/" + key
	}
	var exceptions []Exception
	for _, source := range in.Related {
		var exception spec.Exception
		if doc.Into(source.Object["spec"], &exception) != nil {
			continue
		}
		var all, covered []string
		for _, rule := range slices.Concat([]spec.Rule{*written}, variants) {
			all = append(all, Kinds(&rule.Match)...)
			if slices.ContainsFunc(exception.Exceptions, func(entry spec.ExceptedRules) bool {
				return entry.PolicyName == key && glob.CompileSet(entry.RuleNames).Match(rule.Name)
			}) {
				covered = append(covered, Kinds(&rule.Match)...)
			}
		}
		if covered == nil {
			continue
		}
		t := forException(in, source, all)
		isCovered := t.isKind(resolve(in.Types, covered))
		t = forException(in, source, covered)
		// An exception that cannot be evaluated does not apply.
		holds := condition.Standalone(t.env, doc.Path{"spec", "conditions"}, exception.Conditions)
		conditions := []form.Named{
			{Name: "kinds", Value: isCovered},
			{Name: "match", Value: t.block(doc.Path{"spec", "match"}, &exception.Match)},
			{Name: "conditions", Value: expr.And(expr.Not(holds.Fails()), holds.Expr())},
		}
		if !t.env.Refused() && !form.AllOf(conditions).Is(false) {
			exceptions = append(exceptions, Exception{
				form.Exception{Name: kube.Name(source.Object), Namespace: kube.Namespace(source.Object), Conditions: conditions}, exception.PodSecurity,
			})
		}
	}
	return exceptions
}
