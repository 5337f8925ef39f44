package jmespath

import (
	"slices"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
)

// Flow says how an expression depends on its root. Its paths mean what they do in
// a [doc.Selection]: lists are transparent, and the empty path is the whole root.
type Flow struct {
	// Inspects are the paths on whose whole value the result may depend.
	Inspects []doc.Path
	// Yields are the paths whose values may be the result, or elements of it, unseen.
	// Whoever reads only some fields of the result needs only those below each of
	// these paths, but at least one.
	Yields []doc.Path
}

// Reads returns the paths from the root that decide the result and any error.
// Like [Program.Flow] it parses again, so that a Program need not keep its tree.
func (p *Program) Reads() []doc.Path {
	flow := p.Flow()
	return doc.Select(slices.Concat(flow.Inspects, flow.Yields)...).Paths()
}

// Flow is [Program.Reads] in more detail, for following a value into a variable.
func (p *Program) Flow() Flow {
	tree, _ := Parse(p.source)
	var t tracer
	yields := t.trace(tree, []doc.Path{{}})
	// A field that leads nowhere still decides by its presence, type and length.
	for _, path := range slices.Backward(t.visited) {
		leadsOn := func(other doc.Path) bool { return len(other) >= len(path) && slices.Equal(other[:len(path)], path) }
		if !slices.ContainsFunc(t.inspected, leadsOn) && !slices.ContainsFunc(yields, leadsOn) {
			t.inspected = append(t.inspected, path)
		}
	}
	return Flow{Inspects: doc.Select(t.inspected...).Paths(), Yields: yields}
}

// Path returns the keys of an expression that is nothing but a.b.c.
func (p *Program) Path() (doc.Path, bool) {
	tree, _ := Parse(p.source)
	return FieldPath(tree)
}

// maxOrigins keeps [a,b].[a,b].[a,b]… from costing exponential time.
const maxOrigins = 64

type tracer struct {
	visited, inspected []doc.Path
}

// trace returns where a node's value may come from, given where the current value does.
func (t *tracer) trace(node syntax.ASTNode, current []doc.Path) []doc.Path {
	children := node.Children
	switch node.NodeType {
	case syntax.ASTField:
		key, _ := node.Value.(string)
		fields := make([]doc.Path, len(current))
		for i, path := range current {
			fields[i] = path.Child(key)
		}
		t.visited = append(t.visited, fields...)
		return fields
	case syntax.ASTIdentity, syntax.ASTCurrentNode, syntax.ASTIndex, syntax.ASTSlice:
		return current
	case syntax.ASTFlatten:
		return t.trace(children[0], current)
	case syntax.ASTSubexpression, syntax.ASTIndexExpression, syntax.ASTPipe, syntax.ASTProjection:
		return t.trace(children[1], t.trace(children[0], current))
	case syntax.ASTFilterProjection:
		elements := t.trace(children[0], current)
		t.inspect(children[2], elements)
		return t.trace(children[1], elements)
	case syntax.ASTValueProjection:
		t.inspect(children[0], current)
		return nil
	case syntax.ASTOrExpression, syntax.ASTAndExpression:
		// Whether an object is empty depends on all its fields.
		t.inspect(children[0], current)
		return t.trace(children[1], current)
	case syntax.ASTMultiSelectList:
		var origins []doc.Path
		for _, child := range children {
			origins = append(origins, t.trace(child, current)...)
		}
		if len(origins) <= maxOrigins {
			return origins
		}
		t.inspected = append(t.inspected, origins...)
		return nil
	case syntax.ASTExpRef:
		// It is applied to another argument, which is inspected whole.
		return nil
	default:
		for _, child := range children {
			t.inspect(child, current)
		}
		return nil
	}
}

func (t *tracer) inspect(node syntax.ASTNode, current []doc.Path) {
	origins := t.trace(node, current)
	t.inspected = append(t.inspected, origins...)
}
