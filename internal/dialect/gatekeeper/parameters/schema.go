// Package parameters treats a constraint's parameters as kube-apiserver would under
// the template's schema: it checks them and fills in their defaults.
package parameters

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	schemacel "k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const field = "parameters"

// Schema describes the parameters of one template's constraints.
type Schema struct {
	// Both describe an object that holds the parameters, which may themselves have a default.
	structure *structural.Structural
	validator validation.SchemaValidator
	// rules are the x-kubernetes-validations, or nil.
	rules *schemacel.Validator
}

// Compile reads the schema at path of a template. A legacy schema allows unknown fields
// and need not give types. It returns nil if it reported an error.
func Compile(build *policy.Build, template *policy.Source, path doc.Path, legacy bool) *Schema {
	holder := apiextensionsv1.JSONSchemaProps{Type: "object"}
	if written, _ := doc.Lookup(template.Object, path...); written != nil || legacy {
		var declared apiextensionsv1.JSONSchemaProps
		if err := reencode(written, &declared); err != nil {
			build.Errorf(template, path, "%v", err)
			return nil
		}
		visit(&declared, path, func(node *apiextensionsv1.JSONSchemaProps, at doc.Path) {
			build.OneOf(template, at.Child("type"), node.Type, "array", "boolean", "integer", "number", "object", "string")
			checkKeywords(build, template, at)
			if legacy {
				loosen(node)
			}
		})
		holder.Properties = map[string]apiextensionsv1.JSONSchemaProps{field: declared}
	}
	schema, err := newSchema(&holder)
	if err != nil {
		build.Errorf(template, path, "%v", err)
		return nil
	}
	faults := structural.ValidateStructural(nil, schema.structure)
	for _, fault := range faults {
		build.Errorf(template, path.Child(splitPath(strings.TrimPrefix(fault.Field, "properties["+field+"]"))...), "%s", fault.ErrorBody())
	}
	if len(faults) > 0 {
		return nil
	}
	return schema
}

// checkKeywords warns of what a cluster silently drops from the schema at path.
func checkKeywords(build *policy.Build, template *policy.Source, path doc.Path) {
	var known []string
	for member := range reflect.TypeFor[apiextensionsv1.JSONSchemaProps]().Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		known = append(known, name)
	}
	for _, key := range slices.Sorted(maps.Keys(doc.Get[doc.Object](template.Object, path...))) {
		if !slices.Contains(known, key) {
			build.Warnf(template, path.Child(key), "unknown keyword, which has no effect%s", policy.Suggest(key, known))
		}
	}
}

func reencode(value, target any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, target)
}

func newSchema(external *apiextensionsv1.JSONSchemaProps) (*Schema, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &internal, nil); err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	validator, _, err := validation.NewSchemaValidator(&internal)
	return &Schema{structure, validator, schemacel.NewValidator(structure, false, celconfig.PerCallLimit)}, err
}

// visit lets edit change each schema that describes a value, from the top down.
func visit(node *apiextensionsv1.JSONSchemaProps, path doc.Path, edit func(*apiextensionsv1.JSONSchemaProps, doc.Path)) {
	edit(node, path)
	for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
		property := node.Properties[name]
		visit(&property, path.Child("properties", name), edit)
		node.Properties[name] = property
	}
	if node.Items != nil && node.Items.Schema != nil {
		visit(node.Items.Schema, path.Child("items"), edit)
	}
	if node.AdditionalProperties != nil && node.AdditionalProperties.Schema != nil {
		visit(node.AdditionalProperties.Schema, path.Child("additionalProperties"), edit)
	}
}

func loosen(node *apiextensionsv1.JSONSchemaProps) {
	switch {
	case node.Type == "" || node.Type == "object":
		node.XPreserveUnknownFields = new(true)
	case node.Type == "array" && (node.Items == nil || node.Items.Schema == nil && node.Items.JSONSchemas == nil):
		node.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &apiextensionsv1.JSONSchemaProps{}}
	}
}

// Apply returns the constraint as a cluster would store it, and reports what a cluster would refuse.
func (s *Schema) Apply(build *policy.Build, constraint *policy.Source) doc.Object {
	spec, holder := doc.Path{"spec"}, doc.Object{}
	if written, ok := doc.Lookup(constraint.Object, "spec", field); ok {
		holder[field] = runtime.DeepCopyJSONValue(written)
	}
	for _, unknown := range pruning.PruneWithOptions(holder, s.structure, false, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		path := splitPath(unknown)
		build.Errorf(constraint, spec.Child(path...), "unknown field: the template's schema does not declare it%s", s.suggest(path))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(holder, s.structure)
	defaulting.Default(holder, s.structure)
	faults := validation.ValidateCustomResource(nil, holder, s.validator)
	for _, fault := range faults {
		build.Errorf(constraint, spec.Child(splitPath(fault.Field)...), "%s", fault.ErrorBody())
	}
	if len(faults) == 0 {
		s.checkExtensions(build, constraint, holder)
	}
	if value, ok := holder[field]; ok {
		return doc.Set(constraint.Object, spec.Child(field), value)
	}
	return doc.Delete(constraint.Object, spec.Child(field))
}

// checkExtensions applies x-kubernetes-validations and x-kubernetes-list-type. A cluster does so, and gator does not.
func (s *Schema) checkExtensions(build *policy.Build, constraint *policy.Source, holder doc.Object) {
	faults, _ := s.rules.Validate(context.Background(), nil, s.structure, holder, nil, celconfig.RuntimeCELCostBudget)
	for _, fault := range append(faults, listtype.ValidateListSetsAndMaps(nil, s.structure, holder)...) {
		if path := (doc.Path{"spec"}).Child(splitPath(fault.Field)...); build.Lenient {
			build.Warnf(constraint, path, "%s (kube-apiserver would refuse this)", fault.ErrorBody())
		} else {
			build.Errorf(constraint, path, "%s", fault.ErrorBody())
		}
	}
}

// suggest names the declared field that the unknown one at path may be a misspelling of.
func (s *Schema) suggest(path doc.Path) string {
	node := s.structure
	for _, key := range path[:len(path)-1] {
		property, declared := node.Properties[key]
		switch {
		case declared:
			node = &property
		case node.Items != nil:
			node = node.Items
		default:
			return ""
		}
	}
	return policy.Suggest(path[len(path)-1], slices.Sorted(maps.Keys(node.Properties)))
}

// splitPath undoes the a.b[0].c notation of Kubernetes' validators.
func splitPath(text string) doc.Path {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}
