package kyvernofile

import (
	"encoding/csv"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const operationKey = "request.operation"

// Values is a values file. The keys of its variables are dotted paths.
type Values struct {
	Header
	Global          Object          `json:"globalValues"`
	Policies        []PolicyValues  `json:"policies"`
	NamespaceLabels []NamespaceSpec `json:"namespaceSelector"`
	Namespaces      []Object        `json:"namespaces"`
	Subresources    []Subresource   `json:"subresources"`
}

// PolicyValues are the variables of one policy.
type PolicyValues struct {
	Name      string `json:"name"`
	Resources []struct {
		Name   string `json:"name"`
		Values Object `json:"values"`
	} `json:"resources"`
	Rules []struct {
		Name          string `json:"name"`
		Values        Object `json:"values"`
		ForeachValues Object `json:"foreachValues"`
	} `json:"rules"`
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
	if operation, ok := v.Global[operationKey].(string); ok && !slices.Contains([]string{"", "CREATE", "UPDATE", "DELETE", "CONNECT"}, operation) {
		return fmt.Errorf("invalid request.operation value %q, must be one of CREATE, UPDATE, DELETE, CONNECT", operation)
	}
	for _, s := range v.Subresources {
		if !strings.Contains(s.Subresource.Name, "/") {
			return fmt.Errorf("subresources: the name %q is not of the form resource/subresource", s.Subresource.Name)
		}
	}
	return nil
}

// For returns the variables of a policy, as they are for the resource of a name.
func (v *Values) For(policyName, resourceName string) doc.Object {
	variables := doc.Object{}
	maps.Copy(variables, v.Global)
	for _, p := range v.Policies {
		for _, resource := range p.Resources {
			if p.Name == policyName && resource.Name == resourceName {
				maps.Copy(variables, resource.Values)
			}
		}
	}
	return variables
}

// Operation returns the operation that variables ask for, or "".
func Operation(variables doc.Object) policy.Operation {
	return policy.Operation(doc.Get[string](variables, operationKey))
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
		namespace := doc.Object{"apiVersion": "v1", "kind": "Namespace"}
		maps.Copy(namespace, written)
		namespaces = append(namespaces, namespace)
	}
	return namespaces
}

// Tree nests variables by their keys, in which quotes keep a part with dots together.
func Tree(variables doc.Object) doc.Object {
	tree := doc.Object{}
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		reader := csv.NewReader(strings.NewReader(key))
		reader.Comma = '.'
		path, err := reader.Read()
		if err != nil {
			path = doc.Path{key}
		}
		tree = Overlay(tree, doc.Set(nil, path, variables[key]))
	}
	return tree
}

// Overlay returns base with the fields of top, merging objects at any depth.
func Overlay(base, top doc.Object) doc.Object {
	if len(top) == 0 {
		return base
	}
	merged := make(doc.Object, len(base)+len(top))
	maps.Copy(merged, base)
	for key, value := range top {
		below, _ := base[key].(doc.Object)
		if above, ok := value.(doc.Object); ok && below != nil {
			value = Overlay(below, above)
		}
		merged[key] = value
	}
	return merged
}
