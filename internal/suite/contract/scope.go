package contract

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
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

// target is a resource or subresource, with an object to send to it.
type target struct {
	kube.Type
	version, subResource string
	model                *scenario
}

func (t target) name() string {
	return strings.TrimSuffix(schema.GroupResource{Group: t.Group, Resource: t.Resource}.String()+"/"+t.subResource, "/")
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

// probe is a request that differs from a target's model in its operation and labels.
type probe struct {
	target
	operation policy.Operation
	// The labels of namespace include its name.
	labels, namespace labels.Set
}

func (s *survey) newProbe(t target) probe {
	var object doc.Object
	if t.model != nil {
		object = t.model.subject()
	}
	name := cmp.Or(kube.Namespace(object), "default")
	namespace := labels.Merge(labelsOf(s.world.Cluster.Namespace(name)), labels.Set{corev1.LabelMetadataName: name})
	return probe{target: t, labels: s.objects.satisfy(labelsOf(object)), namespace: s.namespaces.satisfy(namespace)}
}

// send reports whether any rule matched p, and whether one then did more than skip it.
func (s *survey) send(ctx context.Context, p probe) (seen, decided bool) {
	for _, result := range s.snapshot.Run(ctx, p.request(s.world)).Results {
		if result.Rule.Stage != policy.Expand && s.impl.isSent(result.Rule, p.operation) {
			seen, decided = true, decided || result.Decision != policy.Skip
		}
	}
	return seen, decided
}

func (p probe) request(world *policy.World) *policy.Request {
	namespace := namespaceWith(p.namespace)
	metadata, object := doc.Object{"name": "probe"}, doc.Object{}
	if p.model != nil && p.isOwnKind() {
		maps.Copy(object, p.model.subject())
		maps.Copy(metadata, doc.Get[doc.Object](object, "metadata"))
	}
	metadata["labels"] = labelTree(p.labels)
	kind := p.kind()
	if p.Namespaced {
		metadata["namespace"] = kube.Name(namespace)
	} else if kube.IsNamespace(kind) {
		metadata["name"], metadata["labels"] = kube.Name(namespace), labelTree(labels.Merge(p.labels, p.namespace))
	}
	object["apiVersion"], object["kind"], object["metadata"] = kind.GroupVersion().String(), kind.Kind, metadata

	placed := *world
	placed.Cluster = withNamespace{world.Cluster, namespace}
	request := policy.NewRequest(&placed, p.operation, object)
	request.Resource = schema.GroupVersionResource{Group: p.Group, Version: p.version, Resource: p.Resource}
	request.RequestResource, request.SubResource, request.RequestSubResource = request.Resource, p.subResource, p.subResource
	if p.operation == policy.Update {
		request.OldObject = object
	}
	if p.model != nil {
		request.User = p.model.User
	}
	return request
}

// subResourceShape returns the operation of a subresource's requests, and their kind unless it is the parent's.
func (t target) subResourceShape() (policy.Operation, schema.GroupVersionKind) {
	switch t.subResource {
	case "exec", "attach", "portforward", "proxy":
		options := map[string]string{"exec": "Exec", "attach": "Attach", "portforward": "PortForward", "proxy": "Proxy"}[t.subResource]
		return policy.Connect, schema.GroupVersionKind{Version: "v1", Kind: t.Kind + options + "Options"}
	case "scale":
		return policy.Update, schema.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
	case "binding":
		return policy.Create, schema.GroupVersionKind{Version: "v1", Kind: "Binding"}
	case "eviction":
		return policy.Create, schema.GroupVersionKind{Group: "policy", Version: "v1", Kind: "Eviction"}
	case "token":
		return policy.Create, schema.GroupVersionKind{Group: "authentication.k8s.io", Version: "v1", Kind: "TokenRequest"}
	default:
		return policy.Update, schema.GroupVersionKind{}
	}
}

func (t target) operations() []policy.Operation {
	if operation, _ := t.subResourceShape(); t.subResource != "" {
		return []policy.Operation{operation}
	}
	return []policy.Operation{policy.Create, policy.Update, policy.Delete}
}

func (t target) kind() schema.GroupVersionKind {
	_, kind := t.subResourceShape()
	return cmp.Or(kind, schema.GroupVersionKind{Group: t.Group, Version: t.version, Kind: t.Kind})
}

func (t target) isOwnKind() bool { return t.kind().Kind == t.Kind }

// withNamespace is a cluster in which one Namespace is another.
type withNamespace struct {
	policy.Cluster
	namespace doc.Object
}

func (c withNamespace) Namespace(name string) doc.Object {
	if name == kube.Name(c.namespace) {
		return c.namespace
	}
	return c.Cluster.Namespace(name)
}

func namespaceWith(set labels.Set) doc.Object {
	return doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": set[corev1.LabelMetadataName], "labels": labelTree(set)}}
}
