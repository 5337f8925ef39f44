package registration

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// Share is a part of a validating route's rules that can have a webhook to itself, because kube-apiserver
// begins a denial with the webhook's name and scripts match that. Every replica answers for the whole route
// and for each share, so that replicas need not agree on which are registered.
type Share string

const (
	// Whole is all of a route's rules.
	Whole Share = ""
	// Rest is those for which Kyverno has no webhook.
	Rest Share = "rest"

	classic, cel, namespacedCEL Share = "validate", "vpol.validate", "nvpol.validate"
)

// Shares returns those into which the route can be divided.
func (r Route) Shares() []Share {
	if r.Phase != webhook.Validate {
		return nil
	}
	return []Share{classic, cel, namespacedCEL, Rest}
}

// PathOf returns a share's path less the epoch.
func (r Route) PathOf(share Share) string { return r.Path() + "/" + string(share) }

// Of returns the rules that belong to the share.
func (s Share) Of(rules []*policy.Rule) []*policy.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return shareOf(rule) != s })
}

func shareOf(rule *policy.Rule) Share {
	switch {
	case rule.Stage != policy.Validate:
		return Rest
	case rule.Executor == policy.Kyverno:
		return classic
	case rule.Policy.Kind == "ValidatingPolicy" && rule.Executor == policy.KyvernoCEL:
		return cel
	case rule.Policy.Kind == "NamespacedValidatingPolicy" && rule.Executor == policy.KyvernoCEL:
		return namespacedCEL
	default:
		return Rest
	}
}

// forRoute returns the webhooks of a route. Some may have no rules.
func (o Options) forRoute(route Route, rules []*policy.Rule, types *kube.Types) (hooks []hook) {
	if !o.KyvernoNames || route.Shares() == nil {
		return []hook{o.forRules(route, rules, types)}
	}
	for _, share := range route.Shares() {
		h := o.forRules(route, share.Of(rules), types)
		h.path = route.PathOf(share)
		if share != Rest {
			h.Name = string(share) + ".kyverno.svc-" + strings.ToLower(string(route.OnFailure))
		}
		hooks = append(hooks, h)
	}
	return hooks
}
