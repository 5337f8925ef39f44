package mutator

import (
	"slices"

	"sanmon.dev/sanmon/internal/policy"
)

// shape is what a mutator takes a value on its path to be.
type shape uint8

const (
	anyShape shape = iota
	objectShape
	keyedListShape
	setShape
	textShape
	// fetchedShape comes from a provider. Nothing may lie below it.
	fetchedShape
)

// shapeAfter returns the shape of the value that the step at depth leads to.
func (m *mutator) shapeAfter(depth int) shape {
	switch steps := m.walk.location; {
	case depth == len(steps)-1:
		return m.leaf
	case steps[depth+1].inList:
		return keyedListShape
	default:
		return objectShape
	}
}

// conflictsWith reports whether no object could have the shape that both mutators expect.
func (m *mutator) conflictsWith(other *mutator) bool {
	if !m.sharesRequestsWith(other) {
		return false
	}
	ours, theirs := m.walk.location, other.walk.location
	for depth := range min(len(ours), len(theirs)) {
		if ours[depth].field != theirs[depth].field {
			// Two fields of an object are independent, but a list has only one key.
			return ours[depth].inList
		}
		low, high := m.shapeAfter(depth), other.shapeAfter(depth)
		low, high = min(low, high), max(low, high)
		switch {
		case low == high:
		case high == fetchedShape:
			return low == objectShape || low == keyedListShape
		default:
			return low != anyShape
		}
	}
	return false
}

func (m *mutator) sharesRequestsWith(other *mutator) bool {
	return slices.ContainsFunc(m.applyTo, func(ours applyTo) bool {
		return slices.ContainsFunc(other.applyTo, func(theirs applyTo) bool {
			return ours.Overlaps(theirs.ApplyTo) &&
				(ours.allows(policy.Create) && theirs.allows(policy.Create) || ours.allows(policy.Update) && theirs.allows(policy.Update))
		})
	})
}
