package reads

import (
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// Paths returns every field that was named so far, also those inside one that is read whole.
func (a *Analysis) Paths() []doc.Path { return a.root.paths(nil, nil) }

func (f *field) paths(at doc.Path, paths []doc.Path) []doc.Path {
	for _, name := range slices.Sorted(maps.Keys(f.children)) {
		paths = f.children[name].paths(at.Child(name), append(paths, at.Child(name)))
	}
	return paths
}
