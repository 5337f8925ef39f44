// Package target says which requests a Gatekeeper constraint, mutator or expansion is about.
package target

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Point is an enforcement point: the part of Gatekeeper that would see a request.
type Point uint8

// The enforcement points that evaluate constraints.
const (
	Webhook Point = iota
	Audit
	Gator
	// Points is their number.
	Points
)

// Name returns the name by which scopedEnforcementActions lists the point.
func (p Point) Name() string {
	return [Points]string{"validation.gatekeeper.sh", "audit.gatekeeper.sh", "gator.gatekeeper.sh"}[p]
}

// Subject is what all of Gatekeeper's rules need to know of one request.
type Subject struct {
	Point Point
	// Kind is the object's own, so a request to scale a Deployment is about a Scale.
	Kind schema.GroupVersionKind
	// Namespace is empty for a Namespace, as for any other cluster-scoped object.
	Namespace string
	// NamespaceObject is nil if there is none, or if nobody supplied it.
	NamespaceObject doc.Object

	request     *policy.Request
	isNamespace bool
}

type subjectKey struct{}

// Of returns the subject of request, which is worked out once.
func Of(request *policy.Request) *Subject { return policy.Memo(request, subjectKey{}, newSubject) }

func newSubject(request *policy.Request) *Subject {
	object := request.Subject()
	s := &Subject{request: request, Kind: kube.KindOf(object)}
	if s.Kind.Kind == "" {
		s.Kind = request.Kind
	}
	switch {
	case request.Origin == policy.Gator:
		s.Point = Gator
	case request.Operation == "":
		s.Point = Audit
	}
	if s.isNamespace = kube.IsNamespace(s.Kind); s.isNamespace {
		return s
	}
	// gator test has a nameless Namespace for the objects that name none.
	if request.Namespace != "" || s.Point == Gator {
		s.NamespaceObject = request.World.Cluster.Namespace(request.Namespace)
	}
	s.Namespace = request.Namespace
	// A hand-written review need not agree with its object, and gator then believes the object.
	if s.NamespaceObject == nil && (s.Namespace == "" || s.Point == Gator) {
		s.Namespace = kube.Namespace(object)
	}
	return s
}

// NamespaceMissing reports whether the object is in a Namespace that nobody supplied.
func (s *Subject) NamespaceMissing() bool { return s.Namespace != "" && s.NamespaceObject == nil }

// MissingNamespaceError says that a clause of a policy cannot be decided without the Namespace.
func (s *Subject) MissingNamespaceError(clause string) error {
	remedy := "supply it with --inventory"
	if s.Point == Gator {
		remedy = "add it to the input"
	}
	return fmt.Errorf("%w: %s needs the Namespace %q, which is not known; %s", policy.ErrUnavailable, clause, s.Namespace, remedy)
}

// namespaceName returns the name that lists of namespaces are compared with, if they apply.
func (s *Subject) namespaceName() (name string, applies bool) {
	if s.isNamespace {
		return kube.Name(s.request.Subject()), true
	}
	return s.Namespace, s.Namespace != "" || s.NamespaceObject != nil
}

func (s *Subject) namespaced() bool {
	if s.Namespace == "" && s.NamespaceObject != nil {
		// To gator test all is namespaced, so that scope Cluster would pass anything unchecked.
		kind := s.request.World.Cluster.Types().ForKind(s.Kind.GroupKind())
		return kind.Namespaced || kind.Versions == nil
	}
	return s.Namespace != ""
}
