// Package schema says which fields a kind has and which values each of them takes on its
// own. What ties fields to one another is the business of package admissible.
package schema

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/doc"
)

// Form is the sort of value that a node holds.
type Form uint8

// The forms. An Object has named fields, a Map has any keys.
const (
	Any Form = iota
	Object
	Map
	List
	String
	Integer
	Number
	Boolean
	IntOrString
	Quantity
)

func (f Form) String() string {
	return [...]string{"any value", "an object", "a map", "a list", "a string", "an integer", "a number", "a boolean",
		"an integer or a string", "a quantity"}[f]
}

// Node describes one place in an object. Nodes are shared, so nobody changes one.
type Node struct {
	Form Form
	// Fields and Required are an Object's.
	Fields   map[string]*Node
	Required []string
	// Element is a Map's or a List's, and Key a Map's.
	Element *Node
	Key     *Node
	// Examples are a few valid values of a scalar, the plainest first, or all of an enumeration.
	Examples []any
	// Type names the Go type of a built-in Object.
	Type string
	// UniqueBy is the field in which the elements of a List must differ.
	UniqueBy string
	// MayBeEmpty tells that an empty List or Map will do where one is required.
	MayBeEmpty bool
	// ZeroIsUnset tells that the server cannot tell "", 0 or false from an absent field.
	ZeroIsUnset bool
	// NullIfUnset tells that the server writes null for a List that was left out.
	NullIfUnset bool
	// Unsupported marks a field that Kubernetes 1.34 drops, or whose rules are not known here.
	Unsupported bool

	// faults lists what is wrong with a scalar of the right form.
	faults func(value any) []string
}

// Check tells whether value has the node's form and, if it is a scalar, is one that the
// node takes. It does not look into objects and lists.
func (n *Node) Check(value any) error {
	if !n.Form.holds(value) {
		return fmt.Errorf("must be %s", n.Form)
	}
	if n.faults != nil {
		if faults := n.faults(value); len(faults) > 0 {
			return fmt.Errorf("%#v: %s", value, faults[0])
		}
	}
	return nil
}

func (f Form) holds(value any) bool {
	if f == Quantity {
		_, ok := QuantityOf(value)
		return ok
	}
	switch value.(type) {
	case doc.Object:
		return f == Any || f == Object || f == Map
	case []any:
		return f == Any || f == List
	case string:
		return f == Any || f == String || f == IntOrString
	case int64:
		return f == Any || f == Integer || f == Number || f == IntOrString
	case float64:
		return f == Any || f == Number
	case bool:
		return f == Any || f == Boolean
	}
	return f == Any
}

// QuantityOf reads a string or a number as a quantity.
func QuantityOf(value any) (resource.Quantity, bool) {
	if value == nil {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(fmt.Sprint(value))
	return quantity, err == nil
}

// plain returns a node that takes any value of a form.
func plain(form Form) *Node {
	node := &Node{Form: form}
	switch form {
	case String:
		node.Examples = []any{"example", "other"}
	case Integer, Number, IntOrString:
		node.Examples = []any{int64(1), int64(0), int64(2)}
	case Boolean:
		node.Examples = []any{false, true}
	case Quantity:
		node.Examples = []any{"1", "100m", "1Gi"}
	case Map:
		node.Key = plain(String)
	}
	return node
}

func (n *Node) enumerate(values []any) {
	n.Examples = values
	n.faults = func(value any) []string {
		if !slices.ContainsFunc(values, func(v any) bool { return doc.Equal(v, value) }) {
			return []string{fmt.Sprintf("must be one of %v", values)}
		}
		return nil
	}
}

func (n *Node) bound(least, most int64) {
	n.Examples = nil
	for _, example := range []int64{1, least, 0, 2, 80, 1000, most} {
		if least <= example && example <= most && example > math.MinInt32 && example < math.MaxInt32 && !slices.Contains(n.Examples, any(example)) {
			n.Examples = append(n.Examples, example)
		}
	}
	n.faults = func(value any) []string {
		if number, ok := value.(int64); ok && (number < least || number > most) {
			return []string{fmt.Sprintf("must be between %d and %d", least, most)}
		}
		return nil
	}
}

func unless(ok bool, fault string) []string {
	if ok {
		return nil
	}
	return []string{fault}
}
