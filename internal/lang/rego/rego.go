// Package rego runs the Rego of a Gatekeeper template.
//
// [Compile] makes a [Program] of a template, [Program.Bind] a [Query] for each of
// its constraints, and [Query.Violations] judges one [Review].
package rego

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/machine"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
	"sanmon.dev/sanmon/internal/policy"
)

// Source is the Rego of one template.
type Source struct {
	// Module defines violation. Its package name does not matter.
	Module string
	// Libs are modules whose packages lie below data.lib.
	Libs []string
	// V1 selects Rego v1 for all modules, in place of v0.
	V1 bool
}

// Options are the settings of one compilation.
type Options struct {
	// Probe, if set, is told of each expression in a rule's body.
	Probe policy.Probe
	// Interpret leaves the template to OPA, which is the reference.
	Interpret bool
}

// Reads is what a program's answer can depend on, besides its parameters.
type Reads struct {
	// Review is the part of input.review that is read: look at its fields "object",
	// "oldObject", "namespaceObject" and "uid". Nil means all.
	Review *doc.Selection
	// Inventory is set if data.inventory is read.
	Inventory bool
	// Kinds are those looked up in the inventory under a constant name. The group
	// is empty where the text does not tell it.
	Kinds []schema.GroupKind
	// ExternalData is set if external_data is called.
	ExternalData bool
	// Deterministic is set if neither the clock, randomness nor external data is used.
	Deterministic bool
}

// Program is a compiled template. It is safe for concurrent use.
type Program struct {
	reads    Reads
	fallback string
	// compiled is nil if there is a reason to fall back.
	compiled *machine.Program
	// interpreter is made on demand for a compiled program, which needs it only for errors.
	interpreter func() (*interpreter, error)
	// clauses is nil unless the program is traced.
	clauses *clauses
}

// Compile checks and compiles a template. Its error is always [Errors].
func Compile(source Source, options Options) (*Program, error) {
	compiler, err := check(source)
	if err != nil {
		return nil, err
	}
	program := &Program{reads: mentions(compiler)}
	conditions := newConditions(options.Probe)
	planned, err := plan.New(compiler, responsesRef(), conditions)
	if options.Interpret {
		err = errors.New("the interpreter was asked for")
	}
	if err != nil {
		prepared := newInterpreter(compiler, conditions)
		program.fallback, program.interpreter = err.Error(), func() (*interpreter, error) { return prepared, nil }
		return program, nil
	}
	program.reads.Review = planned.ReviewFields()
	// A probe must hear of every condition in every evaluation, so nothing is kept between them.
	program.compiled = machine.Compile(planned, options.Probe == nil)
	program.interpreter = sync.OnceValues(func() (*interpreter, error) {
		again, err := check(source)
		if err != nil {
			return nil, err
		}
		return newInterpreter(again, nil), nil
	})
	return program, nil
}

// Reads returns what the program reads.
func (p *Program) Reads() Reads { return p.reads }

// Fallback says why the template runs on OPA's interpreter. It is empty if the
// template was compiled to Go closures, which are so fast that caching does not pay.
func (p *Program) Fallback() string { return p.fallback }

// Query is a program with one constraint's parameters. It is safe for concurrent use.
type Query struct {
	program    *Program
	compiled   *machine.Query
	parameters func() *ast.Term
}

// Bind returns the query whose input.parameters is parameters. Nil reads as {}.
func (p *Program) Bind(parameters any) *Query {
	if parameters == nil {
		parameters = doc.Object{}
	}
	parameters = value.KeepIntegers(parameters)
	query := &Query{program: p, parameters: sync.OnceValue(func() *ast.Term { return value.ToAST(parameters) })}
	if p.compiled != nil {
		query.compiled = p.compiled.Bind(parameters)
	}
	return query
}

// Input is what one evaluation may read. Nothing in it is changed, and the review must never change.
type Input struct {
	Review *Review
	// Inventory is data.inventory, which is undefined if this is nil. Only a
	// program with [Reads.Inventory] needs it.
	Inventory doc.Object
	// ExternalData answers the external_data built-in: it takes the argument and returns
	// the result, as trees. An error, or no function, makes the call undefined.
	// It is asked once in an evaluation for each distinct argument.
	ExternalData func(ctx context.Context, request any) (any, error)
	// Now is the clock of time.now_ns. Nil means the system's.
	Now func() time.Time
}

// Violation is a member of the violation set.
type Violation struct {
	Message string
	// Details is a tree, in which sets have become lists. It is {} by default.
	Details any
}

// Violations evaluates the violation set as Gatekeeper does: members without a msg
// vanish, those with the same msg and details collapse, and the rest are ordered by
// details, then msg. An error has OPA's text; once ctx has ended it wraps ctx.Err().
func (q *Query) Violations(ctx context.Context, input Input) ([]Violation, error) {
	responses, err := q.responses(ctx, input)
	if err != nil {
		return nil, err
	}
	return violations(responses)
}

func (q *Query) responses(ctx context.Context, input Input) ([]any, error) {
	prepared := machine.Input{Review: input.Review.tree, Inventory: input.Inventory, Now: input.Now}
	if prepared.Now == nil {
		prepared.Now = time.Now
	}
	if q.program.reads.ExternalData {
		prepared.ExternalData = askOnce(ctx, input.ExternalData)
	}
	if q.program.clauses != nil {
		defer q.retrace(ctx, input.Review, prepared)
	}
	if q.compiled != nil {
		if responses, err := q.compiled.Members(ctx, prepared); !errors.Is(err, machine.ErrUndecided) {
			return responses, err
		}
	}
	interpreter, err := q.program.interpreter()
	if err != nil {
		return nil, err
	}
	return interpreter.responses(ctx, input.Review.converted(), q.parameters(), prepared)
}

// askOnce remembers the provider's answers, also for the interpreter if that takes over.
func askOnce(ctx context.Context, ask func(context.Context, any) (any, error)) func(any) (any, bool) {
	type answer struct {
		reply any
		err   error
	}
	answers := map[doc.Digest]answer{}
	return func(request any) (any, bool) {
		if ask == nil {
			return nil, false
		}
		key := doc.Hash(request)
		known, ok := answers[key]
		if !ok {
			known.reply, known.err = ask(ctx, request)
			answers[key] = known
		}
		return value.KeepIntegers(known.reply), known.err == nil
	}
}

func violations(responses []any) ([]Violation, error) {
	if len(responses) == 0 {
		return nil, nil
	}
	found := make([]Violation, len(responses))
	for i, response := range responses {
		message := doc.Get[any](response, "1")
		text, ok := message.(string)
		if !ok {
			return nil, fmt.Errorf("the msg of a violation is a %s, not a string: %v", doc.TypeName(message), message)
		}
		found[i] = Violation{Message: text, Details: doc.Get[any](response, "0")}
	}
	return found, nil
}
