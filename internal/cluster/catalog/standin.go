package catalog

import (
	"context"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// standInRules returns rules that report a broken validating policy's fault for the
// requests that it selects, so that its action and its failure policy decide them.
// They are compiled from the policy less its logic. If that is broken too, there are none.
func (c *Compiler) standInRules(broken, configs []*policy.Source, faults map[string][]string) (rules []*policy.Rule) {
	sources := slices.Clone(configs)
	for _, source := range broken {
		for _, object := range reduce(source.Object) {
			sources = append(sources, &policy.Source{Object: object, Location: source.Location})
		}
	}
	set, _ := c.standIns.Load(sources) // The faults are those already known.
	for _, reduced := range set.Rules {
		rule := *reduced
		message := "the policy is broken: " + strings.Join(faults[KeyOf(reduced)], "; ")
		rule.Evaluator = standIn{reduced.Evaluator, message}
		if len(rule.Scope.Operations) == 0 {
			rule.Scope.Operations = []policy.Operation{policy.Create, policy.Update}
		}
		rules = append(rules, &rule)
	}
	return rules
}

type standIn struct {
	selector policy.Evaluator
	message  string
}

func (s standIn) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	outcome := s.selector.Evaluate(ctx, request)
	if outcome.Decision == policy.NoMatch {
		return outcome
	}
	return policy.Outcome{Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: s.message, Action: outcome.Action}
}

// reduce returns documents that select what a validating policy does, and refuse all of it.
func reduce(object doc.Object) []doc.Object {
	kind, spec := kube.KindOf(object), object["spec"]
	reduced := pick(object, "apiVersion", "kind", "metadata")
	switch {
	case kind.Group == feed.KyvernoGroup && strings.HasSuffix(kind.Kind, "Policy"):
		reduced["spec"] = reduceClassic(spec)
	case kind.Group == feed.KyvernoCELGroup && strings.HasSuffix(kind.Kind, "ValidatingPolicy"):
		kept := pick(spec, "matchConstraints", "validationActions", "failurePolicy", "evaluation", "autogen")
		kept["validations"] = []any{doc.Object{"expression": "false"}}
		reduced["kind"], reduced["spec"] = strings.Replace(kind.Kind, "Image", "", 1), kept
	case kind.Group == feed.ConstraintGroup:
		reduced["spec"] = pick(spec, "match", "enforcementAction", "scopedEnforcementActions")
		return []doc.Object{reduced, {
			"apiVersion": feed.TemplateGroup + "/v1", "kind": "ConstraintTemplate", "metadata": doc.Object{"name": strings.ToLower(kind.Kind)},
			"spec": doc.Object{
				"crd":     doc.Object{"spec": doc.Object{"names": doc.Object{"kind": kind.Kind}}},
				"targets": []any{doc.Object{"target": "admission.k8s.gatekeeper.sh", "rego": `package broken violation[{"msg": "broken"}] { true }`}},
			},
		}}
	default:
		return nil
	}
	return []doc.Object{reduced}
}

func reduceClassic(spec any) doc.Object {
	var rules []any
	for _, rule := range doc.Get[[]any](spec, "rules") {
		check := doc.Get[doc.Object](rule, "validate")
		if check == nil {
			check = doc.Get[doc.Object](rule, "verifyImages", "0")
		}
		if check != nil {
			kept, validate := pick(rule, "name", "match", "exclude"), pick(check, "failureAction", "failureActionOverrides")
			validate["deny"], kept["validate"] = doc.Object{}, validate
			rules = append(rules, kept)
		}
	}
	kept := pick(spec, "validationFailureAction", "validationFailureActionOverrides", "failurePolicy", "webhookConfiguration", "admission")
	kept["rules"], kept["background"] = rules, false
	return kept
}

func pick(from any, keys ...string) doc.Object {
	picked := doc.Object{}
	for _, key := range keys {
		if value, ok := doc.Lookup(from, key); ok {
			picked[key] = value
		}
	}
	return picked
}
