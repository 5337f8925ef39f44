package expr

import (
	"regexp"
	"strings"
)

// HasType tells whether a value has one of CEL's types.
func HasType(value *Expr, name string) *Expr { return Eq(Call("type", value), Ident(name)) }

// Dyn hides a value's type from the checker.
func Dyn(value *Expr) *Expr { return Call("dyn", value) }

// NoneOf returns the regular expression for a character that is not among some.
func NoneOf(characters string) string {
	return "[^" + strings.ReplaceAll(regexp.QuoteMeta(characters), "-", `\-`) + "]"
}

// Trim returns text without the characters of cutset at either end.
func Trim(text *Expr, cutset string) *Expr {
	kept := NoneOf(cutset)
	return text.Call("find", Lit("(?s)"+kept+"(?:.*"+kept+")?"))
}

// TrimLeft is [Trim] for the start alone.
func TrimLeft(text *Expr, cutset string) *Expr {
	return text.Call("find", Lit("(?s)"+NoneOf(cutset)+".*"))
}

// TrimRight is [Trim] for the end alone.
func TrimRight(text *Expr, cutset string) *Expr {
	return text.Call("find", Lit("(?s).*"+NoneOf(cutset)))
}

// NumberSyntax is the regular expression for a decimal number, without anchors.
const NumberSyntax = `[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?`
