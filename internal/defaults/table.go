package defaults

import (
	"iter"
	"reflect"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
)

// defaulter completes, in place, a freshly decoded object whose fields have their defaults.
type defaulter func(object doc.Object)

// defaulterTable holds the defaults of Go API types, wherever in a kind they occur.
type defaulterTable map[reflect.Type]defaulter

var defaulters = sync.OnceValue(func() defaulterTable {
	table := defaulterTable{}
	addPodDefaults(table)
	addVolumeDefaults(table)
	addWorkloadDefaults(table)
	addNetworkDefaults(table)
	addClusterDefaults(table)
	return table
})

// on gives Type the constant defaults in values, and then those that more works out.
func on[Type any](table defaulterTable, values doc.Object, more ...defaulter) {
	table[reflect.TypeFor[Type]()] = func(object doc.Object) {
		for key, value := range values {
			fill(object, key, value)
		}
		for _, setDefaults := range more {
			setDefaults(object)
		}
	}
}

// fill sets a field that is unset. Required strings are there, but empty.
func fill(object doc.Object, key string, value any) {
	if current := object[key]; current == nil || current == "" {
		object[key] = value
	}
}

// each yields the objects in the lists at keys.
func each(object doc.Object, keys ...string) iter.Seq[doc.Object] {
	return func(yield func(doc.Object) bool) {
		for _, key := range keys {
			for _, element := range doc.Get[[]any](object, key) {
				if entry, ok := element.(doc.Object); ok && !yield(entry) {
					return
				}
			}
		}
	}
}

// inherit gives the map at key the entries of from that it lacks.
func inherit(object doc.Object, key string, from any) {
	entries, _ := from.(doc.Object)
	for name, value := range entries {
		fill(doc.Branch(object, key), name, value)
	}
}
