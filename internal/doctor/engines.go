package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Webhooks tells other commands which engine is sent what.
type Webhooks struct{ exam *exam }

// ReadWebhooks returns those of a cluster.
func ReadWebhooks(ctx context.Context, api *inspect.API) (Webhooks, error) {
	hooks, err := readHooks(ctx, api)
	return Webhooks{&exam{api: api, hooks: hooks}}, err
}

// Engines returns those that have a webhook and enforce.
func (w Webhooks) Engines() []Engine {
	return slices.DeleteFunc(w.exam.engines(), func(engine Engine) bool { return engine == SanmonShadow })
}

// Running returns the engines that run a family's policies.
func (w Webhooks) Running(family policy.Family) []Engine {
	return slices.DeleteFunc(w.Engines(), func(engine Engine) bool { return !engine.runs(family) })
}

// Validating returns the engines whose validating webhook is sent something that rule matches.
func (w Webhooks) Validating(rule *policy.Rule) (engines []Engine) {
	for _, matched := range w.exam.api.InScope(rule.Scope) {
		for _, engine := range w.exam.enginesFor(rule.Executor.Family(), matched, rule.Scope.AllKinds()) {
			engines = append(engines, Engine(engine))
		}
	}
	slices.Sort(engines)
	return slices.Compact(engines)
}

// Sent reports whether an engine that runs family is asked to validate such a request.
func (w Webhooks) Sent(family policy.Family, resource schema.GroupResource, subresource string, operation policy.Operation) bool {
	return slices.ContainsFunc(w.exam.hooks, func(h hook) bool {
		return !h.mutating && h.engine.runs(family) && slices.ContainsFunc(h.Rules, func(rule admissionv1.RuleWithOperations) bool {
			return hasOrAll(rule.APIGroups, resource.Group) && hasOrAll(rule.Operations, admissionv1.OperationType(operation)) &&
				slices.ContainsFunc(rule.Resources, func(written string) bool {
					main, below, _ := strings.Cut(written, "/")
					return (main == "*" || main == resource.Resource) && (below == "*" || below == subresource)
				})
		})
	})
}

// Configurations returns those that hold an engine's webhooks.
func (w Webhooks) Configurations(engine Engine) (configurations []report.Resource) {
	for _, h := range w.exam.hooks {
		if h.engine == engine && !slices.Contains(configurations, h.configuration) {
			configurations = append(configurations, h.configuration)
		}
	}
	return configurations
}

// Find returns the configuration that holds a webhook, and the webhook's place in it.
func (w Webhooks) Find(webhook string) (configuration report.Resource, index int, found bool) {
	for _, h := range w.exam.hooks {
		index++
		if h.configuration != configuration {
			configuration, index = h.configuration, 0
		}
		if h.Name == webhook {
			return configuration, index, true
		}
	}
	return report.Resource{}, 0, false
}

// SanmonNamespace returns where Sanmon is installed, or would be.
func (w Webhooks) SanmonNamespace(ctx context.Context) string {
	if account, installed, _ := w.exam.sanmonAccount(ctx); installed {
		return account.Namespace
	}
	return names.Namespace
}
