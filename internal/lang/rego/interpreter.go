package rego

import (
	"context"
	"encoding/json"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

type interpreter struct {
	compiler *ast.Compiler
	query    ast.Body
}

func newInterpreter(compiler *ast.Compiler, _ policy.Probe) *interpreter {
	return &interpreter{compiler: compiler, query: ast.NewBody(ast.Equality.Expr(ast.NewTerm(responsesRef()), ast.VarTerm("responses")))}
}

func tree(term *ast.Term) (any, error) {
	plain, err := ast.JSON(term.Value)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(plain)
	if err != nil {
		return nil, err
	}
	return doc.Decode(string(text))
}

func (i *interpreter) evaluate(ctx context.Context, parameters any, input Input) ([]any, error) {
	if input.Review.term == nil {
		input.Review.term = ast.NewTerm(ast.MustInterfaceToValue(input.Review.tree))
	}
	data := doc.Object{}
	if input.Inventory != nil {
		data["inventory"] = input.Inventory
	}
	store := inmem.NewFromObjectWithOpts(data, inmem.OptRoundTripOnWrite(false))
	cancel := topdown.NewCancel()
	defer context.AfterFunc(ctx, cancel.Cancel)()
	external := func(_ topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
		request, err := tree(operands[0])
		if err != nil || input.ExternalData == nil {
			return err
		}
		reply, err := input.ExternalData(ctx, request)
		if err != nil {
			return err
		}
		return yield(ast.NewTerm(ast.MustInterfaceToValue(reply)))
	}
	var responses any
	err := storage.Txn(ctx, store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		query := topdown.NewQuery(i.query).WithCompiler(i.compiler).WithStore(store).WithTransaction(txn).WithCancel(cancel).
			WithBuiltins(map[string]*topdown.Builtin{externalData: {Decl: externalDataDeclaration(), Func: external}}).
			WithInput(ast.ObjectTerm(
				ast.Item(ast.StringTerm("review"), input.Review.term),
				ast.Item(ast.StringTerm("parameters"), ast.NewTerm(ast.MustInterfaceToValue(parameters)))))
		if input.Now != nil {
			query = query.WithTime(input.Now())
		}
		return query.Iter(ctx, func(result topdown.QueryResult) (err error) {
			responses, err = tree(result["responses"])
			return err
		})
	})
	list, _ := responses.([]any)
	return list, err
}
