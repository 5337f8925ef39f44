// Package feed follows a cluster's policies, of whichever kinds are defined at the moment.
package feed

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Object is a stored policy, or something that goes with one.
type Object struct {
	Stored   doc.Object
	Resource schema.GroupVersionResource
	Kind     schema.GroupKind
	// Key is Kind.group/[namespace/]name.
	Key string
	// Generated says that, by its status, kube-apiserver enforces a native policy that was generated from it.
	Generated bool
	// Fingerprint changes with all that a policy's meaning depends on, but with nothing else in its status.
	Fingerprint doc.Digest
}

// NewObject describes stored.
func NewObject(resource schema.GroupVersionResource, stored doc.Object) *Object {
	metadata, status := doc.Get[doc.Object](stored, "metadata"), stored["status"]
	generated := doc.Get[bool](status, "generated") || doc.Get[bool](status, "validatingadmissionpolicy", "generated") ||
		doc.Get[string](status, "byPod", "0", "vapGenerationStatus", "state") == "generated" ||
		doc.Get[string](status, "byPod", "0", "enforcementPointsStatus", "0", "state") == "generated"
	return &Object{
		Stored: stored, Resource: resource, Kind: kube.KindOf(stored).GroupKind(), Key: inspect.Key(stored), Generated: generated,
		Fingerprint: doc.Hash([]any{metadata["uid"], metadata["generation"], metadata["labels"], metadata["annotations"], generated}),
	}
}

// Versions maps resource.group to a resourceVersion.
type Versions map[string]uint64

// Snapshot is all that a feed held at one moment.
type Snapshot struct {
	Types *kube.Types
	// Objects are sorted by key.
	Objects []*Object
	// Digest is the same wherever the objects' fingerprints are.
	Digest string
	// Newest has the latest change of each resource that has objects, and of their definitions.
	Newest Versions
	// Stale says that some watch is broken.
	Stale bool

	seen Versions
}

// Includes reports whether s is at least as recent as the snapshot whose Newest is other.
func (s *Snapshot) Includes(other Versions) bool {
	for resource, version := range other {
		// The definitions are among the versions, so a resource that s lacks has since been removed.
		if seen, defined := s.seen[resource]; defined && seen < version {
			return false
		}
	}
	return true
}

// Find returns the object with a key, or nil.
func (s *Snapshot) Find(key string) *Object {
	if i, found := slices.BinarySearchFunc(s.Objects, key, func(o *Object, key string) int { return strings.Compare(o.Key, key) }); found {
		return s.Objects[i]
	}
	return nil
}

// Of returns the objects of a kind or, if that is "", of a whole group.
func (s *Snapshot) Of(group, kind string) (objects []*Object) {
	for _, object := range s.Objects {
		if object.Kind.Group == group && (kind == "" || object.Kind.Kind == kind) {
			objects = append(objects, object)
		}
	}
	return objects
}

// Feed makes snapshots. It is for one goroutine.
type Feed struct {
	definitions *watch.Mirror
	policies    watch.Set
	defined     *watch.Contents
	types       *kube.Types
	previous    *Snapshot
}

// Start begins to follow the cluster's definitions, and from them its policies.
func Start(ctx context.Context, definitions, policies watch.Options) *Feed {
	definitions.Trim = trimDefinition
	return &Feed{definitions: watch.Start(ctx, watch.Source{Resource: Definitions()}, definitions), policies: watch.Set{Options: policies}}
}

// Snapshot returns what is known now, or nil until every kind has been listed once.
func (f *Feed) Snapshot(ctx context.Context) *Snapshot {
	defined := f.definitions.Contents()
	if defined == nil {
		return nil
	}
	if defined != f.defined {
		served := slices.DeleteFunc(slices.Clone(defined.List("")), func(definition doc.Object) bool { return !isServed(definition) })
		f.defined, f.types = defined, kube.NewTypes(served...)
	}
	var sources []watch.Source
	for _, resource := range followed(f.types) {
		sources = append(sources, watch.Source{Resource: resource})
	}
	definitions := Definitions().GroupResource().String()
	s := &Snapshot{Types: f.types, Newest: Versions{}, Stale: f.definitions.Err() != nil, seen: Versions{definitions: defined.Version}}
	byKey := map[string]*Object{}
	for source, mirror := range f.policies.Keep(ctx, sources) {
		contents, resource := mirror.Contents(), source.Resource.GroupResource().String()
		if contents == nil && f.previous == nil {
			return nil
		}
		s.Stale, s.seen[resource] = s.Stale || mirror.Err() != nil, 0
		if contents != nil {
			s.seen[resource] = contents.Version
		}
		for _, object := range f.objects(source.Resource, contents) {
			byKey[object.Key] = object
			s.Newest[resource] = max(s.Newest[resource], watch.VersionOf(object.Stored))
			s.Newest[definitions] = max(s.Newest[definitions], watch.VersionOf(defined.Get("", resource)))
		}
	}
	var fingerprints []byte
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		s.Objects, fingerprints = append(s.Objects, byKey[key]), append(fingerprints, byKey[key].Fingerprint[:]...)
	}
	digest := doc.Hash(string(fingerprints))
	s.Digest, f.previous = hex.EncodeToString(digest[:16]), s
	return s
}

// objects returns those of one resource. While a new version of it is being listed, the old one's stay.
func (f *Feed) objects(resource schema.GroupVersionResource, contents *watch.Contents) (objects []*Object) {
	earlier := map[string]*Object{}
	if f.previous != nil {
		for _, object := range f.previous.Objects {
			if object.Resource.GroupResource() == resource.GroupResource() {
				earlier[object.Key] = object
			}
		}
	}
	if contents == nil {
		return slices.Collect(maps.Values(earlier))
	}
	for _, stored := range contents.List("") {
		object := earlier[inspect.Key(stored)]
		if object == nil || object.Resource != resource || watch.VersionOf(object.Stored) != watch.VersionOf(stored) {
			object = NewObject(resource, stored)
		}
		objects = append(objects, object)
	}
	return objects
}
