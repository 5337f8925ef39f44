package jmespath

import (
	"math"
	"strconv"

	"sanmon.dev/sanmon/internal/doc"
)

// maxExactFloat is where float64 begins to leave out integers.
const maxExactFloat = 1 << 53

func truthy(value any) bool {
	switch value := value.(type) {
	case nil:
		return false
	case bool:
		return value
	case string:
		return value != ""
	case []any:
		return len(value) > 0
	case doc.Object:
		return len(value) > 0
	default:
		return true
	}
}

func isNumber(value any) bool {
	switch value.(type) {
	case int64, float64:
		return true
	default:
		return false
	}
}

func isString(value any) bool {
	_, ok := value.(string)
	return ok
}

func toFloat(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}

// toInteger returns a number that has no fraction and fits an int64.
func toInteger(value any) (int64, bool) {
	switch value := value.(type) {
	case int64:
		return value, true
	case float64:
		return int64(value), value == math.Trunc(value) && math.Abs(value) < math.MaxInt64
	default:
		return 0, false
	}
}

// number returns a computed number in the form that decoding its JSON would give.
func number(value float64) any {
	if value == math.Trunc(value) && math.Abs(value) < maxExactFloat {
		return int64(value)
	}
	return value
}

// wholeNumbers applies [number] throughout a tree that nobody else holds yet.
func wholeNumbers(value any) any {
	switch value := value.(type) {
	case float64:
		return number(value)
	case []any:
		for i, element := range value {
			value[i] = wholeNumbers(element)
		}
	case doc.Object:
		for key, field := range value {
			value[key] = wholeNumbers(field)
		}
	}
	return value
}

// below orders two numbers or two strings.
func below(a, b any) bool {
	switch a := a.(type) {
	case string:
		b, _ := b.(string)
		return a < b
	case int64:
		if b, ok := b.(int64); ok {
			return a < b
		}
	}
	return toFloat(a) < toFloat(b)
}

func order(a, b any) int {
	switch {
	case below(a, b):
		return -1
	case below(b, a):
		return 1
	default:
		return 0
	}
}

// scalarText is a string, number or boolean as the string functions see it.
// Kyverno keeps only a float32's digits of a fraction.
func scalarText(value any) (string, bool) {
	if whole, ok := toInteger(value); ok {
		return strconv.FormatInt(whole, 10), true
	}
	switch value := value.(type) {
	case string:
		return value, true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 32), true
	case bool:
		return strconv.FormatBool(value), true
	default:
		return "", false
	}
}

// orError keeps the promise that an evaluator's value is nil beside an error.
func orError[T any](value T, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return value, nil
}
