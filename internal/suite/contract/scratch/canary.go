package scratch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// A copy that allows a request looks like one that is not in force. So after it, each of its executors
// gets a canary: a policy that objects to one ConfigMap. Once that is heard, the copy has been loaded too.

func (c *Copy) awaitCanaries(ctx context.Context) error {
	var seen []policy.Executor
	for _, rule := range c.Rules {
		executor := rule.Executor
		if executor == policy.GatekeeperCEL {
			executor = policy.GatekeeperRego
		}
		if slices.Contains(seen, executor) {
			continue
		}
		seen = append(seen, executor)
		name, confined := "canary-"+string(executor), c.place
		confined.byLabel = false
		var objects []doc.Object
		for _, object := range canary(executor, name, c.name(name)) {
			objects = append(objects, confined.policy(object))
		}
		if err := c.enact(ctx, objects); err != nil {
			return err
		}
		if err := c.awaitVoice(ctx, c.name(name)); err != nil {
			return fmt.Errorf("%s does not answer: %w", executor, err)
		}
	}
	return nil
}

// awaitVoice sends a ConfigMap until a policy or a webhook of the same name objects.
func (c *Copy) awaitVoice(ctx context.Context, name string) error {
	object := doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"name": name, "namespace": c.home()}}
	return c.await(ctx, func() error {
		answer, err := dryrun.Send(ctx, c.api.Clients, dryrun.Request{Object: object})
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(answer.Voices, func(voice dryrun.Voice) bool { return strings.HasPrefix(voice.Policy+voice.Webhook, name) }):
			return nil
		case answer.Refusal != nil:
			return answer.Refusal
		default:
			return errors.New("a request to which it must object is admitted without a word, as when a webhook fails open")
		}
	})
}

// canary returns policies called name that object to the ConfigMap called subject.
func canary(executor policy.Executor, name, subject string) []doc.Object {
	object := func(apiVersion, kind string, spec doc.Object) doc.Object {
		return doc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": doc.Object{"name": name}, "spec": spec}
	}
	spec := doc.Object{
		"failurePolicy":    "Ignore",
		"matchConstraints": doc.Object{"resourceRules": []any{configMapRule()}},
		"validations":      []any{doc.Object{"expression": "object.metadata.name != '" + subject + "'"}},
	}
	switch executor {
	case policy.VAP:
		return []doc.Object{
			object(admissionGroup+"/v1", nativePolicy, spec),
			object(admissionGroup+"/v1", nativeBinding, doc.Object{"policyName": name, "validationActions": []any{"Warn"}}),
		}
	case policy.KyvernoCEL:
		spec["validationActions"], spec["evaluation"] = []any{"Warn"}, doc.Object{"background": doc.Object{"enabled": false}}
		return []doc.Object{object("policies.kyverno.io/v1beta1", "ValidatingPolicy", spec)}
	case policy.Kyverno:
		return []doc.Object{object("kyverno.io/v1", "ClusterPolicy", doc.Object{"background": false, "failurePolicy": "Ignore", "rules": []any{doc.Object{
			"name":     "canary",
			"match":    doc.Object{"any": []any{doc.Object{"resources": doc.Object{"kinds": []any{"ConfigMap"}, "names": []any{subject}}}}},
			"validate": doc.Object{"failureAction": "Enforce", "message": "canary", "deny": doc.Object{}},
		}}})}
	default:
		return []doc.Object{
			object("templates.gatekeeper.sh/v1", template, doc.Object{
				"crd":     doc.Object{"spec": doc.Object{"names": doc.Object{"kind": "Canary"}}},
				"targets": []any{doc.Object{"target": regoTarget, "rego": "package canary\nviolation[{\"msg\": \"canary\"}] { true }"}},
			}),
			object("constraints.gatekeeper.sh/v1beta1", "Canary", doc.Object{"enforcementAction": "warn", "match": doc.Object{
				"name": subject, "kinds": []any{doc.Object{"apiGroups": []any{""}, "kinds": []any{"ConfigMap"}}},
			}}),
		}
	}
}

func configMapRule() doc.Object {
	return doc.Object{"apiGroups": []any{""}, "apiVersions": []any{"v1"}, "resources": []any{"configmaps"}, "operations": []any{"CREATE"}}
}

// disconnect sends the copy's dry runs to a Service that does not exist, under the failure policy that its engine
// has registered. The engine stays up for everyone else.
func (c *Copy) disconnect(ctx context.Context) error {
	hooks, err := c.webhooks(ctx, c.Rules)
	if err != nil || len(hooks) == 0 {
		return err
	}
	var registered []policy.FailurePolicy
	for _, hook := range hooks {
		if dryrun.RunsPolicies(doc.Get[string](hook, "name")) {
			registered = append(registered, policy.FailurePolicy(doc.Get[string](hook, "failurePolicy")))
		}
	}
	// An engine with a webhook for each failure policy puts a policy on the one that it asks for.
	onFailure := policy.Ignore
	asksToFail := slices.ContainsFunc(c.Rules, func(rule *policy.Rule) bool { return rule.FailurePolicy != policy.Ignore })
	if slices.Contains(registered, policy.Fail) && (asksToFail || !slices.Contains(registered, policy.Ignore)) {
		onFailure = policy.Fail
	}
	hook := func(where place, name string, onFailure policy.FailurePolicy, rule doc.Object, condition string) doc.Object {
		return where.confineResources(doc.Object{
			"name": c.name(name) + ".test." + names.Group, "failurePolicy": string(onFailure), "rules": []any{rule},
			"matchConditions": []any{doc.Object{"name": "test", "expression": "request.dryRun == true && " + condition}},
			"clientConfig":    doc.Object{"service": doc.Object{"namespace": c.home(), "name": "unavailable"}},
			"sideEffects":     "None", "timeoutSeconds": int64(1), "admissionReviewVersions": []any{"v1"},
		}, "rules")
	}
	all, isCanary, inNamespace := []any{"*"}, "(has(request.name) && request.name == '"+c.name("canary")+"')", c.place
	inNamespace.byLabel = false
	err = c.enact(ctx, []doc.Object{{
		"apiVersion": admissionGroup + "/v1", "kind": webhookConfiguration, "metadata": doc.Object{"name": c.name("sanmon-outage")},
		"webhooks": []any{
			hook(c.place, "outage", onFailure, doc.Object{"apiGroups": all, "apiVersions": all, "resources": []any{"*/*"}, "operations": all}, "!"+isCanary),
			hook(inNamespace, "canary", policy.Fail, configMapRule(), isCanary),
		},
	}})
	if err != nil {
		return err
	}
	return c.awaitVoice(ctx, c.name("canary"))
}
