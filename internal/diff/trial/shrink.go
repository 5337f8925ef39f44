package trial

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Shrink offers holds simpler and simpler trials, each made from the last that it took. Besides
// taking things away it moves towards a Pod, a plain container and CREATE, so that
// witnesses of one cause come to look alike.
func (s *Space) Shrink(t Trial, holds func(Trial) bool) {
	for changed := true; changed; {
		changed = false
		try := func(simpler Trial) bool {
			if !holds(simpler) {
				return false
			}
			t, changed = simpler, true
			return true
		}
		if first := t.Subject.Operations[0]; t.Operation != first {
			simpler := t.without(OldObject)
			simpler.Operation = first
			try(simpler)
		}
		for _, subject := range s.Tried {
			if subject.rank() >= t.Subject.rank() || try(t.about(subject)) {
				break
			}
		}
		for i := range t.Parameters {
			simpler := t
			if simpler.Parameters = i; try(simpler) {
				break
			}
		}
		paths := t.paths()
		for i := 0; i < len(paths); {
			if slices.ContainsFunc(t.simplerAt(paths[i], s.Hints.Constants), try) {
				paths = t.paths()
			} else {
				i++
			}
		}
	}
}

// simplerAt returns the trials that are simpler than t at path.
func (t Trial) simplerAt(path doc.Path, constants []any) []Trial {
	simpler := []Trial{t.without(path...)}
	last := path[len(path)-1]
	value, _ := doc.Lookup(t.Tree, path...)
	if t.Operation == policy.Update && path[0] == Object && t.Tree[OldObject] != nil {
		// An update may have to leave a field alone, so it has to go from both objects at once.
		simpler = append(simpler, simpler[0].without(doc.Path{OldObject}.Child(path[1:]...)...))
	}
	if isContainerList(last) && last != "containers" {
		plain := path[:len(path)-1].Child("containers")
		simpler = append(simpler, simpler[0].with(plain, value))
		if beside := doc.Get[[]any](t.Tree, plain...); len(beside) > 0 {
			simpler = append(simpler, simpler[0].with(plain, slices.Concat(beside, doc.Get[[]any](value))))
		}
	}
	parent := path[:len(path)-1]
	if len(parent) > 0 && isOpenMap(parent[len(parent)-1]) && last != plainText {
		if _, taken := doc.Lookup(t.Tree, parent.Child(plainText)...); !taken {
			simpler = append(simpler, simpler[0].with(parent.Child(plainText), value))
		}
	}
	switch value := value.(type) {
	case string:
		for _, plain := range []string{plainText, "1"} {
			if value == plain {
				break
			}
			simpler = append(simpler, t.with(path, plain))
		}
		// Text around a constant is a cause of its own only if the constant alone will not do.
		for _, constant := range constants {
			if part, _ := constant.(string); len(part) > len(plainText) && part != value && strings.Contains(value, part) {
				simpler = append(simpler, t.with(path, part))
			}
		}
	case int64:
		if value != 1 {
			simpler = append(simpler, t.with(path, int64(1)))
		}
	}
	return simpler
}

// plainText stands for any text.
const plainText = "x"

func isOpenMap(field string) bool {
	return slices.Contains([]string{"labels", "annotations", "matchLabels", "nodeSelector", "data"}, field)
}
