package query

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
)

// Quirk notes an accident of Kyverno's that is not carried over, and the differences that it accounts for.
func (env *Env) Quirk(name string, path doc.Path, text string, explains func(form.Witness) bool) {
	env.In.Note(form.Note{Kind: form.Quirk, Name: name, At: env.Location(path), Text: text, Explains: explains})
}

// ValueQuirk notes a quirk that shows only where a field that value reads holds an odd text.
func (env *Env) ValueQuirk(name string, path doc.Path, text string, value *expr.Expr, isOdd func(string) bool) {
	if names := sources(value); len(names) > 0 {
		env.Quirk(name, path, text+" ("+names[0]+")", func(w form.Witness) bool {
			request := doc.Object{"object": w.Request.Object, "oldObject": w.Request.OldObject, "request": w.Request.Document()}
			return holdsOdd(request, false, names, isOdd)
		})
	}
}

// sources returns the last keys of the fields from which value is made.
func sources(value *expr.Expr) []string {
	args := value.Args
	switch value.Op {
	case expr.OpSelect:
		return []string{value.Name}
	case expr.OpIndex:
		if key, constant := args[1].Literal.(string); constant {
			return []string{key}
		}
		args = args[:1]
	case expr.OpLoop:
		if args = args[:1]; value.Name == "map" {
			args = []*expr.Expr{value.Args[2], value.Args[0]}
		}
	case expr.OpIf:
		args = args[1:]
	}
	var names []string
	for _, arg := range args {
		if names = append(names, sources(arg)...); len(names) > 0 && value.Op == expr.OpLoop {
			break
		}
	}
	return names
}

func holdsOdd(tree any, within bool, names []string, isOdd func(string) bool) bool {
	switch tree := tree.(type) {
	case string:
		return within && isOdd(tree)
	case []any:
		return slices.ContainsFunc(tree, func(element any) bool { return holdsOdd(element, within, names, isOdd) })
	case doc.Object:
		for key, value := range tree {
			if holdsOdd(value, within || slices.Contains(names, key), names, isOdd) {
				return true
			}
		}
	}
	return false
}
