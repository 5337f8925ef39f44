package selection

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/schema"
)

// Labels tells whether a map of labels, which may be optional, is selected. Its matchLabels may hold wildcards.
func Labels(labels *expr.Expr, selector *metav1.LabelSelector) *expr.Expr {
	if _, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selector.MatchExpressions}); err != nil {
		return expr.Lit(false)
	}
	tests := []*expr.Expr{hasPairs(labels, selector.MatchLabels)}
	for _, requirement := range selector.MatchExpressions {
		tests = append(tests, Meets(labels, requirement, func(text string) *expr.Expr { return expr.Lit(text) }))
	}
	return expr.And(tests...)
}

func hasPairs(actual *expr.Expr, wanted map[string]string) *expr.Expr {
	var tests []*expr.Expr
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		hasValue := func(key *expr.Expr) *expr.Expr { return actual.At(key).Value().AsForm(schema.String) }
		value := expr.Lit(wanted[key])
		if !glob.HasWildcard(key) {
			tests = append(tests, expr.And(actual.Field(key).Present(), compare.Wildcard(hasValue(expr.Lit(key)), value)))
			continue
		}
		tests = append(tests, expr.Exists(actual.Or(expr.Map()), "key", func(found *expr.Expr) *expr.Expr {
			return expr.And(compare.Wildcard(found, expr.Lit(key)), compare.Wildcard(hasValue(found), value))
		}))
	}
	return expr.And(tests...)
}

// Requirements returns all that a selector, which may be nil, asks for.
func Requirements(selector *metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	if selector == nil {
		return nil
	}
	all := slices.Clone(selector.MatchExpressions)
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	return all
}

// Meets tells whether a map of labels meets a requirement. Text translates its key and its values.
func Meets(labels *expr.Expr, requirement metav1.LabelSelectorRequirement, text func(string) *expr.Expr) *expr.Expr {
	label := labels.At(text(requirement.Key))
	holds := label.Present()
	if len(requirement.Values) > 0 {
		var values []*expr.Expr
		for _, value := range requirement.Values {
			values = append(values, text(value))
		}
		holds = expr.And(holds, expr.In(label.Value(), expr.List(values...)))
	}
	if requirement.Operator == metav1.LabelSelectorOpNotIn || requirement.Operator == metav1.LabelSelectorOpDoesNotExist {
		return expr.Not(holds)
	}
	return holds
}

// withOpposite returns a selector, which may be nil, that also demands the opposite of requirement.
func withOpposite(selector *metav1.LabelSelector, requirement metav1.LabelSelectorRequirement) *metav1.LabelSelector {
	if selector = selector.DeepCopy(); selector == nil {
		selector = &metav1.LabelSelector{}
	}
	requirement.Operator = map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
		metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
	}[requirement.Operator]
	selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	return selector
}
