package compare

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// Sources returns the last keys of the fields from which value is made.
func Sources(value *expr.Expr) []string {
	var names []string
	for _, origin := range origins(value) {
		switch origin.Op {
		case expr.OpSelect:
			names = append(names, origin.Name)
		case expr.OpIndex:
			key, _ := origin.Args[1].Literal.(string)
			names = append(names, key)
		}
	}
	return names
}

// origins returns the fields, constants and look-ups whose text can end up in value.
func origins(value *expr.Expr) []*expr.Expr {
	args := value.Args
	if isComputedNumberOrBoolean(value) {
		return nil
	}
	switch value.Op {
	case expr.OpSelect, expr.OpLiteral, expr.OpGet, expr.OpListAll:
		if len(args) > 0 && value.Op == expr.OpSelect && isTable(args[0]) {
			return append([]*expr.Expr{value}, origins(args[0])...)
		}
		return []*expr.Expr{value}
	case expr.OpIndex:
		if _, constant := args[1].Literal.(string); constant && !isTable(args[0]) {
			return []*expr.Expr{value}
		}
		args = args[:1]
	case expr.OpLoop:
		if args = args[:1]; value.Name == "map" {
			found := origins(value.Args[2])
			if !slices.ContainsFunc(found, func(e *expr.Expr) bool { return e.Op != expr.OpLiteral }) || isTable(value.Args[0]) {
				found = append(found, origins(value.Args[0])...)
			}
			return found
		}
	case expr.OpIf:
		args = args[1:]
	case expr.OpMethod:
		// What is searched for does not end up in the result.
		switch value.Name {
		case "split", "find", "indexOf":
			args = args[:1]
		case "replace":
			args = []*expr.Expr{args[0], args[2]}
		}
	case expr.OpCall:
		if value.Name == "regex.replace" {
			args = []*expr.Expr{args[0], args[2]}
		}
	}
	var found []*expr.Expr
	for _, arg := range args {
		found = append(found, origins(arg)...)
	}
	return found
}

func isComputedNumberOrBoolean(e *expr.Expr) bool {
	return e.Form() == schema.Boolean || IsNumeric(e) && (e.Op == expr.OpCall || e.Op == expr.OpMethod || e.Op == expr.OpBinary)
}

// isTable reports whether e is taken from a list or a map that the policy spells out.
func isTable(e *expr.Expr) bool {
	for e.Op != expr.OpMap && e.Op != expr.OpList && len(e.Args) > 0 {
		e = e.Args[0]
	}
	return e.Op == expr.OpMap || e.Op == expr.OpList
}

// IsSetting reports whether a value is looked up, as in a ConfigMap, and is more than the name of an object.
func IsSetting(value *expr.Expr) bool {
	names := Sources(value)
	onlyNames := len(names) > 0 && !slices.ContainsFunc(origins(value), func(e *expr.Expr) bool {
		return e.Op != expr.OpLiteral && (e.Op != expr.OpSelect || e.Name != "name" && e.Name != "namespace" || e.Args[0].Name != "metadata")
	})
	return !onlyNames && value.Form() != schema.Boolean && !IsNumeric(value) && isLookedUp(value)
}

// isLookedUp passes over the filters and keys of value, which may read the cluster without lending it their text.
func isLookedUp(value *expr.Expr) bool {
	args := value.Args
	switch {
	case value.SomeSchema(func(node *schema.Node) bool { return slices.Contains(node.Examples, any(setting{})) }):
		return true
	case value.Need != nil && value.Need.Name != "kyverno-library" && value.Need.Name != "image-data":
		return true
	case value.Op == expr.OpIndex, value.Op == expr.OpLoop && value.Name != "map":
		args = args[:1]
	case value.Op == expr.OpIf:
		args = args[1:]
	}
	return slices.ContainsFunc(args, isLookedUp)
}

// MeansWildcards reports whether a value may hold wildcards that someone meant: those of a setting,
// and those that the policy itself puts into it. The ones in a request are accidents.
func MeansWildcards(value *expr.Expr) bool {
	return IsSetting(value) || slices.ContainsFunc(origins(value), hasWildcard)
}

// setting marks the schema of a loop's variable, which does not know what it ranges over.
type setting struct{}

// ElementOf returns a loop's variable as a setting, if its list means wildcards.
func ElementOf(list, variable *expr.Expr) *expr.Expr {
	if !MeansWildcards(list) {
		return variable
	}
	marked := schema.Node{Form: variable.Form()}
	if known := variable.Schemas(); len(known) == 1 && known[0] != nil {
		marked = *known[0]
	}
	marked.Examples = append(slices.Clip(marked.Examples), setting{})
	return variable.As(&marked)
}
