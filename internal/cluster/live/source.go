package live

import "sanmon.dev/sanmon/internal/cluster/watch"

// SourceOf returns the objects that an API path names. Its resource is empty if there are none.
func SourceOf(path string) watch.Source {
	parsed, _ := parseAddress(path) // A path that cannot be called names nothing.
	return parsed.Source
}
