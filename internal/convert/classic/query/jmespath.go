package query

import (
	"fmt"
	"maps"
	"slices"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/schema"
)

// missingKey is what becomes of a key that an object lacks. Most operators read it as null.
type missingKey bool

const (
	readsAsNull missingKey = false
	isAnError   missingKey = true
)

// translator translates the queries of one text.
type translator struct {
	*Env
	// holes are the values of the variables that were cut out of the text, and sources their queries.
	holes   []Value
	sources []string
	// loaded are the variables that the queries have named. No operator absorbs their errors.
	loaded []Value
}

func (t *translator) search(source string, root Value, missing missingKey) Value {
	tree, err := jmespath.Parse(quoteHoles(source))
	if err != nil {
		return t.unsupported("jmespath", "a query that is put together from variables, or does not parse,")
	}
	before := len(t.loaded)
	result := t.node(tree, root, missing)
	result = result.After(t.loaded[before:]...)
	for _, part := range cutHoles(source) {
		if part.isHole {
			result = result.After(t.holes[part.hole])
		}
	}
	return result
}

func (t *translator) node(node syntax.ASTNode, current Value, missing missingKey) Value {
	if path, ok := jmespath.FieldPath(node); ok {
		return t.fields(current, path, missing)
	}
	child := func(i int) Value { return t.node(node.Children[i], current, readsAsNull) }
	switch node.NodeType {
	case syntax.ASTIdentity, syntax.ASTCurrentNode:
		return current
	case syntax.ASTLiteral:
		return t.literal(jmespath.Literal(node))
	case syntax.ASTSubexpression, syntax.ASTIndexExpression:
		return t.step(node, current, missing)
	case syntax.ASTPipe:
		return t.chain(child(0), node.Children[1], readsAsNull)
	case syntax.ASTIndex:
		position, _ := node.Value.(int)
		return current.onList(func(list *expr.Expr) Value { return index(list, position) })
	case syntax.ASTSlice:
		bounds, _ := node.Value.([]*int)
		if bounds[2] != nil && *bounds[2] != 1 {
			return t.unsupported("jmespath", "a slice with a step")
		}
		return current.onList(func(list *expr.Expr) Value { return Of(slice(list, bounds[0], bounds[1])) })
	case syntax.ASTFlatten:
		return swallowed(child(0)).flatten()
	case syntax.ASTProjection:
		return t.project(child(0), nil, node.Children[1])
	case syntax.ASTFilterProjection:
		return t.project(swallowed(child(0)), &node.Children[2], node.Children[1])
	case syntax.ASTValueProjection:
		return t.project(swallowed(child(0)).each(objectValues), nil, node.Children[1])
	case syntax.ASTMultiSelectList, syntax.ASTMultiSelectHash:
		return t.multiSelect(node, current)
	case syntax.ASTComparator:
		return comparison(child(0), jmespath.Operator(node), child(1))
	case syntax.ASTOrExpression:
		return child(0).or(child(1))
	case syntax.ASTAndExpression:
		right := t.node(node.Children[1], current, missing)
		return child(0).Map(func(left *expr.Expr) Value {
			if left.Form() == schema.Boolean {
				return Choose(left, right, Of(expr.Lit(false)))
			}
			return Choose(truth(left), right, Of(left))
		})
	case syntax.ASTNotExpression:
		return child(0).Map(func(e *expr.Expr) Value { return Of(expr.Not(truth(e))) })
	case syntax.ASTFunctionExpression:
		return t.call(node, current)
	}
	return t.unsupported("jmespath", "an expression reference in this place")
}

// step is a.b or a[0]. A missing key ends the whole of it, so a function after that is not called.
func (t *translator) step(node syntax.ASTNode, current Value, missing missingKey) Value {
	left, last := t.node(node.Children[0], current, missing), node.Children[0]
	for last.NodeType == syntax.ASTSubexpression {
		last = last.Children[1]
	}
	if missing == isAnError || last.NodeType != syntax.ASTField || node.Children[1].NodeType != syntax.ASTFunctionExpression {
		return t.chain(left, node.Children[1], missing)
	}
	return left.Map(func(e *expr.Expr) Value {
		if IsNull(e) {
			return null()
		}
		return t.node(node.Children[1], Of(e), missing)
	})
}

// chain evaluates node on left. Even a node that does not look at left fails with it.
func (t *translator) chain(left Value, node syntax.ASTNode, missing missingKey) Value {
	return t.node(node, left.bare(), missing).After(left)
}

// swallowed is how Kyverno treats the left side of [], [?] and *: an error is null.
func swallowed(v Value) Value {
	if !v.Fails().Is(false) && !v.unsure {
		return Choose(expr.Not(v.Fails()), v.bare(), null())
	}
	return v
}

func (t *translator) literal(value any) Value {
	text, isText := value.(string)
	if !isText {
		if hasHoles(fmt.Sprint(value)) {
			return t.unsupported("jmespath", "a variable inside a JSON literal")
		}
		return Of(expr.Lit(value))
	}
	if hole, isJSON := jsonHole(text); isJSON {
		return t.holes[hole].bare()
	}
	return t.join(text).bare()
}

func (t *translator) fields(v Value, path doc.Path, missing missingKey) Value {
	for _, key := range path {
		if !hasHoles(key) {
			v = field(v, expr.Lit(key), missing)
			continue
		}
		if v.members != nil {
			return t.unsupported("jmespath", "a variable that stands for part of a query")
		}
		name, object := t.join(key), v
		if hole, isIndex := jsonHole(key); isIndex {
			name = t.holes[hole]
		}
		v = name.Map(func(name *expr.Expr) Value { return field(object, name, missing) })
	}
	return v
}

// field is v.key. A field of what is not an object is null.
func field(v Value, key *expr.Expr, missing missingKey) Value {
	name, _ := key.Literal.(string)
	found := func(member Value) Value {
		if missing == isAnError && !member.declared {
			return member.instead(failure())
		}
		return member
	}
	return v.each(func(v Value) Value {
		switch object := v.leaf; {
		case v.members != nil:
			return found(v.members(name))
		case object.IsCall(imageMarker):
			return found(imagePart(object.Args[0], name))
		case object.IsCall(imagesMarker):
			return found(imageNamed(object.Args[0], key))
		case isKeyword(name) && object.Form() == schema.Object:
			return found(null())
		case IsNull(object), !isMapping(object) && object.Form() != schema.Any && key.Form() != schema.Integer:
			return null()
		case object.Op == expr.OpMap && key.Op == expr.OpLiteral:
			return found(entry(object, key))
		case missing == readsAsNull:
			return Member(object, key)
		}
		return v.Map(func(object *expr.Expr) Value {
			if IsNull(object) {
				return null()
			}
			if member := object.At(key); isNullable(object, member) {
				return Choose(member.Present(), Choose(expr.Ne(member.Value(), expr.Lit(nil)), Of(member.Value()), null()), failure())
			}
			return found(Member(object, key))
		})
	})
}

// isKeyword reports whether a name is a constant written without its backticks, which JMESPath takes for a field.
func isKeyword(name string) bool { return name == "null" || name == "true" || name == "false" }

func entry(literal, key *expr.Expr) Value {
	for pair := range slices.Chunk(literal.Args, 2) {
		if expr.Equal(pair[0], key) {
			return Of(pair[1])
		}
	}
	return null()
}

// Member returns a field of object, which is null if it is absent or kube-apiserver wrote null for it.
func Member(object, key *expr.Expr) Value {
	member := object.At(key)
	if isNullable(object, member) {
		return Choose(expr.Ne(member.Or(expr.Lit(nil)), expr.Lit(nil)), Of(member.Value()), null())
	}
	return Of(member)
}

func isNullable(object, member *expr.Expr) bool {
	return !expr.Equal(member.Present(), object.Present()) &&
		member.SomeSchema(func(node *schema.Node) bool { return node.NullIfUnset })
}

func objectValues(v Value) Value {
	if v.leaf.IsCall(variableMarker) && v.leaf.Args[0].Is("images") {
		var lists []Value
		for _, name := range Containers() {
			lists = append(lists, v.members(name))
		}
		return mergedImages(lists)
	}
	return v.Map(func(object *expr.Expr) Value {
		switch {
		case object.IsCall(imagesMarker):
			return Of(expr.Collect(object.Args[0], "container", imageOf))
		case IsNull(object), !isMapping(object) && object.Form() != schema.Any:
			return null()
		case object.Op == expr.OpMap && v.members != nil:
			return untranslatable("* on an object that the query builds")
		}
		return Of(values(object))
	})
}

func (t *translator) project(source Value, filter *syntax.ASTNode, each syntax.ASTNode) Value {
	return source.onList(func(list *expr.Expr) Value {
		keeps := func(element *expr.Expr) Value {
			if filter == nil {
				return Of(expr.Lit(true))
			}
			return t.node(*filter, Of(element), readsAsNull).truth()
		}
		projected := project(list, ElementName(list), func(element *expr.Expr) (*expr.Expr, Value) {
			kept, value := keeps(element), t.node(each, Of(element), readsAsNull)
			value.unsure = value.unsure || kept.unsure
			return kept.Expr(), value
		})
		return projected.After(Value{fails: Some(list, func(element *expr.Expr) *expr.Expr { return keeps(element).Fails() })})
	})
}

func (t *translator) multiSelect(node syntax.ASTNode, current Value) Value {
	return current.each(func(current Value) Value {
		if IsNull(current.leaf) {
			return null()
		}
		var items []Value
		var elements []*expr.Expr
		var entries []expr.Entry
		for _, child := range node.Children {
			key, isEntry := child.Value.(string)
			if isEntry = isEntry && node.NodeType == syntax.ASTMultiSelectHash; isEntry {
				child = child.Children[0]
			}
			item := t.node(child, current, readsAsNull)
			items, elements = append(items, item), append(elements, item.Expr())
			if isEntry {
				entries = append(entries, expr.Entry{Key: t.join(key).Expr(), Value: item.Expr()})
			}
		}
		selected := Value{leaf: expr.List(elements...), items: items}
		if entries != nil {
			selected = Value{leaf: expr.Map(entries...), members: func(name string) Value {
				if i := slices.IndexFunc(entries, func(e expr.Entry) bool { return e.Key.Is(name) }); i >= 0 {
					return items[i]
				}
				return null()
			}}
		}
		return Choose(current.leaf.Present(), selected.After(items...), null())
	})
}

func comparison(left Value, operator string, right Value) Value {
	isEquality := operator == "==" || operator == "!="
	if isEquality && left.choice == nil && right.choice == nil && left.leaf.Optional() && right.leaf.Optional() {
		return Of(expr.Binary(left.Expr(), operator, right.Expr())).After(left, right)
	}
	return left.Map(func(a *expr.Expr) Value {
		return right.Map(func(b *expr.Expr) Value {
			switch {
			case operator == "==":
				return Of(Equal(a, b))
			case operator == "!=":
				return Of(expr.Not(Equal(a, b)))
			case !canBeNumber(a) || !canBeNumber(b):
				return null()
			}
			return Of(ordered(a, operator, b))
		})
	})
}

func canBeNumber(e *expr.Expr) bool {
	return !IsNull(e) && slices.Contains([]schema.Form{schema.Any, schema.Integer, schema.Number, schema.IntOrString}, e.Form())
}

// Equal compares two values of any forms.
func Equal(a, b *expr.Expr) *expr.Expr {
	switch {
	case IsNull(a) || IsNull(b):
		return expr.Lit(IsNull(a) && IsNull(b))
	case a.Form() == schema.Number && b.Form() == schema.Integer, a.Form() == schema.Integer && b.Form() == schema.Number:
		return ordered(a, "==", b)
	case isLoose(a) || isLoose(b) || fits(a, b):
		return expr.Eq(a, b)
	}
	return expr.Lit(false)
}

func sortedKeys(object any) []string {
	fields, _ := object.(doc.Object)
	return slices.Sorted(maps.Keys(fields))
}
