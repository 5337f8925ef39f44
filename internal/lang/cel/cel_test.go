package cel_test

import (
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

func TestVariables(t *testing.T) {
	for _, environment := range []*cel.Environment{cel.Kubernetes(cel.Declarations{Params: true, Authorizer: true, Patches: true})} {
		compiler := cel.NewCompiler(environment, nil)
		if err := compiler.Variable("keys", "object.map(k, k)"); err != nil {
			t.Fatal(err)
		}
		program, err := compiler.Compile(`Object{spec: Object.spec{a: variables.keys + [request.operation], b: oldObject == null}}`)
		if err != nil {
			t.Fatal(err)
		}
		activation := cel.Start(t.Context(), cel.NewInput(&policy.Request{Operation: policy.Create, Object: doc.Object{"b": nil, "a": nil}}), cel.EvaluationBudget)
		value, err := activation.Eval(program)
		if err != nil {
			t.Fatal(err)
		}
		got, err := value.Document()
		if want := (doc.Object{"spec": doc.Object{"a": []any{"a", "b", "CREATE"}, "b": true}}); err != nil || !doc.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}
