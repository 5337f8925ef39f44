// Package jmespath runs Kyverno's dialect of JMESPath on document trees.
//
// An expression is parsed once and compiled to closures. It differs from the
// standard as Kyverno's does: a key that an object lacks is a [NotFoundError],
// which comparisons, function arguments, pipes, projections and logic read as null.
// int64 and float64 are both numbers, and computed whole numbers are int64.
package jmespath

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Lazy is an object whose fields are worked out when an expression names them.
// The root of an evaluation may be one, and so may a field of a Lazy; a value
// inside a plain tree may not. No result holds a Lazy. No operator absorbs an
// error of these methods.
type Lazy interface {
	// Field returns a tree or another Lazy, and whether the field exists.
	Field(name string) (value any, found bool, err error)
	// Object returns all fields as a plain tree, for an expression that takes the whole.
	Object() (doc.Object, error)
}

// Env is what an evaluation can use besides its root. A nil Env is an empty one.
type Env struct {
	// Context, if set, stops long loops when it ends.
	Context context.Context
	// Now defaults to the system's clock.
	Now func() time.Time
	// Resolver serves is_external_url, which fails for a name without it.
	Resolver Resolver
}

// Resolver finds the addresses of host names.
type Resolver interface {
	LookupHost(ctx context.Context, host string) ([]netip.Addr, error)
}

// NotFoundError says that an object lacks a key. It is returned as a pointer, unwrapped.
type NotFoundError struct {
	Key string
}

func (e *NotFoundError) Error() string { return `Unknown key "` + e.Key + `" in path` }

// IsNotFound reports whether err, as [Program.Eval] returned it, is a [NotFoundError].
func IsNotFound(err error) bool {
	_, ok := err.(*NotFoundError) //nolint:errorlint // A Lazy's wrapped failure must not count.
	return ok
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	source  string
	run     evaluator
	effects effects
}

// Compile parses and compiles an expression. As in Kyverno, an unknown function or
// a wrong number of arguments is an error only when the call is evaluated.
func Compile(source string) (*Program, error) { return CompileWithProbe(source, nil) }

// CompileWithProbe also registers each comparison, filter and operand of && and ||
// with probe, which may be nil.
func CompileWithProbe(source string, probe policy.Probe) (*Program, error) {
	tree, err := Parse(source)
	if err != nil {
		return nil, err
	}
	c := compiler{probe: probe, unread: source}
	run := c.compile(tree)
	return &Program{source: source, run: run, effects: c.effects}, nil
}

// Tree renders the syntax tree of an expression.
func Tree(source string) (string, error) {
	tree, err := Parse(source)
	return tree.String(), err
}

// Parse returns the syntax tree of an expression.
func Parse(source string) (tree syntax.ASTNode, err error) {
	if err := checkComplexity(source); err != nil {
		return tree, err
	}
	// The parser runs past its tokens on some truncated expressions.
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("SyntaxError: Incomplete expression: %s", source)
		}
	}()
	return syntax.NewParser().Parse(source)
}

// Eval evaluates the expression on root: a tree, or a [Lazy]. The result may share
// memory with both root and the program, so it must not be changed.
func (p *Program) Eval(env *Env, root any) (any, error) {
	value, err := p.run(env, root)
	if stop, ok := err.(fatalError); ok { //nolint:errorlint // It is never wrapped.
		return nil, stop.error
	}
	return value, err
}

// String returns the expression's text.
func (p *Program) String() string { return p.source }

// Deterministic reports whether the result depends on the root alone: not on the
// clock, chance or the network.
func (p *Program) Deterministic() bool { return p.effects == 0 }

// UsesNetwork reports whether the expression may call [Env.Resolver].
func (p *Program) UsesNetwork() bool { return p.effects&usesNetwork != 0 }

type effects uint8

const (
	usesClock effects = 1 << iota
	usesChance
	usesNetwork
)

// fatalError carries a failure of the surroundings past the operators that swallow errors.
type fatalError struct{ error }

func isFatal(err error) bool {
	_, ok := err.(fatalError) //nolint:errorlint // It is never wrapped.
	return ok
}

func (e *Env) now() time.Time {
	if e == nil || e.Now == nil {
		return time.Now()
	}
	return e.Now()
}

func (e *Env) context() context.Context {
	if e == nil || e.Context == nil {
		return context.Background()
	}
	return e.Context
}

// interrupted is asked at each step of a loop. It looks at the context now and then, and at the first step, for short loops in one another.
func (e *Env) interrupted(step int) error {
	if step%256 != 0 {
		return nil
	}
	if err := e.context().Err(); err != nil {
		return fatalError{err}
	}
	return nil
}
