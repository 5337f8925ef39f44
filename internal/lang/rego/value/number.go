package value

import (
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
)

// isPlain reports whether the float64 of i is spelled without an exponent.
func isPlain(i int64) bool { return -1_000_000 < i && i < 1_000_000 }

// FitsFloat reports whether a float64 holds i and its neighbours exactly.
func FitsFloat(i int64) bool { return -1<<53 < i && i < 1<<53 }

// Int returns the number that is spelled with the digits of i.
func Int(i int64) any {
	if isPlain(i) {
		return i
	}
	return ast.Number(strconv.FormatInt(i, 10))
}

// Integer returns v if it is a number that is spelled as an integer: 1.0 and 1e+06 are not.
func Integer(v any) (int64, bool) {
	switch v := v.(type) {
	case int64:
		return v, isPlain(v)
	case float64:
		return spelling(v).Int64()
	case ast.Number:
		return v.Int64()
	}
	return 0, false
}

// modest returns v if it is plainly an integer that rounding to float64 does not change.
func modest(v any) (int64, bool) {
	i, ok := v.(int64)
	if !ok {
		i, ok = Integer(v)
	}
	return i, ok && FitsFloat(i)
}

// spelling returns a number's text in OPA, and "" for any other value.
func spelling(number any) ast.Number {
	switch number := number.(type) {
	case int64:
		if isPlain(number) {
			return ast.Number(strconv.FormatInt(number, 10))
		}
		return spelling(float64(number))
	case float64:
		return ast.Number(strconv.FormatFloat(number, 'g', -1, 64))
	case ast.Number:
		return number
	}
	return ""
}

// KeepIntegers returns the value of a document whose integers do not pass through float64.
func KeepIntegers(document any) any {
	kept, _ := rewrite(document, func(leaf any) (any, bool) {
		if i, ok := leaf.(int64); ok && !isPlain(i) {
			return Int(i), true
		}
		return leaf, false
	})
	return kept
}
