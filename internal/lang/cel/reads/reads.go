// Package reads works out which parts of the object a policy's CEL expressions can read.
//
// It follows each value back to the fields that it may come from. A field whose value
// reaches anything that is not known to only pass it on is read whole.
package reads

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
)

// Analysis gathers the reads of one policy. Object and old object count as one.
type Analysis struct {
	root      *field
	request   *field
	variables map[string]origins
}

// field is a place in the object. That it exists means that its presence and type are read.
type field struct {
	children map[string]*field
	whole    bool
	// iterated says that all keys are read if there is an object here.
	iterated bool
}

// origin is a field, or an element of it at some depth. Below zero it is a list made of the field.
type origin struct {
	field *field
	depth int
}

type origins []origin

// New returns an analysis that has read nothing.
func New() *Analysis {
	root := &field{}
	request := &field{children: map[string]*field{"object": root, "oldObject": root}}
	return &Analysis{root: root, request: request, variables: map[string]origins{}}
}

// Variable adds the expression of a field of `variables`.
func (a *Analysis) Variable(name string, e ast.Expr) {
	// Both declarations of a name count, as `variables` as a whole may reach either.
	a.variables[name] = a.variables[name].union(a.visit(e, nil))
}

// Result adds an expression whose value is used.
func (a *Analysis) Result(e ast.Expr) { a.visit(e, nil).use() }

// Selection returns all that was read.
func (a *Analysis) Selection() *doc.Selection {
	if a.request.whole || a.request.iterated || a.root.iterated {
		return nil
	}
	return a.root.selection()
}

// Paths returns every field that was named so far, also those inside one that is read whole.
func (a *Analysis) Paths() []doc.Path { return a.root.paths(nil, nil) }

func (f *field) paths(at doc.Path, paths []doc.Path) []doc.Path {
	for _, name := range slices.Sorted(maps.Keys(f.children)) {
		paths = f.children[name].paths(at.Child(name), append(paths, at.Child(name)))
	}
	return paths
}

func (f *field) selection() *doc.Selection {
	if f.whole {
		return nil
	}
	fields := make(map[string]*doc.Selection, len(f.children))
	for name, child := range f.children {
		fields[name] = child.selection()
	}
	return doc.Shape(fields, f.iterated)
}

func (o origins) union(others origins) origins {
	united := slices.Clip(o)
	for _, other := range others {
		if !slices.Contains(united, other) {
			united = append(united, other)
		}
	}
	return united
}

func (o origins) use() {
	for _, from := range o {
		from.field.whole = true
	}
}

func (o origins) child(name string) origins {
	var children origins
	for _, from := range o {
		if from.field.children == nil {
			from.field.children = map[string]*field{}
		}
		if from.field.children[name] == nil {
			from.field.children[name] = &field{}
		}
		children = children.union(origins{{field: from.field.children[name]}})
	}
	return children
}

// elements returns the origins of the elements of what may be a list or an object.
func (o origins) elements() origins {
	for _, from := range o {
		from.field.iterated = from.field.iterated || from.depth == 0
		from.field.whole = from.field.whole || from.depth > 0
	}
	return o.deeper(1)
}

func (o origins) deeper(levels int) origins {
	moved := slices.Clone(o)
	for i := range moved {
		moved[i].depth += levels
	}
	return moved
}

// binding is a comprehension variable, and those around it.
type binding struct {
	name    string
	origins origins
	outer   *binding
}

func (b *binding) find(name string) *binding {
	for b != nil && b.name != name {
		b = b.outer
	}
	return b
}

func (a *Analysis) visit(e ast.Expr, scope *binding) origins {
	switch e.Kind() {
	case ast.IdentKind:
		return a.identifier(e.AsIdent(), scope)
	case ast.SelectKind:
		selected := a.selected(e.AsSelect().Operand(), e.AsSelect().FieldName(), scope)
		if e.AsSelect().IsTestOnly() {
			return nil
		}
		return selected
	case ast.CallKind:
		return a.call(e.AsCall(), scope)
	case ast.ComprehensionKind:
		return a.comprehension(e.AsComprehension(), scope)
	case ast.ListKind:
		elements := a.all(e.AsList().Elements(), scope)
		if len(e.AsList().OptionalIndices()) > 0 {
			// The error for a value that is no optional prints it.
			elements.use()
		}
		return elements.deeper(-1)
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			a.all([]ast.Expr{entry.AsMapEntry().Key(), entry.AsMapEntry().Value()}, scope).use()
		}
	case ast.StructKind:
		for _, entry := range e.AsStruct().Fields() {
			a.visit(entry.AsStructField().Value(), scope).use()
		}
	}
	return nil
}

func (a *Analysis) all(exprs []ast.Expr, scope *binding) origins {
	var united origins
	for _, e := range exprs {
		united = united.union(a.visit(e, scope))
	}
	return united
}

func (a *Analysis) identifier(name string, scope *binding) origins {
	if local := scope.find(name); local != nil {
		return local.origins
	}
	switch strings.TrimPrefix(name, ".") {
	case "object", "oldObject":
		return origins{{field: a.root}}
	case "request":
		return origins{{field: a.request}}
	case "variables":
		for _, variable := range a.variables {
			variable.use()
		}
	}
	return nil
}

func (a *Analysis) selected(operand ast.Expr, name string, scope *binding) origins {
	if operand.Kind() == ast.IdentKind && operand.AsIdent() == "variables" && scope.find("variables") == nil {
		return a.variables[name]
	}
	return a.visit(operand, scope).child(name)
}

func (a *Analysis) call(call ast.CallExpr, scope *binding) origins {
	args := call.Args()
	if call.IsMemberFunction() {
		args = append([]ast.Expr{call.Target()}, args...)
	}
	switch call.FunctionName() {
	case operators.Add, overloads.TypeConvertDyn, "optional.of", "value", "or", "orValue", fast.LenientOrValue:
		return a.all(args, scope)
	case operators.Conditional:
		a.visit(args[0], scope).use()
		return a.all(args[1:], scope)
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := args[1].AsLiteral().(types.String); ok {
			return a.selected(args[0], string(name), scope)
		}
		a.visit(args[1], scope).use()
		return a.visit(args[0], scope).elements()
	case operators.In:
		// A string is either a key, or equal to no element that has fields.
		if name, ok := args[0].AsLiteral().(types.String); ok {
			a.visit(args[1], scope).child(string(name))
			return nil
		}
	case operators.Equals, operators.NotEquals:
		if args[0].AsLiteral() == types.NullValue || args[1].AsLiteral() == types.NullValue {
			a.all(args, scope)
			return nil
		}
	case "hasValue":
		a.all(args, scope)
		return nil
	case overloads.Size:
		a.all(args, scope).elements()
		return nil
	}
	a.all(args, scope).use()
	return nil
}

// comprehension needs one pass, because no macro's step looks into its accumulator.
func (a *Analysis) comprehension(e ast.ComprehensionExpr, scope *binding) origins {
	elements := a.visit(e.IterRange(), scope).elements()
	accumulator := &binding{name: e.AccuVar(), origins: a.visit(e.AccuInit(), scope), outer: scope}
	inner := &binding{name: e.IterVar(), origins: elements, outer: accumulator}
	if e.HasIterVar2() {
		inner = &binding{name: e.IterVar2(), origins: elements, outer: &binding{name: e.IterVar(), outer: accumulator}}
	}
	a.visit(e.LoopCondition(), inner).use()
	accumulator.origins = accumulator.origins.union(a.visit(e.LoopStep(), inner))
	return a.visit(e.Result(), accumulator)
}
