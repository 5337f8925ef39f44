package contract

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// survey compares an implementation's scope with the contract's match. The languages say
// what they match in too many ways to compare their text, so it sends requests and sees which are answered.
type survey struct {
	*Match
	impl                *implementation
	snapshot            *engine.Snapshot
	world               *policy.World
	objects, namespaces selection
	// missed is what the implementation does not see although it should, and extra the reverse.
	missed, extra []string
}

func (r *run) scopeProblem(ctx context.Context, impl *implementation) string {
	objects, models := slices.Concat(impl.objects, r.shared), map[schema.GroupKind]*scenario{}
	var subjects []doc.Object
	for _, c := range r.scenarios {
		if c.fixture == nil {
			continue
		}
		subjects = append(subjects, c.subject())
		// A fixture gets past conditions that an empty object does not, unless it is meant to be skipped.
		if kind := kube.KindOf(c.subject()).GroupKind(); models[kind] == nil || models[kind].OrSkip {
			models[kind] = c
		}
	}
	types := kube.NewTypes(slices.Concat(subjects, objects)...)
	s := &survey{Match: r.Match, impl: impl, snapshot: engine.New(slices.Concat(impl.rules, impl.expansions)), world: impl.world(types, objects)}
	s.objects, s.namespaces = newSelections(r.Match, impl.policies)

	targets := s.targets(models)
	for _, resource := range s.Resources {
		if !slices.ContainsFunc(targets, func(t target) bool { return s.selects(t, resource) }) {
			return unknownResource(resource, types)
		}
	}
	ctx, cancel := context.WithTimeout(impl.inputs.Attach(ctx, ""), requestTimeout)
	defer cancel()
	for _, t := range targets {
		s.compare(ctx, t)
	}
	if ctx.Err() != nil {
		return "the scope could not be compared: " + ctx.Err().Error()
	}
	return s.problem()
}

func unknownResource(resource string, types *kube.Types) string {
	var known []string
	for t := range types.All() {
		known = append(known, t.Resource)
	}
	parent, _, _ := strings.Cut(resource, "/")
	if slices.Contains(known, parent) {
		return fmt.Sprintf("none of the apiGroups and apiVersions has the resource %q", resource)
	}
	return fmt.Sprintf("the resource %q is not built in, and has neither a fixture nor a CustomResourceDefinition%s", resource, policy.Suggest(parent, known))
}

// targets returns every known resource, and the subresources that the contract names.
func (s *survey) targets(models map[schema.GroupKind]*scenario) (targets []target) {
	for known := range s.world.Cluster.Types().All() {
		model, versions := models[schema.GroupKind{Group: known.Group, Kind: known.Kind}], known.Versions
		if model != nil {
			versions = append([]string{kube.KindOf(model.subject()).Version}, versions...)
		}
		if len(versions) == 0 || isExempt(known) && !slices.Contains(s.Resources, known.Resource) {
			continue
		}
		t := target{Type: known, model: model}
		t.version = versions[max(0, slices.IndexFunc(versions, func(version string) bool { return listed(s.APIVersions, version) }))]
		targets = append(targets, t)
		for _, resource := range s.Resources {
			if parent, name, _ := strings.Cut(resource, "/"); parent == known.Resource && name != "" && name != wildcard {
				t.subResource = name
				targets = append(targets, t)
			}
		}
	}
	return targets
}

// isExempt is true of what some engine never sees, whatever a policy says.
func isExempt(t kube.Type) bool {
	return slices.Contains([]string{"admissionregistration.k8s.io", "authentication.k8s.io", "authorization.k8s.io"}, t.Group) ||
		strings.HasSuffix(t.Group, ".gatekeeper.sh")
}

// selects reports whether one entry of resources is about t.
func (m *Match) selects(t target, resource string) bool {
	parent, subResource, _ := strings.Cut(resource, "/")
	return (len(m.APIGroups) == 0 || listed(m.APIGroups, t.Group)) && (len(m.APIVersions) == 0 || listed(m.APIVersions, t.version)) &&
		(parent == t.Resource || parent == wildcard) && (subResource == t.subResource || subResource == wildcard)
}

// compare tries each operation on a target, and then each label with an operation that gets through.
func (s *survey) compare(ctx context.Context, t target) {
	selected := slices.ContainsFunc(s.Resources, func(resource string) bool { return s.selects(t, resource) })
	p := s.newProbe(t)
	var seenWith policy.Operation
	for _, p.operation = range t.operations() {
		seen, decided := s.send(ctx, p)
		wanted := selected && (len(s.Operations) == 0 || listed(s.Operations, p.operation))
		switch {
		case !selected && decided:
			note(&s.extra, t.name())
		case !wanted && decided:
			note(&s.extra, fmt.Sprintf("%s of %s", p.operation, t.name()))
		case wanted && seen:
			seenWith = cmp.Or(seenWith, p.operation)
		case wanted && len(s.Operations) > 0:
			note(&s.missed, fmt.Sprintf("%s of %s", p.operation, t.name()))
		}
	}
	if p.operation = seenWith; seenWith == "" && selected && len(s.Operations) == 0 {
		note(&s.missed, t.name())
	}
	if seenWith == "" {
		return
	}
	try := func(varied probe, wanted bool, what string) {
		if seen, decided := s.send(ctx, varied); wanted && !seen {
			note(&s.missed, what)
		} else if !wanted && decided {
			note(&s.extra, what)
		}
	}
	varied := p
	if t.isOwnKind() {
		for change, set := range s.objects.variations(p.labels) {
			varied.labels = set
			try(varied, s.objects.Matches(set), "objects "+change)
		}
	}
	if varied = p; t.Namespaced {
		for change, set := range s.namespaces.variations(p.namespace) {
			varied.namespace = set
			try(varied, s.namespaces.Matches(set), "namespaces "+change)
		}
	}
}

func note(list *[]string, entry string) {
	if !slices.Contains(*list, entry) {
		*list = append(*list, entry)
	}
}

func (s *survey) problem() string {
	const shown = 6
	var parts []string
	add := func(verb string, entries []string) {
		if len(entries) > shown {
			entries = append(entries[:shown:shown], fmt.Sprintf("and %d more", len(entries)-shown))
		}
		if len(entries) > 0 {
			parts = append(parts, verb+strings.Join(entries, ", "))
		}
	}
	add("it does not see ", s.missed)
	add("it also decides ", s.extra)
	for _, operation := range s.Operations {
		if operation != wildcard && !s.impl.isSent(s.impl.rules[0], operation) {
			parts = append(parts, fmt.Sprintf("Gatekeeper's webhook is not registered for %s, unless a webhook configuration among the paths says so", operation))
		}
	}
	return strings.Join(parts, "; ")
}
