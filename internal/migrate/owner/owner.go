// Package owner tells from managedFields, owner references and the marks of GitOps tools who writes an object.
package owner

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Manager is the field manager of a migration's own writes.
const Manager = "sanmon-migrate"

// GeneratedLabel names the Kyverno policy that generated an object.
const GeneratedLabel = "generate.kyverno.io/policy-name"

// The tools that write an object back from a source of their own.
const (
	ArgoCD = "argocd"
	Flux   = "flux"
	Helm   = "helm"
)

// Owner is someone who would undo a change.
type Owner struct {
	// Name is that of a tool, or of the object or program that generates the object.
	Name      string
	Generator bool
	// Source is the application or release, if the object says.
	Source string
}

func (o Owner) String() string {
	switch {
	case o.Generator:
		return "the generator " + o.Name
	case o.Source != "":
		return o.Name + " (" + o.Source + ")"
	default:
		return o.Name
	}
}

// Of returns who would undo a change at some paths. The empty path stands for deleting the object.
func Of(object doc.Object, paths ...doc.Path) (Owner, bool) {
	if generator := GeneratorOf(object); generator != "" {
		return Owner{Name: generator, Generator: true}, true
	}
	marked, tracked := markOf(object)
	for _, path := range paths {
		managers := managersOf(object, path)
		for _, manager := range managers {
			if found, known := toolOf(manager); known {
				found.Source = marked.Source
				return found, true
			}
		}
		// A tool's manifest may leave the field to its default.
		if tracked && !slices.Equal(managers, []string{Manager}) {
			return marked, true
		}
	}
	return Owner{}, false
}

// Writers names all who write an object's content.
func Writers(object doc.Object) (writers []string) {
	if found, owned := Of(object, doc.Path{}); owned {
		writers = append(writers, found.Name)
	}
	for _, manager := range managersOf(object, doc.Path{}) {
		if tool, known := toolOf(manager); known {
			manager = tool.Name
		} else if strings.HasPrefix(manager, "kubectl") {
			manager = "kubectl"
		}
		writers = append(writers, manager)
	}
	slices.Sort(writers)
	return slices.Compact(writers)
}

// GeneratorOf returns the object from which this one is generated, as Kind/name, or "".
func GeneratorOf(object doc.Object) string {
	for _, reference := range doc.Get[[]any](object, "metadata", "ownerReferences") {
		version := doc.Get[string](reference, "apiVersion")
		if doc.Get[bool](reference, "controller") || strings.Contains(version, "kyverno.io/") || strings.Contains(version, ".gatekeeper.sh/") {
			return doc.Get[string](reference, "kind") + "/" + doc.Get[string](reference, "name")
		}
	}
	if name := kube.Labels(object).Get(GeneratedLabel); name != "" {
		return "policy/" + name
	}
	return ""
}

// The labels and annotations by which the tools track an object.
const (
	argoID, argoInstance        = "argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"
	fluxKustomization, fluxHelm = "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"
	helmRelease, helmNamespace  = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
)

// Release returns the Helm release that holds an object.
func Release(object doc.Object) (namespace, name string) {
	return kube.Annotations(object).Get(helmNamespace), kube.Annotations(object).Get(helmRelease)
}

// WithoutMarks returns a manifest without the tracking marks that it may have kept from the policy
// that it was converted from. A tool prunes an object that has its mark and is not in its source.
func WithoutMarks(object doc.Object) doc.Object {
	for _, key := range []string{argoID, argoInstance, fluxKustomization, fluxHelm, helmRelease, helmNamespace} {
		object = doc.Delete(doc.Delete(object, doc.Path{"metadata", "labels", key}), doc.Path{"metadata", "annotations", key})
	}
	return object
}

func markOf(object doc.Object) (Owner, bool) {
	labels, annotations := kube.Labels(object), kube.Annotations(object)
	application, _, _ := strings.Cut(annotations.Get(argoID), ":")
	for _, marked := range []Owner{
		{Name: ArgoCD, Source: cmp.Or(application, labels.Get(argoInstance))},
		{Name: Flux, Source: cmp.Or(labels.Get(fluxKustomization), labels.Get(fluxHelm))},
		{Name: Helm, Source: annotations.Get(helmRelease)},
	} {
		if marked.Source != "" {
			return marked, true
		}
	}
	return Owner{}, false
}

func toolOf(manager string) (Owner, bool) {
	switch name := strings.ToLower(manager); {
	case strings.Contains(name, "argocd"):
		return Owner{Name: ArgoCD}, true
	case name == "kustomize-controller", name == "helm-controller", strings.HasPrefix(name, "flux"):
		return Owner{Name: Flux}, true
	case name == "helm":
		return Owner{Name: Helm}, true
	case slices.Contains([]string{"kyverno", "background-controller", "gatekeeper", "sanmon-generate", "sanmon-vap"}, name):
		return Owner{Name: name, Generator: true}, true
	default:
		return Owner{}, false
	}
}

// managersOf returns those who hold the field at path or a part of it. Of the whole object, metadata and status do not count.
func managersOf(object doc.Object, path doc.Path) (managers []string) {
	for _, entry := range doc.Get[[]any](object, "metadata", "managedFields") {
		if doc.Get[string](entry, "subresource") != "status" && holds(doc.Get[doc.Object](entry, "fieldsV1"), path) {
			managers = append(managers, doc.Get[string](entry, "manager"))
		}
	}
	return slices.Compact(managers)
}

func holds(fields doc.Object, path doc.Path) bool {
	if len(path) == 0 {
		return len(doc.Delete(doc.Delete(fields, doc.Path{"f:metadata"}), doc.Path{"f:status"})) > 0
	}
	for _, key := range path {
		below, held := fields["f:"+key].(doc.Object)
		// A field without parts is held whole.
		if !held || len(below) == 0 {
			return held
		}
		fields = below
	}
	return true
}
