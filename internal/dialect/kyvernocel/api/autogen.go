package api

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/lazyregexp"
)

// Workloads are the controllers that keep their Pod template at the same place.
type Workloads struct {
	// Template is the dotted path of the Pod template.
	Template string
	// Match is the policy's matchConstraints, moved from Pods to these controllers.
	Match *admissionv1.MatchResources
}

// Controllers lists the resources that autogen knows. ReplicationControllers are not among them.
func Controllers() []string {
	return []string{"cronjobs", "daemonsets", "deployments", "jobs", "replicasets", "statefulsets"}
}

// Workloads returns the controllers to which a policy with these constraints extends.
// There are none unless it matches v1 Pods, all of them, and nothing else.
func (p PodControllers) Workloads(match *admissionv1.MatchResources) []Workloads {
	if !matchesOnlyPods(match) {
		return nil
	}
	rule := func(group string, resources ...string) []admissionv1.NamedRuleWithOperations {
		resources = slices.DeleteFunc(resources, func(resource string) bool {
			return p.Controllers != nil && !slices.Contains(p.Controllers, resource)
		})
		if len(resources) == 0 {
			return nil
		}
		return []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: match.ResourceRules[0].Operations,
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources},
		}}}
	}
	var all []Workloads
	add := func(template string, rules []admissionv1.NamedRuleWithOperations) {
		if len(rules) > 0 {
			all = append(all, Workloads{template, &admissionv1.MatchResources{ResourceRules: rules, NamespaceSelector: match.NamespaceSelector}})
		}
	}
	add("spec.template", append(rule("apps", "daemonsets", "deployments", "replicasets", "statefulsets"), rule("batch", "jobs")...))
	add("spec.jobTemplate.spec.template", rule("batch", "cronjobs"))
	return all
}

func matchesOnlyPods(match *admissionv1.MatchResources) bool {
	if match == nil || len(match.ResourceRules) != 1 || len(match.ExcludeResourceRules) > 0 {
		return false
	}
	if selector := match.ObjectSelector; selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0 {
		return false
	}
	rule := match.ResourceRules[0]
	return len(rule.ResourceNames) == 0 && slices.Equal(rule.APIGroups, []string{""}) &&
		slices.Equal(rule.APIVersions, []string{"v1"}) && slices.Equal(rule.Resources, []string{"pods"})
}

// Autogen is a matter of text, and the two kinds disagree on what to replace.
var (
	validatedPodField = lazyregexp.New(`(?:object|oldObject)\.(?:spec|metadata)(?:\.namespace\b)?`)
	mutatedPodField   = lazyregexp.New(`\b(object|oldObject|Object)\.(spec|metadata\.labels|metadata\.annotations)`)
)

// Move rewrites a validating policy's text about a Pod. The zero Workloads are Pods themselves.
func (w Workloads) Move(text string) string {
	return validatedPodField().ReplaceAllStringFunc(text, func(field string) string {
		if w.Template == "" || strings.HasSuffix(field, ".namespace") {
			return field
		}
		return strings.Replace(field, ".", "."+w.Template+".", 1)
	})
}

// For returns the policy as it applies to workloads. Messages are rewritten along with
// expressions, and only metadata.namespace stays with the controller.
func (s ValidatingSpec) For(workloads Workloads) ValidatingSpec {
	move := func(text *string) { *text = workloads.Move(*text) }
	s.MatchConstraints = workloads.Match
	s.MatchConditions = edited(s.MatchConditions, func(c *admissionv1.MatchCondition) { move(&c.Expression) })
	s.Variables = edited(s.Variables, func(v *admissionv1.Variable) { move(&v.Expression) })
	s.AuditAnnotations = edited(s.AuditAnnotations, func(a *admissionv1.AuditAnnotation) { move(&a.ValueExpression) })
	s.Validations = edited(s.Validations, func(v *admissionv1.Validation) {
		move(&v.Expression)
		move(&v.Message)
		move(&v.MessageExpression)
	})
	return s
}

// For returns the policy as it applies to workloads. Like Kyverno it rewrites only match
// conditions and apply configurations: variables and JSON patches still address a Pod.
func (s MutatingSpec) For(workloads Workloads) MutatingSpec {
	move := func(expression string) string {
		return nestObject(mutatedPodField().ReplaceAllString(expression, "${1}."+workloads.Template+".${2}"), workloads.Template)
	}
	s.MatchConstraints = workloads.Match
	s.MatchConditions = edited(s.MatchConditions, func(c *admissionv1.MatchCondition) { c.Expression = move(c.Expression) })
	s.Mutations = edited(s.Mutations, func(m *admissionv1.Mutation) {
		if m.ApplyConfiguration != nil {
			m.ApplyConfiguration = &admissionv1.ApplyConfiguration{Expression: move(m.ApplyConfiguration.Expression)}
		}
	})
	return s
}

// nestObject moves the fields of a leading Object{...} down to path.
func nestObject(expression, path string) string {
	rest, isObject := strings.CutPrefix(strings.TrimSpace(expression), "Object")
	rest = strings.TrimSpace(rest)
	end := closingBrace(rest)
	if !isObject || end < 2 {
		return expression
	}
	keys := strings.Split(path, ".")
	var nested strings.Builder
	nested.WriteString("Object")
	for i, key := range keys {
		nested.WriteString("{" + key + ": Object." + strings.Join(keys[:i+1], "."))
	}
	return nested.String() + rest[:end] + strings.Repeat("}", len(keys)) + rest[end:]
}

// closingBrace returns the index of the brace that closes the one with which text starts, or -1.
func closingBrace(text string) int {
	if !strings.HasPrefix(text, "{") {
		return -1
	}
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

func edited[T any](list []T, edit func(*T)) []T {
	list = slices.Clone(list)
	for i := range list {
		edit(&list[i])
	}
	return list
}
