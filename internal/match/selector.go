package match

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Selector is a compiled label selector. The empty one matches everything.
type Selector []labels.Requirement

// CompileSelector compiles spec, which stands at path in source and may be nil.
func CompileSelector(build *policy.Build, source *policy.Source, path doc.Path, spec *metav1.LabelSelector) Selector {
	if spec == nil {
		return nil
	}
	parsed, err := metav1.LabelSelectorAsSelector(spec)
	if err != nil {
		build.Errorf(source, path, "%v", err)
		return nil
	}
	requirements, _ := parsed.Requirements()
	return Selector(requirements)
}

// Matches reports whether object's labels are selected.
func (s Selector) Matches(object doc.Object) bool {
	set := kube.Labels(object)
	for i := range s {
		if !s[i].Matches(set) {
			return false
		}
	}
	return true
}

// MatchesObjectsOf applies s as an objectSelector: the new or the old object must be selected.
func (s Selector) MatchesObjectsOf(request *policy.Request) bool {
	if len(s) == 0 {
		return true
	}
	// The options of a CONNECT have no metadata, which differs from having no labels.
	return request.Operation != policy.Connect &&
		(request.Object != nil && s.Matches(request.Object) || request.OldObject != nil && s.Matches(request.OldObject))
}

// MatchesNamespaceOf applies s as a namespaceSelector. Every cluster-scoped object but a
// Namespace passes. A Namespace, known or not, has its name as kubernetes.io/metadata.name.
func (s Selector) MatchesNamespaceOf(request *policy.Request) bool {
	if len(s) == 0 || request.Namespace == "" && !aboutNamespace(request) {
		return true
	}
	set := kube.Labels(selectedNamespace(request))
	for i := range s {
		var source labels.Labels = set
		if s[i].Key() == corev1.LabelMetadataName {
			source = (*nameLabel)(request)
		}
		if !s[i].Matches(source) {
			return false
		}
	}
	return true
}

func selectedNamespace(request *policy.Request) doc.Object {
	if !aboutNamespace(request) {
		return request.World.Cluster.Namespace(request.Namespace)
	}
	if request.SubResource == "" || request.OldObject == nil {
		return request.Subject()
	}
	return request.OldObject
}

// nameLabel answers for the label kubernetes.io/metadata.name of a request's namespace.
type nameLabel policy.Request

func (n *nameLabel) Has(string) bool { return true }

func (n *nameLabel) Lookup(key string) (string, bool) { return n.Get(key), true }

func (n *nameLabel) Get(string) string {
	if n.Namespace == "" {
		return n.Name
	}
	return n.Namespace
}
