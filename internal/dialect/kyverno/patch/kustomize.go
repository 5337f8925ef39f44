package patch

import (
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	"sigs.k8s.io/kustomize/kyaml/yaml/walk"

	"sanmon.dev/sanmon/internal/doc"
)

// mergeByKustomize merges a list whose elements have several keys, such as ports.
// What happens when an element lacks one of them is peculiar to kustomize, so
// kustomize does it, on this list alone and without loading its large schema.
func mergeByKustomize(base, patch []any, keys []string) (any, error) {
	list := spec.ArrayProperty(&spec.Schema{})
	list.AddExtension("x-kubernetes-patch-strategy", "merge")
	list.AddExtension("x-kubernetes-list-map-keys", doc.List(keys))
	walker := walk.Walker{
		Visitor: merge2.Merger{}, Sources: make(walk.Sources, 2), Schema: &openapi.ResourceSchema{Schema: list},
		MergeOptions: yaml.MergeOptions{ListIncreaseDirection: yaml.MergeOptionsListPrepend},
	}
	for i, source := range [][]any{base, patch} {
		if source == nil {
			continue
		}
		var node yaml.Node
		if err := node.Encode(source); err != nil {
			return nil, err
		}
		walker.Sources[i] = yaml.NewRNode(&node)
	}
	merged, err := walker.Walk()
	if err != nil || merged == nil {
		return nil, err
	}
	encoded, err := merged.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return doc.Decode(string(encoded))
}
