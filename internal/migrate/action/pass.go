package action

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// passAnnotation names, on a probe, the side of a migration that is not to look at it.
	passAnnotation = "sanmon.dev/probe-past"
	passCondition  = "sanmon.dev/probe"
)

// WithPass returns a native policy that does not look at the dry runs which [Past] marks for side.
// A native denial ends a request before any webhook is called, so only such a probe shows what a webhook says.
// No request that is stored can use the pass.
func WithPass(native doc.Object, side string) doc.Object {
	if kube.KindOf(native).Kind != PolicyKind {
		return native
	}
	// It must not fail on any request: under failurePolicy Fail that would refuse it.
	expression := fmt.Sprintf("!(has(request.dryRun) && request.dryRun && object != null && has(object.metadata) && "+
		"has(object.metadata.annotations) && %[1]q in object.metadata.annotations && object.metadata.annotations[%[1]q] == %[2]q)", passAnnotation, side)
	others := doc.Get[[]any](WithoutPass(native), "spec", "matchConditions")
	return doc.Set(native, doc.Path{"spec", "matchConditions"}, append(slices.Clip(others), doc.Object{"name": passCondition, "expression": expression}))
}

// WithoutPass undoes [WithPass].
func WithoutPass(native doc.Object) doc.Object {
	path := doc.Path{"spec", "matchConditions"}
	all := doc.Get[[]any](native, path...)
	switch i := slices.IndexFunc(all, func(condition any) bool { return doc.Get[string](condition, "name") == passCondition }); {
	case i < 0:
		return native
	case len(all) == 1:
		return doc.Delete(native, path)
	default:
		return doc.Delete(native, path.Index(i))
	}
}

// Past marks a probe for the policies that have the pass of side.
func Past(probe doc.Object, side string) doc.Object {
	return doc.Set(probe, doc.Path{"metadata", "annotations", passAnnotation}, side)
}
