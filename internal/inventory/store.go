// Package inventory answers a rule's questions about the cluster from plain objects.
package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Store is a [policy.Cluster] whose objects never change. A kind is found
// whichever version is asked for, as a cluster serves them all.
type Store struct {
	// OnLookUp, if set before the store is used, hears of each Get and, with no name, each List.
	OnLookUp func(kind schema.GroupVersionKind, namespace, name string)

	types   *kube.Types
	objects map[objectKey]doc.Object
	lists   map[listKey][]doc.Object
	layout  doc.Object
	digest  func() doc.Digest
	// unsupplied holds each schema.GroupKind that a rule asked for in vain.
	unsupplied sync.Map
	// missingRoles holds the kind and name of each role that the authorizer lacked.
	missingRoles sync.Map
}

type listKey struct {
	kind      schema.GroupKind
	namespace string
}

type objectKey struct {
	listKey
	name string
}

// New returns a store of objects. Of two with the same identity the later counts.
// One of a namespaced kind that names no namespace is in "default".
func New(objects ...doc.Object) *Store { return NewIn("default", kube.NewTypes(objects...), objects) }

// NewIn is [New] with another default namespace, and types that may know more.
func NewIn(defaultNamespace string, types *kube.Types, objects []doc.Object) *Store {
	s := &Store{types: types, objects: map[objectKey]doc.Object{}, lists: map[listKey][]doc.Object{}, layout: doc.Object{}}
	for _, object := range objects {
		kind, namespace := kube.KindOf(object).GroupKind(), kube.Namespace(object)
		if !types.ForKind(kind).Namespaced {
			namespace = ""
		} else if namespace == "" && defaultNamespace != "" {
			namespace = defaultNamespace
			object = doc.Set(object, doc.Path{"metadata", "namespace"}, namespace)
		}
		s.objects[objectKey{listKey{kind, namespace}, kube.Name(object)}] = object
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.objects), func(a, b objectKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	}) {
		s.index(key, s.objects[key])
	}
	s.digest = sync.OnceValue(func() doc.Digest { return doc.Hash(s.layout) })
	return s
}

func (s *Store) index(key objectKey, object doc.Object) {
	everywhere := listKey{kind: key.kind}
	s.lists[everywhere] = append(s.lists[everywhere], object)
	path := []string{"cluster"}
	if key.namespace != "" {
		s.lists[key.listKey] = append(s.lists[key.listKey], object)
		path = []string{"namespace", key.namespace}
	}
	node := doc.Branch(s.layout, append(path, doc.Get[string](object, "apiVersion"), key.kind.Kind)...)
	node[key.name] = object
}

// Types implements [policy.Cluster].
func (s *Store) Types() *kube.Types { return s.types }

// Namespace implements [policy.Cluster].
func (s *Store) Namespace(name string) doc.Object {
	return s.objects[objectKey{listKey{kind: schema.GroupKind{Kind: "Namespace"}}, name}]
}

// Get implements [policy.Cluster].
func (s *Store) Get(_ context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	return s.objects[objectKey{s.lookUp(kind, namespace, name), name}], nil
}

// List implements [policy.Cluster].
func (s *Store) List(_ context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	return s.lists[s.lookUp(kind, namespace, "")], nil
}

func (s *Store) lookUp(asked schema.GroupVersionKind, namespace, name string) listKey {
	if s.OnLookUp != nil {
		s.OnLookUp(asked, namespace, name)
	}
	kind := asked.GroupKind()
	if !s.Has(kind) {
		s.unsupplied.Store(kind, true)
	}
	if !s.types.ForKind(kind).Namespaced {
		namespace = ""
	}
	return listKey{kind, namespace}
}

// Inventory implements [policy.Cluster].
func (s *Store) Inventory() doc.Object { return s.layout }

// Digest implements [policy.Cluster].
func (s *Store) Digest() doc.Digest { return s.digest() }

// Has reports whether any object of kind was supplied.
func (s *Store) Has(kind schema.GroupKind) bool { return len(s.lists[listKey{kind: kind}]) > 0 }

// Unsupplied lists the kinds that rules have looked up and of which there is no object.
func (s *Store) Unsupplied() []schema.GroupKind {
	var kinds []schema.GroupKind
	for key := range s.unsupplied.Range {
		if kind, ok := key.(schema.GroupKind); ok {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds
}
