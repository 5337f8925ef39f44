package podsecurity

import (
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

var containerGroups = [...]string{"initContainers", "containers", "ephemeralContainers"}

// layout says where a kind keeps its Pod's parts, as dotted paths.
type layout struct{ metadata, spec string }

func layoutOf(kind string) (layout, bool) {
	switch kind {
	case "Pod":
		return layout{"metadata", "spec"}, true
	case "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet":
		return layout{"spec.template.metadata", "spec.template.spec"}, true
	case "CronJob":
		// Kyverno reads the annotations of the Job here, not those of its Pod.
		return layout{"spec.jobTemplate.metadata", "spec.jobTemplate.spec.template.spec"}, true
	default:
		return layout{}, false
	}
}

// locate turns a path in a Pod into one in the workload.
func (l layout) locate(inPod doc.Path) doc.Path {
	prefix := l.spec
	if inPod[0] == "metadata" {
		prefix = l.metadata
	}
	return append(strings.Split(prefix, "."), inPod[1:]...)
}

// holder has a securityContext: it is a container or, without a group, the Pod's spec.
type holder struct {
	group            string
	index            int
	object, security doc.Object
}

func (h *holder) name() string { return doc.Get[string](h.object, "name") }

func (h *holder) image() string { return doc.Get[string](h.object, "image") }

func (h *holder) path(keys ...string) doc.Path {
	if h.group == "" {
		return doc.Path{"spec"}.Child(keys...)
	}
	return doc.Path{"spec", h.group}.Index(h.index).Child(keys...)
}

// pod is the state of one evaluation.
type pod struct {
	minor       int
	annotations doc.Object
	// holders is the spec, then the containers.
	holders []holder
	few     [4]holder
	found   []Problem
	// err is the first field of a wrong type.
	err error
}

func readPod(object doc.Object, place layout, minor int) *pod {
	p := &pod{minor: minor}
	p.annotations = get[doc.Object](p, p.descend(object, place.metadata), "annotations")
	spec := p.descend(object, place.spec)
	p.holders = p.few[:0]
	p.hold("", 0, spec)
	for _, group := range containerGroups {
		for i, container := range get[[]any](p, spec, group) {
			p.hold(group, i, as[doc.Object](p, container, group))
		}
	}
	return p
}

func (p *pod) hold(group string, index int, object doc.Object) {
	p.holders = append(p.holders, holder{group, index, object, get[doc.Object](p, object, "securityContext")})
}

func (p *pod) spec() *holder { return &p.holders[0] }

func (p *pod) descend(object doc.Object, dotted string) doc.Object {
	for key := range strings.SplitSeq(dotted, ".") {
		object = get[doc.Object](p, object, key)
	}
	return object
}

// get returns a field, or the zero value if it is absent or null.
func get[T any](p *pod, object doc.Object, key string) T { return as[T](p, object[key], key) }

// optional is [get] for a field whose zero value differs from its absence.
func optional[T any](p *pod, object doc.Object, key string) (T, bool) {
	value := object[key]
	return as[T](p, value, key), value != nil
}

func as[T any](p *pod, value any, key string) T {
	typed, ok := value.(T)
	if !ok && value != nil && p.err == nil {
		p.err = fmt.Errorf("%s: expected %s, found %s", key, doc.TypeName(typed), doc.TypeName(value))
	}
	return typed
}

// integer accepts 1.0 too, which is how Kyverno's command line reads 1.
func (p *pod) integer(object doc.Object, key string) (int64, bool) {
	if fraction, ok := object[key].(float64); ok {
		if fraction != float64(int64(fraction)) && p.err == nil {
			p.err = fmt.Errorf("%s: %v is not an integer", key, fraction)
		}
		return int64(fraction), true
	}
	return optional[int64](p, object, key)
}

func (p *pod) run(c *check) []Problem {
	p.found = nil
	if c.linuxOnly && p.minor >= 25 && get[string](p, get[doc.Object](p, p.spec().object, "os"), "name") == "windows" {
		return nil
	}
	if c.whole != nil {
		c.whole(p)
	}
	if c.each != nil {
		for i := range p.holders {
			if i > 0 || c.podToo {
				c.each(p, &p.holders[i])
			}
		}
	}
	if c.last != nil {
		c.last(p)
	}
	return p.found
}

// forbid records a bad value at keys below h.
func (p *pod) forbid(h *holder, value any, keys ...string) {
	p.found = append(p.found, Problem{Path: h.path(keys...), Value: value, Image: h.image(), container: h.name()})
}

func (p *pod) require(h *holder, keys ...string) {
	p.found = append(p.found, Problem{Path: h.path(keys...), Missing: true, Image: h.image(), container: h.name()})
}

func (p *pod) forbidAnnotation(key, value string) {
	p.found = append(p.found, Problem{Path: doc.Path{"metadata", "annotations", key}, Value: value})
}

// Problem is one offending field.
type Problem struct {
	// Path starts at the Pod, also in a workload.
	Path doc.Path
	// Missing says that the field must be set.
	Missing bool
	// Value is a string, bool, int64 or []string. It is nil where the field may not be there at all.
	Value any
	// Image is that of the container, if the field is in one.
	Image string

	container string
}

func (p Problem) field() string {
	if p.Path[0] == "metadata" {
		return "metadata.annotations[" + p.Path[2] + "]"
	}
	return p.Path.String()
}

func (p Problem) values() []string {
	if list, ok := p.Value.([]string); ok {
		return list
	}
	if p.Value == nil || p.Value == "" {
		return nil
	}
	return []string{fmt.Sprint(p.Value)}
}

func (p Problem) describe(field string) string {
	switch {
	case p.Missing:
		return field + ": Required value"
	case len(p.values()) == 0:
		return field + ": Forbidden"
	default:
		return fmt.Sprintf("%s is forbidden, forbidden values found: %v", field, p.Value)
	}
}
