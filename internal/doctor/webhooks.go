package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"

	"sanmon.dev/sanmon/internal/kube"
)

const (
	// Outside these seconds a pause fails a call, or a hung webhook uses up a client's patience.
	shortestTimeout, longestTimeout = 3, 10
	expiryNotice                    = 30 * 24 * time.Hour
)

func (e *exam) checkFailurePolicy(h hook) {
	if h.failsClosed() || len(h.Rules) == 0 || h.engine == SanmonShadow {
		return
	}
	severity, remedy := Warning, "set failurePolicy: Fail"
	switch {
	case h.engine == Sanmon, h.engine == Kyverno && strings.Contains(h.Name, "-ignore"):
		severity, remedy = Note, "it serves the policies that ask for failurePolicy: Ignore"
	case h.mutating && h.engine != Gatekeeper:
		severity = Note
	}
	e.report(h.finding(FailOpen, severity, fmt.Sprintf("requests are admitted without it when it is down or takes more than %d s", *h.TimeoutSeconds), remedy))
}

func (e *exam) checkWidth(h hook) {
	wide := slices.ContainsFunc(h.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return hasOrAll(rule.APIGroups, "") && (slices.Contains(rule.Resources, "*") || slices.Contains(rule.Resources, "*/*"))
	})
	if wide && selects(h.ObjectSelector, labels.Set{}) && !namesNamespaces(h.NamespaceSelector) {
		remedy := "name the resources that it needs"
		if h.engine != "" && h.engine != Gatekeeper {
			remedy = "name the kinds in the policy that matches *"
		}
		e.report(h.finding(WideWebhook, Warning, "it is sent every kind of object, Secrets and Events among them", remedy))
	}
}

// namesNamespaces reports whether a selector lets in only namespaces that have some label.
func namesNamespaces(selector *metav1.LabelSelector) bool { return !selects(selector, labels.Set{}) }

// selects takes a selector that kube-apiserver would not have stored for one that selects nothing.
func selects(selector *metav1.LabelSelector, set labels.Labels) bool {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && compiled.Matches(set)
}

// checkLockOut finds a webhook whose outage stops what would end that outage.
// One with matchConditions gets the benefit of the doubt for Nodes and Leases, which is their usual use.
func (e *exam) checkLockOut(ctx context.Context, h hook) error {
	if !h.failsClosed() || !selects(h.ObjectSelector, labels.Set{}) {
		return nil
	}
	var stopped []string
	if len(h.MatchConditions) == 0 && h.sees(schema.GroupResource{Resource: "nodes"}, admissionv1.Create) && !h.namespacedOnly() {
		stopped = append(stopped, "Nodes")
	}
	type need struct {
		resource  schema.GroupResource
		operation admissionv1.OperationType
		namespace string
		name      string
	}
	needs := []need{{schema.GroupResource{Resource: "pods"}, admissionv1.Create, metav1.NamespaceSystem, "Pods"}}
	if service := h.ClientConfig.Service; service != nil && service.Namespace != metav1.NamespaceSystem {
		needs = append(needs, need{schema.GroupResource{Resource: "pods"}, admissionv1.Create, service.Namespace, "its own Pods"})
	}
	if len(h.MatchConditions) == 0 {
		leases := schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}
		needs = append(needs, need{leases, admissionv1.Update, metav1.NamespaceSystem, "Leases"}, need{leases, admissionv1.Update, corev1.NamespaceNodeLease, "Leases"})
	}
	for _, needed := range needs {
		if !h.sees(needed.resource, needed.operation) {
			continue
		}
		namespace, err := e.api.Get(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), "", needed.namespace)
		if err != nil {
			return err
		}
		if namespace != nil && selects(h.NamespaceSelector, kube.Labels(namespace)) {
			stopped = append(stopped, needed.name+" in "+needed.namespace)
		}
	}
	if len(stopped) > 0 {
		e.report(h.finding(LockOut, Warning, "while it is down it refuses "+strings.Join(stopped, ", ")+", which the cluster needs to recover",
			"leave them out with namespaceSelector or matchConditions"))
	}
	return nil
}

func (h hook) namespacedOnly() bool {
	return !slices.ContainsFunc(h.Rules, func(rule admissionv1.RuleWithOperations) bool { return *rule.Scope != admissionv1.NamespacedScope })
}

func (e *exam) checkTimeout(h hook) {
	const remedy = "set timeoutSeconds between 3 and 10"
	switch seconds := *h.TimeoutSeconds; {
	case len(h.Rules) == 0:
	case seconds > longestTimeout:
		e.report(h.finding(Timeout, Warning, fmt.Sprintf("when it hangs, each request waits %d s", seconds), remedy))
	case seconds < shortestTimeout && h.engine != SanmonShadow:
		e.report(h.finding(Timeout, Warning, fmt.Sprintf("a pause of %d s counts as a failure", seconds), remedy))
	}
}

func (e *exam) checkAuthority(h hook) {
	const remedy = "see why its certificate is not renewed"
	bundle := h.ClientConfig.CABundle
	if len(bundle) == 0 {
		// Behind a URL the system's roots may well do.
		if h.ClientConfig.Service != nil {
			e.report(h.finding(CAExpiry, Error, "it has no caBundle, so kube-apiserver cannot trust it", "see why nothing injects one"))
		}
		return
	}
	authorities, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		e.report(h.finding(CAExpiry, Error, "its caBundle cannot be read: "+err.Error(), "put the PEM of its CA there"))
		return
	}
	// During a rotation the bundle also has the authority that is on its way out.
	last := slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	date := last.NotAfter.UTC().Format(time.RFC3339)
	switch left := last.NotAfter.Sub(e.now); {
	case left <= 0:
		e.report(h.finding(CAExpiry, Error, "its CA expired at "+date, remedy))
	case left < expiryNotice:
		e.report(h.finding(CAExpiry, Warning, "its CA expires at "+date, remedy))
	}
}
