package trial

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	gvk "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// Subject is something that requests can be about.
type Subject struct {
	Kind        gvk.GroupVersionKind
	Resource    gvk.GroupVersionResource
	SubResource string
	Namespaced  bool
	Operations  []policy.Operation

	targets []target
	// template is where a Pod controller keeps its Pod: empty for a Pod, nil for any other kind.
	template doc.Path
}

// target is a field worth changing. Its steps lead through lists and maps, where a choice is left.
type target struct {
	steps []step
	// name is the last field on the way.
	name string
	node *schema.Node
}

// step enters a field, or with an empty field an element of a list or a map.
type step struct {
	field string
	from  *schema.Node
}

// Subjects finds subjects, and makes each once.
type Subjects struct {
	Types *kube.Types
	Hints *hints.Hints
	made  map[string]*Subject
}

// Of returns the subject for a kind.
func (s *Subjects) Of(kind gvk.GroupVersionKind) *Subject {
	known := s.Types.ForKind(kind.GroupKind())
	return s.At(kind, kind.GroupVersion().WithResource(known.Resource), "", known.Namespaced)
}

// At returns the subject for the objects of a kind that are sent to a resource or its subresource.
func (s *Subjects) At(kind gvk.GroupVersionKind, resource gvk.GroupVersionResource, subResource string, namespaced bool) *Subject {
	key := kind.String() + resource.String() + subResource
	if made, ok := s.made[key]; ok {
		return made
	}
	subject := &Subject{Kind: kind, Resource: resource, SubResource: subResource, Namespaced: namespaced}
	switch {
	case subResource == "":
		subject.Operations, subject.template = []policy.Operation{policy.Create, policy.Update, policy.Delete}, templateOf(kind)
	case strings.HasSuffix(kind.Kind, "Options"):
		subject.Operations = []policy.Operation{policy.Connect}
	case kind.Kind == "Eviction", kind.Kind == "Binding":
		subject.Operations = []policy.Operation{policy.Create}
	default:
		subject.Operations = []policy.Operation{policy.Update}
	}
	root := s.schemaOf(kind)
	subject.targets = findTargets(root, func(at []step, field string) bool { return s.matters(subject, at, field) })
	if s.made == nil {
		s.made = map[string]*Subject{}
	}
	s.made[key] = subject
	return subject
}

func (s *Subjects) schemaOf(kind gvk.GroupVersionKind) *schema.Node {
	known := schema.Of(kind, s.Types)
	if known == nil {
		known = s.Hints.Schema()
	}
	// The options of an exec have no metadata, but the trial keeps the request's name and namespace there.
	guessed := &schema.Node{Form: schema.Object, Fields: map[string]*schema.Node{}}
	maps.Copy(guessed.Fields, known.Fields)
	guessed.Fields["metadata"] = schema.Metadata()
	return guessed
}

func (s *Subjects) matters(subject *Subject, at []step, field string) bool {
	switch {
	case len(at) == 0 && (field == "apiVersion" || field == "kind" || field == "status" && !s.Hints.Words[field]):
		return false
	case len(at) > 0 && at[len(at)-1].field == "metadata":
		// The rest of the metadata is the server's to set.
		own := len(at) == 1
		return field == "labels" || own && (field == "name" || field == "namespace" && subject.Namespaced) ||
			s.Hints.Words[field] && (field == "annotations" || own && slices.Contains([]string{"ownerReferences", "finalizers", "generateName"}, field))
	case slices.Contains([]string{"metadata", "spec", "template", "jobTemplate"}, field):
		return true
	default:
		// A list of containers that both sides forgot makes no difference, but one may be reached by a wildcard.
		return s.Hints.Words[field] || isContainerList(field) && slices.ContainsFunc(containerLists(), func(list string) bool { return s.Hints.Words[list] })
	}
}

func findTargets(root *schema.Node, matters func(at []step, field string) bool) []target {
	const maxDepth = 14
	var targets []target
	var visit func(at []step, name string, node *schema.Node)
	visit = func(at []step, name string, node *schema.Node) {
		// The rules of a status are not known here, but an object that exists may have any.
		inStatus := len(at) > 0 && at[0].field == "status"
		if node == nil || node.Unsupported && !inStatus || len(at) > maxDepth {
			return
		}
		before := len(targets)
		for _, field := range slices.Sorted(maps.Keys(node.Fields)) {
			if matters(at, field) {
				visit(append(slices.Clip(at), step{field, node}), field, node.Fields[field])
			}
		}
		visit(append(slices.Clip(at), step{from: node}), name, node.Element)
		// What has targets below it comes into being with them, and is emptied by deleting them.
		if len(at) > 0 && len(targets) == before {
			targets = append(targets, target{steps: at, name: name, node: node})
		}
	}
	visit(nil, "", root)
	return targets
}

func containerLists() []string {
	return []string{"containers", "initContainers", "ephemeralContainers"}
}

func isContainerList(field string) bool { return slices.Contains(containerLists(), field) }

func templateOf(kind gvk.GroupVersionKind) doc.Path {
	switch kind.GroupKind().String() {
	case "Pod":
		return doc.Path{}
	case "CronJob.batch":
		return doc.Path{"spec", "jobTemplate", "spec", "template"}
	case "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "ReplicaSet.apps", "Job.batch", "ReplicationController":
		return doc.Path{"spec", "template"}
	default:
		return nil
	}
}

// ForScopes returns the subjects that rules with these scopes can match.
func (s *Subjects) ForScopes(scopes []policy.Scope) []*Subject {
	var kinds []gvk.GroupVersionKind
	var names, resources []string
	open := false
	for _, scope := range scopes {
		names, resources = append(names, scope.Kinds...), append(resources, scope.Resources...)
		open = open || scope.AllKinds()
	}
	// The empty kind is that of plain JSON, which no cluster sends.
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "" }) {
		kinds = append(kinds, s.kindsWhere(name, func(t kube.Type) bool { return t.Kind == name })...)
	}
	for _, resource := range resources {
		if !slices.ContainsFunc(kinds, func(kind gvk.GroupVersionKind) bool { return s.Types.ForKind(kind.GroupKind()).Resource == resource }) {
			kinds = append(kinds, s.kindsWhere(s.spelled(kube.GuessKind(resource)), func(t kube.Type) bool { return t.Resource == resource })...)
		}
	}
	if open {
		kinds = append(kinds, s.likelyKinds()...)
	}
	var subjects []*Subject
	for _, kind := range kinds {
		if subject := s.Of(kind); !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	subjects = append(subjects, s.subresources()...)
	// Pods come first, so that a witness is about a controller only where that matters.
	slices.SortStableFunc(subjects, func(a, b *Subject) int { return cmp.Compare(a.rank(), b.rank()) })
	// Most trials are about the first subject, which must not be one that only its subresource matches.
	if i := slices.IndexFunc(subjects, func(part *Subject) bool {
		return part.SubResource != "" && part.Resource == subjects[0].Resource
	}); i > 0 && !s.namesWhole(subjects[0]) {
		subjects[0], subjects[i] = subjects[i], subjects[0]
	}
	return subjects
}

func (s *Subjects) namesWhole(subject *Subject) bool {
	return slices.ContainsFunc(s.Hints.Scopes, func(scope string) bool {
		name := scope[strings.LastIndex(scope, "/")+1:]
		return name == subject.Kind.Kind || name == subject.Resource.Resource
	})
}

func (s *Subject) rank() int {
	if i := slices.Index([]string{"Pod", "Deployment"}, s.Kind.Kind); i >= 0 && s.SubResource == "" {
		return i
	}
	return 2
}

var version = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`) })

// kindsWhere returns the known types that fit. If there is none it makes up a custom
// kind of that name, in the groups and versions that the policies' text offers.
func (s *Subjects) kindsWhere(name string, fits func(kube.Type) bool) []gvk.GroupVersionKind {
	var groups, versions []string
	for _, scope := range s.Hints.Scopes {
		parts := strings.Split(scope, "/")
		if len(parts) > 1 && !slices.Contains(parts, name) {
			continue
		}
		for _, part := range parts {
			if version().MatchString(part) {
				versions = append(versions, part)
			} else if strings.Contains(part, ".") && !strings.Contains(part, "*") {
				groups = append(groups, part)
			}
		}
	}
	var kinds []gvk.GroupVersionKind
	for known := range s.Types.All() {
		if fits(known) && !subresourceOnly(known.Kind) {
			served := slices.Concat(known.Versions, versions, []string{"v1"})
			chosen := max(0, slices.IndexFunc(known.Versions, func(v string) bool { return slices.Contains(versions, v) }))
			kinds = append(kinds, gvk.GroupVersionKind{Group: known.Group, Version: served[chosen], Kind: known.Kind})
		}
	}
	if kinds != nil || subresourceOnly(name) {
		return kinds
	}
	if groups == nil {
		groups = []string{"example.com"}
	}
	if versions == nil {
		versions = []string{"v1"}
	}
	for _, group := range groups {
		for _, v := range versions {
			kinds = append(kinds, gvk.GroupVersionKind{Group: group, Version: v, Kind: name})
		}
	}
	return kinds
}

// likelyKinds stand in for "every kind": those that the text names, and the one whose fields it mentions most.
func (s *Subjects) likelyKinds() []gvk.GroupVersionKind {
	var kinds []gvk.GroupVersionKind
	var best gvk.GroupVersionKind
	bestScore := -1
	common := strings.Fields("Pod Service Ingress Deployment ConfigMap ClusterRole ClusterRoleBinding PersistentVolumeClaim HorizontalPodAutoscaler PodDisruptionBudget")
	for _, name := range common {
		for _, kind := range s.kindsWhere(name, func(t kube.Type) bool { return t.Kind == name }) {
			if score := s.Of(kind).mentions(s.Hints); score > bestScore {
				best, bestScore = kind, score
			}
		}
	}
	for known := range s.Types.All() {
		if s.Hints.Has(known.Kind) && len(known.Versions) > 0 {
			kinds = append(kinds, gvk.GroupVersionKind{Group: known.Group, Version: known.Versions[0], Kind: known.Kind})
		}
	}
	// A policy for every kind may still select by namespace.
	if kinds = append(kinds, best); !slices.ContainsFunc(kinds, func(kind gvk.GroupVersionKind) bool { return s.Of(kind).Namespaced }) {
		kinds = append(kinds, gvk.GroupVersionKind{Version: "v1", Kind: "ConfigMap"})
	}
	return kinds
}

// mentions counts the subject's fields that the text names. A Pod template's count only if the text looks into one.
func (s *Subject) mentions(h *hints.Hints) int {
	named := map[string]bool{}
	for _, target := range s.targets {
		for _, step := range target.steps {
			if step.field != "" && !h.Words[step.field] && step.field != "metadata" {
				break
			}
			named[step.field] = true
		}
	}
	return len(named)
}

func subresourceKinds() map[string]gvk.GroupVersionKind {
	return map[string]gvk.GroupVersionKind{
		"exec": {Version: "v1", Kind: "PodExecOptions"}, "attach": {Version: "v1", Kind: "PodAttachOptions"},
		"portforward": {Version: "v1", Kind: "PodPortForwardOptions"}, "eviction": {Group: "policy", Version: "v1", Kind: "Eviction"},
		"binding": {Version: "v1", Kind: "Binding"}, "scale": {Group: "autoscaling", Version: "v1", Kind: "Scale"},
	}
}

func subresourceOnly(kind string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(subresourceKinds())), func(k gvk.GroupVersionKind) bool { return k.Kind == kind })
}

// subresources returns those that the text names, as pods/exec, Pod/exec, v1/Pod/exec or PodExecOptions.
func (s *Subjects) subresources() []*Subject {
	var subjects []*Subject
	kinds := subresourceKinds()
	for _, scope := range s.Hints.Scopes {
		parts := strings.Split("Pod/"+scope, "/")
		owner, name := parts[len(parts)-2], parts[len(parts)-1]
		for known, kind := range kinds {
			if kind.Kind == name {
				name = known
			}
		}
		if _, known := kinds[name]; !known && name != "status" {
			continue
		}
		if name == "scale" && (owner == "Pod" || owner == "*") {
			owner = "Deployment"
		}
		for _, kind := range s.kindsWhere(s.spelled(kube.GuessKind(owner)), func(t kube.Type) bool {
			return t.Kind == owner || t.Resource == owner || owner == "*" && t.Kind == "Pod"
		}) {
			parent := s.Of(kind)
			if subject := s.At(cmp.Or(kinds[name], kind), parent.Resource, name, parent.Namespaced); !slices.Contains(subjects, subject) {
				subjects = append(subjects, subject)
			}
		}
	}
	return subjects
}

// spelled gives a kind that was guessed from its resource the capitals that it has in the text.
func (s *Subjects) spelled(kind string) string {
	for _, scope := range s.Hints.Scopes {
		for part := range strings.SplitSeq(scope, "/") {
			if strings.EqualFold(part, kind) && part != strings.ToLower(part) {
				return part
			}
		}
	}
	return kind
}

// First returns the simplest trial about the subject.
func (s *Subject) First() Trial {
	return Trial{Subject: s, Operation: s.Operations[0], Tree: doc.Object{}}
}

// about moves a trial to another subject, keeping its metadata and, between Pod controllers, its Pod.
func (t Trial) about(subject *Subject) Trial {
	moved := t
	moved.Subject = subject
	if !slices.Contains(subject.Operations, t.Operation) {
		moved.Operation = subject.Operations[0]
	}
	for _, key := range []string{Object, OldObject} {
		object, ok := t.Tree[key].(doc.Object)
		if !ok {
			continue
		}
		moved = moved.with(doc.Path{key}, doc.Select(doc.Path{"metadata"}).Apply(object))
		if t.Subject.template == nil || subject.template == nil {
			continue
		}
		pod := doc.Select(doc.Path{"spec"}, doc.Path{"metadata", "labels"}, doc.Path{"metadata", "annotations"}).Apply(doc.Get[doc.Object](object, t.Subject.template...))
		at := doc.Path{key}.Child(subject.template...)
		if spec, ok := doc.Lookup(pod, "spec"); ok {
			moved = moved.with(at.Child("spec"), spec)
		}
		for field, value := range doc.Get[doc.Object](pod, "metadata") {
			moved = moved.with(at.Child("metadata", field), value)
		}
		if len(subject.template) > 0 {
			moved = moved.without(at.Child("spec", "ephemeralContainers")...)
		}
	}
	return moved
}
