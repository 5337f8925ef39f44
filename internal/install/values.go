package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
)

// ParseValues reads a file of the chart's values.
func ParseValues(file string, text []byte) (doc.Object, error) {
	documents, err := manifest.Parse(file, text)
	switch {
	case err != nil || len(documents) == 0:
		return nil, err
	case len(documents) > 1 || documents[0].Source.Object == nil:
		return nil, fmt.Errorf("%s: values are one YAML object", file)
	case documents[0].Repeated != nil:
		return nil, documents[0].Repeated
	}
	return documents[0].Source.Object, nil
}

// ParseSetting reads KEY=VALUE, where the key is a dotted path and the value is YAML.
func ParseSetting(setting string) (doc.Object, error) {
	key, text, ok := strings.Cut(setting, "=")
	if !ok || key == "" {
		return nil, fmt.Errorf("%q is not KEY=VALUE", setting)
	}
	documents, err := manifest.Parse(key, []byte(text))
	if err != nil {
		return nil, err
	}
	var value any
	if len(documents) > 0 {
		value = documents[0].Value
	} else if text == "" {
		value = ""
	}
	return doc.Set(doc.Object{}, strings.Split(key, "."), value), nil
}

// Merge lays values over base, key by key.
func Merge(base, values doc.Object) doc.Object {
	merged := doc.Object{}
	maps.Copy(merged, base)
	for key, value := range values {
		below, belowIsObject := merged[key].(doc.Object)
		if object, ok := value.(doc.Object); ok && belowIsObject {
			value = Merge(below, object)
		}
		merged[key] = value
	}
	return merged
}

// completeValues adds the chart's defaults, and checks the result against its schema.
func completeValues(overrides doc.Object) (doc.Object, error) {
	defaultsText, defaultsErr := chartFiles{}.Get("values.yaml")
	schemaText, schemaErr := chartFiles{}.Get("values.schema.json")
	defaults, parseErr := ParseValues("values.yaml", []byte(defaultsText))
	var schema spec.Schema
	if err := errors.Join(defaultsErr, schemaErr, parseErr, json.Unmarshal([]byte(schemaText), &schema)); err != nil {
		return nil, err
	}
	values := withoutNulls(Merge(defaults, overrides))
	var faults []string
	for _, fault := range validate.NewSchemaValidator(&schema, nil, "", strfmt.Default).Validate(values).Errors {
		text := strings.NewReplacer(" in body", "", "is a forbidden property", "is not a value of the chart").Replace(fault.Error())
		faults = append(faults, "values: "+strings.TrimPrefix(text, "."))
	}
	if slices.Sort(faults); len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "\n"))
	}
	return values, nil
}

// withoutNulls lets null take a default away, as in Helm.
func withoutNulls(values doc.Object) doc.Object {
	kept := doc.Object{}
	for key, value := range values {
		if object, ok := value.(doc.Object); ok {
			kept[key] = withoutNulls(object)
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}
