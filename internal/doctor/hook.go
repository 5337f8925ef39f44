package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Engine is a product that runs policies behind a webhook.
type Engine string

// The engines that are recognised, by the names of their webhooks.
const (
	Sanmon              = Engine(dryrun.Sanmon)
	SanmonShadow Engine = "sanmon-shadow"
	Kyverno             = Engine(dryrun.Kyverno)
	Gatekeeper          = Engine(dryrun.Gatekeeper)
)

func (e Engine) runs(family policy.Family) bool {
	if e == SanmonShadow {
		e = Sanmon
	}
	return dryrun.Engine(e).Runs(family)
}

// hook is one webhook of either kind, with kube-apiserver's defaults filled in.
type hook struct {
	admissionv1.ValidatingWebhook
	configuration report.Resource
	mutating      bool
	// engine is empty for any other webhook.
	engine Engine
}

func readHooks(ctx context.Context, api *inspect.API) (hooks []hook, err error) {
	for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
		// A mutating webhook has all the fields of a validating one.
		configurations, err := list[admissionv1.ValidatingWebhookConfiguration](ctx, api, admissionv1.SchemeGroupVersion.WithResource(resource), "")
		if err != nil {
			return nil, err
		}
		for _, c := range configurations {
			for _, webhook := range c.Webhooks {
				hooks = append(hooks, hook{
					ValidatingWebhook: webhook, configuration: report.Resource{APIVersion: c.APIVersion, Kind: c.Kind, Name: c.Name},
					mutating: strings.HasPrefix(resource, "mutating"), engine: engineOf(c.Name, webhook.Name),
				})
			}
		}
	}
	return hooks, nil
}

func engineOf(configuration, webhook string) Engine {
	switch engine := Engine(dryrun.EngineOf(webhook)); {
	case configuration == names.Shadow:
		return SanmonShadow
	case configuration == names.Enforcing:
		return Sanmon
	// The stand-ins of test --cluster have Sanmon's domain too.
	case engine == Sanmon:
		return ""
	default:
		return engine
	}
}

func (e *exam) engines() []Engine {
	engines := []Engine{}
	for _, h := range e.hooks {
		if h.engine != "" && !slices.Contains(engines, h.engine) {
			engines = append(engines, h.engine)
		}
	}
	slices.Sort(engines)
	return engines
}

func (h hook) finding(check Check, severity Severity, message, remedy string) Finding {
	return Finding{Check: check, Severity: severity, Resource: h.configuration, Webhook: h.Name, Message: message, Remedy: remedy}
}

func (h hook) failsClosed() bool { return *h.FailurePolicy == admissionv1.Fail }

// sees reports whether the rules name a resource for an operation or, if that is "", the resource or a subresource for any.
func (h hook) sees(resource schema.GroupResource, operation admissionv1.OperationType) bool {
	return slices.ContainsFunc(h.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return hasOrAll(rule.APIGroups, resource.Group) && (operation == "" || hasOrAll(rule.Operations, operation)) &&
			slices.ContainsFunc(rule.Resources, func(written string) bool {
				main, subresource, _ := strings.Cut(written, "/")
				return (main == "*" || main == resource.Resource) && (operation == "" || subresource == "" || subresource == "*")
			})
	})
}

func hasOrAll[T ~string](list []T, element T) bool {
	return slices.Contains(list, element) || slices.Contains(list, "*")
}
