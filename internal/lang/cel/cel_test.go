package cel_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

const pod = `
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {b: "2", a: "1"}}
spec:
  hostPID: false
  containers:
  - {name: app, image: "app:1", securityContext: {privileged: true, runAsUser: 5}}
  - {name: proxy, image: "proxy:2"}
`

func kubernetes() *cel.Environment {
	return cel.Kubernetes(cel.Declarations{Params: true, Authorizer: true, Patches: true})
}

func podInput(tb testing.TB) cel.Input {
	namespace := corpustest.Object(tb, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, ownerReferences: [{name: x}]}}")
	return cel.NewInput(policy.NewRequest(inventory.New(namespace).World(), policy.Create, corpustest.Object(tb, pod)))
}

// compile takes variables as "name = expression", and the expression last.
func compile(tb testing.TB, compiler *cel.Compiler, lines ...string) *cel.Program {
	tb.Helper()
	for _, variable := range lines[:len(lines)-1] {
		name, expression, _ := strings.Cut(variable, " = ")
		if err := compiler.Variable(name, expression); err != nil {
			tb.Fatal(err)
		}
	}
	program, err := compiler.Compile(lines[len(lines)-1])
	if err != nil {
		tb.Fatal(err)
	}
	return program
}

func eval(ctx context.Context, program *cel.Program, input cel.Input) (any, error) {
	activation := cel.Start(ctx, input, cel.EvaluationBudget)
	defer activation.Release()
	value, err := activation.Eval(program)
	if err != nil {
		return nil, err
	}
	return value.Document()
}

func TestEval(t *testing.T) {
	for source, want := range map[string]string{
		"object.metadata.labels.map(k, k)":                                "[a b]",
		"[oldObject == null, params == null]":                             "[true true]",
		"[request.operation, request.namespace, request.kind.kind]":       "[CREATE shop Pod]",
		"dyn(request).object":                                             "<nil>",
		"dyn(namespaceObject)":                                            "map[metadata:map[name:shop] spec:map[] status:map[]]",
		"[dyn(b'a'), dyn(1u), dyn(duration('1m')), dyn(optional.none())]": "[YQ== 1 60s <nil>]",
		"{1: 2}":                                      "a map with the int key 1 cannot be converted to JSON",
		"Object{spec: Object.spec{replicas: 1}}":      "map[spec:map[replicas:1]]",
		"bad = object.gone;true || variables.bad":     "true",
		"bad = object.gone;variables.bad == 1":        `expression 'variables.bad == 1' resulted in error: composited variable "bad" fails to evaluate: no such key: gone`,
		"a = 1;a = variables.a + 1;variables.a":       "2",
		"object.gone in []":                           "false",
		"authorizer.path('/').check('get').errored()": "true",
	} {
		got, err := eval(t.Context(), compile(t, cel.NewCompiler(kubernetes(), nil), strings.Split(source, ";")...), podInput(t))
		if err != nil {
			got = err
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", source, got, want)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for expression, want := range map[string]string{
		"object.spec.":                "compilation failed: ERROR: <input>:1:13: Syntax error",
		"params == null":              "undeclared reference to 'params'",
		"variables.later":             "undefined field 'later'",
		"object.spec.hostPID":         "must evaluate to bool but got dyn",
		"size([1, 'a']) == 2":         "expected type 'int' but found 'string'",
		"object.name.find('(') == ''": "program instantiation failed: error parsing regexp",
		"int('x') == 1":               "program instantiation failed: type conversion error",
		"size([?dyn(object.a)]) == 1": "compilation failed: internal error",
	} {
		program, err := cel.NewCompiler(cel.Kubernetes(cel.Declarations{}), nil).Compile(expression, celgo.BoolType)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", expression, err, want)
		} else if _, failure := eval(t.Context(), program, cel.Input{}); !errors.Is(failure, err) {
			t.Errorf("%s: evaluating gave %v", expression, failure)
		}
	}
}

func TestFieldsAreTight(t *testing.T) {
	for source, want := range map[string]string{
		"request.operation == 'CREATE' && object != null": "map[]",
		"has(object.spec)":                    "map[spec:map[]]",
		"size(object.spec.containers)":        "map[spec:map[containers:[map[] map[]]]]",
		"size(object.metadata.labels)":        "map[metadata:map[labels:map[a:1 b:2]]]",
		"'a' in object.metadata.labels":       "map[metadata:map[labels:map[a:1]]]",
		"dyn(request).oldObject.spec.hostPID": "map[spec:map[hostPID:false]]",
		"any = object == null ? oldObject : object;all = variables.any.spec.containers + variables.any.spec.?initContainers.orValue([]);" +
			"variables.all.filter(c, c.?securityContext.privileged.orValue(false)).map(c, c.name)": "map[spec:map[containers:[map[name:app securityContext:map[privileged:true]] map[name:proxy]]]]",
	} {
		compiler := cel.NewCompiler(kubernetes(), nil)
		compile(t, compiler, strings.Split(source, ";")...)
		if got := fmt.Sprint(compiler.Fields().Apply(corpustest.Object(t, pod))); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	for _, source := range []string{"object == oldObject", "object[params.key]", "dyn(request) == {}", "all = object;dyn(variables) == 1"} {
		compiler := cel.NewCompiler(kubernetes(), nil)
		if compile(t, compiler, strings.Split(source, ";")...); compiler.Fields() != nil {
			t.Errorf("%s reads only %v", source, compiler.Fields().Paths())
		}
	}
}

func TestProbe(t *testing.T) {
	decisions := map[string][]bool{}
	compiler := cel.NewCompiler(kubernetes(), func(condition string) func(bool) {
		decisions[condition] = nil
		return func(held bool) { decisions[condition] = append(decisions[condition], held) }
	})
	program := compile(t, compiler, "object.spec.hostPID ? size(params) > 1 : object.spec.containers.all(c, c.name == 'app' || has(c.ports))")
	if _, err := eval(t.Context(), program, podInput(t)); err != nil {
		t.Fatal(err)
	}
	want := map[string][]bool{
		"object.spec.hostPID": {false}, "size(params) > 1": nil, `c.name == "app"`: {true, false}, "has(c.ports)": {false},
		`c.name == "app" || has(c.ports)`:                                                                           {true, false},
		`object.spec.containers.all(c, c.name == "app" || has(c.ports))`:                                            {false},
		`object.spec.hostPID ? (size(params) > 1) : object.spec.containers.all(c, c.name == "app" || has(c.ports))`: {false},
	}
	if diff := cmp.Diff(want, decisions); diff != "" {
		t.Error(diff)
	}
}

func TestEffectsHappenOnce(t *testing.T) {
	calls := 0
	environment := kubernetes().Extend(cel.Extension{Effects: []string{"fetch"}, Options: func() []celgo.EnvOption {
		return []celgo.EnvOption{celgo.Function("fetch", celgo.Overload("fetch", nil, celgo.DynType, celgo.FunctionBinding(func(...ref.Val) ref.Val {
			calls++
			return types.WrapErr(policy.ErrUnavailable)
		})))}
	}})
	for _, source := range []string{"fetch().size", "got = fetch();variables.got.size", "got = fetch();size = variables.got.size;variables.size"} {
		calls = 0
		_, err := eval(t.Context(), compile(t, cel.NewCompiler(environment, nil), strings.Split(source, ";")...), podInput(t))
		if calls != 1 || !errors.Is(err, policy.ErrUnavailable) {
			t.Errorf("%s: %d calls, %v", source, calls, err)
		}
	}
}

func TestRememberedVariablesFollowTheirInputs(t *testing.T) {
	activation := cel.Start(t.Context(), cel.Input{}, cel.Unlimited)
	defer activation.Release()
	one, two := doc.Object{"n": int64(1)}, doc.Object{"n": int64(2)}
	create, update := &policy.Request{Operation: policy.Create}, &policy.Request{Operation: policy.Update}
	inputs := []cel.Input{
		{Request: create, Object: one, Params: one}, {Request: create, Object: two, Params: one}, {Request: create, Object: two, Params: two},
		{Request: update, Object: two, Params: two}, {Request: update, Object: two, OldObject: one, Params: two},
		{Request: update, Object: two, Params: two}, {Request: update, Object: two, OldObject: doc.Object(nil), Params: two},
	}
	// The last variable has the same text in each policy.
	for first, want := range map[string]string{
		"object.n": "1222222", "params.n": "1122222", "object.n + params.n": "2344444", "7": "7777777", "8": "8888888",
		"request.operation == 'CREATE' ? 1 : 2": "1112222", "oldObject == null ? 0 : size(oldObject) + 1": "0000201",
	} {
		program := compile(t, cel.NewCompiler(kubernetes(), nil), "first = "+first, "last = variables.first", "string(variables.last)")
		var got []string
		for _, input := range inputs {
			activation.Input = input
			activation.Restart(cel.Unlimited)
			value, _ := activation.Eval(program)
			text, _ := value.Text()
			got = append(got, text)
		}
		if strings.Join(got, "") != want {
			t.Errorf("%s: got %v, want %s", first, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	// Reading this text ten times over costs a million.
	input := cel.Input{Object: doc.Object{"text": strings.Repeat("a", 500_000), "list": make([]any, 2000)}}
	const costly, endless = "object.list.all(x, object.text.contains('aaaaaaaaaaa'))", "object.list.all(x, object.list.all(y, object.list.all(z, true)))"
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, test := range map[string]struct {
		ctx              context.Context
		environment      *cel.Environment
		expression, want string
	}{
		"kubernetes": {t.Context(), kubernetes(), costly, "expression '" + costly + "' resulted in error: operation cancelled: actual cost limit exceeded"},
		"limited":    {t.Context(), withObject(true), costly, "operation cancelled: actual cost limit exceeded"},
		"unlimited":  {t.Context(), withObject(false), costly, "<nil>"},
		"cancelled":  {ended, withObject(false), endless, "operation interrupted: context canceled"},
	} {
		_, err := eval(test.ctx, compile(t, cel.NewCompiler(test.environment, nil), test.expression), input)
		if fmt.Sprint(err) != test.want || err != nil && policy.Failed(err).Reason != policy.BudgetExceeded {
			t.Errorf("%s: got %v, want %s", name, err, test.want)
		}
	}
}

func withObject(costLimit bool) *cel.Environment {
	return cel.NewEnvironment(cel.Extension{CostLimit: costLimit, Options: func() []celgo.EnvOption { return []celgo.EnvOption{celgo.Variable("object", celgo.DynType)} }})
}

// Each sum costs 1, so only the limit of size stops it.
func TestAListThatDoublesEndsAtTheLimit(t *testing.T) {
	lines := []string{"v0 = object.spec.containers"}
	for i := range 40 {
		lines = append(lines, fmt.Sprintf("v%d = variables.v%d + variables.v%[2]d", i+1, i))
	}
	size := func(name string) (any, error) {
		return eval(t.Context(), compile(t, cel.NewCompiler(kubernetes(), nil), append(lines, "size(variables."+name+")")...), podInput(t))
	}
	if got, err := size("v20"); got != int64(2)<<20 {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := size("v40"); !errors.Is(err, policy.ErrBudget) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestWhatAFunctionMakesCountsButNotWhatItFetches(t *testing.T) {
	large := types.DefaultTypeAdapter.NativeToValue(doc.Object{"texts": []any{strings.Repeat("a", 1<<20)}})
	input := cel.Input{Object: doc.Object{"list": make([]any, 80)}}
	for name, want := range map[string]error{"parse": policy.ErrBudget, "fetch": nil} {
		environment := withObject(false).Extend(cel.Extension{Effects: []string{"fetch"}, Options: func() []celgo.EnvOption {
			return []celgo.EnvOption{celgo.Function(name, celgo.Overload(name, nil, celgo.DynType, celgo.FunctionBinding(func(...ref.Val) ref.Val { return large })))}
		}})
		program := compile(t, cel.NewCompiler(environment, nil), "size(object.list.map(x, "+name+"()))")
		if _, err := eval(t.Context(), program, input); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestGarbageDoesNotCountTowardsTheLimit(t *testing.T) {
	input := cel.Input{Object: doc.Object{"text": strings.Repeat("a", 1<<20), "list": make([]any, 80)}}
	program := compile(t, cel.NewCompiler(withObject(false), nil), "size(object.list.filter(x, (object.text + 'b').endsWith('b')))")
	if got, err := eval(t.Context(), program, input); got != int64(80) {
		t.Errorf("got %v, %v", got, err)
	}
}

func BenchmarkContainers(b *testing.B) {
	program := compile(b, cel.NewCompiler(kubernetes(), nil),
		"object.spec.containers.all(c, c.?securityContext.?runAsUser.orValue(1) > 0 && !c.image.endsWith(':latest'))")
	for _, count := range []int{2, 200, 2000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			object, containers := corpustest.Object(b, pod), make([]any, count)
			for i := range containers {
				containers[i] = doc.Get[any](object, "spec", "containers", "0")
			}
			input := cel.Input{Object: doc.Set(object, doc.Path{"spec", "containers"}, containers)}
			b.ReportAllocs()
			for b.Loop() {
				if held, err := eval(b.Context(), program, input); held != true {
					b.Fatal(held, err)
				}
			}
		})
	}
}
