package target

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ApplyTo is every combination of some groups, versions and kinds. It has no wildcards.
type ApplyTo struct {
	Groups   []string `json:"groups"`
	Versions []string `json:"versions"`
	Kinds    []string `json:"kinds"`
}

// Covers reports whether kind is among the combinations.
func (a ApplyTo) Covers(kind schema.GroupVersionKind) bool {
	return slices.Contains(a.Kinds, kind.Kind) && slices.Contains(a.Groups, kind.Group) && slices.Contains(a.Versions, kind.Version)
}

// Overlaps reports whether some kind is covered by both.
func (a ApplyTo) Overlaps(other ApplyTo) bool {
	return share(a.Groups, other.Groups) && share(a.Versions, other.Versions) && share(a.Kinds, other.Kinds)
}

func share(these, those []string) bool {
	return slices.ContainsFunc(these, func(name string) bool { return slices.Contains(those, name) })
}
