package cel

import (
	"crypto/sha256"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"unique"
	"unsafe"

	"github.com/google/cel-go/common/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/policy"
)

// Many variables need not be computed each time. One that reads only the parameters
// is the same for every request, and policies from one library repeat the same
// variables over the object. An activation remembers both kinds between its uses.
//
// That is sound because documents never change, so that the same map is the same
// value, and because a remembered address keeps its map from being collected.

// inputs is the set of things that a variable depends on.
type inputs uint8

const (
	// onObjects is object, oldObject and request.operation.
	onObjects inputs = 1 << iota
	onParams
	onOthers
)

// unshareable is the cost from which on a variable is not remembered. It keeps the
// estimates, which count a variable again for each that uses it, from nearing a budget.
const unshareable = 10_000

// definition is equal for variables that mean the same, in whichever policy.
type definition struct {
	env    *builtEnvironment
	digest [sha256.Size]byte
}

// sharing says whether and under which key a variable is remembered.
type sharing struct {
	inputs     inputs
	definition unique.Handle[definition]
	hash       uint64
	uses       []*variable
}

func newSharing(program *Program, tree ast.Expr) sharing {
	var s sharing
	// A name that a comprehension hides counts all the same, which only errs towards onOthers.
	locals, explained := map[string]bool{}, map[int64]bool{}
	ast.PreOrderVisit(tree, ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			loop := e.AsComprehension()
			locals[loop.IterVar()], locals[loop.IterVar2()], locals[loop.AccuVar()] = true, true, true
		case ast.SelectKind:
			explained[e.AsSelect().Operand().ID()] = s.addField(program, e.AsSelect())
		case ast.IdentKind:
			if !explained[e.ID()] {
				s.addName(program.env, e.AsIdent(), locals[e.AsIdent()])
			}
		case ast.CallKind:
			if !isPure(e.AsCall().FunctionName()) {
				s.inputs |= onOthers
			}
		}
	}))
	text := []byte(program.source)
	for _, used := range s.uses {
		digest := used.sharing.definition.Value().digest
		text = append(append(text, 0), digest[:]...)
	}
	digest := sha256.Sum256(text)
	s.definition, s.hash = unique.Make(definition{program.env, digest}), binary.LittleEndian.Uint64(digest[:])
	return s
}

func (s *sharing) addField(program *Program, selection ast.SelectExpr) bool {
	name, field := selection.Operand().AsIdent(), selection.FieldName()
	if _, custom := program.env.globals[name]; custom {
		return false
	}
	if name == requestName && field == "operation" {
		s.inputs |= onObjects
		return true
	}
	used := program.scope.find(field)
	if name != variablesName || used == nil || used.sharing.inputs&onOthers != 0 || used.program.env != program.env {
		return false
	}
	if s.inputs |= used.sharing.inputs; !slices.Contains(s.uses, used) {
		s.uses = append(s.uses, used)
	}
	return true
}

func (s *sharing) addName(env *builtEnvironment, name string, maybeLocal bool) {
	switch _, custom := env.globals[name]; {
	case custom:
		s.inputs |= onOthers
	case name == objectName, name == oldObjectName:
		s.inputs |= onObjects
	case name == paramsName:
		s.inputs |= onParams
	case !maybeLocal, name == variablesName, env.reader(name) != nil:
		s.inputs |= onOthers
	}
}

// isPure reports whether a function is known to depend on its arguments alone.
func isPure(function string) bool {
	switch function {
	case "size", "string", "int", "double", "dyn", "startsWith", "endsWith", "contains", "matches", "replace", "split", "join",
		"lowerAscii", "upperAscii", "trim", "substring", "hasValue", "value", "or", "orValue", fast.LenientOrValue:
		return true
	}
	isOperator := !strings.ContainsFunc(function, func(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' })
	return isOperator || strings.HasPrefix(function, "@")
}

// memory is two tables in which a newer value simply takes an older one's place.
type memory struct {
	ofParams [512]remembered
	// ofObjects is about one subject, so that it keeps no more than that alive.
	ofObjects [64]remembered
	subject   subject
	namespace trimmedNamespace
}

type subject struct {
	object, oldObject identity
	operation         policy.Operation
}

type remembered struct {
	definition unique.Handle[definition]
	params     identity
	value      any
	// cost is an upper bound that includes the variables which it used.
	cost uint64
}

// place returns where a variable is remembered for an input, and the entry that is
// there if it was, without value and cost. The place is nil if it cannot be.
func (m *memory) place(s *sharing, in *Input) (*remembered, remembered) {
	key := remembered{definition: s.definition}
	switch s.inputs {
	case 0:
		return &m.ofParams[s.hash%uint64(len(m.ofParams))], key
	case onParams:
		var ok bool
		if key.params, ok = identify(in.Params); ok {
			const spread = 0x9e3779b97f4a7c15
			return &m.ofParams[(s.hash+uint64(uintptr(key.params.address))*spread>>32)%uint64(len(m.ofParams))], key
		}
	case onObjects:
		object, ok := identify(in.Object)
		oldObject, alike := identify(in.OldObject)
		if ok && alike && in.Request != nil {
			if current := (subject{object, oldObject, in.Request.Operation}); current != m.subject {
				m.subject, m.ofObjects = current, [len(m.ofObjects)]remembered{}
			}
			return &m.ofObjects[s.hash%uint64(len(m.ofObjects))], key
		}
	}
	return nil, key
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
