package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// standInRules returns rules that report a broken policy's fault for the requests that it
// selects, so that its action and its failure policy decide them. They are compiled from
// the policy less its logic and, if need be, less its conditions and the broken part of its match. If even its kinds are broken, there are none.
func (c *Compiler) standInRules(broken, configs []*policy.Source, faults map[string][]string) (rules []*policy.Rule) {
	for _, source := range broken {
		reduced := reduce(source.Object)
		selecting := c.compileAlone(reduced, source.Location, configs)
		if selecting == nil && reduced != nil {
			for _, path := range []doc.Path{{"spec", "matchConditions"}, {"spec", "webhookConfiguration", "matchConditions"}} {
				reduced[0] = doc.Delete(reduced[0], path)
			}
			selecting = c.compileAlone(reduced, source.Location, configs)
		}
		for _, wider := range widenings(reduced) {
			if selecting == nil {
				selecting = c.compileAlone(wider, source.Location, configs)
			}
		}
		message := "the policy is broken: " + strings.Join(faults[source.Location.File], "; ")
		for _, selector := range selecting {
			rule := *selector
			rule.Evaluator = standIn{selector, message}
			if len(rule.Scope.Operations) == 0 {
				rule.Scope.Operations = []policy.Operation{policy.Create, policy.Update}
			}
			rules = append(rules, &rule)
		}
	}
	return rules
}

// compileAlone keeps one policy's broken match from taking along the others of its template.
func (c *Compiler) compileAlone(objects []doc.Object, location policy.Location, configs []*policy.Source) []*policy.Rule {
	if objects == nil {
		return nil
	}
	sources := slices.Clone(configs)
	for _, object := range objects {
		sources = append(sources, &policy.Source{Object: object, Location: location})
	}
	set, _ := c.standIns.Load(sources) // The faults are those already known.
	return set.Rules
}

type standIn struct {
	selector *policy.Rule
	message  string
}

func (s standIn) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	outcome := s.selector.Evaluator.Evaluate(ctx, request)
	// A CEL policy skips what its conditions leave out. The others also skip what they need not change.
	if outcome.Decision == policy.NoMatch || outcome.Decision == policy.Skip && s.selector.Executor == policy.KyvernoCEL {
		return outcome
	}
	return policy.Outcome{Decision: policy.Error, Reason: policy.EvaluatorUnavailable, Message: s.message, Action: outcome.Action}
}

// reduce returns documents, the policy first, that select what a policy does and act on all of it.
func reduce(object doc.Object) []doc.Object {
	kind, spec := kube.KindOf(object), object["spec"]
	reduced := pick(object, "apiVersion", "kind", "metadata")
	celSelection := []string{"matchConstraints", "matchConditions", "failurePolicy", "evaluation", "autogen"}
	switch {
	case kind.Group == feed.KyvernoGroup && strings.HasSuffix(kind.Kind, "Policy"):
		reduced["spec"] = reduceClassic(spec)
	case kind.Group == feed.KyvernoCELGroup && strings.HasSuffix(kind.Kind, "ValidatingPolicy"):
		kept := pick(spec, append(celSelection, "validationActions")...)
		kept["validations"] = []any{doc.Object{"expression": "false"}}
		reduced["kind"], reduced["spec"] = strings.Replace(kind.Kind, "Image", "", 1), kept
	case kind.Group == feed.KyvernoCELGroup && strings.HasSuffix(kind.Kind, "MutatingPolicy"):
		kept := pick(spec, append(celSelection, "targetMatchConstraints")...)
		// No object can take this patch, so none is skipped as unchanged.
		kept["mutations"] = []any{doc.Object{"patchType": "JSONPatch", "jsonPatch": doc.Object{"expression": `[JSONPatch{op: "add", path: "/kind/a/b", value: 1}]`}}}
		reduced["spec"] = kept
	case kind.Group == feed.MutationGroup:
		kept := pick(spec, "match", "applyTo")
		kept["location"], kept["parameters"] = "metadata.labels.broken", doc.Object{"assign": doc.Object{"value": "broken"}}
		reduced["spec"] = kept
		if kind.Kind != "AssignMetadata" {
			reduced["apiVersion"], reduced["kind"], kept["location"] = feed.MutationGroup+"/v1", "Assign", "broken"
		}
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
		check, change := doc.Get[doc.Object](rule, "validate"), doc.Get[doc.Object](rule, "mutate")
		if check == nil {
			check = doc.Get[doc.Object](rule, "verifyImages", "0")
		}
		references := imageReferences(rule)
		switch kept := pick(rule, "name", "match", "exclude"); {
		case len(references) > 0:
			// A key that cannot be reached stands only in the way of the images that it is for.
			kept["verifyImages"] = references
			rules = append(rules, kept)
		case check != nil:
			validate := pick(check, "failureAction", "failureActionOverrides")
			validate["deny"], kept["validate"] = doc.Object{}, validate
			rules = append(rules, kept)
		case change == nil || change["targets"] != nil:
		case hasJSONPatch(change) || slices.ContainsFunc(doc.Get[[]any](change, "foreach"), hasJSONPatch):
			// Such a patch keeps a policy from being applied to controllers.
			kept["mutate"] = doc.Object{"patchesJson6902": `[{"op": "add", "path": "/broken", "value": true}]`}
			rules = append(rules, kept)
		default:
			kept["mutate"] = doc.Object{"patchStrategicMerge": doc.Object{"broken": true}}
			rules = append(rules, kept)
		}
	}
	kept := pick(spec, "validationFailureAction", "validationFailureActionOverrides", "failurePolicy", "webhookConfiguration", "admission")
	kept["rules"], kept["background"] = rules, false
	return kept
}

// imageReferences returns a rule's verifyImages without anything that needs a registry, or nil unless each entry names images.
func imageReferences(rule any) (entries []any) {
	for _, entry := range doc.Get[[]any](rule, "verifyImages") {
		references := doc.Get[[]any](entry, "imageReferences")
		if len(references) == 0 || strings.Contains(fmt.Sprint(references), "{{") || doc.Get[any](rule, "imageExtractors") != nil {
			return nil
		}
		kept := pick(entry, "imageReferences", "image", "failureAction")
		kept["mutateDigest"] = false
		entries = append(entries, kept)
	}
	return entries
}

func hasJSONPatch(change any) bool {
	return doc.Get[string](change, "patchesJson6902") != ""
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
