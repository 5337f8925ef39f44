package feed

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// The API groups of policies and of what goes with them.
const (
	KyvernoGroup    = "kyverno.io"
	KyvernoCELGroup = "policies.kyverno.io"
	TemplateGroup   = "templates.gatekeeper.sh"
	ConstraintGroup = "constraints.gatekeeper.sh"
	MutationGroup   = "mutations.gatekeeper.sh"
	ExpansionGroup  = "expansion.gatekeeper.sh"
	ConfigGroup     = "config.gatekeeper.sh"
	SyncSetGroup    = "syncset.gatekeeper.sh"
	ProviderGroup   = "externaldata.gatekeeper.sh"
)

// PolicyResources lists by group the resources that hold policies; "*" means all. Native
// policies are not among them, because kube-apiserver enforces those itself.
func PolicyResources() map[string][]string {
	all := []string{"*"}
	return map[string][]string{
		KyvernoGroup:    strings.Fields("cleanuppolicies clustercleanuppolicies clusterpolicies globalcontextentries policies policyexceptions"),
		KyvernoCELGroup: all, TemplateGroup: all, ConstraintGroup: all, MutationGroup: all, ExpansionGroup: all, ConfigGroup: all,
	}
}

// Definitions is the resource of CustomResourceDefinitions.
func Definitions() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// followed returns the resource, in its most mature version, of each defined kind that the feed holds.
func followed(types *kube.Types) (resources []schema.GroupVersionResource) {
	wanted := PolicyResources()
	wanted[SyncSetGroup], wanted[ProviderGroup], wanted[names.Group] = []string{"syncsets"}, []string{"providers"}, []string{"bypasses"}
	maturity := strings.Fields("v1 v2 v1beta1 v2beta1 v1alpha1 v2alpha1")
	for defined := range types.All() {
		if listed := wanted[defined.Group]; defined.Definition != nil && (slices.Contains(listed, "*") || slices.Contains(listed, defined.Resource)) {
			resource := schema.GroupVersionResource{Group: defined.Group, Version: defined.Versions[0], Resource: defined.Resource}
			if i := slices.IndexFunc(maturity, func(version string) bool { return slices.Contains(defined.Versions, version) }); i >= 0 {
				resource.Version = maturity[i]
			}
			resources = append(resources, resource)
		}
	}
	return resources
}

// isServed reports whether objects of a definition can exist.
func isServed(definition doc.Object) bool {
	return len(doc.Get[[]any](definition, "spec", "versions")) > 0 &&
		slices.ContainsFunc(doc.Get[[]any](definition, "status", "conditions"), func(condition any) bool {
			return doc.Get[string](condition, "type") == "Established" && doc.Get[string](condition, "status") == "True"
		})
}

// trimDefinition keeps the served versions and drops the prose, which is most of a definition's size.
func trimDefinition(definition doc.Object) {
	delete(doc.Get[doc.Object](definition, "metadata"), "annotations")
	if spec := doc.Get[doc.Object](definition, "spec"); spec != nil {
		spec["versions"] = slices.DeleteFunc(doc.Get[[]any](spec, "versions"), func(version any) bool { return !doc.Get[bool](version, "served") })
		dropDescriptions(spec)
	}
}

func dropDescriptions(node any) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			dropDescriptions(element)
		}
	case doc.Object:
		for key, child := range node {
			if _, isText := child.(string); isText && key == "description" {
				delete(node, key)
			} else if key != "default" && key != "enum" {
				dropDescriptions(child)
			}
		}
	}
}

// IsOwnedByPolicy reports whether a native policy or binding stands for another policy, under whose name its results belong.
func IsOwnedByPolicy(stored doc.Object) bool {
	return slices.ContainsFunc(doc.Get[[]any](stored, "metadata", "ownerReferences"), func(owner any) bool {
		group, _, _ := strings.Cut(doc.Get[string](owner, "apiVersion"), "/")
		return PolicyResources()[group] != nil
	})
}
