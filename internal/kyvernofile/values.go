package kyvernofile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// OperationKey is the variable that chooses a request's operation.
const OperationKey = "request.operation"

// Values is a values file. The keys of its variables are dotted paths.
type Values struct {
	Header
	Global          Object                 `json:"globalValues"`
	Policies        []kyverno.PolicyValues `json:"policies"`
	NamespaceLabels []NamespaceSpec        `json:"namespaceSelector"`
	Namespaces      []Object               `json:"namespaces"`
	Subresources    []Subresource          `json:"subresources"`
}

// NamespaceSpec is a Namespace given by its labels alone.
type NamespaceSpec struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

// Subresource says that objects of one kind are requests to a subresource of another.
type Subresource struct {
	Subresource metav1.APIResource `json:"subresource"`
	Parent      metav1.APIResource `json:"parentResource"`
}

// Validate reports what the file's shape does not show.
func (v *Values) Validate() error {
	if operation := v.Operation("", ""); !slices.Contains([]policy.Operation{"", policy.Create, policy.Update, policy.Delete, policy.Connect}, operation) {
		return fmt.Errorf("invalid request.operation value %q, must be one of CREATE, UPDATE, DELETE, CONNECT", operation)
	}
	for _, s := range v.Subresources {
		if !strings.Contains(s.Subresource.Name, "/") {
			return fmt.Errorf("subresources: the name %q is not of the form resource/subresource", s.Subresource.Name)
		}
	}
	return nil
}

// Operation returns the operation that the values choose for a policy and the name of
// a resource, or "". With empty names it is the one that they choose for all.
func (v *Values) Operation(policyName, resourceName string) policy.Operation {
	chosen := v.Global
	for _, p := range v.Policies {
		for _, resource := range p.Resources {
			if p.Name == policyName && resource.Name == resourceName && resource.Values[OperationKey] != nil {
				chosen = resource.Values
			}
		}
	}
	operation, _ := chosen[OperationKey].(string)
	return policy.Operation(operation)
}

// NamespaceObjects returns the file's Namespaces. Of two with one name the later counts.
func (v *Values) NamespaceObjects() []doc.Object {
	var namespaces []doc.Object
	for _, spec := range v.NamespaceLabels {
		metadata := doc.Object{"name": spec.Name}
		for key, value := range spec.Labels {
			metadata = doc.Set(metadata, doc.Path{"labels", key}, value)
		}
		namespaces = append(namespaces, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
	}
	for _, written := range v.Namespaces {
		namespace := doc.Object{}
		maps.Copy(namespace, written)
		namespace["apiVersion"], namespace["kind"] = "v1", "Namespace"
		namespaces = append(namespaces, namespace)
	}
	return namespaces
}
