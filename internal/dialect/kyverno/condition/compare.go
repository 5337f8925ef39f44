package condition

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/blang/semver/v4"

	"sanmon.dev/sanmon/internal/dialect/kyverno/measure"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
)

// operator decides a key against a value. Operands of a type that it does not
// know make it false, and make its negative twin false as well.
type operator func(key, value any) bool

// operators are the names that a condition may use.
func operators() []string {
	return []string{
		"Equals", "NotEquals", "AnyIn", "AllIn", "AnyNotIn", "AllNotIn",
		"GreaterThan", "GreaterThanOrEquals", "LessThan", "LessThanOrEquals",
		"DurationGreaterThan", "DurationGreaterThanOrEquals", "DurationLessThan", "DurationLessThanOrEquals",
		"Equal", "NotEqual", "In", "NotIn",
	}
}

// operatorNamed returns nil for an unknown name.
func operatorNamed(name string) operator {
	switch name {
	case "Equal", "Equals":
		return equals
	case "NotEqual", "NotEquals":
		return func(key, value any) bool { return key != nil && !equals(key, value) }
	case "In":
		return legacyMembership(false)
	case "NotIn":
		return legacyMembership(true)
	case "AnyIn":
		return membership{}.holds
	case "AllIn":
		return membership{all: true}.holds
	case "AnyNotIn":
		return membership{negated: true}.holds
	case "AllNotIn":
		return membership{all: true, negated: true}.holds
	case "GreaterThan":
		return ordered(sizeOrder, 1, 1)
	case "GreaterThanOrEquals":
		return ordered(sizeOrder, 0, 1)
	case "LessThan":
		return ordered(sizeOrder, -1, -1)
	case "LessThanOrEquals":
		return ordered(sizeOrder, -1, 0)
	case "DurationGreaterThan":
		return ordered(durationOrder, 1, 1)
	case "DurationGreaterThanOrEquals":
		return ordered(durationOrder, 0, 1)
	case "DurationLessThan":
		return ordered(durationOrder, -1, -1)
	case "DurationLessThanOrEquals":
		return ordered(durationOrder, -1, 0)
	default:
		return nil
	}
}

func equals(key, value any) bool {
	switch typed := key.(type) {
	case nil:
		return false
	case string:
		if order, ok := writtenDurationOrder(key, value); ok {
			return order == 0
		}
		text, ok := value.(string)
		if !ok {
			return false
		}
		if left, ok := measure.Quantity(typed); ok {
			right, ok := measure.Quantity(text)
			return ok && left.Cmp(right) == 0
		}
		return glob.Match(text, typed)
	case int64, float64:
		order, ok := numberOrder(key, value)
		return ok && order == 0
	default:
		return doc.Equal(key, value)
	}
}

func ordered(compare func(key, value any) (int, bool), lowest, highest int) operator {
	return func(key, value any) bool {
		order, ok := compare(key, value)
		return ok && lowest <= order && order <= highest
	}
}

// sizeOrder tries the operands as durations, quantities, numbers and versions.
func sizeOrder(key, value any) (int, bool) {
	if order, ok := writtenDurationOrder(key, value); ok {
		return order, true
	}
	keyText, keyIsText := key.(string)
	valueText, valueIsText := value.(string)
	if !keyIsText || !valueIsText {
		return numberOrder(key, value)
	}
	if left, ok := measure.Size(keyText); ok {
		if right, ok := measure.Size(valueText); ok {
			return left.Cmp(right), true
		}
	}
	if parsed, ok := number(key); ok {
		// Beside a duration, a key such as "5" is a number of seconds.
		return sizeOrder(parsed, value)
	}
	left, err := semver.Parse(keyText)
	if err != nil {
		return 0, false
	}
	right, err := semver.Parse(valueText)
	return left.Compare(right), err == nil
}

func numberOrder(key, value any) (int, bool) {
	if left, ok := key.(int64); ok {
		if right, ok := value.(int64); ok {
			return cmp.Compare(left, right), true
		}
	}
	left, ok := number(key)
	if !ok {
		return 0, false
	}
	right, ok := number(value)
	return cmp.Compare(left, right), ok
}

func number(value any) (float64, bool) {
	switch value := value.(type) {
	case int64:
		return float64(value), true
	case float64:
		return value, true
	case string:
		parsed, err := strconv.ParseFloat(value, 64)
		return parsed, err == nil && !math.IsNaN(parsed)
	default:
		return 0, false
	}
}

// writtenDurationOrder compares durations only if an operand is written as one.
func writtenDurationOrder(key, value any) (int, bool) {
	_, keyIsText := key.(string)
	_, valueIsText := value.(string)
	if !keyIsText && !valueIsText || key == "0" || value == "0" {
		return 0, false
	}
	return durationOrder(key, value)
}

func durationOrder(key, value any) (int, bool) {
	left, ok := duration(key)
	if !ok {
		return 0, false
	}
	right, ok := duration(value)
	return cmp.Compare(left, right), ok
}

// duration reads a number as whole seconds.
func duration(value any) (time.Duration, bool) {
	switch value := value.(type) {
	case string:
		return measure.Duration(value)
	case int64:
		return time.Duration(value) * time.Second, true
	case float64:
		return time.Duration(value) * time.Second, true
	default:
		return 0, false
	}
}

// Decide applies the operator of that name to two values. One that is not known never holds.
func Decide(operator string, key, value any) bool {
	decide := operatorNamed(operator)
	return decide != nil && decide(key, value)
}
