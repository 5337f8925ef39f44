package rego

import (
	"math/bits"
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// kinds is a set of Rego's types, with CEL's two sorts of number. They are in Rego's order.
type kinds uint8

const (
	nullKind kinds = 1 << iota
	booleanKind
	integerKind
	fractionKind
	textKind
	arrayKind
	objectKind
	setKind

	numberKind     = integerKind | fractionKind
	scalarKind     = nullKind | booleanKind | numberKind | textKind
	collectionKind = arrayKind | objectKind | setKind
	anyKind        = scalarKind | arrayKind | objectKind
)

func (k kinds) within(others kinds) bool { return k&^others == 0 }

// widened takes either sort of number for both.
func (k kinds) widened() kinds {
	if k&numberKind != 0 {
		return k | numberKind
	}
	return k
}

func kindsOfForm(form schema.Form) kinds {
	return [...]kinds{
		schema.Any: anyKind, schema.Object: objectKind, schema.Map: objectKind, schema.List: arrayKind, schema.String: textKind,
		schema.Integer: integerKind, schema.Number: numberKind, schema.Boolean: booleanKind,
		schema.IntOrString: integerKind | textKind, schema.Quantity: numberKind | textKind,
	}[form]
}

func kindsOfNode(node *schema.Node) kinds {
	if node == nil {
		return anyKind
	}
	return kindsOfForm(node.Form)
}

// form returns the narrowest form that holds all of k.
func (k kinds) form() schema.Form {
	for _, form := range []schema.Form{schema.Map, schema.List, schema.String, schema.Integer, schema.Number, schema.Boolean, schema.IntOrString, schema.Quantity} {
		if k.within(kindsOfForm(form)) {
			return form
		}
	}
	return schema.Any
}

// is tests that v has one of the wanted kinds.
func is(v value, wanted kinds) *expr.Expr {
	passing, failing := v.possible()&wanted, v.possible()&^wanted
	if passing == 0 || failing == 0 {
		return expr.Lit(failing == 0)
	}
	// Only a term has more than one kind.
	e := asTerm(v).e
	if bits.OnesCount8(uint8(failing)) < bits.OnesCount8(uint8(passing)) || failing == textKind {
		return expr.Not(hasType(e, failing))
	}
	return hasType(e, passing)
}

func hasType(e *expr.Expr, wanted kinds) *expr.Expr {
	var tests []*expr.Expr
	if wanted&nullKind != 0 {
		tests = append(tests, expr.Eq(e, expr.Lit(nil)))
	}
	for i, name := range []string{"bool", "int", "double", "string", "list", "map"} {
		if wanted&(booleanKind<<i) != 0 {
			tests = append(tests, expr.HasType(e, name))
		}
	}
	return expr.Or(tests...)
}

// narrow returns v, known to have one of the wanted kinds.
func narrow(v *term, wanted kinds) *term {
	if v.kinds.within(wanted) {
		return v
	}
	narrowed := *v
	narrowed.kinds &= wanted
	if narrowed.kinds.within(scalarKind) || len(v.e.Schemas()) == 0 {
		narrowed.e = v.e.AsForm(narrowed.kinds.form())
		return &narrowed
	}
	nodes := slices.DeleteFunc(slices.Clone(v.e.Schemas()), func(node *schema.Node) bool { return kindsOfNode(node)&wanted == 0 })
	narrowed.e = v.e.As(transform(nodes, func(node *schema.Node) *schema.Node {
		if kindsOfNode(node) == anyKind {
			return &schema.Node{Form: narrowed.kinds.form()}
		}
		return node
	})...)
	return &narrowed
}

// doubted returns v without the kinds that are only assumed.
func doubted(v value) value {
	if v, ok := v.(*term); ok {
		return v.expected(0)
	}
	return v
}

// expected is [doubted] if the Rego treats v as something that it was not assumed to be.
func (v *term) expected(wanted kinds) *term {
	if v.assumed && v.kinds&wanted == 0 {
		return &term{e: v.e.As(nil), kinds: anyKind, rough: v.rough}
	}
	return v
}

// truth tests that v is not false.
func truth(v value) *expr.Expr {
	if v.possible()&booleanKind == 0 {
		return expr.Lit(true)
	}
	if v.possible() == booleanKind {
		return asTerm(v).e
	}
	return expr.Ne(asTerm(v).e, expr.Lit(false))
}
