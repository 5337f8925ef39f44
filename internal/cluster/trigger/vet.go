package trigger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Vetter is a [background.Vetter]. It refuses what Kyverno does when a policy is applied.
type Vetter struct{ Host *background.Host }

// vetting is the faults found in one policy.
type vetting struct {
	types *kube.Types
	// home is the policy's namespace.
	home     string
	faults   []error
	warnings []string
	needs    []need
}

func (v *vetting) refuse(path doc.Path, format string, args ...any) {
	v.faults = append(v.faults, fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...)))
}

// Vet implements [background.Vetter].
func (c Vetter) Vet(ctx context.Context, old doc.Object, candidate *feed.Object, rules []*policy.Rule) ([]string, error) {
	state, _ := c.Host.State()
	v := &vetting{types: state.Stored.Types, home: kube.Namespace(candidate.Stored)}
	for _, compiled := range rules {
		if rule := describe(compiled, v.types, c.Host.Exempt, nil); rule != nil {
			v.triggers(rule)
		}
	}
	var written spec.Policy
	if rules[0].Executor == policy.Kyverno && doc.Into(candidate.Stored["spec"], &written) == nil {
		written.DropEmptyActions()
		v.classic(&written, rules[0].HasTargets)
		if !rules[0].HasTargets {
			v.edit(old, candidate.Stored)
		}
	}
	if len(v.faults) == 0 {
		v.permissions(ctx, c.Host)
	}
	return v.warnings, errors.Join(v.faults...)
}

func (v *vetting) classic(written *spec.Policy, withTargets bool) {
	for i, rule := range written.Rules {
		path := doc.Path{"spec", "rules"}.Index(i)
		switch {
		case withTargets && rule.Mutate != nil:
			for j, target := range rule.Mutate.Targets {
				v.target(path.Child("mutate", "targets").Index(j), target)
			}
		case !withTargets && rule.Generate != nil:
			if rule.Generate.Kind != "" && slices.Contains(rule.Match.Resources.Kinds, rule.Generate.Kind) {
				v.refuse(path, "generation kind and match resource kind should not be the same")
			}
			for j, blueprint := range blueprintsOf(rule.Generate) {
				at := path.Child("generate")
				if len(rule.Generate.ForEach) > 0 {
					at = at.Child("foreach").Index(j)
				}
				v.blueprint(at, blueprint, rule.Generate.Synchronize)
			}
		}
	}
}

func blueprintsOf(generation *spec.Generation) (blueprints []spec.Blueprint) {
	if len(generation.ForEach) == 0 {
		return []spec.Blueprint{generation.Blueprint}
	}
	for _, loop := range generation.ForEach {
		blueprints = append(blueprints, loop.Blueprint)
	}
	return blueprints
}

// kindsOf returns those that a blueprint makes and spells out.
func kindsOf(blueprint spec.Blueprint) (kinds []schema.GroupVersionKind) {
	written := blueprint.CloneList.Kinds
	if len(written) == 0 {
		kind, _, _ := strings.Cut(blueprint.Kind, "/")
		written = []string{blueprint.APIVersion + "/" + kind}
	}
	for _, text := range written {
		if slash := strings.LastIndex(text, "/"); slash > 0 && !template.HasVariable(text) && !glob.HasWildcard(text) {
			kinds = append(kinds, schema.FromAPIVersionAndKind(text[:slash], text[slash+1:]))
		}
	}
	return kinds
}

func (v *vetting) blueprint(path doc.Path, written spec.Blueprint, synchronize bool) {
	list := written.CloneList
	cloned, sourceNamespace := written.Clone.Name != "", written.Clone.Namespace
	if len(list.Kinds) > 0 {
		cloned, sourceNamespace = true, list.Namespace
		if list.Selector != nil && glob.HasWildcard(list.Selector.String()) {
			v.refuse(path.Child("cloneList", "selector"), "wildcard characters `*/?` not supported")
		}
	} else if written.APIVersion == "" {
		v.refuse(path.Child("apiVersion"), "apiVersion can not be empty")
	}
	if v.home != "" && written.Namespace != v.home {
		v.refuse(path.Child("namespace"), "a namespaced policy cannot generate resources in other namespaces, expected: %s, received: %s", v.home, written.Namespace)
	}
	if v.home != "" && cloned && sourceNamespace != v.home {
		v.refuse(path, "a namespaced policy cannot clone resources from other namespaces, expected: %s, received: %s", v.home, sourceNamespace)
	}
	v.anchors(path.Child("data"), written.Data)
	verbs := []string{"get", "create"}
	if synchronize {
		verbs = append(verbs, "update", "delete")
	}
	for _, kind := range kindsOf(written) {
		known := v.types.ForKind(kind.GroupKind())
		v.needs = append(v.needs, need{path: path, kind: kind, namespace: written.Namespace, verbs: verbs})
		if synchronize {
			v.needs = append(v.needs, need{kind: kind, verbs: []string{"list"}, lacking: "what it has made is not kept synchronized"})
		}
		switch {
		case known.Versions == nil:
		case !known.Namespaced && v.home != "":
			v.refuse(path, "the target must be a namespaced resource: %s/%s", kind.GroupVersion(), kind.Kind)
		case len(list.Kinds) > 0 && known.Namespaced && list.Namespace == "":
			v.refuse(path.Child("cloneList", "namespace"), "namespace is required for namespaced target resources")
		case len(list.Kinds) > 0 && !known.Namespaced && list.Namespace != "":
			v.refuse(path.Child("cloneList", "namespace"), "namespace is forbidden for cluster-wide target resources")
		case len(list.Kinds) == 0 && known.Namespaced && written.Namespace == "":
			v.refuse(path.Child("namespace"), "target namespace must be set for a namespaced resource")
		case len(list.Kinds) == 0 && !known.Namespaced && written.Namespace != "":
			v.refuse(path.Child("namespace"), "target namespace must not be set for a cluster-wide resource")
		}
	}
}

func (v *vetting) anchors(path doc.Path, data any) {
	for i, element := range doc.Get[[]any](data) {
		v.anchors(path.Index(i), element)
	}
	for key, value := range doc.Get[doc.Object](data) {
		if _, name := anchor.Parse(key); name != key {
			v.refuse(path.Child(key), "anchors not supported on generate resources")
		}
		v.anchors(path.Child(key), value)
	}
}

func (v *vetting) target(path doc.Path, written spec.Target) {
	kind, subresource, _ := strings.Cut(written.Kind, "/")
	if text := written.APIVersion + written.Kind; written.APIVersion == "" || template.HasVariable(text) || glob.HasWildcard(text) {
		return
	}
	v.needs = append(v.needs, need{
		path: path, kind: schema.FromAPIVersionAndKind(written.APIVersion, kind), subresource: subresource,
		namespace: written.Namespace, name: written.Name, verbs: []string{"get", "update"},
	})
}

// edit refuses a change to when a rule generates, which would leave behind what it has made.
// As in Kyverno, that passes with a warning if some rule is also removed or makes something else.
func (v *vetting) edit(old, updated doc.Object) {
	synchronizes := slices.ContainsFunc(doc.Get[[]any](old, "spec", "rules"), func(rule any) bool { return doc.Get[bool](rule, "generate", "synchronize") })
	oldTargets, oldTriggers := fixedParts(old, synchronizes)
	targets, triggers := fixedParts(updated, synchronizes)
	lost := func(before, after []doc.Digest) bool {
		return slices.ContainsFunc(before, func(digest doc.Digest) bool { return !slices.Contains(after, digest) })
	}
	if lost(oldTargets, targets) {
		v.warnings = append(v.warnings, "no synchronization will be performed to the old target resource upon policy updates")
	} else if lost(oldTriggers, triggers) {
		v.refuse(doc.Path{"spec", "rules"}, "changes of immutable fields of a rule spec in a generate rule is disallowed")
	}
}

// fixedParts returns digests of what each generate rule makes, and of the rest of it.
func fixedParts(stored doc.Object, withMatch bool) (targets, triggers []doc.Digest) {
	var written spec.Policy
	if doc.Into(stored["spec"], &written) != nil {
		return nil, nil
	}
	written.DropEmptyActions()
	for _, rule := range written.Rules {
		if rule.Generate == nil {
			continue
		}
		target := rule.Generate.Blueprint
		target.Data, rule.Generate, rule.SkipBackgroundRequests = nil, nil, new(ptr.Deref(rule.SkipBackgroundRequests, true))
		if !withMatch {
			rule.Match = spec.Match{}
		}
		targets, triggers = append(targets, digestOf(target)), append(triggers, digestOf(rule))
	}
	return targets, triggers
}

// digestOf is the same for a field that is left out and one that has its default.
func digestOf(decoded any) doc.Digest {
	tree, _ := doc.From(decoded) // It came from a document.
	return doc.Hash(tree)
}
