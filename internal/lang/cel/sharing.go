package cel

import (
	"reflect"
	"unsafe"

	"sanmon.dev/sanmon/internal/doc"
)

// Many expressions need not be computed each time. A variable that reads only the parameters is
// the same for every request, and policies from one library repeat the same expressions over the
// object (see [history]). An activation remembers both kinds between its uses.
//
// That is sound because documents never change, so that the same map is the same
// value, and because a remembered address keeps its map from being collected.

// memory is what an activation keeps when it is released.
type memory struct {
	ofParams  map[paramsKey]remembered
	history   history
	namespace trimmedNamespace
}

const (
	// unshareable is the cost from which on a variable of the parameters is not remembered. It keeps
	// the estimates, which count a variable again for each that uses it, from nearing a budget.
	unshareable = 10_000
	// keptOfParams bounds memory.ofParams, which starts afresh when it is full.
	keptOfParams = 4096
)

type paramsKey struct {
	variable *variable
	// params is nil for null.
	params unsafe.Pointer
}

type remembered struct {
	value any
	// cost is an upper bound that includes the variables which it used.
	cost uint64
}

// readsOnlyParams reports whether a program depends on nothing else, even through its variables.
func (p *Program) readsOnlyParams() bool {
	for _, used := range p.uses {
		if !used.ofParams {
			return false
		}
	}
	return p.fast != nil && p.inputs&^onParams == 0
}

// keyOf returns the key under which v is remembered for some parameters, if it can be.
func keyOf(v *variable, params any) (paramsKey, bool) {
	if !v.ofParams {
		return paramsKey{}, false
	}
	of, ok := identify(params)
	if !ok || of.address == nil && !of.isNull {
		return paramsKey{}, false
	}
	return paramsKey{v, of.address}, true
}

func (m *memory) recall(key paramsKey) (earlier remembered, found bool) {
	if key.variable != nil {
		earlier, found = m.ofParams[key]
	}
	return earlier, found
}

func (m *memory) remember(key paramsKey, value remembered) {
	if m.ofParams == nil || len(m.ofParams) == keptOfParams {
		m.ofParams = map[paramsKey]remembered{}
	}
	m.ofParams[key] = value
}

// identity tells objects and null apart without looking into them. A nil map is not null.
type identity struct {
	address unsafe.Pointer
	isNull  bool
}

// identify fails for a value that is neither an object nor null.
func identify(value any) (identity, bool) {
	if _, ok := value.(doc.Object); ok {
		return identity{address: reflect.ValueOf(value).UnsafePointer()}, true
	}
	return identity{isNull: true}, value == nil
}
