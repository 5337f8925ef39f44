package jmespath

import (
	"errors"
	"fmt"
	"math"
	"time"

	"gopkg.in/inf.v0"
	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/lang/growth"
)

func arithmeticFunctions() []function {
	return []function{{
		signature: "add(any, any) any",
		summary:   "the sum of two numbers, quantities or durations",
		run:       arithmetic("add", add),
	}, {
		signature: "sum(array) any",
		summary:   "the sum of a list of numbers, quantities or durations",
		run:       sum,
	}, {
		signature: "subtract(any, any) any",
		summary:   "the difference of two numbers, quantities or durations",
		run:       arithmetic("subtract", subtract),
	}, {
		signature: "multiply(any, any) any",
		summary:   "a number, quantity or duration times a number",
		run:       arithmetic("multiply", multiply),
	}, {
		signature: "divide(any, any) any",
		summary:   "a number, quantity or duration divided by a number, or the ratio of two of a kind",
		run:       arithmetic("divide", divide),
	}, {
		signature: "modulo(any, any) any",
		summary:   "the remainder of dividing two whole numbers, quantities or durations",
		run:       arithmetic("modulo", modulo),
	}, {
		signature: "round(number, number) number",
		summary:   "a number rounded to n decimal places",
		run:       round,
	}}
}

var (
	errMismatch    = errors.New("Types mismatch")
	errZeroDivisor = errors.New("Zero divisor passed")
	errFraction    = errors.New("Non-integer argument(s) passed for modulo")
)

type unit uint8

const (
	scalar unit = iota + 1
	quantity
	duration
)

// operand holds the field that its unit names.
type operand struct {
	unit     unit
	scalar   any
	quantity resource.Quantity
	duration time.Duration
}

// maxExponent keeps "1e999999999" in a request from being spelled out, which no deadline interrupts.
const maxExponent = 999

// newOperand prefers a quantity, so "5m" is five thousandths and not five minutes.
func newOperand(value any) (operand, bool) {
	if isNumber(value) {
		return operand{unit: scalar, scalar: value}, true
	}
	text, _ := value.(string)
	if growth.Exponent(text) > maxExponent {
		return operand{}, false
	}
	if amount, err := resource.ParseQuantity(text); err == nil {
		return operand{unit: quantity, quantity: amount}, true
	}
	span, err := time.ParseDuration(text)
	return operand{unit: duration, duration: span}, err == nil
}

// integers returns two scalars if both are whole.
func integers(a, b operand) (x, y int64, ok bool) {
	x, xWhole := toInteger(a.scalar)
	y, yWhole := toInteger(b.scalar)
	return x, y, xWhole && yWhole
}

func arithmetic(name string, operate func(a, b operand) (any, error)) body {
	return func(_ *Env, args arguments) (any, error) {
		a, aValid := newOperand(args[0])
		b, bValid := newOperand(args[1])
		if !aValid || !bValid {
			return nil, functionError(name, "invalid operand")
		}
		result, err := operate(a, b)
		if err != nil {
			return nil, functionError(name, "%w", err)
		}
		return result, nil
	}
}

func sum(env *Env, a arguments) (any, error) {
	list := a.list(0)
	if len(list) == 0 {
		return nil, functionError("sum", "at least one element in the array is required")
	}
	total, plus := list[0], arithmetic("sum", add)
	for _, element := range list[1:] {
		var err error
		if total, err = plus(env, arguments{total, element}); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func add(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit:
		return nil, errMismatch
	case a.unit == quantity:
		a.quantity.Add(b.quantity)
		return a.quantity.String(), nil
	case a.unit == duration:
		return (a.duration + b.duration).String(), nil
	}
	if x, y, ok := integers(a, b); ok && (x+y > x) == (y > 0) {
		return x + y, nil
	}
	return number(toFloat(a.scalar) + toFloat(b.scalar)), nil
}

func subtract(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit:
		return nil, errMismatch
	case a.unit == quantity:
		a.quantity.Sub(b.quantity)
		return a.quantity.String(), nil
	case a.unit == duration:
		return (a.duration - b.duration).String(), nil
	}
	if x, y, ok := integers(a, b); ok && (x-y < x) == (y > 0) {
		return x - y, nil
	}
	return number(toFloat(a.scalar) - toFloat(b.scalar)), nil
}

func multiply(a, b operand) (any, error) {
	if a.unit == scalar {
		a, b = b, a
	}
	switch {
	case b.unit != scalar:
		return nil, errMismatch
	case a.unit == quantity:
		factor, err := decimal(b.scalar)
		if err != nil {
			return nil, err
		}
		return resource.NewDecimalQuantity(*new(inf.Dec).Mul(a.quantity.AsDec(), factor), a.quantity.Format).String(), nil
	case a.unit == duration:
		return seconds(a.duration.Seconds() * toFloat(b.scalar)), nil
	}
	product := toFloat(a.scalar) * toFloat(b.scalar)
	if x, y, ok := integers(a, b); ok && math.Abs(product) < 9e18 {
		return x * y, nil
	}
	return number(product), nil
}

func divide(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit && b.unit != scalar:
		return nil, errMismatch
	case b.approximate() == 0:
		return nil, errZeroDivisor
	case a.unit == b.unit:
		if x, y, ok := integers(a, b); ok && x%y == 0 && x != math.MinInt64 {
			return x / y, nil
		}
		return number(a.approximate() / b.approximate()), nil
	case a.unit == duration:
		return seconds(a.approximate() / b.approximate()), nil
	}
	divisor, err := decimal(b.scalar)
	if err != nil {
		return nil, err
	}
	dividend := a.quantity.AsDec()
	quotient := new(inf.Dec).QuoRound(dividend, divisor, max(dividend.Scale(), divisor.Scale()), inf.RoundDown)
	return resource.NewDecimalQuantity(*quotient, a.quantity.Format).String(), nil
}

func modulo(a, b operand) (any, error) {
	switch {
	case a.unit != b.unit:
		return nil, errMismatch
	case a.unit == duration:
		a.scalar, b.scalar = int64(a.duration), int64(b.duration)
	case a.unit == quantity:
		a.scalar, b.scalar = a.quantity.ToDec().AsApproximateFloat64(), b.quantity.ToDec().AsApproximateFloat64()
	}
	x, y, ok := integers(a, b)
	switch {
	case !ok:
		return nil, errFraction
	case y == 0:
		return nil, errZeroDivisor
	case a.unit == duration:
		return time.Duration(x % y).String(), nil
	case a.unit == quantity:
		return resource.NewQuantity(x%y, a.quantity.Format).String(), nil
	default:
		return x % y, nil
	}
}

func (o operand) approximate() float64 {
	switch o.unit {
	case quantity:
		return o.quantity.AsApproximateFloat64()
	case duration:
		return o.duration.Seconds()
	default:
		return toFloat(o.scalar)
	}
}

// decimal goes through the float's text, whose exponent sets the precision of a quotient.
func decimal(value any) (*inf.Dec, error) {
	amount, err := resource.ParseQuantity(fmt.Sprint(toFloat(value)))
	return amount.AsDec(), err
}

func seconds(count float64) string { return time.Duration(count * float64(time.Second)).String() }

func round(_ *Env, a arguments) (any, error) {
	places, whole := toInteger(a[1])
	switch {
	case !whole:
		return nil, functionError("round", "Non-integer argument(s) passed for round off")
	case places < 0:
		return nil, functionError("round", "2 argument is out of bounds (%d)", places)
	}
	fraction, ok := a[0].(float64)
	if !ok {
		return a[0], nil
	}
	shift := math.Pow(10, float64(places))
	return number(math.Round(fraction*shift) / shift), nil
}
