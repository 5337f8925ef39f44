package schema

import (
	"math"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// reflector turns Go API types into nodes, and remembers the structs.
type reflector map[reflect.Type]*Node

// node returns a node that the caller may change, though not what is below an Object.
func (r reflector) node(goType reflect.Type) *Node {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	switch goType {
	case reflect.TypeFor[resource.Quantity]():
		return formatted(Quantity, "amount")
	case reflect.TypeFor[intstr.IntOrString]():
		return plain(IntOrString)
	case reflect.TypeFor[metav1.Time]():
		return formatted(String, "time")
	case reflect.TypeFor[metav1.MicroTime]():
		return formatted(String, "microTime")
	case reflect.TypeFor[[]byte]():
		return formatted(String, "base64")
	}
	switch goType.Kind() {
	case reflect.Struct:
		return new(*r.structure(goType))
	case reflect.Map:
		return &Node{Form: Map, Key: plain(String), Element: r.node(goType.Elem())}
	case reflect.Slice:
		element := r.node(goType.Elem())
		return &Node{Form: List, Element: element, Unsupported: element.Unsupported}
	case reflect.String:
		return plain(String)
	case reflect.Bool:
		return plain(Boolean)
	case reflect.Int32:
		node := plain(Integer)
		node.bound(math.MinInt32, math.MaxInt32)
		return node
	case reflect.Int64:
		return plain(Integer)
	default:
		return plain(Any)
	}
}

func (r reflector) structure(goType reflect.Type) *Node {
	if r[goType] == nil {
		node := &Node{Form: Object, Type: typeName(goType), Fields: map[string]*Node{}}
		_, described := fieldTable()[node.Type]
		node.Unsupported = !described
		r.addFields(node, goType)
		r[goType] = node
	}
	return r[goType]
}

func (r reflector) addFields(to *Node, structure reflect.Type) {
	for member := range structure.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" && member.Anonymous {
			r.addFields(to, member.Type)
		} else if name != "" && name != "-" {
			field := r.node(member.Type)
			field.ZeroIsUnset = member.Type.Kind() != reflect.Pointer && field.Form != Quantity
			field.NullIfUnset = field.Form == List && options == ""
			to.Fields[name] = field
			if entry, ok := fieldTable()[to.Type][name]; ok {
				entry.apply(field)
				if entry.required {
					to.Required = append(to.Required, name)
				}
			}
		}
	}
}

// typeName tells the discovery group's types from their namesakes in the core group.
func typeName(goType reflect.Type) string {
	if strings.Contains(goType.PkgPath(), "/discovery/") {
		return "discovery." + goType.Name()
	}
	return goType.Name()
}
