package mutator

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

func (c compiler) modifySet() {
	var parameters struct {
		PathTests []pathTest `json:"pathTests"`
		Operation string     `json:"operation"`
		Values    struct {
			FromList []any `json:"fromList"`
		} `json:"values"`
	}
	if !c.Decode(c.source, parameterPath(), &parameters) {
		return
	}
	c.setTests(parameters.PathTests)
	c.refuseListElement()
	c.OneOf(c.source, parameterPath("operation"), parameters.Operation, "merge", "prune")
	c.leaf = setShape
	values, prune := parameters.Values.FromList, parameters.Operation == "prune"
	c.walk.change = func(current any, exists bool) (any, bool, error) {
		list, isList := current.([]any)
		switch {
		case !exists:
			return values, !prune, nil
		case !isList:
			return nil, false, fmt.Errorf("expected a list to treat as a set, but found %s", doc.TypeName(current))
		case prune:
			return slices.DeleteFunc(slices.Clone(list), func(element any) bool { return holds(values, element) }), true, nil
		}
		list = slices.Clip(list)
		for _, value := range values {
			if !holds(list, value) {
				list = append(list, value)
			}
		}
		return list, true, nil
	}
}

func holds(list []any, value any) bool {
	return slices.ContainsFunc(list, func(element any) bool { return doc.Equal(element, value) })
}
