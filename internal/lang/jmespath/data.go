package jmespath

import (
	"encoding/json"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/certificate"
)

func dataFunctions() []function {
	return []function{{
		signature: "label_match(object, object) bool",
		summary:   "whether the second object has every key and value of the first",
		run:       pure(labelMatch),
	}, {
		signature: "parse_json(string) any",
		summary:   "the value that a JSON text encodes",
		run:       func(_ *Env, a arguments) (any, error) { return parseJSON(a.text(0)) },
	}, {
		signature: "parse_yaml(string) any",
		summary:   "the value that a YAML text encodes",
		run:       parseYAML,
	}, {
		signature: "lookup(object|array, string|number) any",
		summary:   "the field or element under a computed key or index, or null",
		run:       lookup,
	}, {
		signature: "items(object|array, string, string) array",
		summary:   "one object for each field or element, with its key and its value under the two given names",
		run:       pure(items),
	}, {
		signature: "object_from_lists(array, array) object",
		summary:   "an object made of a list of keys and a list of values",
		run:       objectFromLists,
	}, {
		signature: "x509_decode(string) object",
		summary:   "the fields of an RSA certificate or certificate request in PEM",
		run:       x509Decode,
	}}
}

func labelMatch(a arguments) any {
	for key, wanted := range a.object(0) {
		if value, ok := a.object(1)[key]; !ok || !doc.Equal(value, wanted) {
			return false
		}
	}
	return true
}

func parseJSON(text string) (any, error) {
	value, err := doc.Decode(text)
	if err != nil {
		// Kyverno reports a fault in the standard library's words.
		if worded := json.Unmarshal([]byte(text), new(any)); worded != nil {
			err = worded
		}
	}
	return orError(value, err)
}

func parseYAML(_ *Env, a arguments) (any, error) {
	encoded, err := yaml.YAMLToJSON([]byte(a.text(0)))
	if err != nil {
		return nil, err
	}
	return parseJSON(string(encoded))
}

func lookup(_ *Env, a arguments) (any, error) {
	if object, ok := a[0].(doc.Object); ok {
		if !isString(a[1]) {
			return nil, wrongArgument("lookup", 2, "String")
		}
		return object[a.text(1)], nil
	}
	if !isNumber(a[1]) {
		return nil, wrongArgument("lookup", 2, "Number")
	}
	i, whole := toInteger(a[1])
	if !whole {
		return nil, functionError("lookup", "argument #2: expected an integer number but got: %g", toFloat(a[1]))
	}
	if i < 0 || i >= int64(len(a.list(0))) {
		return nil, nil
	}
	return a.list(0)[i], nil
}

func items(a arguments) any {
	keyName, valueName, object := a.text(1), a.text(2), a.object(0)
	pairs := make([]any, 0, len(object)+len(a.list(0)))
	for _, key := range sortedKeys(object) {
		pairs = append(pairs, doc.Object{keyName: key, valueName: object[key]})
	}
	for i, element := range a.list(0) {
		pairs = append(pairs, doc.Object{keyName: int64(i), valueName: element})
	}
	return pairs
}

func objectFromLists(_ *Env, a arguments) (any, error) {
	object, values := make(doc.Object, len(a.list(0))), a.list(1)
	for i, element := range a.list(0) {
		key, ok := scalarText(element)
		if !ok {
			return nil, wrongArgument("object_from_lists", 1, "StringArray")
		}
		object[key] = nil
		if i < len(values) {
			object[key] = values[i]
		}
	}
	return object, nil
}

func x509Decode(_ *Env, a arguments) (any, error) {
	parsed, err := certificate.Parse(a.text(0))
	if err != nil {
		return nil, err
	}
	return orError(doc.From(parsed))
}
