package defaults

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type form uint8

const (
	opaqueForm form = iota
	structForm
	mapForm
	listForm
	stringForm
	boolForm
	int32Form
	int64Form
	bytesForm
	intOrStringForm
	quantityForm
	// milliQuantityForm is a quantity in a ResourceList, which is rounded up to thousandths.
	milliQuantityForm
	timeForm
)

// shape is what decoding JSON into a Go API type and encoding it again does to a tree.
// Working that out once is several times faster than making the round trip.
type shape struct {
	form    form
	element *shape
	fields  map[string]*field
	// constant are the fields that are encoded even if they were not given.
	constant   []*field
	defaulters []defaulter
}

type field struct {
	name      string
	shape     *shape
	pointer   bool
	omitEmpty bool
}

// fieldsAt names the fields of the struct at path.
func (s *shape) fieldsAt(path []string) []string {
	for _, key := range path {
		if member, ok := s.fields[key]; ok {
			s = member.shape
		} else if s = s.element; s == nil {
			return nil
		}
	}
	return slices.Sorted(maps.Keys(s.fields))
}

func newShape(goType reflect.Type) *shape { return shapeBuilder{}.shape(goType) }

type shapeBuilder map[reflect.Type]*shape

func (b shapeBuilder) shape(goType reflect.Type) *shape {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if known, ok := b[goType]; ok {
		return known
	}
	built := &shape{form: formOf(goType)}
	b[goType] = built
	switch {
	case goType == reflect.TypeFor[corev1.ResourceList]():
		built.element = &shape{form: milliQuantityForm}
	case built.form == mapForm, built.form == listForm:
		built.element = b.shape(goType.Elem())
	case built.form == structForm:
		built.fields = map[string]*field{}
		b.addFields(built, goType)
	}
	return built
}

func (b shapeBuilder) addFields(to *shape, structure reflect.Type) {
	for member := range structure.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" && member.Anonymous {
			b.addFields(to, member.Type)
			continue
		}
		added := &field{name: name, shape: b.shape(member.Type), pointer: member.Type.Kind() == reflect.Pointer}
		// omitempty has no effect on a struct.
		added.omitEmpty = strings.Contains(options, "omitzero") ||
			strings.Contains(options, "omitempty") && member.Type.Kind() != reflect.Struct
		to.fields[name] = added
		if !added.omitEmpty {
			to.constant = append(to.constant, added)
		}
	}
	if defaulter, ok := defaulters()[structure]; ok {
		to.defaulters = append(to.defaulters, defaulter)
	}
}

func formOf(goType reflect.Type) form {
	switch goType {
	case reflect.TypeFor[resource.Quantity]():
		return quantityForm
	case reflect.TypeFor[intstr.IntOrString]():
		return intOrStringForm
	case reflect.TypeFor[metav1.Time]():
		return timeForm
	case reflect.TypeFor[[]byte]():
		return bytesForm
	}
	if reflect.PointerTo(goType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return opaqueForm
	}
	switch goType.Kind() {
	case reflect.Struct:
		return structForm
	case reflect.Map:
		return mapForm
	case reflect.Slice:
		return listForm
	case reflect.String:
		return stringForm
	case reflect.Bool:
		return boolForm
	case reflect.Int32:
		return int32Form
	case reflect.Int64:
		return int64Form
	default:
		return opaqueForm
	}
}
