package value

import (
	"hash/maphash"
	"math"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

// Set is a Rego set. Most sets are only ever searched or looped over, so it puts off
// sorting and dropping repeats until someone could tell. That makes it unsafe for
// concurrent use unless it comes from [Freeze] or [FromAST].
type Set struct {
	// items is replaced, never changed, because a loop may be running over it.
	items            []any
	distinct, sorted bool
}

// few is the size up to which a linear search beats sorting or hashing.
const few = 16

// MakeSet returns the set of items, which it keeps. They may repeat.
func MakeSet(items []any) Set {
	return Set{items: items, distinct: len(items) < 2, sorted: len(items) < 2}
}

// NewSet is [MakeSet] on the heap.
func NewSet(items []any) *Set { return new(MakeSet(items)) }

// Members returns the members in no order. In a small set they may repeat.
func (s *Set) Members() []any {
	if len(s.items) > few {
		s.dropRepeats()
	}
	return s.items
}

// Sorted returns each member once, in order.
func (s *Set) Sorted() []any {
	if !s.sorted {
		items := slices.Clone(s.items)
		slices.SortStableFunc(items, Compare)
		*s = Set{items: slices.CompactFunc(items, Equal), distinct: true, sorted: true}
	}
	return s.items
}

// Len returns the number of distinct members.
func (s *Set) Len() int {
	s.dropRepeats()
	return len(s.items)
}

// Has reports whether v is a member.
func (s *Set) Has(v any) bool {
	if len(s.items) <= few {
		return Contains(s.items, v)
	}
	_, found := slices.BinarySearchFunc(s.Sorted(), v, Compare)
	return found
}

// Contains reports whether a list holds v.
func Contains(list []any, v any) bool {
	for _, element := range list {
		if Equal(v, element) {
			return true
		}
	}
	return false
}

func (s *Set) dropRepeats() {
	if s.distinct {
		return
	}
	if len(s.items) > few {
		// A container's name is one level down and an object's two, so a deep hash is seldom needed.
		if !s.dropRepeatsByHash(1) && !s.dropRepeatsByHash(2) && !s.dropRepeatsByHash(math.MaxInt) {
			s.Sorted()
		}
		return
	}
	for i, item := range s.items {
		if Contains(s.items[:i], item) {
			s.Sorted()
			return
		}
	}
	s.distinct = true
}

// dropRepeatsByHash does nothing, and says so, if different members look alike down to depth.
func (s *Set) dropRepeatsByHash(depth int) bool {
	seed := maphash.MakeSeed()
	seen := make(map[uint64]int, len(s.items))
	kept := make([]any, 0, len(s.items))
	for _, item := range s.items {
		sum := hash(seed, item, depth)
		if i, ok := seen[sum]; !ok {
			seen[sum], kept = len(kept), append(kept, item)
		} else if !Equal(kept[i], item) {
			return false
		}
	}
	s.items, s.distinct = kept, true
	return true
}

// hash is the same for equal values. It opens collections down to depth.
func hash(seed maphash.Seed, v any, depth int) (sum uint64) {
	if depth == 0 && KindOf(v) >= ArrayKind {
		return 0
	}
	switch v := v.(type) {
	case string:
		return maphash.String(seed, v)
	case bool:
		return maphash.Comparable(seed, v)
	case int64:
		return maphash.Comparable(seed, float64(v))
	case nil:
		return 1
	case doc.Object:
		for name, member := range v {
			sum += maphash.Comparable(seed, maphash.String(seed, name)^hash(seed, member, depth-1))
		}
	case []any:
		for _, element := range v {
			sum = maphash.Comparable(seed, sum^hash(seed, element, depth-1))
		}
	case *Set:
		return hash(seed, v.Sorted(), depth)
	case *Table:
		return hash(seed, slices.Concat(v.keys, v.values), depth)
	default:
		approximate, _ := spelling(v).Float64()
		return maphash.Comparable(seed, approximate)
	}
	return sum
}
