package fast

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"
	lru "github.com/hashicorp/golang-lru/v2"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sanmon.dev/sanmon/internal/policy"
)

// Library is the functions and types of an environment.
type Library struct {
	adapter  types.Adapter
	provider types.Provider
	bindings map[string]*functions.Overload
	patterns *lru.Cache[string, *regexp.Regexp]
	parts    *lru.Cache[digest, any]
	// metered says that cel-go would fold constants and count cost as kube-apiserver has it do.
	metered bool
}

// NewLibrary prepares to compile for env, whose type adapter must be an [Adapter].
// If metered it has the program options of kube-apiserver, and otherwise none.
func NewLibrary(env *celgo.Env, metered bool) (*Library, error) {
	patterns, err := lru.New[string, *regexp.Regexp](cachedPatterns)
	if err != nil {
		return nil, err
	}
	parts, err := lru.New[digest, any](keptParts)
	if err != nil {
		return nil, err
	}
	l := &Library{
		adapter: env.CELTypeAdapter(), provider: env.CELTypeProvider(),
		bindings: map[string]*functions.Overload{}, patterns: patterns, parts: parts, metered: metered,
	}
	for name, function := range env.Functions() {
		bindings, err := function.Bindings()
		if err != nil {
			return nil, fmt.Errorf("function %s: %w", name, err)
		}
		for _, binding := range bindings {
			l.bindings[binding.Operator] = binding
		}
	}
	return l, nil
}

// Names finds the nodes that read an expression's free variables. Its methods return nil for what they lack.
type Names interface {
	// Global reads a variable.
	Global(name string) Node
	// Field reads a field that the variable always has, without the variable as a whole.
	Field(name, field string) Node
	// Layout describes the nodes returned so far. Other expressions may be given those nodes in
	// place of their own, if they name the same things and have the same layout.
	Layout() string
}

// Compile returns the program of an expression, or nil if it has a part that only cel-go
// evaluates. That includes every expression of which cel-go can make no program.
// Expressions that mean the same usually get the same program.
func (l *Library) Compile(checked *ast.AST, names Names, probe policy.Probe) *Program {
	c := &compiler{Library: l, checked: checked, names: names, probe: probe, digests: map[ast.Expr]digest{}}
	program := &Program{limit: abandoned - 1}
	if root := checked.Expr(); isCall(root, operators.Add) {
		sum := c.sum(root)
		program.root, program.costing = sum.node(true), sum.node(false)
	} else {
		program.root = c.value(root)
		program.costing = program.root
	}
	if c.unsupported {
		return nil
	}
	if program.locals = c.depth; l.metered {
		program.limit = celconfig.PerCallLimit
	}
	return share(c, checked.Expr(), program)
}

type compiler struct {
	*Library
	checked *ast.AST
	names   Names
	probe   policy.Probe
	digests map[ast.Expr]digest
	// locals are the comprehension variables in scope. The index of each is its slot.
	locals      []local
	depth       int
	unsupported bool
}

type local struct {
	name string
	// initial computes the value on first use. It is set for a variable of cel.bind.
	initial Node
}

func (c *compiler) refuse() Node {
	c.unsupported = true
	return nil
}

func (c *compiler) value(e ast.Expr) Node {
	if c.checked.GetType(e.ID()).Kind() == types.BoolKind {
		return c.probed(e, c.plainValue(e))
	}
	return c.plainValue(e)
}

func (c *compiler) plainValue(e ast.Expr) Node { return share(c, e, c.newValue(e)) }

func (c *compiler) newValue(e ast.Expr) Node {
	if value, ok := c.constant(e); ok {
		return func(*Machine) any { return value }
	}
	if test := c.test(e); test != nil {
		return func(m *Machine) any { return test(m).value() }
	}
	if isPath(e) {
		return c.path(e).node()
	}
	switch e.Kind() {
	case ast.CallKind:
		return c.call(e)
	case ast.ListKind:
		return c.list(e.AsList())
	case ast.MapKind:
		return c.mapping(e.AsMap())
	case ast.StructKind:
		return c.structure(e.AsStruct())
	case ast.ComprehensionKind:
		return c.comprehension(e.AsComprehension())
	default:
		return c.refuse()
	}
}

// condition compiles an expression whose value must be a boolean.
func (c *compiler) condition(e ast.Expr) condition { return share(c, e, c.newCondition(e)) }

func (c *compiler) newCondition(e ast.Expr) condition {
	if c.probe == nil && !c.isConstant(e) {
		if test := c.test(e); test != nil {
			return test
		}
	}
	node := c.probed(e, c.plainValue(e))
	return func(m *Machine) truth { return m.truth(node(m)) }
}

// test compiles the expressions that give nothing but a boolean or a failure, and returns nil for others.
func (c *compiler) test(e ast.Expr) condition {
	switch e.Kind() {
	case ast.SelectKind:
		if e.AsSelect().IsTestOnly() {
			return c.has(e)
		}
	case ast.ComprehensionKind:
		return c.quantifier(e.AsComprehension())
	case ast.CallKind:
		args := e.AsCall().Args()
		switch e.AsCall().FunctionName() {
		case operators.LogicalAnd:
			return c.junction(e, no)
		case operators.LogicalOr:
			return c.junction(e, yes)
		case operators.LogicalNot:
			return c.not(args[0])
		case operators.Equals:
			return c.equality(args[0], args[1], true)
		case operators.NotEquals:
			return c.equality(args[0], args[1], false)
		case operators.In:
			return c.in(e)
		}
	}
	return nil
}

// probed tells the probe, if there is one, of each boolean that node gives.
func (c *compiler) probed(e ast.Expr, node Node) Node {
	if c.probe == nil || c.unsupported || c.isConstant(e) {
		return node
	}
	text, err := parser.Unparse(e, c.checked.SourceInfo(), parser.WrapOnOperators())
	if err != nil {
		// What a macro added has no text, and is no condition of the author's.
		return node
	}
	decided := c.probe(text)
	return func(m *Machine) any {
		value := node(m)
		if held, ok := value.(bool); ok && !m.Stopped() {
			decided(held)
		}
		return value
	}
}

func (c *compiler) values(exprs []ast.Expr) []Node {
	nodes := make([]Node, len(exprs))
	for i, e := range exprs {
		nodes[i] = c.value(e)
	}
	return nodes
}

// declare brings a local variable into scope, and returns its slot.
func (c *compiler) declare(variable local) int {
	c.locals = append(c.locals, variable)
	c.depth = max(c.depth, len(c.locals))
	return len(c.locals) - 1
}

// slot returns the slot of a local variable, or -1.
func (c *compiler) slot(name string) int {
	for slot, variable := range slices.Backward(c.locals) {
		if variable.name == name {
			return slot
		}
	}
	return -1
}

// name returns the variable that e is as a whole, if any. The checker has made
// an identifier of a qualified name, and marked with a dot one that a local hides.
func (c *compiler) name(e ast.Expr) (name string, slot int, ok bool) {
	if e.Kind() != ast.IdentKind {
		return "", -1, false
	}
	return strings.TrimPrefix(e.AsIdent(), "."), c.slot(e.AsIdent()), true
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}

func arguments(call ast.CallExpr) []ast.Expr {
	if call.IsMemberFunction() {
		return append([]ast.Expr{call.Target()}, call.Args()...)
	}
	return call.Args()
}
