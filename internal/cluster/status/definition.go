package status

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const preserve = "x-kubernetes-preserve-unknown-fields"

// define makes sure of the definition of a template's kind, and reports whether it is served already.
func (p *pass) define(ctx context.Context, template *feed.Object) (served bool, err error) {
	wanted, client := definitionFor(template), p.Clients.Dynamic.Resource(feed.Definitions())
	known := p.Stored.Types.ForKind(schema.GroupKind{Group: feed.ConstraintGroup, Kind: catalog.ConstraintKind(template.Stored)})
	if known.Definition == nil {
		if _, err = client.Create(ctx, &unstructured.Unstructured{Object: wanted}, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			err = nil
		}
		return false, err
	}
	if p.adopted[template.Fingerprint] || fits(known, wanted, template.Stored) {
		return true, nil
	}
	current, err := p.Clients.Get(ctx, feed.Definitions(), "", kube.Name(wanted))
	if err != nil || current == nil {
		return false, err
	}
	current["spec"] = wanted["spec"]
	current = doc.Set(current, doc.Path{"metadata", "ownerReferences"}, doc.Get[any](wanted, "metadata", "ownerReferences"))
	current = doc.Set(current, doc.Path{"metadata", "labels", names.ManagedByLabel}, names.Enforcing)
	if _, err := client.Update(ctx, &unstructured.Unstructured{Object: current}, metav1.UpdateOptions{}); err != nil {
		return false, err
	}
	if p.adopted == nil {
		p.adopted = map[doc.Digest]bool{}
	}
	p.adopted[template.Fingerprint] = true
	return false, nil
}

// fits leaves alone a definition that Gatekeeper made, for as long as it drops none of the template's parameters.
func fits(known kube.Type, wanted, template doc.Object) bool {
	if kube.Labels(known.Definition).Get(names.ManagedByLabel) == names.Enforcing {
		owner := doc.Path{"metadata", "ownerReferences", "0", "uid"}
		return doc.Get[string](known.Definition, owner...) == doc.Get[string](wanted, owner...)
	}
	declared := doc.Get[doc.Object](template, "spec", "crd", "spec", "validation", "openAPIV3Schema")
	spec := doc.Get[doc.Object](known.Version(known.Versions[0]), "schema", "openAPIV3Schema", "properties", "spec")
	return declared == nil || keeps(spec, doc.Object{"properties": doc.Object{"parameters": declared}})
}

// keeps reports whether the schema served lets through all the fields of the schema declared.
func keeps(served, declared doc.Object) bool {
	if kind := declared["type"]; kind != nil && served["type"] != nil && kind != served["type"] {
		return false
	}
	for name, property := range doc.Get[doc.Object](declared, "properties") {
		own := doc.Get[doc.Object](served, "properties", name)
		if own == nil && served[preserve] != true || own != nil && !keeps(own, doc.Get[doc.Object](property)) {
			return false
		}
	}
	return !slices.ContainsFunc([]string{"items", "additionalProperties"}, func(key string) bool {
		own := doc.Get[doc.Object](served, key)
		return own != nil && !keeps(own, doc.Get[doc.Object](declared, key))
	})
}

// definitionFor leaves a constraint's spec open. The webhook checks it against the template's
// schema, so a parameter is never pruned by a definition that lags behind its template.
func definitionFor(template *feed.Object) doc.Object {
	name, kind := kube.Name(template.Stored), catalog.ConstraintKind(template.Stored)
	open := doc.Object{"type": "object", preserve: true}
	version := func(name string, storage bool) any {
		return doc.Object{
			"name": name, "served": true, "storage": storage, "subresources": doc.Object{"status": doc.Object{}},
			"schema": doc.Object{"openAPIV3Schema": doc.Object{"type": "object", "properties": doc.Object{"spec": open, "status": open}}},
			"additionalPrinterColumns": []any{
				doc.Object{"name": "enforcement-action", "type": "string", "jsonPath": ".spec.enforcementAction"},
				doc.Object{"name": "enforced", "type": "boolean", "jsonPath": ".status.byPod[0].enforced"},
				doc.Object{"name": "total-violations", "type": "integer", "jsonPath": ".status.totalViolations"},
			},
		}
	}
	return doc.Object{
		"apiVersion": feed.Definitions().GroupVersion().String(), "kind": "CustomResourceDefinition",
		"metadata": doc.Object{
			"name":   name + "." + feed.ConstraintGroup,
			"labels": doc.Object{names.ManagedByLabel: names.Enforcing, "gatekeeper.sh/constraint": "yes"},
			"ownerReferences": []any{doc.Object{
				"apiVersion": template.Resource.GroupVersion().String(), "kind": template.Kind.Kind,
				"name": name, "uid": kube.UID(template.Stored), "controller": true,
			}},
		},
		"spec": doc.Object{
			"group": feed.ConstraintGroup, "scope": "Cluster", "versions": []any{version("v1beta1", true), version("v1alpha1", false)},
			"names": doc.Object{
				"kind": kind, "listKind": kind + "List", "plural": name, "singular": name, "categories": []any{"constraint", "constraints"},
				"shortNames": doc.Get[any](template.Stored, "spec", "crd", "spec", "names", "shortNames"),
			},
		},
	}
}
