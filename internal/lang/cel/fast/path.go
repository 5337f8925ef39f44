package fast

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/doc"
)

// path is a chain of selections and indexes, such as a.b.?c[0]. From its first optional
// step on, or from the start if it begins at an optional, what is missing is none.
type path struct {
	// start is nil if the path starts at the local variable in slot.
	start Node
	slot  int
	steps []step
	cost  uint64
	// nested says that start is a field, so that an optional there is not looked into.
	nested  bool
	library *Library
}

type step struct {
	field string
	// index is set unless the key is the constant string field.
	index    Node
	optional bool
}

// presence is how a walk along a path ended.
type presence uint8

const (
	// plain gives a value or a failure.
	plain presence = iota
	// present gives the content of an optional.
	present
	absent
)

func isPath(e ast.Expr) bool {
	return e.Kind() == ast.IdentKind || e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly() ||
		isCall(e, operators.Index) || isCall(e, operators.OptIndex) || isCall(e, operators.OptSelect)
}

// path compiles any expression as a path, which may have no steps.
func (c *compiler) path(e ast.Expr) *path {
	switch {
	case c.isConstant(e), !isPath(e):
		return c.pathFrom(e)
	case e.Kind() == ast.IdentKind:
		return c.variable(e)
	case e.Kind() == ast.SelectKind:
		return c.selection(e.AsSelect())
	}
	args := e.AsCall().Args()
	next := step{optional: !isCall(e, operators.Index)}
	key, constant := c.constant(args[1])
	switch key := key.(type) {
	case string:
		next.field = key
	case int64, float64, bool, types.Uint:
		next.index = c.value(args[1])
	default:
		if next.index = c.operand(args[1]); constant {
			c.refuse()
		}
	}
	return c.path(args[0]).then(next)
}

func (p *path) then(next step) *path {
	p.steps = append(p.steps, next)
	p.cost++
	return p
}

func (c *compiler) selection(selection ast.SelectExpr) *path {
	if field := c.field(selection); field != nil {
		return &path{start: field, cost: 2, nested: true, library: c.Library}
	}
	return c.path(selection.Operand()).then(step{field: selection.FieldName()})
}

// field returns the node that the host has for a field of a global, or nil.
func (c *compiler) field(selection ast.SelectExpr) Node {
	name, slot, ok := c.name(selection.Operand())
	if !ok || slot >= 0 {
		return nil
	}
	return c.names.Field(name, selection.FieldName())
}

func (c *compiler) variable(e ast.Expr) *path {
	name, slot, _ := c.name(e)
	p := &path{slot: slot, cost: 1, library: c.Library}
	if slot < 0 {
		if p.start = c.names.Global(name); p.start == nil {
			c.refuse()
		}
	} else if initial := c.locals[slot].initial; initial != nil {
		p.start = initial
	}
	return p
}

func (c *compiler) pathFrom(e ast.Expr) *path {
	p := &path{start: c.operand(e), cost: 1, library: c.Library}
	if isCall(e, operators.Conditional) {
		// cel-go appends the steps to each branch, which may or may not look into an optional.
		choice := p.start
		p.start = func(m *Machine) any {
			switch value := choice(m).(type) {
			case some, none:
				return m.giveUp()
			default:
				return value
			}
		}
	}
	return p
}

// operand compiles an expression that cel-go resolves rather than evaluates: the start
// of a path, an index or a branch. There, has() through an optional gives no boolean.
func (c *compiler) operand(e ast.Expr) Node {
	if e.Kind() != ast.SelectKind || !e.AsSelect().IsTestOnly() {
		return c.value(e)
	}
	test := c.presenceTest(e.AsSelect(), true)
	return c.probed(e, func(m *Machine) any { return test(m).value() })
}

func (p *path) node() Node {
	if start, slot, cost := p.start, p.slot, p.cost; len(p.steps) == 0 {
		if start == nil {
			return func(m *Machine) any {
				m.cost += cost
				return m.locals[m.frame+slot]
			}
		}
		return func(m *Machine) any {
			m.cost += cost
			return start(m)
		}
	}
	return func(m *Machine) any {
		value, presence := p.walk(m)
		switch presence {
		case present:
			return some{value}
		case absent:
			return none{}
		default:
			return value
		}
	}
}

func (p *path) walk(m *Machine) (value any, state presence) {
	m.cost += p.cost
	if p.start == nil {
		value = m.locals[m.frame+p.slot]
	} else {
		value = p.start(m)
	}
	if _, isObject := value.(doc.Object); !isObject && !p.nested {
		switch optional := value.(type) {
		case none:
			return nil, absent
		case some:
			value, state = optional.value, present
		}
	}
	for i := range p.steps {
		next := &p.steps[i]
		if next.optional {
			state = present
		}
		var found bool
		if object, ok := value.(doc.Object); ok && next.index == nil {
			value, found = object[next.field]
		} else if value, found = p.library.lookUp(m, value, next); isFailure(value) {
			return value, plain
		}
		if !found {
			if state == present {
				return nil, absent
			}
			return Failure{}, plain
		}
	}
	return value, state
}

// lookUp takes a step that is not the plain field of an object. A failure comes as the value.
func (l *Library) lookUp(m *Machine, container any, next *step) (any, bool) {
	if isFailure(container) {
		return container, false
	}
	var key any
	name, isName := next.field, true
	if next.index != nil {
		key = next.index(m)
		switch key.(type) {
		case string, int64:
		case Failure:
			return key, false
		default:
			return m.giveUp(), false
		}
		name, isName = key.(string)
	}
	switch container := container.(type) {
	case doc.Object:
		if !isName {
			return nil, false
		}
		value, found := container[name]
		return value, found
	case []any:
		i, ok := key.(int64)
		if !ok {
			return Failure{}, false
		}
		if i < 0 || i >= int64(len(container)) {
			return nil, false
		}
		return container[i], true
	}
	if isNative(container) {
		return nil, false
	}
	if isName {
		key = name
	}
	return l.lookUpForeign(m, container, key)
}

// lookUpForeign looks into a map that a library returned.
func (l *Library) lookUpForeign(m *Machine, container, key any) (result any, found bool) {
	defer m.giveUpOnPanic(&result)
	mapping, ok := container.(traits.Mapper)
	if !ok {
		return m.giveUp(), false
	}
	value, found := mapping.Find(l.adapter.NativeToValue(key))
	if !found && !types.IsError(value) {
		return nil, false
	}
	return Import(value), found
}

func (c *compiler) has(e ast.Expr) condition { return c.presenceTest(e.AsSelect(), false) }

func (c *compiler) presenceTest(selection ast.SelectExpr, plainOnly bool) condition {
	if field := c.field(selection); field != nil {
		return func(m *Machine) truth {
			if m.cost++; isFailure(field(m)) {
				return failed
			}
			return yes
		}
	}
	p, last := c.path(selection.Operand()), &step{field: selection.FieldName()}
	return func(m *Machine) truth {
		container, state := p.walk(m)
		if state != plain && plainOnly {
			m.giveUp()
		}
		if object, ok := container.(doc.Object); ok {
			_, found := object[last.field]
			return truthOf(found)
		}
		value, found := p.library.lookUp(m, container, last)
		if isFailure(value) {
			return failed
		}
		return truthOf(found)
	}
}
