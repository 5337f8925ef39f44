package mutation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smdschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// builtinSchema describes every built-in kind. client-go parses it on first use,
// and hands it out only as the schema of some object.
var builtinSchema = sync.OnceValues(func() (*smdschema.Schema, error) {
	sample := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, sample)
	value, err := applyconfigurations.NewTypeConverter(scheme).ObjectToTyped(sample)
	if err != nil {
		return nil, err
	}
	return value.Schema(), nil
})

// schemaCache holds a cachedType for each schema.GroupVersionKind.
type schemaCache struct{ sync.Map }

type cachedType struct {
	// types is what the entry was made from. Another may hold a newer definition.
	types *kube.Types
	typed.ParseableType
}

func (c *schemaCache) typeOf(kind schema.GroupVersionKind, types *kube.Types) (typed.ParseableType, error) {
	if types == nil {
		return typed.DeducedParseableType, nil
	}
	entry, _ := c.Load(kind)
	if cached, ok := entry.(cachedType); ok && cached.types == types {
		return cached.ParseableType, nil
	}
	builtin, err := builtinSchema()
	if err != nil {
		return typed.ParseableType{}, err
	}
	found := typed.ParseableType{Schema: builtin, TypeRef: smdschema.TypeRef{NamedType: new(builtinName(kind))}}
	if version := types.ForKind(kind.GroupKind()).Version(kind.Version); version != nil || !found.IsValid() {
		if found, err = customType(doc.Get[doc.Object](version, "schema", "openAPIV3Schema"), builtin); err != nil {
			return found, fmt.Errorf("reading the schema of %s: %w", kind.Kind, err)
		}
	}
	c.Store(kind, cachedType{types, found})
	return found, nil
}

func builtinName(kind schema.GroupVersionKind) string {
	group := kind.Group
	if strings.HasSuffix(group, ".k8s.io") {
		group, _, _ = strings.Cut(group, ".")
	}
	return "io.k8s.api." + cmp.Or(group, "core") + "." + kind.Version + "." + kind.Kind
}

// customType converts a custom resource's OpenAPI schema. Without one, only the metadata has a type.
func customType(openAPI doc.Object, builtin *smdschema.Schema) (typed.ParseableType, error) {
	const name = "custom"
	if openAPI == nil {
		openAPI = doc.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
	}
	metadata := doc.Object{"$ref": "#/definitions/" + metav1.ObjectMeta{}.OpenAPIModelName()}
	var model spec.Schema
	if err := doc.Into(doc.Set(openAPI, doc.Path{"properties", "metadata"}, metadata), &model); err != nil {
		return typed.ParseableType{}, err
	}
	converted, err := schemaconv.ToSchemaFromOpenAPI(map[string]*spec.Schema{name: &model}, false)
	if err != nil {
		return typed.ParseableType{}, err
	}
	shared := slices.DeleteFunc(slices.Clone(builtin.Types), func(t smdschema.TypeDef) bool { return !strings.HasPrefix(t.Name, "io.k8s.apimachinery.") })
	return typed.ParseableType{
		Schema:  &smdschema.Schema{Types: slices.Concat(converted.Types, shared)},
		TypeRef: smdschema.TypeRef{NamedType: new(name)},
	}, nil
}
