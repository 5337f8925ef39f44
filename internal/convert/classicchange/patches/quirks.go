package patches

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/patch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func (r *Reader) noteOrder(at, list doc.Path) {
	name := list[len(list)-1]
	r.Quirk("merge-order", at, fmt.Sprintf("Kyverno moves the %s that a patch changes to the front of their list; now they stay where they are", name),
		sameBut(func(key string, value any) any {
			if elements, isList := value.([]any); isList && key == name {
				return sorted(elements)
			}
			return value
		}))
}

func (r *Reader) noteDuplicates(at, list doc.Path, keys []string) {
	name := list[len(list)-1]
	r.Quirk("duplicate-keys", at, fmt.Sprintf("Kyverno keeps only one of the %s that have the same %s; now all stay", name, strings.Join(keys, " and ")),
		func(w form.Witness) bool {
			repeated := map[string]bool{}
			blurred("", w.Request.Subject(), func(key string, value any) any {
				seen := map[string]bool{}
				for _, element := range doc.Get[[]any](value) {
					if id := fmt.Sprint(doc.Get[any](element, keys[0])); key == name {
						repeated[id], seen[id] = repeated[id] || seen[id], true
					}
				}
				return value
			})
			return sameBut(func(key string, value any) any {
				if elements, isList := value.([]any); isList && key == name {
					return slices.DeleteFunc(elements, func(element any) bool { return repeated[fmt.Sprint(doc.Get[any](element, keys[0]))] })
				}
				return value
			})(w)
		})
}

func sorted(elements []any) []any {
	return slices.SortedFunc(slices.Values(elements), func(a, b any) int {
		x, y := doc.Hash(a), doc.Hash(b)
		return bytes.Compare(x[:], y[:])
	})
}

func (r *Reader) noteDecidedOnce(at, list doc.Path, element doc.Object) {
	name, added := list[len(list)-1], addedPaths(element, nil)
	r.Quirk("add-anchor-decided-once", at,
		fmt.Sprintf("Kyverno decides +(key) on the first of the %s and applies that to all; now each gets what it lacks", name),
		sameBut(func(key string, value any) any {
			elements, _ := value.([]any)
			if key != name || len(elements) < 2 {
				return value
			}
			elements = slices.Clone(elements)
			for i := range elements {
				object, _ := elements[i].(doc.Object)
				for _, path := range added {
					object = pruned(object, path)
				}
				elements[i] = object
			}
			return sorted(elements)
		}))
}

// addedPaths lists the keys that tree adds if they are absent, and the lists that hold such keys.
func addedPaths(tree doc.Object, at doc.Path) []doc.Path {
	var paths []doc.Path
	for _, m := range membersOf(tree, nil) {
		if object, isObject := m.value.(doc.Object); isObject && m.anchor != anchor.AddIfAbsent {
			paths = append(paths, addedPaths(object, at.Child(m.key))...)
		} else if m.anchor == anchor.AddIfAbsent || anchor.Within(m.value, anchor.AddIfAbsent) {
			paths = append(paths, at.Child(m.key))
		}
	}
	return paths
}

// pruned deletes a path, and the parents that this leaves empty.
func pruned(object doc.Object, path doc.Path) doc.Object {
	object = doc.Delete(object, path)
	if parent := path[:len(path)-1]; len(parent) > 0 && len(doc.Get[doc.Object](object, parent...)) == 0 {
		return pruned(object, parent)
	}
	return object
}

func (r *Reader) noteValueFrom(at doc.Path) {
	r.Quirk("env-value-from", at,
		"Kyverno leaves a variable's valueFrom beside the value that it sets, which kube-apiserver refuses; now the value replaces it",
		sameBut(func(_ string, value any) any {
			if variable, _ := value.(doc.Object); variable["value"] != nil {
				return without(variable, "valueFrom")
			}
			return value
		}))
}

func (r *Reader) noteEmptyParent(at doc.Path) {
	r.Quirk("empty-parent", at, "Kyverno adds the empty parents of a key whose default turns out to be null; now nothing is added",
		sameBut(func(_ string, value any) any {
			if object, isObject := value.(doc.Object); isObject {
				maps.DeleteFunc(object, func(_ string, child any) bool { return doc.Equal(child, doc.Object{}) })
			}
			return value
		}))
}

func (r *Reader) notePadding(at doc.Path) {
	r.Quirk("index-past-end", at, "Kyverno fills a list with nulls up to an index past its end, and kube-apiserver refuses the object; now the policy fails",
		func(w form.Witness) bool {
			result, known := resultOf(w, w.Old)
			return known && strings.Contains(w.New.Message, "invalid index") &&
				admissible.Check(doc.Get[doc.Object](result[len(result)-1]), w.Request.World.Cluster.Types()) != nil
		})
}

func (r *Reader) noteSpelling(at doc.Path) {
	r.Quirk("number-or-text", at, "whether a value is written as a number or as a string no longer depends on what it replaces, or on how it reads in YAML",
		sameBut(func(_ string, value any) any {
			if text, isText := value.(string); isText {
				if scalar, isScalar := readScalar(text); isScalar {
					return scalar
				}
			}
			return value
		}))
}

// readScalar reads text as YAML 1.1, as Kyverno does, in which yes is true.
func readScalar(text string) (any, bool) {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, false
	}
	scalar, err := doc.Decode(string(encoded))
	return scalar, err == nil && !isStructure(scalar)
}

// sameBut explains a difference that is gone once both results are [blurred].
func sameBut(blur func(key string, value any) any) func(form.Witness) bool {
	return func(w form.Witness) bool {
		old, oldKnown := resultOf(w, w.Old)
		updated, newKnown := resultOf(w, w.New)
		return oldKnown && newKnown && doc.Equal(blurred("", old, blur), blurred("", updated, blur))
	}
}

// blurred passes each value of a tree through blur, children first. An element of a list has the empty key.
func blurred(key string, value any, blur func(key string, value any) any) any {
	switch typed := value.(type) {
	case doc.Object:
		object := make(doc.Object, len(typed))
		for name, child := range typed {
			object[name] = blurred(name, child, blur)
		}
		value = object
	case []any:
		list := make([]any, len(typed))
		for i, child := range typed {
			list[i] = blurred("", child, blur)
		}
		value = list
	}
	return blur(key, value)
}

// resultOf returns the request's object as a side left it, and the other objects that it changed.
func resultOf(w form.Witness, side form.Side) ([]any, bool) {
	text, err := json.Marshal(side.Patch)
	if err != nil || side.Decision == policy.Error {
		return nil, false
	}
	operations, err := patch.JSON(string(text))
	if err != nil {
		return nil, false
	}
	// The patch is one of the object as kube-apiserver passes it on.
	object, _, err := defaults.Apply(w.Request.Subject(), w.Request.World.Cluster.Types())
	if status, has := w.Request.Subject()["status"]; has && w.Request.Operation != policy.Create {
		object = doc.Set(object, doc.Path{"status"}, status)
	}
	if err == nil {
		object, err = operations.Apply(object)
	}
	return append(doc.List(side.Objects), object), err == nil
}

// FailedWith explains a difference in which only the source fails, with one of these words in its error.
func FailedWith(words ...string) func(form.Witness) bool {
	return func(w form.Witness) bool { return w.Old.FailedWith(words...) && w.New.Decision != policy.Error }
}
