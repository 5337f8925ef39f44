package generate

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Repairs that follow one another within calm are taken for a fight with another writer, and slow down.
const firstPause, lastPause, calm = 100 * time.Millisecond, 30 * time.Second, 10 * time.Second

// index knows what the synchronizing rules have made, and from what. It is rebuilt from the labels in each term.
type index struct {
	mutex    sync.Mutex
	members  map[ref]member
	families map[pair]*family
	readers  map[ref]sets.Set[pair]
}

// standing is how sure it is that a rule has made an object.
type standing uint8

const (
	// labelled only says so. inherited did before the controller first ran, when Kyverno had the say.
	labelled standing = iota
	inherited
	// sealed is the least for which an object is deleted. right is also just as the rule wants it.
	sealed
	right
)

// member is a generated object.
type member struct {
	pair    pair
	kind    schema.GroupVersionKind
	uid     string
	version uint64
	// seen is its fingerprint, and wanted the one that was last found right.
	seen, wanted doc.Digest
	gone, sealed bool
	// source is the namespace/name of what it is a copy of.
	source string
}

// family is what one pair has made and read.
type family struct {
	members, reads sets.Set[ref]
	// vouched says that the rule is known to have been set off for the trigger.
	vouched  bool
	repaired time.Time
	pause    time.Duration
}

func newIndex() *index {
	return &index{members: map[ref]member{}, families: map[pair]*family{}, readers: map[ref]sets.Set[pair]{}}
}

func (x *index) family(p pair) *family {
	if x.families[p] == nil {
		x.families[p] = &family{members: sets.New[ref](), reads: sets.New[ref]()}
	}
	return x.families[p]
}

// put notes a version of an object, unless a later one is known.
func (x *index) put(key ref, p pair, object doc.Object, standing standing) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	m, known := x.members[key]
	if known {
		x.family(m.pair).members.Delete(key)
	}
	wasSealed := m.sealed && m.uid == kube.UID(object) && m.pair == p
	if version := watch.VersionOf(object); version > m.version || version == 0 {
		m = member{
			kind: kube.KindOf(object), uid: kube.UID(object), version: version, seen: fingerprint(object), wanted: m.wanted,
			gone: m.gone && m.uid == kube.UID(object), source: kube.Annotations(object).Get(sourceAnnotation),
		}
	}
	m.pair, m.sealed = p, wasSealed || standing >= sealed
	if standing == right {
		m.wanted = fingerprint(object)
	}
	x.members[key] = m
	f := x.family(p)
	f.members.Insert(key)
	f.vouched = f.vouched || standing >= inherited
}

func (x *index) vouch(p pair) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.family(p).vouched = true
}

func (x *index) isVouched(p pair) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.families[p] != nil && x.families[p].vouched
}

// observe applies an event to a member, and returns its pair. An object stays a member when it loses its labels.
func (x *index) observe(e event) (p pair, known bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	m, known := x.members[e.key]
	version := watch.VersionOf(e.object)
	switch {
	case !known:
		return p, false
	case e.object == nil:
		m.gone = m.gone || m.uid == e.uid
	case version != 0 && version <= m.version:
	case m.uid == e.uid:
		m.version, m.seen = version, fingerprint(e.object)
	default:
		m.gone = true
	}
	x.members[e.key] = m
	return m.pair, true
}

func (x *index) remove(key ref) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.drop(key)
}

func (x *index) drop(key ref) {
	if m, known := x.members[key]; known {
		x.family(m.pair).members.Delete(key)
		delete(x.members, key)
	}
}

// of returns a pair's members, and whether it is known at all.
func (x *index) of(p pair) (map[ref]member, bool) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	f := x.families[p]
	if f == nil {
		return nil, false
	}
	members := make(map[ref]member, len(f.members))
	for key := range f.members {
		members[key] = x.members[key]
	}
	return members, true
}

// settle takes for right the members that a pass over their pair has looked at and left as they were.
func (x *index) settle(looked map[ref]member) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for key, m := range looked {
		switch {
		case x.members[key] != m:
		case m.gone:
			x.drop(key)
		default:
			m.wanted = m.seen
			x.members[key] = m
		}
	}
}

// pairs returns those of a rule.
func (x *index) pairs(of owner) (pairs []pair) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	for p := range x.families {
		if p.owner == of {
			pairs = append(pairs, p)
		}
	}
	return pairs
}

func (x *index) forget(p pair) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	f := x.family(p)
	for key := range f.members {
		delete(x.members, key)
	}
	for key := range f.reads {
		if x.readers[key].Delete(p).Len() == 0 {
			delete(x.readers, key)
		}
	}
	delete(x.families, p)
}

// read notes that a pair's work depends on key.
func (x *index) read(p pair, key ref) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if x.readers[key] == nil {
		x.readers[key] = sets.New[pair]()
	}
	x.readers[key].Insert(p)
	x.family(p).reads.Insert(key)
}

func (x *index) readersOf(key ref) []pair {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.readers[key].Union(x.readers[ref{key.resource, key.namespace, ""}]).Union(x.readers[ref{resource: key.resource}]).UnsortedList()
}

// repaired notes that a pair has had to write although nothing set its rule off.
func (x *index) repaired(p pair) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	f := x.family(p)
	if time.Since(f.repaired) > f.pause+calm {
		f.pause = 0
	} else {
		f.pause = min(max(2*f.pause, firstPause), lastPause)
	}
	f.repaired = time.Now()
}

// pause returns how long a pair's next repair is to wait.
func (x *index) pause(p pair) time.Duration {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if f := x.families[p]; f != nil {
		return max(0, time.Until(f.repaired.Add(f.pause)))
	}
	return 0
}
