package jmespath

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// standardFunctions are those of the JMESPath specification, but for sum, which Kyverno replaces.
func standardFunctions() []function {
	return []function{
		{signature: "abs(number) number", run: pure(absolute)},
		{signature: "avg(array[number]) number", run: pure(average)},
		{signature: "ceil(number) number", run: rounding(math.Ceil)},
		{signature: "contains(array|string, any) bool", run: pure(contains)},
		{signature: "ends_with(string, string) bool", run: onTexts(strings.HasSuffix)},
		{signature: "floor(number) number", run: rounding(math.Floor)},
		{signature: "join(string, array[string]) string", run: pure(join)},
		{signature: "keys(object) array", run: pure(func(a arguments) any { return doc.List(sortedKeys(a.object(0))) })},
		{signature: "length(string|array|object) number", run: pure(length)},
		{signature: "map(expref, array) array", run: mapList},
		{signature: "max(array[number]|array[string]) any", run: extreme(slices.MaxFunc)},
		{signature: "max_by(array, expref) any", run: extremeBy(slices.MaxFunc)},
		{signature: "merge(object...) object", run: merge},
		{signature: "min(array[number]|array[string]) any", run: extreme(slices.MinFunc)},
		{signature: "min_by(array, expref) any", run: extremeBy(slices.MinFunc)},
		{signature: "not_null(any...) any", run: pure(notNull)},
		{signature: "reverse(array|string) any", run: pure(reverse)},
		{signature: "sort(array[string]|array[number]) array", run: pure(sortList)},
		{signature: "sort_by(array, expref) array", run: sortBy},
		{signature: "starts_with(string, string) bool", run: onTexts(strings.HasPrefix)},
		{signature: "to_array(any) array", run: pure(toArray)},
		{signature: "to_number(any) number", run: pure(toNumber)},
		{signature: "to_string(any) string", run: toString},
		{signature: "type(any) string", run: pure(typeName)},
		{signature: "values(object) array", run: pure(func(a arguments) any { return appendValues([]any{}, a.object(0)) })},
	}
}

func absolute(a arguments) any {
	if whole, ok := a[0].(int64); ok && whole != math.MinInt64 {
		return max(whole, -whole)
	}
	return number(math.Abs(toFloat(a[0])))
}

func average(a arguments) any {
	total := 0.0
	for _, element := range a.list(0) {
		total += toFloat(element)
	}
	return number(total / float64(len(a.list(0))))
}

func rounding(round func(float64) float64) body {
	return pure(func(a arguments) any {
		if fraction, ok := a[0].(float64); ok {
			return number(round(fraction))
		}
		return a[0]
	})
}

func contains(a arguments) any {
	if text, ok := a[0].(string); ok {
		return isString(a[1]) && strings.Contains(text, a.text(1))
	}
	return slices.ContainsFunc(a.list(0), func(element any) bool { return doc.Equal(element, a[1]) })
}

func join(a arguments) any {
	texts := make([]string, len(a.list(1)))
	for i, element := range a.list(1) {
		texts[i], _ = element.(string)
	}
	return strings.Join(texts, a.text(0))
}

func length(a arguments) any {
	switch value := a[0].(type) {
	case string:
		return int64(utf8.RuneCountInString(value))
	case []any:
		return int64(len(value))
	default:
		return int64(len(a.object(0)))
	}
}

func mapList(env *Env, a arguments) (any, error) {
	mapped, left := make([]any, len(a.list(1))), allowance(policy.MaxValueBytes)
	for i, element := range a.list(1) {
		err := env.interrupted(i)
		if err == nil {
			mapped[i], err = a.expression(0)(env, element)
		}
		if err == nil {
			err = left.spend(mapped[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return mapped, nil
}

func extreme(pick func([]any, func(a, b any) int) any) body {
	return pure(func(a arguments) any {
		if len(a.list(0)) == 0 {
			return nil
		}
		return pick(a.list(0), order)
	})
}

type keyed struct{ key, element any }

func byKey(a, b keyed) int { return order(a.key, b.key) }

// withKeys pairs elements with their keys, which are all numbers or all strings.
// Beside an error it returns the pairs before the bad one.
func withKeys(env *Env, list []any, keyOf evaluator) ([]keyed, error) {
	pairs, left := make([]keyed, 0, len(list)), allowance(policy.MaxValueBytes)
	for i, element := range list {
		key, err := keyOf(env, element)
		if err == nil {
			err = cmp.Or(env.interrupted(i), left.spend(key))
		}
		switch {
		case err != nil:
			return pairs, err
		case len(pairs) == 0 && !isNumber(key) && !isString(key):
			return pairs, errors.New("invalid type, must be number of string")
		case len(pairs) > 0 && doc.TypeName(key) != doc.TypeName(pairs[0].key):
			return pairs, errors.New("invalid type, must be " + doc.TypeName(pairs[0].key))
		}
		pairs = append(pairs, keyed{key, element})
	}
	return pairs, nil
}

func extremeBy(pick func([]keyed, func(a, b keyed) int) keyed) body {
	return func(env *Env, a arguments) (any, error) {
		list := a.list(0)
		switch len(list) {
		case 0:
			return nil, nil
		case 1:
			return list[0], nil
		}
		pairs, err := withKeys(env, list, a.expression(1))
		if err != nil {
			return nil, err
		}
		return pick(pairs, byKey).element, nil
	}
}

func sortBy(env *Env, a arguments) (any, error) {
	if len(a.list(0)) < 2 {
		return a[0], nil
	}
	pairs, err := withKeys(env, a.list(0), a.expression(1))
	if err != nil {
		if len(pairs) > 0 && !isFatal(err) {
			err = errors.New("error in sort_by comparison")
		}
		return nil, err
	}
	slices.SortStableFunc(pairs, byKey)
	sorted := make([]any, len(pairs))
	for i, pair := range pairs {
		sorted[i] = pair.element
	}
	return sorted, nil
}

func sortList(a arguments) any {
	sorted := slices.Clone(a.list(0))
	slices.SortStableFunc(sorted, order)
	return sorted
}

func merge(_ *Env, a arguments) (any, error) {
	merged := doc.Object{}
	for i, value := range a.list(0) {
		object, ok := value.(doc.Object)
		if !ok {
			return nil, wrongArgument("merge", i+1, "Object")
		}
		maps.Copy(merged, object)
	}
	return merged, nil
}

func wrongArgument(name string, position int, wanted string) error {
	return functionError(name, "argument #%d is not of type %s", position, wanted)
}

func notNull(a arguments) any {
	for _, value := range a.list(0) {
		if value != nil {
			return value
		}
	}
	return nil
}

func reverse(a arguments) any {
	if text, ok := a[0].(string); ok {
		runes := []rune(text)
		slices.Reverse(runes)
		return string(runes)
	}
	reversed := slices.Clone(a.list(0))
	slices.Reverse(reversed)
	return reversed
}

func toArray(a arguments) any {
	if _, ok := a[0].([]any); ok {
		return a[0]
	}
	return []any{a[0]}
}

func toNumber(a arguments) any {
	if isNumber(a[0]) {
		return a[0]
	}
	text, _ := a[0].(string)
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole
	}
	if fraction, err := strconv.ParseFloat(text, 64); err == nil {
		return number(fraction)
	}
	return nil
}

func toString(_ *Env, a arguments) (any, error) {
	switch value := a[0].(type) {
	case string:
		return a[0], nil
	case int64, bool:
		return fmt.Sprint(value), nil
	default:
		encoded, err := json.Marshal(value)
		return orError(string(encoded), err)
	}
}

func typeName(a arguments) any {
	if _, ok := a[0].([]any); ok {
		return "array"
	}
	return doc.TypeName(a[0])
}
