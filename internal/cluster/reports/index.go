package reports

import (
	"strings"
	"sync"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// index is all that is remembered of the reports.
type index struct {
	mutex sync.Mutex
	// entries are by UID, and nil until the reports have been listed.
	entries map[string]entry
	// overtaken are the objects that have changed during the scan. It is nil between scans.
	overtaken map[string]bool
	withheld  int
}

type entry struct {
	ledger ledger
	place  unique.Handle[place]
	// visited says that the object was seen since the last scan began.
	visited bool
}

type place struct {
	namespace string
	kind      schema.GroupKind
}

func newEntry(namespace string, kind schema.GroupKind, l ledger) entry {
	return entry{ledger: ledger(strings.Clone(string(l))), place: unique.Make(place{namespace, kind}), visited: true}
}

func (x *index) isLoaded() bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.entries != nil
}

func (x *index) get(uid string) (_ ledger, exists bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	known, exists := x.entries[uid]
	return known.ledger, exists
}

// visit notes that a scan need not sweep an object's report.
func (x *index) visit(uid string) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if known, exists := x.entries[uid]; exists && !known.visited {
		// A map takes the key of every assignment, and uid may be part of a whole object's text.
		known.visited = true
		x.entries[strings.Clone(uid)] = known
	}
}

// reserve counts a report that is about to be created, unless there are limit already.
func (x *index) reserve(uid string, limit int) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if len(x.entries) >= limit {
		return false
	}
	x.entries[strings.Clone(uid)] = newEntry("", schema.GroupKind{}, "")
	return true
}

func (x *index) put(uid, namespace string, kind schema.GroupKind, l ledger) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	next := newEntry(namespace, kind, l)
	if known, exists := x.entries[uid]; exists {
		next.visited = known.visited
	}
	x.entries[strings.Clone(uid)] = next
}

func (x *index) remove(uid string) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	delete(x.entries, uid)
}

func (x *index) withhold() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.withheld++
}

func (x *index) overtake(uid string) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if x.overtaken != nil {
		x.overtaken[strings.Clone(uid)] = true
	}
}

func (x *index) isOvertaken(uid string) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.overtaken[uid]
}
