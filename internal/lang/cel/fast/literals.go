package fast

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"sanmon.dev/sanmon/internal/doc"
)

// isConstant reports whether cel-go's optimiser would fold e, which then costs nothing.
func (c *compiler) isConstant(e ast.Expr) bool {
	varies := func(e ast.Expr) bool { return !c.isConstant(e) }
	switch e.Kind() {
	case ast.LiteralKind:
		return true
	case ast.IdentKind:
		return c.checked.ReferenceMap()[e.ID()].Value != nil || c.checked.GetType(e.ID()).Kind() == types.TypeKind
	case ast.ListKind:
		return !slices.ContainsFunc(e.AsList().Elements(), varies)
	case ast.MapKind:
		return !slices.ContainsFunc(e.AsMap().Entries(), func(entry ast.EntryExpr) bool {
			return varies(entry.AsMapEntry().Key()) || varies(entry.AsMapEntry().Value())
		})
	case ast.CallKind:
		call := e.AsCall()
		if overloads.IsTypeConversionFunction(call.FunctionName()) {
			return !call.IsMemberFunction() && len(call.Args()) == 1 && c.isConstant(call.Args()[0])
		}
		return c.isInEmptyList(e)
	}
	return false
}

// constant returns the value of a constant expression.
func (c *compiler) constant(e ast.Expr) (any, bool) {
	if !c.isConstant(e) {
		return nil, false
	}
	value := c.fold(e)
	if isFailure(value) {
		c.refuse()
	}
	return value, true
}

func (c *compiler) fold(e ast.Expr) any {
	var node Node
	switch e.Kind() {
	case ast.LiteralKind:
		return Import(e.AsLiteral())
	case ast.IdentKind:
		return c.namedConstant(c.checked.ReferenceMap()[e.ID()])
	case ast.ListKind:
		node = c.list(e.AsList())
	case ast.MapKind:
		node = c.mapping(e.AsMap())
	default:
		if c.isInEmptyList(e) {
			// cel-go plans the operand before it drops it, and may refuse it.
			c.value(e.AsCall().Args()[0])
			return false
		}
		node = c.call(e)
	}
	if c.unsupported {
		return Failure{}
	}
	return node(&Machine{limit: abandoned - 1})
}

func (c *compiler) namedConstant(reference *ast.ReferenceInfo) any {
	if reference.Value != nil {
		return Import(reference.Value)
	}
	if value, found := c.provider.FindIdent(reference.Name); found {
		return Import(value)
	}
	return Failure{}
}

// entry is an element of a list, or a value of a map or struct, under construction.
type entry struct {
	node     Node
	optional bool
}

// get returns the value, which may be a failure, and whether to include it.
func (e entry) get(m *Machine) (any, bool) {
	value := e.node(m)
	if !e.optional {
		return value, true
	}
	switch value := value.(type) {
	case some:
		return value.value, true
	case none:
		return nil, false
	}
	return m.reject(value), true
}

// reject is the result of an operation that a value has the wrong type for.
func (m *Machine) reject(value any) any {
	if isNative(value) {
		return Failure{}
	}
	return m.giveUp()
}

func (c *compiler) list(list ast.ListExpr) Node {
	entries := make([]entry, list.Size())
	for i, element := range list.Elements() {
		entries[i] = entry{c.value(element), list.IsOptional(int32(i))}
	}
	return func(m *Machine) any {
		m.cost += listCost
		values := make([]any, 0, len(entries))
		for _, entry := range entries {
			value, included := entry.get(m)
			if isFailure(value) {
				return value
			}
			if included {
				values = append(values, value)
			}
		}
		return values
	}
}

func (c *compiler) mapping(mapping ast.MapExpr) Node {
	keys, entries := make([]Node, mapping.Size()), make([]entry, mapping.Size())
	for i, pair := range mapping.Entries() {
		keys[i], entries[i] = c.value(pair.AsMapEntry().Key()), entry{c.value(pair.AsMapEntry().Value()), pair.AsMapEntry().IsOptional()}
	}
	return func(m *Machine) any {
		m.cost += mapCost
		object := make(doc.Object, len(entries))
		for i, entry := range entries {
			key := keys[i](m)
			if isFailure(key) {
				return key
			}
			name, ok := key.(string)
			if !ok {
				return m.giveUp()
			}
			value, included := entry.get(m)
			if isFailure(value) {
				return value
			}
			if object[name] = value; !included {
				delete(object, name)
			}
		}
		return object
	}
}

func (c *compiler) structure(structure ast.StructExpr) Node {
	names, entries := make([]string, len(structure.Fields())), make([]entry, len(structure.Fields()))
	for i, field := range structure.Fields() {
		names[i], entries[i] = field.AsStructField().Name(), entry{c.value(field.AsStructField().Value()), field.AsStructField().IsOptional()}
	}
	library, typeName := c.Library, structure.TypeName()
	return func(m *Machine) (result any) {
		defer m.giveUpOnPanic(&result)
		m.cost += structCost
		fields := make(map[string]ref.Val, len(entries))
		for i, entry := range entries {
			value, included := entry.get(m)
			if isFailure(value) {
				return value
			}
			if fields[names[i]] = library.adapter.NativeToValue(value); !included {
				delete(fields, names[i])
			}
		}
		return Import(library.provider.NewValue(typeName, fields))
	}
}
