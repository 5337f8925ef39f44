package admissible

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

// Check returns nil if kube-apiserver would create object as it is, and otherwise says where
// and why not. Unknown fields pass, as the server drops them. Of a custom kind without a
// definition only the metadata is checked.
func Check(object doc.Object, types *kube.Types) error {
	decoded, err := decodeValid(object, types)
	switch {
	case err != nil:
		return err
	case doc.Get[string](decoded, "metadata", "resourceVersion") != "":
		return errors.New("metadata.resourceVersion: must not be set in a new object")
	case isPod(object) && len(doc.Get[[]any](decoded, "spec", "ephemeralContainers")) > 0:
		return errors.New("spec.ephemeralContainers: can only be added to a Pod that exists")
	}
	return nil
}

func isPod(object doc.Object) bool { return object["kind"] == "Pod" && object["apiVersion"] == "v1" }

// decodeValid returns object with its defaults, if it is one that could be stored.
func decodeValid(object doc.Object, types *kube.Types) (doc.Object, error) {
	decoded, _, err := defaults.Normalize(object, types)
	if err != nil {
		return nil, err
	}
	kind := kube.KindOf(object)
	known, node := types.ForKind(kind.GroupKind()), schema.Of(kind, types)
	if (node == nil || node.Fields["metadata"] != nil) && kube.Name(decoded) == "" && !isSet(doc.Get[any](decoded, "metadata", "generateName")) {
		return nil, errors.New("metadata.name: is required")
	}
	if node != nil && node.Type != "" {
		restoreEmpty(decoded, object, node)
		return decoded, check(decoded, node, make(doc.Path, 0, 16))
	}
	if err := check(decoded["metadata"], schema.Metadata(), doc.Path{"metadata"}); err != nil {
		return nil, err
	}
	switch {
	case node != nil:
		return decoded, checkCustom(decoded, nil, node, known.Version(kind.Version))
	case len(known.Versions) > 0:
		return nil, fmt.Errorf("kind: %s of %s is not served, or its rules are not known", kind.Kind, kind.GroupVersion())
	}
	return decoded, nil
}

// restoreEmpty puts back the empty values that decoding dropped or defaulted, since
// validation can tell some of them from absent ones.
func restoreEmpty(decoded, given any, node *schema.Node) {
	switch decoded := decoded.(type) {
	case []any:
		if list, _ := given.([]any); len(list) == len(decoded) && node.Form == schema.List {
			for i := range list {
				restoreEmpty(decoded[i], list[i], node.Element)
			}
		}
	case doc.Object:
		object, _ := given.(doc.Object)
		for key, value := range object {
			field := node.Fields[key]
			switch {
			case field == nil || value == nil:
			case value == "" && !field.ZeroIsUnset && decoded[key] != "", decoded[key] == nil && field.Element != nil:
				decoded[key] = value
			default:
				restoreEmpty(decoded[key], value, field)
			}
		}
	}
}

func fault(path doc.Path, cause error) error {
	if cause == nil || len(path) == 0 {
		return cause
	}
	return fmt.Errorf("%s: %w", path, cause)
}

// check reuses path's spare capacity.
func check(value any, node *schema.Node, path doc.Path) error {
	if node.Unsupported {
		return fault(path, errors.New("is not in Kubernetes 1.34, or its rules are not known"))
	}
	if err := node.Check(value); err != nil {
		return fault(path, err)
	}
	object, _ := value.(doc.Object)
	switch node.Form {
	case schema.Object:
		return checkObject(object, node, path)
	case schema.Map:
		for _, key := range sortedKeys(object) {
			if err := node.Key.Check(key); err != nil {
				return fault(path, err)
			}
			if err := check(object[key], node.Element, append(path, key)); err != nil {
				return err
			}
		}
	case schema.List:
		list, _ := value.([]any)
		for i, element := range list {
			if err := check(element, node.Element, append(path, strconv.Itoa(i))); err != nil {
				return err
			}
		}
		if key := node.UniqueBy; key != "" && len(list) > 1 && repeated(having(objectsIn(list), key), key) {
			return fault(path, fmt.Errorf("two elements have the same %s", key))
		}
	}
	return nil
}

func checkObject(object doc.Object, node *schema.Node, path doc.Path) error {
	for _, key := range node.Required {
		if isUnset(object[key], node.Fields[key]) {
			return fault(append(path, key), errors.New("is required"))
		}
	}
	for _, key := range sortedKeys(object) {
		field := node.Fields[key]
		// The server discards the status of a new object, unless it is a Node.
		if field == nil || isUnset(object[key], field) || key == "status" && node.Type != "Node" {
			continue
		}
		if err := check(object[key], field, append(path, key)); err != nil {
			return err
		}
	}
	for _, implied := range rules()[node.Type] {
		if err := implied.check(object); err != nil {
			return fault(path, err)
		}
	}
	if special := specials()[node.Type]; special.check != nil {
		return fault(path, special.check(object))
	}
	return nil
}

func isUnset(value any, field *schema.Node) bool {
	switch value := value.(type) {
	case nil:
		return true
	case []any:
		return len(value) == 0 && field.Form == schema.List
	case doc.Object:
		return len(value) == 0 && field.Form == schema.Map
	default:
		return field.ZeroIsUnset && (value == "" && field.Form == schema.String || value == int64(0) && field.Form == schema.Integer)
	}
}

// demand returns an error with cause unless ok.
func demand(ok bool, cause string) error {
	if ok {
		return nil
	}
	return errors.New(cause)
}

func oneOf(value any, values ...any) bool { return slices.Contains(values, value) }
