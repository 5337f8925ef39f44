package admissible

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// customValidator is kube-apiserver's own validation of one version of a custom kind.
type customValidator struct {
	structure *structural.Structural
	values    validation.SchemaValidator
	rules     *cel.Validator
}

// customValidators is keyed by a definition's node, which stands for one immutable schema.
var customValidators = sync.OnceValue(func() *lru.Cache[*schema.Node, *customValidator] {
	cache, _ := lru.New[*schema.Node, *customValidator](64) // Only a size below one fails.
	return cache
})

// checkCustom validates a decoded custom resource. old is nil on creation.
func checkCustom(object, old doc.Object, node *schema.Node, version doc.Object) error {
	validator, ok := customValidators().Get(node)
	if !ok {
		var err error
		if validator, err = newCustomValidator(doc.Get[doc.Object](version, "schema", "openAPIV3Schema")); err != nil {
			return fmt.Errorf("the definition's schema: %w", err)
		}
		customValidators().Add(node, validator)
	}
	if _, separate := doc.Lookup(version, "subresources", "status"); separate {
		object = doc.Delete(object, doc.Path{"status"})
	}
	faults := slices.Concat(
		validation.ValidateCustomResource(nil, object, validator.values),
		listtype.ValidateListSetsAndMaps(nil, validator.structure, object),
		objectmeta.Validate(context.Background(), nil, object, validator.structure, false))
	if len(faults) == 0 {
		faults, _ = validator.rules.Validate(context.Background(), nil, validator.structure, object, doc.OrNull(old), celconfig.RuntimeCELCostBudget)
	}
	if len(faults) == 0 {
		return nil
	}
	return slices.MinFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
}

func newCustomValidator(source doc.Object) (*customValidator, error) {
	var versioned apiextensionsv1.JSONSchemaProps
	if err := doc.Into(source, &versioned); err != nil {
		return nil, err
	}
	var properties apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&versioned, &properties, nil); err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(&properties)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&properties)
	if err != nil {
		return nil, err
	}
	return &customValidator{structure, values, cel.NewValidator(structure, true, celconfig.PerCallLimit)}, nil
}
