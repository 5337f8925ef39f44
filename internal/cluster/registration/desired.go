// Package registration keeps the webhook configurations in step with the loaded policies.
//
// Each version of them has an epoch, which is the last step of every webhook's path. A replica
// answers a call only once it has loaded all that the leader had when it wrote that epoch.
// So from the moment that kube-apiserver uses an epoch, no replica can answer without its policies.
package registration

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// The paths, less the epoch, of the webhooks on which no policy decides.
const (
	PoliciesPath      = "/policies"
	IgnoreLabelPath   = "/ignore-label"
	BypassPath        = "/bypass"
	ProbePath         = "/probe"
	MutatingProbePath = "/mutate/probe"
)

// IgnoreLabel takes a namespace out of Gatekeeper's sight.
const IgnoreLabel = "admission.gatekeeper.sh/ignore"

// Route is one of the webhooks on which policies decide.
type Route struct {
	Phase     webhook.Phase
	OnFailure policy.FailurePolicy
}

// Routes returns them all.
func Routes() []Route {
	return []Route{{webhook.Mutate, policy.Fail}, {webhook.Mutate, policy.Ignore}, {webhook.Validate, policy.Fail}, {webhook.Validate, policy.Ignore}}
}

// Path returns the route's path less the epoch.
func (r Route) Path() string {
	return "/" + string(r.Phase) + "/" + strings.ToLower(string(r.OnFailure))
}

// Options say how kube-apiserver reaches the server.
type Options struct {
	// Name is that of both configurations.
	Name string
	// URL, if set, is used in place of the Service.
	URL                string
	Namespace, Service string
	Timeout            time.Duration
	Exempt             coverage.Exempt
	// Shadow registers nothing but policies' routes.
	Shadow bool
	// KyvernoNames registers a webhook for each [Share].
	KyvernoNames bool
}

// Need is what a registration must cover.
type Need struct {
	Stored   *feed.Snapshot
	Rules    map[Route][]*policy.Rule
	CABundle []byte
}

// hook is a webhook of either phase, less its epoch.
type hook struct {
	path string
	admissionv1.ValidatingWebhook
}

func (o Options) hooks(need Need) map[webhook.Phase][]hook {
	hooks := map[webhook.Phase][]hook{}
	for _, route := range Routes() {
		for _, h := range o.forRoute(route, need.Rules[route], need.Stored.Types) {
			if len(h.Rules) > 0 {
				hooks[route.Phase] = append(hooks[route.Phase], h)
			}
		}
	}
	if o.Shadow {
		return hooks
	}
	policies := o.newHook("policies", PoliciesPath)
	for _, group := range slices.Sorted(maps.Keys(feed.PolicyResources())) {
		policies.Rules = append(policies.Rules, newRule(group, feed.PolicyResources()[group], admissionv1.Create, admissionv1.Update))
	}
	label := o.newHook("ignore-label", IgnoreLabelPath, newRule("", []string{"namespaces"}, admissionv1.Create, admissionv1.Update))
	label.ObjectSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: IgnoreLabel, Operator: metav1.LabelSelectorOpExists}}
	label.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{byName(metav1.LabelSelectorOpNotIn, o.Exempt.Namespaces)}
	probes, bypasses := newRule(names.Group, []string{"probes"}, admissionv1.Create), newRule(names.Group, []string{"bypasses"}, admissionv1.Create)
	hooks[webhook.Validate] = append(hooks[webhook.Validate], policies, label, o.newHook("probe", ProbePath, probes))
	hooks[webhook.Mutate] = append(hooks[webhook.Mutate], o.newHook("bypass", BypassPath, bypasses), o.newHook("probe", MutatingProbePath, probes))
	return hooks
}

// newHook spells out kube-apiserver's defaults, so that what is stored compares equal.
func (o Options) newHook(name, path string, rules ...admissionv1.RuleWithOperations) hook {
	return hook{path, admissionv1.ValidatingWebhook{
		Name: name + "." + names.Group, Rules: rules,
		FailurePolicy: new(admissionv1.Fail), MatchPolicy: new(admissionv1.Equivalent), SideEffects: new(admissionv1.SideEffectClassNone),
		NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
		TimeoutSeconds: new(int32(o.Timeout / time.Second)), AdmissionReviewVersions: []string{"v1"},
	}}
}

func newRule(group string, resources []string, operations ...admissionv1.OperationType) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{Operations: operations, Rule: admissionv1.Rule{
		APIGroups: []string{group}, APIVersions: []string{coverage.All}, Resources: resources, Scope: new(admissionv1.AllScopes),
	}}
}

func byName(operator metav1.LabelSelectorOperator, namespaces []string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: operator, Values: slices.Compact(slices.Sorted(slices.Values(namespaces)))}
}

// at returns the webhooks of one phase at an epoch.
func (o Options) at(hooks []hook, phase webhook.Phase, epoch uint64, caBundle []byte) (webhooks []admissionv1.MutatingWebhook) {
	for _, h := range hooks {
		path, client := h.path+"/"+strconv.FormatUint(epoch, 10), admissionv1.WebhookClientConfig{CABundle: caBundle}
		if o.URL != "" {
			client.URL = new(strings.TrimSuffix(o.URL, "/") + path)
		} else {
			client.Service = &admissionv1.ServiceReference{Namespace: o.Namespace, Name: o.Service, Path: &path, Port: new(int32(443))}
		}
		// A mutating webhook has the fields of a validating one, and one more.
		next := admissionv1.MutatingWebhook{
			Name: h.Name, ClientConfig: client, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
			NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
			TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
		}
		if phase == webhook.Mutate {
			next.ReinvocationPolicy = new(admissionv1.IfNeededReinvocationPolicy)
		}
		webhooks = append(webhooks, next)
	}
	return webhooks
}
