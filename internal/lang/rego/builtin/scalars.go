package builtin

import (
	"strconv"

	"sanmon.dev/sanmon/internal/lang/rego/value"
)

func comparison(name string) Shortcut {
	switch name {
	case "lt":
		return func(a, b, _ any) (any, bool) { return value.Compare(a, b) < 0, true }
	case "lte":
		return func(a, b, _ any) (any, bool) { return value.Compare(a, b) <= 0, true }
	case "gt":
		return func(a, b, _ any) (any, bool) { return value.Compare(a, b) > 0, true }
	case "gte":
		return func(a, b, _ any) (any, bool) { return value.Compare(a, b) >= 0, true }
	}
	return nil
}

func arithmetic(name string) Shortcut {
	switch name {
	case "plus":
		return onIntegers(func(a, b int64) (int64, bool) { return a + b, true })
	case "minus":
		subtract := onIntegers(func(a, b int64) (int64, bool) { return a - b, true })
		return func(a, b, _ any) (any, bool) {
			if difference, ok := filterSet(a, b, false); ok {
				return difference, true
			}
			return subtract(a, b, nil)
		}
	case "mul":
		return onIntegers(func(a, b int64) (int64, bool) { return a * b, a != 0 && b != 0 && value.FitsFloat(a*b) && a*b/b == a })
	case "div":
		return onIntegers(func(a, b int64) (int64, bool) { return a / max(b, 1), b > 0 && a%b == 0 })
	case "rem":
		return onIntegers(func(a, b int64) (int64, bool) { return a % max(b, 1), b > 0 })
	case "to_number":
		return toNumber
	}
	return nil
}

func onIntegers(operate func(a, b int64) (int64, bool)) Shortcut {
	return func(a, b, _ any) (any, bool) {
		x, xOK := value.Integer(a)
		y, yOK := value.Integer(b)
		// Beyond that range int64 may overflow, and OPA's arithmetic may round.
		if !xOK || !yOK || !value.FitsFloat(x) || !value.FitsFloat(y) {
			return nil, false
		}
		result, handled := operate(x, y)
		return value.Int(result), handled
	}
}

func toNumber(a, _, _ any) (any, bool) {
	digits, ok := a.(string)
	if !ok {
		return a, value.KindOf(a) == value.NumberKind
	}
	// A sign or leading zero would be part of the number's spelling.
	if digits == "" || digits[0] < '1' {
		return nil, false
	}
	i, err := strconv.ParseInt(digits, 10, 64)
	return value.Int(i), err == nil
}

// KindChecked returns the kind that a built-in such as is_string checks for.
func KindChecked(name string) (value.Kind, bool) {
	switch name {
	case "is_null":
		return value.NullKind, true
	case "is_boolean":
		return value.BooleanKind, true
	case "is_number":
		return value.NumberKind, true
	case "is_string":
		return value.StringKind, true
	case "is_array":
		return value.ArrayKind, true
	case "is_object":
		return value.ObjectKind, true
	case "is_set":
		return value.SetKind, true
	}
	return 0, false
}

func typeCheck(name string) Shortcut {
	kind, ok := KindChecked(name)
	if !ok {
		return nil
	}
	return func(a, _, _ any) (any, bool) { return value.KindOf(a) == kind, true }
}
