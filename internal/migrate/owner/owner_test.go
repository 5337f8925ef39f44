package owner_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/owner"
)

func TestOf(t *testing.T) {
	const action, other = `fieldsV1: {"f:spec": {"f:action": {}}}`, `fieldsV1: {"f:spec": {"f:match": {}}}`
	const tracked = `annotations: {argocd.argoproj.io/tracking-id: "policies:a/B:c"}, `
	for _, c := range []struct{ metadata, ofField, ofObject string }{
		{`managedFields: [{manager: kubectl-edit, ` + action + `}]`, "", ""},
		{`managedFields: [{manager: argocd-controller, ` + action + `}]`, "argocd", "argocd"},
		{`managedFields: [{manager: kubectl, ` + action + `}, {manager: kustomize-controller, ` + action + `}]`, "flux", "flux"},
		{`managedFields: [{manager: helm, fieldsV1: {"f:spec": {}}}]`, "helm", "helm"},
		{`managedFields: [{manager: helm, ` + other + `}]`, "", "helm"},
		{`managedFields: [{manager: gatekeeper, fieldsV1: {"f:metadata": {}, "f:status": {}}}]`, "", ""},
		{`managedFields: [{manager: background-controller, ` + action + `}]`, "the generator background-controller", "the generator background-controller"},
		{tracked + `managedFields: [{manager: argocd-controller, ` + other + `}]`, "argocd (policies)", "argocd (policies)"},
		{tracked + `managedFields: [{manager: sanmon-migrate, ` + action + `}]`, "", ""},
		{`ownerReferences: [{apiVersion: kyverno.io/v1, kind: ClusterPolicy, name: a}]`, "the generator ClusterPolicy/a", "the generator ClusterPolicy/a"},
		{`ownerReferences: [{apiVersion: v1, kind: Namespace, name: a}]`, "", ""},
	} {
		object := corpustest.Object(t, "{apiVersion: v1, kind: B, metadata: {name: c, "+c.metadata+"}}")
		ofField, _ := owner.Of(object, doc.Path{"spec", "action"})
		ofObject, _ := owner.Of(object, doc.Path{})
		if ofField.String() != c.ofField || ofObject.String() != c.ofObject {
			t.Errorf("%s: got %q and %q, want %q and %q", c.metadata, ofField, ofObject, c.ofField, c.ofObject)
		}
	}
}
