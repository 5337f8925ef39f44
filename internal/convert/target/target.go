// Package target writes policies of the intermediate form as the documents of one engine.
package target

import (
	"encoding/hex"
	"maps"
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Write returns the documents for the policies that were read from in, and notes on in
// what its target cannot keep.
func Write(in *form.Input, policies []*form.Policy) []doc.Object {
	noteInstallation(in, policies)
	switch in.Target {
	case form.VAP:
		return writeVAP(in, policies)
	case form.Gatekeeper:
		return writeGatekeeper(in, policies)
	default:
		return writeKyverno(in, policies)
	}
}

// Name returns the name under which p is written. Engines put it into labels, so a long one is cut.
func Name(p *form.Policy) string { return shortened(p.Name) }

// ClusterWideName is [Name] for the targets that have no namespaced policies.
func ClusterWideName(p *form.Policy) string {
	return shortened(strings.TrimPrefix(p.Namespace+"-"+p.Name, "-"))
}

func shortened(name string) string { return cut(name, 63) }

// cut ends a name that is too long in a digest of it, which keeps it apart from others.
func cut(name string, limit int) string {
	const digits = 6
	if len(name) <= limit {
		return name
	}
	digest := doc.Hash(name)
	return strings.TrimRight(name[:limit-digits-1], "-.") + "-" + hex.EncodeToString(digest[:])[:digits]
}

func document(apiVersion, kind string, metadata doc.Object, spec any) doc.Object {
	return doc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": tree(spec)}
}

// identity is the metadata of a document that only accompanies p's own.
func identity(p *form.Policy) doc.Object {
	return metadata(&form.Policy{Identity: form.Identity{Name: p.Name, ID: p.ID, Revision: p.Revision, Labels: p.Labels}}, "")
}

func metadata(p *form.Policy, namespace string) doc.Object {
	annotations := map[string]string{}
	maps.Copy(annotations, p.Annotations)
	// These describe the source's document, not its rule.
	for _, key := range []string{
		"kubectl.kubernetes.io/last-applied-configuration", "pod-policies.kyverno.io/autogen-controllers",
		"policies.kyverno.io/minversion", "kyverno.io/kyverno-version",
	} {
		delete(annotations, key)
	}
	annotations[policy.IDAnnotation], annotations[policy.RevisionAnnotation] = p.ID, p.Revision
	return tree(struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace,omitempty"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations"`
	}{Name(p), namespace, p.Labels, annotations})
}

// tree returns an API struct as a document.
func tree(value any) doc.Object {
	converted, _ := doc.From(value) // Structs of strings, numbers and lists always encode.
	return doc.Get[doc.Object](converted)
}
