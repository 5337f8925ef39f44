package value

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
)

// ToAST converts v for OPA.
func ToAST(v any) *ast.Term {
	switch v := v.(type) {
	case nil:
		return ast.NullTerm()
	case bool:
		return ast.InternedTerm(v)
	case string:
		return ast.StringTerm(v)
	case []any:
		return ast.ArrayTerm(Terms(v)...)
	case *Set:
		return ast.SetTerm(Terms(v.items)...)
	case doc.Object, *Table:
		keys, members := Entries(v)
		items := make([][2]*ast.Term, len(keys))
		for i, key := range keys {
			items[i] = ast.Item(ToAST(key), ToAST(members[i]))
		}
		return ast.ObjectTerm(items...)
	default:
		return ast.NewTerm(spelling(v))
	}
}

// Terms converts each of values for OPA.
func Terms(values []any) []*ast.Term {
	terms := make([]*ast.Term, len(values))
	for i, v := range values {
		terms[i] = ToAST(v)
	}
	return terms
}

// FromAST converts a term without variables, references or comprehensions.
func FromAST(term *ast.Term) any {
	switch v := term.Value.(type) {
	case ast.Boolean:
		return bool(v)
	case ast.String:
		return string(v)
	case ast.Number:
		if i, ok := v.Int64(); ok && isPlain(i) && spelling(i) == v {
			return i
		}
		return v
	case *ast.Array:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = FromAST(v.Elem(i))
		}
		return list
	case ast.Set:
		items := make([]any, 0, v.Len())
		v.Foreach(func(member *ast.Term) { items = append(items, FromAST(member)) })
		return &Set{items: items, distinct: true, sorted: true}
	case ast.Object:
		pairs := make([]any, 0, 2*v.Len())
		v.Foreach(func(key, member *ast.Term) { pairs = append(pairs, FromAST(key), FromAST(member)) })
		object, _ := NewObject(pairs)
		return object
	default:
		return nil
	}
}

// Freeze returns v with a finished copy of every set in it, so that goroutines can share it.
func Freeze(v any) any {
	frozen, _ := rewrite(v, func(leaf any) (any, bool) {
		switch leaf := leaf.(type) {
		case *Set:
			return &Set{items: convertAll(leaf.Sorted(), Freeze), distinct: true, sorted: true}, true
		case *Table:
			return &Table{keys: convertAll(leaf.keys, Freeze), values: convertAll(leaf.values, Freeze)}, true
		}
		return leaf, false
	})
	return frozen
}

// Export returns v as a plain document, as OPA would encode it: a set becomes a
// list, and a key that is not a string becomes its JSON text.
func Export(v any) any {
	exported, _ := rewrite(v, func(leaf any) (any, bool) {
		switch leaf := leaf.(type) {
		case *Set:
			return convertAll(leaf.Sorted(), Export), true
		case *Table:
			object := make(doc.Object, len(leaf.keys))
			for i, key := range leaf.keys {
				object[keyText(Export(key))] = Export(leaf.values[i])
			}
			return object, true
		case int64, float64, ast.Number:
			text := spelling(leaf)
			if i, ok := text.Int64(); ok {
				return i, leaf != i
			}
			if f, ok := text.Float64(); ok {
				return f, true
			}
			return string(text), true
		}
		return leaf, false
	})
	return exported
}

func keyText(key any) string {
	if name, ok := key.(string); ok {
		return name
	}
	text, _ := json.Marshal(key) // An exported value always encodes.
	return string(text)
}

// rewrite offers replace all that is not a string, list or document object, and
// copies only the way to what was replaced.
func rewrite(v any, replace func(leaf any) (any, bool)) (result any, changed bool) {
	switch node := v.(type) {
	case string:
	case doc.Object:
		for name, member := range node {
			if member, ok := rewrite(member, replace); ok {
				if !changed {
					node, changed = maps.Clone(node), true
				}
				node[name] = member
			}
		}
		return node, changed
	case []any:
		for i, element := range node {
			if element, ok := rewrite(element, replace); ok {
				if !changed {
					node, changed = slices.Clone(node), true
				}
				node[i] = element
			}
		}
		if changed {
			return node, true
		}
	default:
		return replace(v)
	}
	return v, false
}

func convertAll(values []any, convert func(any) any) []any {
	converted := make([]any, len(values))
	for i, v := range values {
		converted[i] = convert(v)
	}
	return converted
}

// AppendText appends v as Rego source text, which is how OPA prints a value.
func AppendText(text []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(text, "null"...)
	case bool:
		return strconv.AppendBool(text, v)
	case string:
		return strconv.AppendQuote(text, v)
	case []any:
		return append(appendMembers(append(text, '['), nil, v), ']')
	case *Set:
		if len(v.items) == 0 {
			return append(text, "set()"...)
		}
		return append(appendMembers(append(text, '{'), nil, v.Sorted()), '}')
	case doc.Object, *Table:
		keys, members := Entries(v)
		return append(appendMembers(append(text, '{'), keys, members), '}')
	default:
		return append(text, spelling(v)...)
	}
}

func appendMembers(text []byte, keys, members []any) []byte {
	for i, member := range members {
		if i > 0 {
			text = append(text, ", "...)
		}
		if keys != nil {
			text = append(AppendText(text, keys[i]), ": "...)
		}
		text = AppendText(text, member)
	}
	return text
}
