package cel

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Compiler compiles the expressions of one policy. It remembers the policy's
// variables and what its expressions read. Programs do not keep it alive.
type Compiler struct {
	environment *Environment
	*compilation
}

// compilation is what the compilers of one policy share.
type compilation struct {
	probe    policy.Probe
	scope    scope
	mentions map[string]bool
}

// NewCompiler returns a compiler with no variables. The probe may be nil.
func NewCompiler(environment *Environment, probe policy.Probe) *Compiler {
	return &Compiler{environment: environment, compilation: &compilation{probe: probe, mentions: map[string]bool{}}}
}

// In returns a compiler for another environment that shares c's variables and reads.
func (c *Compiler) In(environment *Environment) *Compiler {
	return &Compiler{environment: environment, compilation: c.compilation}
}

// Variable declares variables.name for the expressions compiled after it. It is
// evaluated when first used. If it does not compile, it is still declared, and using it is an error.
func (c *Compiler) Variable(name, expression string) error {
	program, err := c.compile(expression, nil)
	declared := program.output
	if c.environment.kubernetes {
		declared = kubernetesVariableType(declared)
	}
	c.scope = append(c.scope, &variable{name: name, index: len(c.scope), declared: declared, program: program})
	return err
}

// Compile returns the program of an expression, which must have exactly one of the wanted
// types if any are given. With an error it returns a program that fails with that error,
// for the engines that load such a policy.
func (c *Compiler) Compile(expression string, wanted ...*celgo.Type) (*Program, error) {
	return c.compile(expression, wanted)
}

// Fields returns the parts of object and oldObject that the programs compiled so far can read.
func (c *Compiler) Fields() *doc.Selection { return nil }

// Mentions reports whether an expression compiled so far refers to one of the
// variables or functions, named as they were declared.
func (c *Compiler) Mentions(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.mentions[name] })
}

func (c *Compiler) compile(expression string, wanted []*celgo.Type) (*Program, error) {
	program := &Program{source: expression, scope: c.scope, output: types.DynType}
	if program.env, program.fault = c.environment.built(); program.fault != nil {
		return program, program.fault
	}
	checked, err := program.check()
	if err == nil {
		err = checkOutput(checked.GetType(checked.Expr().ID()), wanted)
	}
	if err != nil {
		program.fault = err
		return program, err
	}
	program.output = checked.GetType(checked.Expr().ID())
	program.reference = sync.OnceValues(program.plan)
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.IdentKind:
			c.mentions[e.AsIdent()] = true
		case ast.CallKind:
			c.mentions[e.AsCall().FunctionName()] = true
		}
	}))
	return program, nil
}

func checkOutput(output *types.Type, wanted []*types.Type) error {
	switch {
	case len(wanted) == 0, slices.ContainsFunc(wanted, func(t *types.Type) bool { return output.IsExactType(t) || t == types.AnyType }):
		return nil
	case len(wanted) == 1:
		return fmt.Errorf("must evaluate to %v but got %v", wanted[0], output)
	default:
		return fmt.Errorf("must evaluate to one of %v but got %v", wanted, output)
	}
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	source string
	env    *builtEnvironment
	scope  scope
	output *types.Type
	// fault is why the expression did not compile.
	fault     error
	reference func() (celgo.Program, error)
}

// Source returns the text of the expression.
func (p *Program) Source() string { return p.source }

// Type returns the type that the checker found for the expression.
func (p *Program) Type() *celgo.Type { return p.output }

func (p *Program) check() (*ast.AST, error) {
	tree, issues := p.env.env.Parse(p.source)
	if issues.Err() == nil {
		p.env.variables.with(p.scope, func() { tree, issues = p.env.env.Check(tree) })
	}
	if issues.Err() != nil {
		return nil, errors.New("compilation failed: " + issues.String())
	}
	return tree.NativeRep(), nil
}

// plan builds cel-go's program. It parses again, because few programs ever need
// this and a syntax tree is many times the size of its text.
func (p *Program) plan() (celgo.Program, error) {
	checked, err := p.check()
	if err != nil {
		return nil, err
	}
	var program celgo.Program
	p.env.variables.with(p.scope, func() {
		program, err = p.env.env.PlanProgram(checked, celgo.InterruptCheckFrequency(celconfig.CheckFrequency))
	})
	if err != nil {
		return nil, fmt.Errorf("program instantiation failed: %w", err)
	}
	return program, nil
}
