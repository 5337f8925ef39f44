package mutation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// merge applies a configuration as server-side apply would, but tracks no ownership.
func (m *Mutation) merge(object, configuration doc.Object, options Options) (doc.Object, error) {
	objectType, err := m.schemas.typeOf(kube.KindOf(object), options.Types)
	if err == nil {
		object, err = mergeAs(objectType, object, configuration, options.ReplaceAtomic)
	}
	if err != nil {
		return nil, fmt.Errorf("error applying patch: %w", err)
	}
	return object, nil
}

func mergeAs(objectType typed.ParseableType, object, configuration doc.Object, replaceAtomic bool) (doc.Object, error) {
	delete(configuration, "apiVersion")
	delete(configuration, "kind")
	patch, err := objectType.FromUnstructured(configuration)
	if err != nil {
		return nil, fmt.Errorf("failed to convert patch object to typed object: %w", err)
	}
	if atomics := findAtomics(objectType.Schema, objectType.TypeRef, configuration, ""); len(atomics) > 0 && !replaceAtomic {
		return nil, fmt.Errorf("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: %s", strings.Join(atomics, ", "))
	}
	// Only the top-level fields that the configuration has are merged; the others are shared.
	touched := make(doc.Object, len(configuration))
	for key := range configuration {
		if value, ok := object[key]; ok {
			touched[key] = value
		}
	}
	live, err := objectType.FromUnstructured(touched, typed.AllowDuplicates)
	if err != nil {
		return nil, fmt.Errorf("failed to convert original object to typed object: %w", err)
	}
	merged, err := live.Merge(patch)
	if err != nil {
		return nil, fmt.Errorf("failed to merge patch: %w", err)
	}
	fields, _ := merged.AsValue().Unstructured().(doc.Object)
	result := maps.Clone(object)
	maps.Copy(result, fields)
	return result, nil
}

// findAtomics lists the paths at which value holds something that can only be replaced whole.
func findAtomics(schema *smdschema.Schema, valueType smdschema.TypeRef, value any, path string) []string {
	var found []string
	atom, _ := schema.Resolve(valueType)
	if object, ok := value.(doc.Object); ok && atom.Map != nil {
		if atom.Map.ElementRelationship == smdschema.Atomic {
			found = append(found, path)
		}
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if field, declared := atom.FindField(key); declared {
				found = append(found, findAtomics(schema, field.Type, object[key], path+"."+key)...)
			}
		}
	}
	if list, ok := value.([]any); ok && atom.List != nil {
		if atom.List.ElementRelationship == smdschema.Atomic {
			found = append(found, path)
		}
		for i, element := range list {
			found = append(found, findAtomics(schema, atom.List.ElementType, element, path+"["+strconv.Itoa(i)+"]")...)
		}
	}
	return found
}
