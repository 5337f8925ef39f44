package handover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	policyKind  = "ValidatingAdmissionPolicy"
	bindingKind = policyKind + "Binding"
	// discoveryLag is how long kube-apiserver's admission can take to learn of a new kind. It looks every 30 seconds.
	discoveryLag = 35 * time.Second
)

type resourceRule = admissionv1.NamedRuleWithOperations

// metadata is that which the source's own product would give.
func metadata(name string, source *feed.Object) metav1.ObjectMeta {
	const unreported = "reports.kyverno.io/disabled"
	meta := metav1.ObjectMeta{
		Name: name, Annotations: map[string]string{names.GeneratedAnnotation: source.Key},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: source.Resource.GroupVersion().String(), Kind: source.Kind.Kind, Name: kube.Name(source.Stored), UID: types.UID(kube.UID(source.Stored)),
		}},
	}
	if source.Kind.Group == feed.TemplateGroup || source.Kind.Group == feed.ConstraintGroup {
		meta.OwnerReferences[0].Controller = new(true)
		return meta
	}
	meta.Labels = map[string]string{names.ManagedByLabel: "kyverno"}
	if kube.Labels(source.Stored).Has(unreported) {
		meta.Labels[unreported] = "true"
	}
	return meta
}

func newPolicy(meta metav1.ObjectMeta, spec admissionv1.ValidatingAdmissionPolicySpec) *admissionv1.ValidatingAdmissionPolicy {
	spec.FailurePolicy = cmp.Or(spec.FailurePolicy, new(admissionv1.Fail))
	setDefaults(spec.MatchConstraints)
	return &admissionv1.ValidatingAdmissionPolicy{TypeMeta: typeOf(policyKind), ObjectMeta: meta, Spec: spec}
}

func newBinding(meta metav1.ObjectMeta, spec admissionv1.ValidatingAdmissionPolicyBindingSpec) *admissionv1.ValidatingAdmissionPolicyBinding {
	// kube-apiserver takes no binding that both denies and warns.
	if slices.Contains(spec.ValidationActions, admissionv1.Deny) {
		spec.ValidationActions = slices.DeleteFunc(spec.ValidationActions, func(action admissionv1.ValidationAction) bool { return action == admissionv1.Warn })
	}
	spec.MatchResources = cmp.Or(spec.MatchResources, &admissionv1.MatchResources{})
	setDefaults(spec.MatchResources)
	return &admissionv1.ValidatingAdmissionPolicyBinding{TypeMeta: typeOf(bindingKind), ObjectMeta: meta, Spec: spec}
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: kind}
}

// setDefaults spells out those of kube-apiserver, so that what is stored compares equal.
func setDefaults(match *admissionv1.MatchResources) {
	match.MatchPolicy = cmp.Or(match.MatchPolicy, new(admissionv1.Equivalent))
	match.NamespaceSelector, match.ObjectSelector = cmp.Or(match.NamespaceSelector, &metav1.LabelSelector{}), cmp.Or(match.ObjectSelector, &metav1.LabelSelector{})
	for _, rules := range [][]resourceRule{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			rules[i].Scope = cmp.Or(rules[i].Scope, new(admissionv1.AllScopes))
		}
	}
}

func newRule(group, version string, resources []string, operations ...admissionv1.OperationType) resourceRule {
	return resourceRule{RuleWithOperations: admissionv1.RuleWithOperations{Operations: operations, Rule: admissionv1.Rule{
		APIGroups: []string{group}, APIVersions: []string{version}, Resources: resources, Scope: new(admissionv1.AllScopes),
	}}}
}

// narrow adds to selector, which may be nil, a requirement about the namespace's name.
func narrow(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, namespaces []string) *metav1.LabelSelector {
	if len(namespaces) == 0 {
		return selector
	}
	narrowed := cmp.Or(selector.DeepCopy(), &metav1.LabelSelector{})
	narrowed.MatchExpressions = append(narrowed.MatchExpressions, metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: operator, Values: namespaces})
	return narrowed
}

// finish keeps an order's binding, if it has one, from what is exempt or bypassed, and says when it can be made.
func (p *planner) finish(o *order) error {
	if o.binding == nil {
		return nil
	}
	match, bound := o.binding.Spec.MatchResources, cmp.Or(o.template, o).policy
	spared := slices.Clone(p.Exempt.Namespaces)
	for _, open := range p.bypasses {
		if rule := p.rules[o.source.Key][0]; open.Covers(rule, "") {
			return errBypassed
		} else if len(open.Namespaces) > 0 && open.Covers(rule, open.Namespaces[0]) {
			spared = append(spared, open.Namespaces...)
		}
	}
	match.NamespaceSelector = narrow(match.NamespaceSelector, metav1.LabelSelectorOpNotIn, slices.Compact(slices.Sorted(slices.Values(spared))))
	for _, resource := range p.Exempt.Resources {
		if slices.ContainsFunc(bound.Spec.MatchConstraints.ResourceRules, func(rule resourceRule) bool { return mayMatch(rule, resource) }) {
			exempt := newRule(resource.Group, coverage.All, []string{resource.Resource, resource.Resource + "/status"}, admissionv1.OperationAll)
			match.ExcludeResourceRules = append(match.ExcludeResourceRules, exempt)
		}
	}
	if kind := bound.Spec.ParamKind; kind != nil {
		known := p.stored.Types.ForKind(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind())
		if known.Versions == nil {
			return fmt.Errorf("the cluster has no kind %s for the parameters", kind.Kind)
		}
		if defined := kube.Created(known.Definition); !defined.IsZero() {
			o.notBefore = defined.Add(discoveryLag)
		}
	}
	return nil
}

// mayMatch reports whether rule names resource or its status, itself or by a wildcard.
func mayMatch(rule resourceRule, resource schema.GroupResource) bool {
	return (slices.Contains(rule.APIGroups, coverage.All) || slices.Contains(rule.APIGroups, resource.Group)) &&
		slices.ContainsFunc(rule.Resources, func(written string) bool {
			name, _, _ := strings.Cut(written, "/")
			return name == coverage.All || name == resource.Resource
		})
}
