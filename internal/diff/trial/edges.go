package trial

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Edge is a field that holds exactly a constant of the policies or their parameters.
// Rewrites go wrong just beside such values, and chance alone tries too few of them.
type Edge struct {
	// Field is the path without its indexes, as it would be on a Pod's plain containers.
	Field      string
	Value      any
	Parameters int
}

// Edges calls visit with each edge of t's object, and a function that returns the trials just beside it.
// That function is of use only during the call.
func (s *Space) Edges(t Trial, visit func(Edge, func() []Trial)) {
	t.walk(func(path doc.Path, value any) {
		if doc.TypeName(value) != "string" && doc.TypeName(value) != "number" {
			return
		}
		edge := Edge{Value: value, Parameters: t.Parameters}
		if !s.Parameters[t.Parameters].Has(value) {
			if edge.Parameters = 0; !s.Hints.Has(value) {
				return
			}
		}
		edge.Field = Feature{Path: strings.Join(withoutIndexes(path), ".")}.Lowered().Path
		visit(edge, func() []Trial {
			var beside []Trial
			for _, neighbour := range neighbours(value) {
				beside = append(beside, t.with(path, neighbour))
			}
			if list := doc.Get[[]any](t.Tree, path[:len(path)-1]...); list != nil {
				beside = append(beside, t.with(path[:len(path)-1], append(slices.Clip(list), value)))
			}
			return beside
		})
	}, Object)
}

func neighbours(value any) []any {
	text, isText := value.(string)
	if !isText {
		number := doc.Get[int64](value)
		return []any{number - 1, number + 1}
	}
	otherCase, prefix := strings.ToUpper(text), "x"
	if otherCase == text {
		otherCase = strings.ToLower(text)
	}
	if strings.HasPrefix(text, "/") {
		prefix = "/x"
	}
	return []any{otherCase, text + "x", text + "/x", prefix + text, "*"}
}
