package cel

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/mutation"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/lang/cel/reads"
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
	reads    *reads.Analysis
}

// NewCompiler returns a compiler with no variables. The probe may be nil.
func NewCompiler(environment *Environment, probe policy.Probe) *Compiler {
	return &Compiler{environment: environment, compilation: &compilation{probe: probe, mentions: map[string]bool{}, reads: reads.New()}}
}

// In returns a compiler for another environment that shares c's variables and reads.
func (c *Compiler) In(environment *Environment) *Compiler {
	return &Compiler{environment: environment, compilation: c.compilation}
}

// Variable declares variables.name for the expressions compiled after it. It is
// evaluated when first used. If it does not compile, it is still declared, and using it is an error.
func (c *Compiler) Variable(name, expression string) error {
	v := &variable{name: name, index: len(c.scope), program: Program{source: expression, isVariable: true}}
	tree, err := c.compile(&v.program, nil)
	v.declared, v.ofParams = v.program.output, v.program.readsOnlyParams()
	if c.environment.kubernetes {
		v.declared = kubernetesVariableType(v.declared)
	}
	if err == nil {
		c.reads.Variable(name, tree)
	}
	c.scope = append(c.scope, v)
	return err
}

// Compile returns the program of an expression, which must have exactly one of the wanted
// types if any are given. With an error it returns a program that fails with that error,
// for the engines that load such a policy.
func (c *Compiler) Compile(expression string, wanted ...*celgo.Type) (*Program, error) {
	program := &Program{source: expression}
	tree, err := c.compile(program, wanted)
	if err == nil {
		c.reads.Result(tree)
	}
	return program, err
}

// Fields returns the parts of object and oldObject that the programs compiled so far can read.
func (c *Compiler) Fields() *doc.Selection { return c.reads.Selection() }

// Mentions reports whether an expression compiled so far refers to one of the
// variables or functions, named as they were declared.
func (c *Compiler) Mentions(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return c.mentions[name] })
}

// compile completes a program from its source, and returns its syntax tree unless there is an error.
func (c *Compiler) compile(program *Program, wanted []*celgo.Type) (ast.Expr, error) {
	program.scope, program.output, program.uses = c.scope, types.DynType, program.fewUses[:0]
	checked, err := c.prepare(program, wanted)
	if err != nil {
		program.fault = err
		return nil, err
	}
	return checked.Expr(), nil
}

func (c *Compiler) prepare(program *Program, wanted []*celgo.Type) (checked *ast.AST, err error) {
	if program.env, err = c.environment.built(); err != nil {
		return nil, err
	}
	if checked, err = program.check(); err != nil {
		return nil, err
	}
	output := checked.GetType(checked.Expr().ID())
	if err := checkOutput(output, wanted); err != nil {
		return nil, err
	}
	program.output, program.reference = output, sync.OnceValues(program.plan)
	for _, name := range mentionedIn(checked) {
		c.mentions[name] = true
		program.effects = program.effects || slices.Contains(program.env.effects, name)
	}
	if buildsObject(checked) {
		program.scope.keepVerbatim()
	} else if !program.effects {
		program.fast = program.env.library.Compile(checked, fastNames{program}, c.probe)
		program.dependence = dependenceOf(program.env, checked.Expr())
	}
	if c.probe != nil {
		// A probe must hear of every evaluation.
		program.inputs |= onOthers
	}
	if program.fast == nil {
		_, err = program.reference()
	}
	return checked, err
}

// buildsObject reports whether an expression has an Object{…}. What that accepts as a field
// depends on how cel-go happens to represent the value, so all of it must come from cel-go.
func buildsObject(checked *ast.AST) (found bool) {
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		found = found || e.Kind() == ast.StructKind && strings.HasPrefix(e.AsStruct().TypeName(), mutation.ObjectTypeName)
	}))
	return found
}

// mentionedIn lists the variables and functions in an expression.
func mentionedIn(checked *ast.AST) (names []string) {
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.IdentKind:
			names = append(names, strings.TrimPrefix(e.AsIdent(), "."))
		case ast.CallKind:
			names = append(names, e.AsCall().FunctionName())
		}
		if selectsUser(e) {
			names = append(names, userInfo)
		}
	}))
	return names
}

func checkOutput(output *types.Type, wanted []*types.Type) error {
	switch {
	case len(wanted) == 0, slices.ContainsFunc(wanted, func(t *types.Type) bool { return output.IsExactType(t) }):
		return nil
	case len(wanted) == 1:
		return fmt.Errorf("must evaluate to %v but got %v", wanted[0], output)
	default:
		return fmt.Errorf("must evaluate to one of %v but got %v", wanted, output)
	}
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	// The fields that each evaluation reads lie together, as reaching them is much of its cost.

	// fast is nil if only cel-go evaluates the expression.
	fast *fast.Program
	env  *builtEnvironment
	// fault is why the expression did not compile.
	fault error
	// clauses is nil unless the program is traced.
	clauses    *clauses
	isVariable bool
	// effects says that the expression must not be evaluated twice.
	effects bool
	dependence
	// uses are the variables that fast reads, as it numbers them. They begin in fewUses.
	uses    []*variable
	fewUses [6]*variable

	source    string
	scope     scope
	output    *types.Type
	reference func() (celgo.Program, error)
}

// Source returns the text of the expression.
func (p *Program) Source() string { return p.source }

func (p *Program) check() (*ast.AST, error) {
	tree, issues := p.env.env.Parse(p.source)
	err := issues.Err()
	if err == nil {
		err = p.env.variables.with(p.scope, func() error {
			tree, issues = p.env.env.Check(tree)
			return issues.Err()
		})
	}
	if err != nil {
		return nil, fmt.Errorf("compilation failed: %w", err)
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
	program, err := p.planTree(checked)
	if err != nil {
		return nil, fmt.Errorf("program instantiation failed: %w", err)
	}
	return program, nil
}

// planTree builds cel-go's program for p's syntax tree, or for a part of it.
func (p *Program) planTree(checked *ast.AST) (program celgo.Program, err error) {
	err = p.env.variables.with(p.scope, func() (err error) {
		program, err = p.env.env.PlanProgram(checked, celgo.InterruptCheckFrequency(celconfig.CheckFrequency), celgo.CustomDecoratorV2(p.env.measureCalls))
		return err
	})
	return program, err
}
