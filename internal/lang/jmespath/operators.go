package jmespath

import (
	"errors"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// walk follows keys. A field of anything but an object is null.
func walk(path doc.Path) evaluator {
	missing := make([]NotFoundError, len(path))
	for i, key := range path {
		missing[i].Key = key
	}
	return func(_ *Env, current any) (any, error) {
		for i := range missing {
			var found bool
			switch object := current.(type) {
			case doc.Object:
				current, found = object[missing[i].Key]
			case Lazy:
				var err error
				if current, found, err = object.Field(missing[i].Key); err != nil {
					return nil, fatalError{err}
				}
			default:
				return nil, nil
			}
			if !found {
				return nil, &missing[i]
			}
		}
		return force(current)
	}
}

func force(value any) (any, error) {
	lazy, ok := value.(Lazy)
	if !ok {
		return value, nil
	}
	object, err := lazy.Object()
	if err != nil {
		return nil, fatalError{err}
	}
	return object, nil
}

func chain(first, second evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		value, err := first(env, current)
		if err != nil {
			return nil, err
		}
		return second(env, value)
	}
}

// swallowErrors is how Kyverno treats the left side of [], [?] and *.
func swallowErrors(run evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		value, err := run(env, current)
		if isFatal(err) {
			return nil, err
		}
		return value, nil
	}
}

func index(position int) evaluator {
	return func(_ *Env, current any) (any, error) {
		list, _ := current.([]any)
		i := position
		if i < 0 {
			i += len(list)
		}
		if i < 0 || i >= len(list) {
			return nil, nil
		}
		return list[i], nil
	}
}

func slice(from, to, by *int) evaluator {
	step := 1
	if by != nil {
		step = *by
	}
	return func(_ *Env, current any) (any, error) {
		list, ok := current.([]any)
		if !ok {
			return nil, nil
		}
		if step == 0 {
			return nil, errors.New("Invalid slice, step cannot be 0")
		}
		lowest, highest := 0, len(list)
		start, stop := lowest, highest
		if step < 0 {
			lowest, highest = -1, len(list)-1
			start, stop = highest, lowest
		}
		clamp := func(bound *int, absent int) int {
			switch {
			case bound == nil:
				return absent
			case *bound < 0:
				return max(*bound+len(list), lowest)
			default:
				return min(*bound, highest)
			}
		}
		start, stop = clamp(from, start), clamp(to, stop)
		picked := []any{}
		// A step longer than the list does what the list's length does, and cannot overflow.
		stride := max(min(step, len(list)+1), -len(list)-1)
		for i := start; (stride > 0 && i < stop) || (stride < 0 && i > stop); i += stride {
			picked = append(picked, list[i])
		}
		return picked, nil
	}
}

func flatten(left evaluator) evaluator {
	return chain(swallowErrors(left), func(env *Env, value any) (any, error) {
		list, ok := value.([]any)
		if !ok {
			return nil, nil
		}
		size, nested := 0, false
		for _, element := range list {
			if inner, ok := element.([]any); ok {
				size, nested = size+len(inner), true
			} else {
				size++
			}
		}
		if !nested {
			return value, nil
		}
		flat := make([]any, 0, size)
		for i, element := range list {
			if err := env.interrupted(i); err != nil {
				return nil, err
			}
			if inner, ok := element.([]any); ok {
				flat = append(flat, inner...)
			} else {
				flat = append(flat, element)
			}
		}
		return flat, nil
	})
}

// withoutNulls is a projection of each element onto itself.
func withoutNulls(_ *Env, value any) (any, error) {
	list, ok := value.([]any)
	if !ok {
		return nil, nil
	}
	if !slices.ContainsFunc(list, isNull) {
		return value, nil
	}
	return slices.DeleteFunc(slices.Clone(list), isNull), nil
}

func isNull(value any) bool { return value == nil }

// project maps the elements that keep accepts, or all if it is nil, and drops nulls.
// Unless each only picks from an element, its results are measured.
func project(source, keep, each evaluator, picks bool) evaluator {
	var none any = []any{}
	return func(env *Env, current any) (any, error) {
		value, err := source(env, current)
		list, ok := value.([]any)
		if !ok {
			return nil, err
		}
		var results []any
		left := allowance(policy.MaxValueBytes)
		for i, element := range list {
			if err := env.interrupted(i); err != nil {
				return nil, err
			}
			if keep != nil {
				kept, err := keep(env, element)
				if err != nil {
					return nil, err
				}
				if !truthy(kept) {
					continue
				}
			}
			result, err := each(env, element)
			if err == nil && !picks {
				err = left.spend(result)
			}
			if err != nil {
				return nil, err
			}
			if result == nil {
				continue
			}
			if results == nil {
				results = make([]any, 0, len(list)-i)
			}
			results = append(results, result)
		}
		if results == nil {
			return none, nil
		}
		return results, nil
	}
}

// objectValues lists an object's values by key. Kyverno puts as many nulls in front
// of them, which shows when the projection is a function call.
func objectValues(left evaluator) evaluator {
	return chain(swallowErrors(left), func(_ *Env, value any) (any, error) {
		object, ok := value.(doc.Object)
		if !ok {
			return nil, nil
		}
		return appendValues(make([]any, len(object), 2*len(object)), object), nil
	})
}

func appendValues(list []any, object doc.Object) []any {
	for _, key := range sortedKeys(object) {
		list = append(list, object[key])
	}
	return list
}

func sortedKeys(object doc.Object) []string {
	keys := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object))
	slices.Sort(keys)
	return keys
}

func evaluateAll(env *Env, current any, parts []evaluator) ([]any, error) {
	values := make([]any, len(parts))
	for i, part := range parts {
		var err error
		if values[i], err = part(env, current); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func selectList(parts []evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		if current == nil {
			return nil, nil
		}
		return orError(evaluateAll(env, current, parts))
	}
}

func selectObject(keys []string, parts []evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		if current == nil {
			return nil, nil
		}
		object := make(doc.Object, len(keys))
		for i, part := range parts {
			var err error
			if object[keys[i]], err = part(env, current); err != nil {
				return nil, err
			}
		}
		return object, nil
	}
}

// shortCircuit is || if decisive is true, and && otherwise.
func shortCircuit(decisive bool, left, right evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		value, err := left(env, current)
		if err != nil || truthy(value) == decisive {
			return value, err
		}
		return right(env, current)
	}
}

func comparison(operator string, left, right evaluator) evaluator {
	var decide func(a, b any) any
	switch operator {
	case "==":
		decide = func(a, b any) any { return doc.Equal(a, b) }
	case "!=":
		decide = func(a, b any) any { return !doc.Equal(a, b) }
	default:
		less, equal := operator[0] == '<', len(operator) == 2
		decide = func(a, b any) any {
			if !isNumber(a) || !isNumber(b) {
				return nil
			}
			if !less {
				a, b = b, a
			}
			return below(a, b) || (equal && doc.Equal(a, b))
		}
	}
	return func(env *Env, current any) (any, error) {
		a, err := left(env, current)
		if err != nil {
			return nil, err
		}
		b, err := right(env, current)
		if err != nil {
			return nil, err
		}
		return decide(a, b), nil
	}
}
