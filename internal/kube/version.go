package kube

import "sanmon.dev/sanmon/internal/doc"

// Version returns the entry for one version in the type's definition, or nil.
func (t Type) Version(name string) doc.Object {
	for _, entry := range doc.Get[[]any](t.Definition, "spec", "versions") {
		if version, ok := entry.(doc.Object); ok && version["name"] == name {
			return version
		}
	}
	return nil
}
