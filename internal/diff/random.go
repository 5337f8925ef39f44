package diff

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// randomMark stands in an answer for a text that differs from run to run.
const randomMark = "<random>"

// steady marks the texts that a second run shows to be random, so that all else can be compared.
func (a Answer) steady(again Answer) Answer {
	a.Patch, a.Objects = slices.Clone(a.Patch), slices.Clone(a.Objects)
	for _, runs := range [][2][]doc.Object{{a.Patch, again.Patch}, {a.Objects, again.Objects}} {
		for i := range min(len(runs[0]), len(runs[1])) {
			runs[0][i] = doc.Get[doc.Object](markRandom(runs[0][i], runs[1][i]))
		}
	}
	return a
}

func markRandom(value, again any) any {
	switch value := value.(type) {
	case string:
		if other, isText := again.(string); isText && other != value {
			return randomMark
		}
	case doc.Object:
		object := make(doc.Object, len(value))
		for key, child := range value {
			object[key] = markRandom(child, doc.Get[any](again, key))
		}
		return object
	case []any:
		list, others := slices.Clone(value), doc.Get[[]any](again)
		for i := range min(len(list), len(others)) {
			list[i] = markRandom(list[i], others[i])
		}
		return list
	}
	return value
}
