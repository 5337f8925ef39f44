package trial

import (
	"maps"
	"slices"
	"strings"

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
	made  map[address]*Subject
	// fields has the sorted names of each schema's fields.
	fields map[*schema.Node][]string
}

type address struct {
	kind        gvk.GroupVersionKind
	resource    gvk.GroupVersionResource
	subResource string
}

func (s *Subjects) fieldsOf(node *schema.Node) []string {
	if s.fields == nil {
		s.fields = map[*schema.Node][]string{}
	}
	if s.fields[node] == nil {
		s.fields[node] = slices.Sorted(maps.Keys(node.Fields))
	}
	return s.fields[node]
}

// Of returns the subject for a kind.
func (s *Subjects) Of(kind gvk.GroupVersionKind) *Subject {
	known := s.Types.ForKind(kind.GroupKind())
	return s.At(kind, kind.GroupVersion().WithResource(known.Resource), "", known.Namespaced)
}

// At returns the subject for the objects of a kind that are sent to a resource or its subresource.
func (s *Subjects) At(kind gvk.GroupVersionKind, resource gvk.GroupVersionResource, subResource string, namespaced bool) *Subject {
	key := address{kind, resource, subResource}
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
		s.made = map[address]*Subject{}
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
