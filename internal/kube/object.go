// Package kube knows what Kubernetes objects have in common, and which kinds exist.
package kube

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
)

// KindOf returns an object's group, version and kind.
func KindOf(object doc.Object) schema.GroupVersionKind {
	apiVersion, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	group, version, grouped := strings.Cut(apiVersion, "/")
	if !grouped {
		group, version = "", apiVersion
	}
	return schema.GroupVersionKind{Group: group, Version: version, Kind: kind}
}

// Name returns metadata.name.
func Name(object doc.Object) string { return doc.Get[string](object, "metadata", "name") }

// Namespace returns metadata.namespace.
func Namespace(object doc.Object) string { return doc.Get[string](object, "metadata", "namespace") }

// UID returns metadata.uid.
func UID(object doc.Object) string { return doc.Get[string](object, "metadata", "uid") }

// ResourceVersion returns metadata.resourceVersion.
func ResourceVersion(object doc.Object) string {
	return doc.Get[string](object, "metadata", "resourceVersion")
}

// Generation returns metadata.generation.
func Generation(object doc.Object) int64 { return doc.Get[int64](object, "metadata", "generation") }

// Created returns metadata.creationTimestamp, or the zero time.
func Created(object doc.Object) time.Time { return TimeAt(object, "metadata", "creationTimestamp") }

// Terminating reports whether an object's deletion has begun.
func Terminating(object doc.Object) bool {
	return doc.Get[string](object, "metadata", "deletionTimestamp") != ""
}

// TimeAt returns the timestamp at a path, or the zero time if there is none.
func TimeAt(tree any, path ...string) time.Time {
	at, _ := time.Parse(time.RFC3339, doc.Get[string](tree, path...))
	return at
}

// Labels returns metadata.labels, which a label selector can match as it is.
func Labels(object doc.Object) StringMap { return doc.Get[doc.Object](object, "metadata", "labels") }

// Annotations returns metadata.annotations.
func Annotations(object doc.Object) StringMap {
	return doc.Get[doc.Object](object, "metadata", "annotations")
}

// IsNamespace reports whether kind is the core Namespace.
func IsNamespace(kind schema.GroupVersionKind) bool {
	return kind.Group == "" && kind.Kind == "Namespace"
}

// StringMap reads labels or annotations in place. It implements labels.Labels.
type StringMap doc.Object

// Has reports whether key is present.
func (m StringMap) Has(key string) bool {
	_, ok := m[key]
	return ok
}

// Get returns key's value, or "".
func (m StringMap) Get(key string) string {
	value, _ := m[key].(string)
	return value
}

// Lookup returns key's value and whether it is present.
func (m StringMap) Lookup(key string) (string, bool) {
	value, ok := m[key]
	text, _ := value.(string)
	return text, ok
}
