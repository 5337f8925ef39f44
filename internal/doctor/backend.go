package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/report"
)

// backend is what answers behind one Service.
type backend struct {
	// service is nil if there is none.
	service     *corev1.Service
	ready       []discoveryv1.Endpoint
	deployments []appsv1.Deployment
	budgets     []policyv1.PodDisruptionBudget
}

func serviceOf(reference *admissionv1.ServiceReference) report.Resource {
	return report.Resource{APIVersion: "v1", Kind: "Service", Namespace: reference.Namespace, Name: reference.Name}
}

func (e *exam) readBackend(ctx context.Context, at report.Resource) (*backend, error) {
	if known := e.backends[at]; known != nil {
		return known, nil
	}
	services, servicesErr := list[corev1.Service](ctx, e.api, corev1.SchemeGroupVersion.WithResource("services"), at.Namespace)
	parts, partsErr := list[discoveryv1.EndpointSlice](ctx, e.api, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), at.Namespace)
	deployments, deploymentsErr := list[appsv1.Deployment](ctx, e.api, appsv1.SchemeGroupVersion.WithResource("deployments"), at.Namespace)
	budgets, budgetsErr := list[policyv1.PodDisruptionBudget](ctx, e.api, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), at.Namespace)
	if err := errors.Join(servicesErr, partsErr, deploymentsErr, budgetsErr); err != nil {
		return nil, err
	}
	b := &backend{budgets: budgets}
	e.backends[at] = b
	i := slices.IndexFunc(services, func(service corev1.Service) bool { return service.Name == at.Name })
	if i < 0 {
		return b, nil
	}
	b.service = &services[i]
	for _, part := range parts {
		for _, endpoint := range part.Endpoints {
			if part.Labels[discoveryv1.LabelServiceName] == at.Name && ptr.Deref(endpoint.Conditions.Ready, true) {
				b.ready = append(b.ready, endpoint)
			}
		}
	}
	selector := b.service.Spec.Selector
	b.deployments = slices.DeleteFunc(deployments, func(d appsv1.Deployment) bool {
		return len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(d.Spec.Template.Labels))
	})
	return b, nil
}

func (e *exam) checkBackend(ctx context.Context, h hook) error {
	reference := h.ClientConfig.Service
	if reference == nil || len(h.Rules) == 0 {
		return nil
	}
	at := serviceOf(reference)
	b, err := e.readBackend(ctx, at)
	if err != nil {
		return err
	}
	var fault string
	switch {
	case b.service == nil:
		fault = "does not exist"
	case b.service.Spec.Type == corev1.ServiceTypeExternalName:
	case !slices.ContainsFunc(b.service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == *reference.Port }):
		fault = fmt.Sprintf("has no port %d", *reference.Port)
	case len(b.ready) == 0:
		fault = "has no ready endpoint"
	}
	if fault != "" {
		effect := "admitted without it"
		if h.failsClosed() {
			effect = "refused"
		}
		e.report(h.finding(NoEndpoints, Error, fmt.Sprintf("%s %s, so what it matches is %s", at, fault, effect),
			"bring its Pods back, or delete the configuration if its product is gone"))
	}
	// Other software that fails open has chosen to be dispensable.
	if h.engine != SanmonShadow && (h.engine != "" || h.failsClosed()) {
		for _, deployment := range b.deployments {
			e.checkAvailability(b, deployment)
		}
	}
	return nil
}

func (e *exam) checkAvailability(b *backend, deployment appsv1.Deployment) {
	warn := func(check Check, message, remedy string) {
		resource := report.Resource{APIVersion: "apps/v1", Kind: "Deployment", Namespace: deployment.Namespace, Name: deployment.Name}
		e.report(Finding{Check: check, Severity: Warning, Resource: resource, Message: message, Remedy: remedy})
	}
	replicas := int(*deployment.Spec.Replicas)
	if replicas < 2 {
		warn(Replicas, "it has "+report.Count(replicas, "replica")+", so a restart is an outage of its webhook", "run two or more")
	}
	// Only one of its Pods is meant to be ready.
	if slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, "--leader-only") }) {
		return
	}
	if replicas >= 2 && len(b.ready) > 0 {
		node := ptr.Deref(b.ready[0].NodeName, "")
		if len(b.ready) == 1 {
			warn(Replicas, fmt.Sprintf("only one of its %d replicas is ready", replicas), "see why the others are not")
		} else if node != "" && !slices.ContainsFunc(b.ready, func(other discoveryv1.Endpoint) bool { return ptr.Deref(other.NodeName, "") != node }) {
			warn(Replicas, "all its ready replicas are on the node "+node, "spread them with topologySpreadConstraints")
		}
	}
	i := slices.IndexFunc(b.budgets, func(budget policyv1.PodDisruptionBudget) bool {
		return selects(budget.Spec.Selector, labels.Set(deployment.Spec.Template.Labels))
	})
	if i < 0 {
		warn(PDB, "no PodDisruptionBudget covers it, so a drain can evict all its Pods at once", "add one with maxUnavailable: 1")
	} else if kept := keptBy(b.budgets[i].Spec, replicas); replicas >= 2 && kept <= 0 {
		warn(PDB, "the PodDisruptionBudget "+b.budgets[i].Name+" lets all its Pods be evicted at once", "set maxUnavailable: 1")
	} else if replicas > 0 && kept >= replicas {
		warn(PDB, "the PodDisruptionBudget "+b.budgets[i].Name+" lets none of its Pods be evicted, which blocks drains", "set maxUnavailable: 1")
	}
}

// keptBy returns how many of some replicas a budget keeps from eviction.
func keptBy(budget policyv1.PodDisruptionBudgetSpec, replicas int) int {
	// kube-apiserver has validated both. One that is not set gives 0.
	kept, _ := intstr.GetScaledValueFromIntOrPercent(budget.MinAvailable, replicas, true)
	if spared, err := intstr.GetScaledValueFromIntOrPercent(budget.MaxUnavailable, replicas, true); err == nil {
		return replicas - spared
	}
	return kept
}
