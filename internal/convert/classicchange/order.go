package classicchange

import (
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
)

// inOrder returns a policy for each rule, but one for all those whose order matters:
// Kyverno runs MutatingPolicies in no fixed order, and the mutations of one in turn.
func inOrder(mutations []*mutation) []*form.Policy {
	var policies []*form.Policy
	groups := grouped(mutations)
	var covered []*mutation
	for _, group := range groups {
		if slices.Contains(covered, group[0]) {
			continue
		}
		p := group[0].alone()
		if len(group) > 1 {
			p = together(group)
		} else if m := group[0]; len(m.controllers) > 0 && suitsAutogen(p) && standAlone(m.variants, groups) {
			var derived []spec.Rule
			for _, variant := range m.variants {
				derived, covered = append(derived, *variant.rule.Rule), append(covered, variant)
			}
			p.Scope.Controllers, p.Exceptions = m.controllers, m.rule.exceptions(derived...)
		}
		policies = append(policies, p)
	}
	return policies
}

func standAlone(mutations []*mutation, groups [][]*mutation) bool {
	return !slices.ContainsFunc(groups, func(group []*mutation) bool {
		return len(group) > 1 && slices.ContainsFunc(group, func(m *mutation) bool { return slices.Contains(mutations, m) })
	})
}

func grouped(mutations []*mutation) [][]*mutation {
	// leader is the first member of each one's group.
	leader := make([]int, len(mutations))
	for i, later := range mutations {
		leader[i] = i
		for j, earlier := range mutations[:i] {
			switch {
			case !earlier.interferes(later):
			case !earlier.canShare(later):
				later.rule.refuse("rule-order", later.rule.at,
					"rule %s must run after %s, which touches the same fields; they differ in their exceptions, and MutatingPolicies run in no fixed order",
					later.rule.Name, earlier.rule.Name)
			default:
				first, second := min(leader[i], leader[j]), max(leader[i], leader[j])
				for k := range leader[:i+1] {
					if leader[k] == second {
						leader[k] = first
					}
				}
			}
		}
	}
	groups := make([][]*mutation, len(mutations))
	for i, m := range mutations {
		groups[leader[i]] = append(groups[leader[i]], m)
	}
	return slices.DeleteFunc(groups, func(group []*mutation) bool { return len(group) == 0 })
}

func (m *mutation) interferes(other *mutation) bool {
	a, b := m.policy.Scope, other.policy.Scope
	if disjoint(a.NamespaceSelector, b.NamespaceSelector) || !shareResource(a.ResourceRules, b.ResourceRules) {
		return false
	}
	if m.reads().overlaps(other.writes()) || other.reads().overlaps(m.writes()) {
		return true
	}
	return m.writes().overlaps(other.writes()) && !disjoint(a.ObjectSelector, b.ObjectSelector)
}

func (m *mutation) canShare(other *mutation) bool {
	return slices.EqualFunc(m.policy.Exceptions, other.policy.Exceptions, func(a, b form.Exception) bool {
		return a.Name == b.Name && a.Namespace == b.Namespace
	})
}

func shareResource(a, b []admissionv1.NamedRuleWithOperations) bool {
	return slices.ContainsFunc(a, func(x admissionv1.NamedRuleWithOperations) bool {
		return slices.ContainsFunc(b, func(y admissionv1.NamedRuleWithOperations) bool {
			return meet(x.APIGroups, y.APIGroups) && meet(x.Resources, y.Resources) && meet(x.Operations, y.Operations)
		})
	})
}

func meet[T ~string](a, b []T) bool {
	return slices.ContainsFunc(slices.Concat(a, b), func(value T) bool {
		return strings.Contains(string(value), "*") || slices.Contains(a, value) && slices.Contains(b, value)
	})
}

// disjoint reports whether no labels can satisfy both selectors.
func disjoint(a, b *metav1.LabelSelector) bool {
	all := slices.Concat(selection.Requirements(a), selection.Requirements(b))
	return slices.ContainsFunc(all, func(x metav1.LabelSelectorRequirement) bool {
		return slices.ContainsFunc(all, func(y metav1.LabelSelectorRequirement) bool { return x.Key == y.Key && excludes(x, y) })
	})
}

func excludes(a, b metav1.LabelSelectorRequirement) bool {
	if a.Operator != metav1.LabelSelectorOpIn {
		return a.Operator == metav1.LabelSelectorOpExists && b.Operator == metav1.LabelSelectorOpDoesNotExist
	}
	return !slices.ContainsFunc(a.Values, func(value string) bool {
		listed := slices.Contains(b.Values, value)
		return b.Operator == metav1.LabelSelectorOpExists || b.Operator == metav1.LabelSelectorOpIn && listed || b.Operator == metav1.LabelSelectorOpNotIn && !listed
	})
}

// together returns one policy for several rules. Each one's conditions guard its own steps.
func together(group []*mutation) *form.Policy {
	p := *group[0].policy
	p.Scope.MatchResources, p.Scope.Conditions = widest(group), nil
	if len(group) == len(group[0].rule.policy.Rules) {
		p.Name = group[0].rule.in.Identity(group[0].rule.in.Main, "").Name
	}
	var steps []step
	var changed places
	for _, m := range group {
		holds := expr.Inline(expr.And(m.within(p.Scope), form.AllOf(slices.Concat(m.policy.Scope.Conditions, m.preconditions))), func(variable *expr.Expr) bool {
			return readBy(variable, nil).overlaps(changed)
		})
		if len(m.steps) > 1 && holds.Op != expr.OpLiteral {
			// As a variable it is decided once, before the rule's first step.
			holds = expr.Named(m.policy.Rule+" applies", holds)
		}
		for _, s := range m.fresh(changed) {
			s.when = expr.And(holds, s.when)
			steps = append(steps, s)
		}
		changed = append(changed, m.writes()...)
	}
	p.Name, p.Mutation = withSuffix(p.Name, group[0].suffix), mutationOf(steps)
	return &p
}

// widest matches all that one of the rules does.
func widest(group []*mutation) admissionv1.MatchResources {
	all := group[0].policy.Scope.MatchResources
	all.ResourceRules = nil
	for _, m := range group {
		for _, rule := range m.policy.Scope.ResourceRules {
			if !covers(all.ResourceRules, rule) {
				all.ResourceRules = append(all.ResourceRules, rule)
			}
		}
		if !reflect.DeepEqual(all.NamespaceSelector, m.policy.Scope.NamespaceSelector) {
			all.NamespaceSelector = nil
		}
	}
	return all
}

// within picks the rule's own requests among those of a wider scope.
func (m *mutation) within(wider form.Scope) *expr.Expr {
	own, test := m.policy.Scope, expr.Lit(true)
	if slices.ContainsFunc(wider.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool { return !covers(own.ResourceRules, rule) }) {
		test = scope.Read(m.rule.in.Types, own.ResourceRules, false).Matches()
	}
	if own.NamespaceSelector != nil && wider.NamespaceSelector == nil {
		test = expr.And(test, selection.Labels(expr.NamespaceObject().Field("metadata", "labels"), own.NamespaceSelector))
	}
	return test
}

// covers reports whether one of rules matches all that inner does.
func covers(rules []admissionv1.NamedRuleWithOperations, inner admissionv1.NamedRuleWithOperations) bool {
	return slices.ContainsFunc(rules, func(outer admissionv1.NamedRuleWithOperations) bool {
		return includes(outer.APIGroups, inner.APIGroups) && includes(outer.Resources, inner.Resources) && includes(outer.Operations, inner.Operations)
	})
}

func includes[T comparable](all, some []T) bool {
	return !slices.ContainsFunc(some, func(value T) bool { return !slices.Contains(all, value) })
}
