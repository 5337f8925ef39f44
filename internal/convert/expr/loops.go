package expr

import (
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/schema"
)

// Body makes the body of a loop from its variable.
type Body func(element *Expr) *Expr

// All tests every element of a list, or key of a map. The variable is called name,
// or something near it if that would hide another.
func All(over *Expr, name string, body Body) *Expr { return Loop("all", over, name, body) }

// Exists tests for some element. See [All].
func Exists(over *Expr, name string, body Body) *Expr { return Loop("exists", over, name, body) }

// Filter keeps the elements for which body holds. See [All].
func Filter(over *Expr, name string, body Body) *Expr { return Loop("filter", over, name, body) }

// Collect is CEL's map macro: the list of body's values. See [All].
func Collect(over *Expr, name string, body Body) *Expr { return Loop("map", over, name, body) }

// Loop returns over.macro(name, bodies...) for any macro of one variable.
func Loop(macro string, over *Expr, name string, bodies ...Body) *Expr {
	variable := Local(name, over)
	built := make([]*Expr, len(bodies))
	for i, body := range bodies {
		built[i] = body(variable)
	}
	return loop(macro, over, variable, built...)
}

// Local returns a new variable that ranges over a list or a map's keys, for those
// who must build a body before its loop. [Bind] closes it.
func Local(name string, over *Expr) *Expr {
	variable := &Expr{Op: OpLocal, Name: Identifier(name), binder: new(name)}
	if isGlobal(variable.Name) {
		variable.Name += "Item"
	}
	switch over.Form() {
	case schema.List:
		variable.schemas = over.elements()
	case schema.Map, schema.Object:
		return variable.AsForm(schema.String)
	}
	return variable
}

// Bind returns over.macro(variable, bodies...) for a variable from [Local].
func Bind(macro string, over, variable *Expr, bodies ...*Expr) *Expr {
	return loop(macro, over, variable, bodies...)
}

// BindCollect returns the values of body for the elements for which only holds. See [Bind].
func BindCollect(over, variable, only, body *Expr) *Expr {
	return loop("map", loop("filter", over, variable, only), variable, body)
}

func loop(macro string, over, variable *Expr, bodies ...*Expr) *Expr {
	body, quantifies := bodies[0], macro == "all" || macro == "exists"
	switch {
	case quantifies && (over.isEmpty() || body.Is(macro == "all")):
		return Lit(macro == "all")
	case quantifies && body.Op == OpLiteral:
		return Binary(Size(over), map[string]string{"all": "==", "exists": ">"}[macro], Lit(0))
	case quantifies && over.Op == OpList && len(over.Args) == 1:
		return Replace(body, variable, over.Args[0])
	case (macro == "filter" || macro == "map") && over.isEmpty(), macro == "filter" && body.Is(false):
		return List()
	case over.Form() == schema.List && (macro == "filter" && body.Is(true) || macro == "map" && len(bodies) == 1 && Equal(body, variable)):
		return over
	}
	if member := membership(macro, over, variable, body); member != nil {
		return member
	}
	e := &Expr{Op: OpLoop, Name: macro, Args: unshadowed(slices.Concat([]*Expr{over, variable}, bodies))}
	switch {
	case macro == "filter" && over.Form() == schema.List:
		e.schemas = over.schemas
	case macro == "map":
		for _, node := range bodies[len(bodies)-1].schemas {
			e.schemas = append(e.schemas, &schema.Node{Form: schema.List, Element: node})
		}
	}
	return e
}

// membership writes list.exists(x, x == y) as y in list, or returns nil.
func membership(macro string, over, variable, body *Expr) *Expr {
	if body.Op != OpBinary || macro+body.Name != "exists==" && macro+body.Name != "all!=" {
		return nil
	}
	// The other side must not fail where an empty list kept it from running.
	switch other := body.Opposite(variable); {
	case other == nil, other.Op != OpLiteral && other.Op != OpLocal && over.Op != OpList:
		return nil
	case macro == "all":
		return Not(In(other, over))
	default:
		return In(other, over)
	}
}

// unshadowed renames a loop's variable if its bodies read another of that name.
func unshadowed(args []*Expr) []*Expr {
	variable, bodies := args[1], List(args[2:]...)
	namesake := func(name string) func(*Expr) bool {
		return func(e *Expr) bool { return e.Op == OpLocal && e.Name == name && e.binder != variable.binder }
	}
	if !slices.ContainsFunc(freeLocals(bodies), namesake(variable.Name)) {
		return args
	}
	renamed := *variable
	for n := 2; bodies.Contains(namesake(renamed.Name)); n++ {
		renamed.Name = variable.Name + strconv.Itoa(n)
	}
	return slices.Concat([]*Expr{args[0], &renamed}, Replace(bodies, variable, &renamed).Args)
}

// freeLocals returns the uses of variables whose loop is outside e.
func freeLocals(e *Expr) []*Expr {
	if e.Op == OpLocal {
		return []*Expr{e}
	}
	if e.Op == OpNamed {
		return nil
	}
	var free []*Expr
	for i, arg := range e.Args {
		inner := freeLocals(arg)
		if e.Op == OpLoop && i > 0 {
			inner = slices.DeleteFunc(inner, e.Args[1].equals)
		}
		free = append(free, inner...)
	}
	return free
}
