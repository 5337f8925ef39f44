package query

import (
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// written is a value as it is put into a text.
func written(value *expr.Expr) *expr.Expr {
	switch {
	case IsNull(value):
		return expr.Lit("null")
	case value.Form() == schema.List || isMapping(value):
		if value.Op != expr.OpSelect && value.Op != expr.OpNamed || value.Contains(func(e *expr.Expr) bool { return e.Op == expr.OpMap }) {
			// Kyverno's json.marshal fails on most maps that CEL has built.
			return untranslatable("a computed list or object as text").leaf.AsForm(schema.String)
		}
		return expr.Needing(expr.Need{Name: "kyverno-library", Construct: "a list or an object as text"}, expr.Call("json.marshal", value).AsForm(schema.String))
	}
	return compare.Text(value)
}

func contains(args []*expr.Expr) *expr.Expr {
	switch within, sought := args[0], args[1]; {
	case within.Form() == schema.List:
		return Some(within, func(element *expr.Expr) *expr.Expr { return Equal(element, sought) })
	case within.Form() == schema.Any:
		if sought.Form() == schema.String && IsSingular(within) {
			return within.Call("contains", sought)
		}
		return expr.If(expr.HasType(within, "string"), within.Call("contains", written(sought)), expr.In(sought, within)).AsForm(schema.Boolean)
	case !accepts('s', sought):
		return expr.Lit(false)
	default:
		return within.Call("contains", sought)
	}
}

func join(args []*expr.Expr) Value {
	separator, list := args[0], args[1]
	if list.Op != expr.OpList || len(list.Args) == 0 {
		if element := Sample(list); element.Form() != schema.String && !isLoose(element) {
			return Choose(truth(list), failure(), Of(expr.Lit("")))
		}
		return Of(list.Call("join", separator))
	}
	// As a sum, its constant parts can still be wildcards.
	var parts []*expr.Expr
	var missing []Value
	for _, element := range list.Args {
		text := cases(element).Map(func(e *expr.Expr) Value {
			if !accepts('s', e) {
				return failure()
			}
			return Of(assume(e, schema.String))
		})
		parts, missing = append(parts, separator, text.Expr().AsForm(schema.String)), append(missing, text)
	}
	return Of(expr.Add(parts[1:]...)).After(missing...)
}

func trim(args []*expr.Expr) Value {
	cutset, constant := args[1].Literal.(string)
	if !constant || cutset == "" {
		return untranslatable("trim with computed characters")
	}
	return Of(expr.Trim(args[0], cutset))
}

func regexReplace(args []*expr.Expr, expands bool) Value {
	replacement, constant := args[2].Literal.(string)
	if !constant {
		// Only the groups that the policy itself names are expanded.
		parts := compare.Parts(compare.Text(args[2]))
		for i, part := range parts {
			if text, constant := part.Literal.(string); constant {
				parts[i] = expr.Lit(groupReferences(text, expands))
			}
		}
		return Of(expr.Call("regex.replace", compare.Text(args[1]), args[0], expr.Add(parts...)).AsForm(schema.String))
	}
	if expands && regexp.MustCompile(`\$(\{?[A-Za-z_]|\d\w|\{\d\d)`).MatchString(replacement) {
		return untranslatable("a named group in a replacement")
	}
	return Of(expr.Call("regex.replace", compare.Text(args[1]), args[0], expr.Lit(groupReferences(replacement, expands))).AsForm(schema.String))
}

// groupReferences writes $1 and ${1} as CEL's \1.
func groupReferences(replacement string, expands bool) string {
	replacement = strings.ReplaceAll(replacement, `\`, `\\`)
	if !expands {
		return replacement
	}
	return regexp.MustCompile(`\$(?:(\d)|\{(\d)\})`).ReplaceAllString(replacement, `\$1$2`)
}

func semverCompare(args []*expr.Expr) Value {
	versions, _ := args[1].Literal.(string)
	bound := regexp.MustCompile(`^(>=|<=|!=|==|[<>=!]|)(\d+\.\d+\.\d+(?:[-+][\w.+-]+)?)$`)
	var alternatives []*expr.Expr
	for alternative := range strings.SplitSeq(regexp.MustCompile(`([<>=!]) +`).ReplaceAllString(versions, "$1"), "||") {
		var bounds []*expr.Expr
		for _, text := range strings.Fields(alternative) {
			parts := bound.FindStringSubmatch(text)
			if parts == nil {
				return untranslatable("the version range " + versions)
			}
			operator, spelled := map[string]string{"": "==", "=": "==", "!": "!="}[parts[1]]
			if !spelled {
				operator = parts[1]
			}
			order := expr.Call("semver", args[0]).Call("compareTo", expr.Call("semver", expr.Lit(parts[2])))
			bounds = append(bounds, expr.Binary(order, operator, expr.Lit(0)))
		}
		if bounds == nil {
			return untranslatable("a version range that is computed")
		}
		alternatives = append(alternatives, expr.And(bounds...))
	}
	return Of(expr.Or(alternatives...)).risky()
}
