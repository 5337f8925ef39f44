// Package rego runs the Rego of a Gatekeeper template.
//
// [Compile] makes a [Program] of a template, [Program.Bind] a [Query] for each of
// its constraints, and [Query.Violations] judges one [Review].
package rego

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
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
	reads       Reads
	fallback    string
	interpreter *interpreter
}

// Compile checks and compiles a template. Its error is always [Errors].
func Compile(source Source, options Options) (*Program, error) {
	compiler, err := check(source)
	if err != nil {
		return nil, err
	}
	return &Program{
		reads:       mentions(compiler),
		fallback:    "the interpreter was asked for",
		interpreter: newInterpreter(compiler, options.Probe),
	}, nil
}

// Reads returns what the program reads.
func (p *Program) Reads() Reads { return p.reads }

// Fallback says why the template runs on OPA's interpreter. It is empty if the
// template was compiled to Go closures, which are so fast that caching does not pay.
func (p *Program) Fallback() string { return p.fallback }

// Query is a program with one constraint's parameters. It is safe for concurrent use.
type Query struct {
	program    *Program
	parameters any
}

// Bind returns the query whose input.parameters is parameters. Nil reads as {}.
func (p *Program) Bind(parameters any) *Query {
	if parameters == nil {
		parameters = doc.Object{}
	}
	return &Query{program: p, parameters: parameters}
}

// Input is what one evaluation may read. Nothing in it is changed or kept.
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
	responses, err := q.program.interpreter.evaluate(ctx, q.parameters, input)
	if err != nil {
		return nil, err
	}
	return violations(responses)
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
