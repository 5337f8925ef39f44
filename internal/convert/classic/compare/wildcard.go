// Package compare writes in CEL the ways in which Kyverno compares scalars: by wildcard and by size.
package compare

import (
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/schema"
)

// Text returns a scalar as a string. It is an error for a list or an object.
func Text(value *expr.Expr) *expr.Expr {
	if held, isBool := value.Literal.(bool); isBool {
		return expr.Lit(map[bool]string{true: "true", false: "false"}[held])
	}
	return expr.Call("string", value)
}

// Parts returns the strings that a concatenation joins.
func Parts(text *expr.Expr) []*expr.Expr {
	if text.IsBinary("+") {
		return slices.Concat(Parts(text.Args[0]), Parts(text.Args[1]))
	}
	return []*expr.Expr{text}
}

// Wildcard tells whether text matches pattern. Wildcards count in the pattern's
// own text and in settings; what it takes from the request stands for itself.
func Wildcard(text, pattern *expr.Expr) *expr.Expr {
	parts := Parts(pattern)
	if slices.ContainsFunc(parts, func(part *expr.Expr) bool { return part.Op != expr.OpLiteral && MeansWildcards(part) }) {
		return AnyWildcard(text, pattern)
	}
	if pattern.Is("?*") || pattern.Is("*?") {
		return expr.Ne(text, expr.Lit(""))
	}
	inner := slices.Clone(parts)
	first, _ := inner[0].Literal.(string)
	if strings.HasPrefix(first, "*") {
		inner[0] = expr.Lit(strings.TrimLeft(first, "*"))
	}
	last, _ := inner[len(inner)-1].Literal.(string)
	if strings.HasSuffix(last, "*") {
		inner[len(inner)-1] = expr.Lit(strings.TrimRight(last, "*"))
	}
	if slices.ContainsFunc(inner, hasWildcard) {
		return text.Call("matches", regularExpression(parts))
	}
	switch core, before, after := expr.Add(inner...), strings.HasPrefix(first, "*"), strings.HasSuffix(last, "*"); {
	case before && core.Is(""):
		return expr.Lit(true)
	case before && after:
		return text.Call("contains", core)
	case before:
		return text.Call("endsWith", core)
	case after:
		return text.Call("startsWith", core)
	default:
		return expr.Eq(text, core)
	}
}

// AnyWildcard is like [Wildcard], but wildcards count wherever the pattern comes from.
func AnyWildcard(text, pattern *expr.Expr) *expr.Expr {
	if pattern.Op == expr.OpLiteral {
		return Wildcard(text, pattern)
	}
	quoted := quotable(pattern).Call("replace", expr.Lit("*"), expr.Lit(`\E.*\Q`)).Call("replace", expr.Lit("?"), expr.Lit(`\E.\Q`))
	return text.Call("matches", expr.Add(expr.Lit(`(?s)^\Q`), quoted, expr.Lit(`\E$`)))
}

// quotable keeps text from ending the \Q...\E that it is put in, after which it would be read as a regular expression.
func quotable(text *expr.Expr) *expr.Expr {
	return text.Call("replace", expr.Lit(`\E`), expr.Lit(`\E\\E\Q`))
}

// Wildcards tells whether text matches one of patterns.
func Wildcards(text *expr.Expr, patterns []string) *expr.Expr {
	var tests []*expr.Expr
	for _, pattern := range patterns {
		tests = append(tests, Wildcard(text, expr.Lit(pattern)))
	}
	// Plain names come first and together, so that they become one list.
	slices.SortStableFunc(tests, func(a, b *expr.Expr) int { return rank(a) - rank(b) })
	return expr.Or(tests...)
}

func rank(test *expr.Expr) int {
	if test.Op == expr.OpBinary {
		return 0
	}
	return 1
}

func hasWildcard(part *expr.Expr) bool {
	written, _ := part.Literal.(string)
	return glob.HasWildcard(written)
}

func regularExpression(parts []*expr.Expr) *expr.Expr {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?\*`, ".+", `\?`, ".")
	terms := []*expr.Expr{expr.Lit("(?s)^")}
	for _, part := range parts {
		if written, constant := part.Literal.(string); constant {
			terms = append(terms, expr.Lit(wildcards.Replace(regexp.QuoteMeta(written))))
		} else {
			terms = append(terms, expr.Lit(`\Q`), quotable(part.AsForm(schema.String)), expr.Lit(`\E`))
		}
	}
	return expr.Add(append(terms, expr.Lit("$"))...)
}
