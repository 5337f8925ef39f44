package handover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const gatekeeperPrefix = "gatekeeper-"

// gatekeeper returns the order of a template, and then those of its constraints.
func (p *planner) gatekeeper(template *feed.Object) []*order {
	kind, code := catalog.ConstraintKind(template.Stored), gatekeeper.CELOf(template.Stored)
	if kind == "" {
		return nil
	}
	constraints := p.stored.Of(feed.ConstraintGroup, kind)
	if code == nil || code["generateVAP"] == false {
		var refused []*order
		for _, constraint := range constraints {
			if asks(constraint) {
				refused = append(refused, &order{source: constraint, refusal: errors.New("its template has no CEL, or has generateVAP: false")})
			}
		}
		return refused
	}
	everyConstraint := asks(template)
	if !everyConstraint && !slices.ContainsFunc(constraints, asks) {
		return nil
	}
	own := &order{source: template}
	orders, matched := []*order{own}, []resourceRule(nil)
	for _, constraint := range constraints {
		if actions := actionsAt(constraint.Stored, gatekeeper.NativePoint); actions != nil && (everyConstraint || asks(constraint)) {
			o := &order{source: constraint, template: own, lasting: OnlyNative(constraint.Stored)}
			if o.binding, o.refusal = p.constraint(constraint, template, actions); o.refusal == nil {
				matched = append(matched, o.binding.Spec.MatchResources.ResourceRules...)
			}
			orders, own.lasting = append(orders, o), own.lasting || o.lasting
		}
	}
	// A binding that outlasts its constraint's fault may be about any kind.
	if slices.ContainsFunc(orders, func(o *order) bool { return o.lasting && o.refusal != nil }) {
		matched = nil
	}
	own.policy, own.refusal = p.template(template, matched)
	for _, o := range orders[1:] {
		if o.refusal = cmp.Or(own.refusal, o.refusal); o.refusal == nil {
			o.refusal = p.finish(o)
		}
		o.lasting = o.lasting && !errors.Is(o.refusal, errBypassed)
		if o.refusal != nil {
			o.binding = nil
		}
	}
	return orders
}

// scopedActions returns those that a constraint lists for one of points.
func scopedActions(constraint doc.Object, points ...string) (actions []string) {
	if doc.Get[string](constraint, "spec", "enforcementAction") != "scoped" {
		return nil
	}
	for _, entry := range doc.Get[[]any](constraint, "spec", "scopedEnforcementActions") {
		if slices.ContainsFunc(doc.Get[[]any](entry, "enforcementPoints"), func(point any) bool { return slices.Contains(points, doc.Get[string](point, "name")) }) {
			actions = append(actions, doc.Get[string](entry, "action"))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(actions)))
}

func actionsAt(constraint doc.Object, point string) []string {
	if action := cmp.Or(doc.Get[string](constraint, "spec", "enforcementAction"), "deny"); action != "scoped" {
		return []string{action}
	}
	return scopedActions(constraint, point, "*")
}

// OnlyNative reports whether a constraint acts on admission through its binding alone.
func OnlyNative(constraint doc.Object) bool {
	return actionsAt(constraint, gatekeeper.NativePoint) != nil && actionsAt(constraint, target.Webhook.Name()) == nil
}

// template matches no more than its bindings do, since kube-apiserver denies all of that while it cannot read the constraints.
func (p *planner) template(source *feed.Object, matched []resourceRule) (*admissionv1.ValidatingAdmissionPolicy, error) {
	if p.compiled.Faults[source.Key] != nil {
		return nil, errBroken
	}
	spec, err := gatekeeper.NativeLogic(source.Stored)
	if err != nil {
		return nil, err
	}
	spec.ParamKind = &admissionv1.ParamKind{APIVersion: feed.ConstraintGroup + "/v1beta1", Kind: catalog.ConstraintKind(source.Stored)}
	spec.MatchConditions = append(spec.MatchConditions, matchConditions(inspect.ExcludedFrom("webhook", p.compiled.Config))...)
	spec.MatchConstraints = &admissionv1.MatchResources{}
	if matched == nil {
		matched = []resourceRule{newRule(coverage.All, coverage.All, []string{"*/*"}, admissionv1.OperationAll)}
	}
	for _, rule := range matched {
		if !slices.ContainsFunc(spec.MatchConstraints.ResourceRules, func(other resourceRule) bool { return equality.Semantic.DeepEqual(rule, other) }) {
			spec.MatchConstraints.ResourceRules = append(spec.MatchConstraints.ResourceRules, rule)
		}
	}
	return newPolicy(metadata(gatekeeperPrefix+kube.Name(source.Stored), source), spec), nil
}

func (p *planner) constraint(source, template *feed.Object, actions []string) (*admissionv1.ValidatingAdmissionPolicyBinding, error) {
	var match target.Match
	rules := p.rules[source.Key]
	switch err := doc.Into(doc.Get[any](source.Stored, "spec", "match"), &match); {
	case err != nil || p.compiled.Faults[source.Key] != nil || rules == nil:
		return nil, errBroken
	case rules[0].Executor != policy.GatekeeperCEL:
		return nil, errors.New("the server runs the template's Rego")
	case match.Source == "Generated":
		return nil, errors.New("kube-apiserver expands no workloads")
	case gatekeeper.LacksDefaults(template.Stored, source.Stored):
		return nil, errors.New("kube-apiserver would not see the defaults of its parameters; write them out")
	}
	name := kube.Name(source.Stored)
	spec := admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: gatekeeperPrefix + kube.Name(template.Stored),
		ParamRef:   &admissionv1.ParamRef{Name: name, ParameterNotFoundAction: new(admissionv1.AllowAction)},
		MatchResources: &admissionv1.MatchResources{
			ResourceRules:  rulesOf(coverage.Of(rules[0], p.stored.Types), match.Scope),
			ObjectSelector: match.LabelSelector, NamespaceSelector: cmp.Or(match.NamespaceSelector, &metav1.LabelSelector{}),
		},
	}
	if spec.MatchResources.ResourceRules == nil {
		return nil, errors.New("it matches no kind")
	}
	selector := spec.MatchResources.NamespaceSelector
	selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: registration.IgnoreLabel, Operator: metav1.LabelSelectorOpDoesNotExist})
	for _, action := range actions {
		native := map[string]admissionv1.ValidationAction{"deny": admissionv1.Deny, "warn": admissionv1.Warn, "dryrun": admissionv1.Audit}[action]
		if native == "" {
			return nil, fmt.Errorf("the action %q has no native form", action)
		}
		spec.ValidationActions = append(spec.ValidationActions, native)
	}
	return newBinding(metadata(spec.PolicyName+"-"+name, source), spec), nil
}

// rulesOf returns one rule for each resource. A constraint has the same operations for all.
func rulesOf(targets []coverage.Target, scope string) (rules []resourceRule) {
	at := map[string]int{}
	for _, t := range targets {
		resource := strings.TrimSuffix(t.Resource+"/"+t.Subresource, "/")
		i, known := at[t.Group+"/"+resource]
		if !known {
			i, at[t.Group+"/"+resource], rules = len(rules), len(rules), append(rules, newRule(t.Group, t.Version, []string{resource}))
		}
		if operation := admissionv1.OperationType(t.Operation); !slices.Contains(rules[i].Operations, operation) {
			rules[i].Operations = append(rules[i].Operations, operation)
		}
		if scope := admissionv1.ScopeType(scope); scope == admissionv1.ClusterScope || scope == admissionv1.NamespacedScope {
			rules[i].Scope = &scope
		}
	}
	return rules
}
