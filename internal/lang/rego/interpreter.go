package rego

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/machine"
	"sanmon.dev/sanmon/internal/lang/rego/plan"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// interpreter is a template prepared for OPA's own evaluator.
type interpreter struct {
	compiler *ast.Compiler
	query    ast.Body
	// tracer is nil without a probe.
	tracer topdown.QueryTracer
	// unindexed has the tracer hear also of the rules that OPA's index would pass over.
	unindexed bool
	// limited stand in for the built-ins that can make large values.
	limited map[string]*topdown.Builtin
}

const answer = "responses"

// newInterpreter rewrites the compiler's rules, which nothing else may use afterwards.
func newInterpreter(compiler *ast.Compiler, conditions plan.Probe) *interpreter {
	i := &interpreter{compiler: compiler, query: ast.NewBody(ast.Equality.Expr(ast.NewTerm(responsesRef()), ast.VarTerm(answer)))}
	if conditions != nil {
		i.tracer = newTracer(compiler, conditions)
	}
	measureCollections(compiler)
	i.limited = limitCalls(compiler)
	return i
}

func (i *interpreter) responses(ctx context.Context, review, parameters *ast.Term, input machine.Input) (responses []any, err error) {
	data := doc.Object{}
	if input.Inventory != nil {
		data["inventory"] = input.Inventory
	}
	// Such a store only points at the inventory, and OPA converts no more than it reads.
	store := inmem.NewFromObjectWithOpts(data, inmem.OptRoundTripOnWrite(false))
	builtins := maps.Clone(i.limited)
	builtins[builtin.ExternalData], builtins[measureLiteral], builtins[measureMember] = externalData(input.ExternalData), literalLimit(), memberLimit()
	query := topdown.NewQuery(i.query).WithCompiler(i.compiler).WithStore(store).
		WithCancel(builtin.Cancellation(ctx)).WithTime(input.Now()).WithBuiltins(builtins).
		WithInput(ast.ObjectTerm(ast.Item(ast.StringTerm("review"), review), ast.Item(ast.StringTerm("parameters"), parameters)))
	if i.tracer != nil {
		query = query.WithQueryTracer(i.tracer).WithIndexing(!i.unindexed)
	}
	err = storage.Txn(ctx, store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		return query.WithTransaction(txn).Iter(ctx, func(result topdown.QueryResult) error {
			responses, _ = value.Export(value.FromAST(result[answer])).([]any)
			return nil
		})
	})
	// A built-in that was cut short only counts as undefined, so a late answer is no answer.
	return responses, cmp.Or(ctx.Err(), inGatekeepersWords(err))
}

// inGatekeepersWords words a conflict as does the OPA in Gatekeeper, whose users match on the text.
func inGatekeepersWords(err error) error {
	conflict, ok := errors.AsType[*topdown.Error](err)
	if !ok || conflict.Code != topdown.ConflictErr {
		return err
	}
	reworded := topdown.Error{Code: conflict.Code, Location: conflict.Location, Message: conflict.Message}
	if strings.HasPrefix(conflict.Message, "function ") {
		reworded.Message = "functions must not produce multiple outputs for same inputs"
	} else if strings.HasPrefix(conflict.Message, "rule ") {
		reworded.Message = "complete rules must not produce multiple outputs"
	}
	return &reworded
}

func externalData(ask func(request any) (any, bool)) *topdown.Builtin {
	return &topdown.Builtin{
		Decl: builtin.Declaration(builtin.ExternalData),
		Func: func(_ topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
			if reply, ok := ask(value.Export(value.FromAST(operands[0]))); ok {
				return yield(value.ToAST(reply))
			}
			return nil
		},
	}
}
