package trial

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	gvk "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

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

var version = lazyregexp.New(`^v\d+((alpha|beta)\d+)?$`)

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
