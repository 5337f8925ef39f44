package match

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// equivalentOf returns another form of resource that the rule names, or the empty value.
func (r *rule) equivalentOf(resource schema.GroupVersionResource, types *kube.Types) schema.GroupVersionResource {
	if twin, ok := twinOf(resource); ok && listed(r.groups, twin.Group) && listed(r.versions, twin.Version) {
		return twin
	}
	if listed(r.groups, resource.Group) {
		known, _ := types.ForResource(resource.GroupResource())
		for _, version := range r.versions {
			// Without its definition, a version that a policy names is taken to be served.
			if len(known.Versions) == 0 || slices.Contains(known.Versions, version) {
				return resource.GroupResource().WithVersion(version)
			}
		}
	}
	return schema.GroupVersionResource{}
}

// twinOf returns the same resource in another group. Only Events have two.
func twinOf(resource schema.GroupVersionResource) (schema.GroupVersionResource, bool) {
	const eventsGroup = "events.k8s.io"
	switch resource.GroupResource() {
	case schema.GroupResource{Resource: "events"}:
		return schema.GroupVersionResource{Group: eventsGroup, Version: "v1", Resource: "events"}, true
	case schema.GroupResource{Group: eventsGroup, Resource: "events"}:
		return schema.GroupVersionResource{Version: "v1", Resource: "events"}, true
	}
	return schema.GroupVersionResource{}, false
}

// Convert returns request as a policy sees it that matched it as resource; usually
// that is request itself. It fails where only a conversion webhook knows the answer.
func Convert(request *policy.Request, resource schema.GroupVersionResource) (*policy.Request, error) {
	if resource == request.Resource {
		return request, nil
	}
	converted := request.WithObject(request.Object)
	converted.Resource = resource
	// A subresource such as scale has a kind of its own, which is the same in all versions.
	if request.Kind.GroupVersion() != request.Resource.GroupVersion() {
		return converted, nil
	}
	converted.Kind = resource.GroupVersion().WithKind(request.Kind.Kind)
	var err error
	types := request.World.Cluster.Types()
	if converted.Object, err = convertObject(request.Object, converted.Kind, types); err != nil {
		return nil, err
	}
	converted.OldObject, err = convertObject(request.OldObject, converted.Kind, types)
	return converted, err
}

// Revert returns mutated, an edit of the object of a request that [Convert] made
// from original, as the same edit of original's object.
func Revert(original, converted *policy.Request, mutated doc.Object) (doc.Object, error) {
	kind, types := kube.KindOf(original.Object), original.World.Cluster.Types()
	before, err := convertObject(converted.Object, kind, types)
	if err != nil {
		return nil, err
	}
	after, err := convertObject(mutated, kind, types)
	return replay(original.Object, before, after), err
}

// replay makes in object the changes that lead from before to after. What the other version has no field for stays.
func replay(object, before, after doc.Object) doc.Object {
	replayed := make(doc.Object, len(after))
	maps.Copy(replayed, object)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(replayed, key)
		}
	}
	for key, value := range after {
		if nested, ok := value.(doc.Object); ok {
			replayed[key] = replay(doc.Get[doc.Object](object, key), doc.Get[doc.Object](before, key), nested)
		} else if old, existed := before[key]; !existed || !doc.Equal(old, value) {
			replayed[key] = value
		}
	}
	return replayed
}

// convertObject returns object, which may be nil, as an equivalent kind.
func convertObject(object doc.Object, to schema.GroupVersionKind, types *kube.Types) (doc.Object, error) {
	from := kube.KindOf(object)
	switch {
	case object == nil || from == to:
		return object, nil
	case doc.Get[string](types.ForKind(from.GroupKind()).Definition, "spec", "conversion", "strategy") == "Webhook":
		return nil, fmt.Errorf("%w: only its conversion webhook can convert %s from %s to %s", policy.ErrUnavailable, from.Kind, from.Version, to.Version)
	case from.Group != to.Group:
		object = convertEvent(object, to.Group == "")
	case from.GroupKind() == schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}:
		object = convertAutoscaler(object, to.Version == "v1")
	}
	return doc.Set(object, doc.Path{"apiVersion"}, to.GroupVersion().String()), nil
}

func convertEvent(event doc.Object, toCore bool) doc.Object {
	for core, grouped := range map[string]string{
		"involvedObject": "regarding", "message": "note", "reportingComponent": "reportingController",
		"source": "deprecatedSource", "count": "deprecatedCount",
		"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp",
	} {
		from, to := core, grouped
		if toCore {
			from, to = grouped, core
		}
		if value, ok := event[from]; ok {
			event = doc.Set(doc.Delete(event, doc.Path{from}), doc.Path{to}, value)
		}
	}
	return event
}

// convertAutoscaler carries the CPU target over. It is the only metric that v1 has a field for.
func convertAutoscaler(autoscaler doc.Object, toV1 bool) doc.Object {
	percentage, metrics := doc.Path{"spec", "targetCPUUtilizationPercentage"}, doc.Path{"spec", "metrics"}
	if !toV1 {
		target, ok := doc.Lookup(autoscaler, percentage...)
		if !ok {
			target = int64(80)
		}
		cpu := doc.Object{"name": "cpu", "target": doc.Object{"type": "Utilization", "averageUtilization": target}}
		return doc.Set(doc.Delete(autoscaler, percentage), metrics, []any{doc.Object{"type": "Resource", "resource": cpu}})
	}
	converted := doc.Delete(doc.Delete(autoscaler, metrics), doc.Path{"spec", "behavior"})
	for _, metric := range doc.Get[[]any](autoscaler, metrics...) {
		target, ok := doc.Lookup(metric, "resource", "target", "averageUtilization")
		if ok && doc.Get[string](metric, "resource", "name") == "cpu" {
			return doc.Set(converted, percentage, target)
		}
	}
	return converted
}

// Fields widens the fields that a policy reads in the version that it names to those
// that it needs of a request in an equivalent version, which has other names for them.
func (m *Resources) Fields(read *doc.Selection) *doc.Selection {
	if m == nil {
		return read
	}
	for _, rule := range m.include {
		for _, pattern := range rule.resources {
			autoscalers := listed(rule.groups, "autoscaling") && (pattern.resource == wildcard || pattern.resource == "horizontalpodautoscalers")
			events := pattern.resource == "events" || pattern.resource == wildcard && (listed(rule.groups, "") || listed(rule.groups, "events.k8s.io"))
			if autoscalers && !slices.Contains(rule.versions, wildcard) || events && !slices.Contains(rule.groups, wildcard) {
				return nil
			}
		}
	}
	return read
}
