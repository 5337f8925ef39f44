package query

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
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
	if names := compare.Sources(value); len(names) > 0 {
		env.Quirk(name, path, text+" ("+names[0]+")", func(w form.Witness) bool {
			request := doc.Object{"object": w.Request.Object, "oldObject": w.Request.OldObject, "request": w.Request.Document()}
			return holdsOdd(request, false, names, func(text string) bool { return slices.ContainsFunc(pieces(text, value), isOdd) })
		})
	}
}

// pieces returns a text, and what it comes to if it is split as value splits its source.
func pieces(text string, value *expr.Expr) []string {
	all := []string{text}
	for e := range value.Nodes() {
		if e.IsMethod("split") {
			separator, _ := e.Args[1].Literal.(string)
			all = append(all, strings.Split(text, cmp.Or(separator, text))...)
		}
	}
	return all
}

func holdsOdd(tree any, within bool, names []string, isOdd func(string) bool) bool {
	switch tree := tree.(type) {
	case string:
		return within && isOdd(tree)
	case int64:
		return within && isOdd(strconv.FormatInt(tree, 10))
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
