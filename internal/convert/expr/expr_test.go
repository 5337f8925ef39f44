package expr_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	celgo "github.com/google/cel-go/cel"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

func podSpec() *expr.Expr {
	return expr.Object(schema.Of(runtimeschema.GroupVersionKind{Version: "v1", Kind: "Pod"}, kube.NewTypes())).Field("spec")
}

func TestPrints(t *testing.T) {
	spec, lit := podSpec(), expr.Lit
	containers, host, name := spec.Field("containers"), spec.Field("hostname"), expr.Ident("name")
	for want, e := range map[string]*expr.Expr{
		`object.spec.containers`:                                     containers,
		`has(object.spec.hostname)`:                                  host.Present(),
		`object.spec.?securityContext.?runAsUser.hasValue()`:         spec.Field("securityContext", "runAsUser").Present(),
		`object.spec.?nodeSelector[?'example.com/pool'].orValue('')`: spec.Field("nodeSelector", "example.com/pool").Or(lit("")),
		`object.spec.?hostname.orValue('') == 'a'`:                   expr.And(host.Present(), expr.Eq(host.Value(), lit("a"))),
		`object.spec.containers.exists(c, c.name == 'a')`: expr.Not(expr.All(containers, "c", func(c *expr.Expr) *expr.Expr {
			return expr.Ne(c.Field("name"), lit("a"))
		})),
		`object.spec.containers.all(c, object.spec.containers.all(c2, c.name <= c2.name))`: expr.All(containers, "c", func(outer *expr.Expr) *expr.Expr {
			return expr.All(containers, "c", func(inner *expr.Expr) *expr.Expr { return expr.Binary(outer.Field("name"), "<=", inner.Field("name")) })
		}),
		`has(object.spec.hostname) ? object.spec.hostname : object.spec.subdomain`: host.Or(spec.Field("subdomain").Value()),

		`name in ['a', 'b']`:        expr.Or(expr.Eq(name, lit("a")), expr.Eq(lit("b"), name)),
		`false`:                     expr.In(name, expr.List()),
		`name - (name - 1)`:         expr.Binary(name, "-", expr.Binary(name, "-", lit(1))),
		`name + 'ab'`:               expr.Add(name, lit("a"), lit("b")),
		`[dyn(1), dyn('a')]`:        lit([]any{int64(1), "a"}),
		`[r'\d', "it's", 'a\nb']`:   lit([]string{`\d`, "it's", "a\nb"}),
		`2.0`:                       lit(2.0),
		`variables.allowedRepos`:    expr.Named("allowed-repos", name),
		`variables.inValue`:         expr.Named("in", name),
		`dyn(name)`:                 expr.Add(expr.Call("dyn", name), expr.Call("dyn", expr.List())),
		`object.spec.extra == true`: expr.Checked(spec.Field("extra").Value(), schema.Boolean),
	} {
		if got := e.String(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestBreaksLongExpressions(t *testing.T) {
	var terms []*expr.Expr
	for i := range 12 {
		terms = append(terms, expr.Ident("name").Call("startsWith", expr.Lit(fmt.Sprint("registry-", i))))
	}
	lines := strings.Split(expr.Or(terms...).String(), "\n")
	if len(lines) != len(terms) || lines[0] != "name.startsWith('registry-0') ||" {
		t.Errorf("got %q", lines)
	}
}

func TestVerbatimExposesOnlyWhatIsRead(t *testing.T) {
	for source, want := range map[string]string{
		`params.max > 1`:                        `settings.max > 1`,
		`has(params.max) && params.size() > 0`:  `has(settings.max) && settings.size() > 0`,
		`'params.max' + r"params" + x.params`:   `'params.max' + r"params" + x.params`,
		`x.?params.orValue(params) // params.a`: `x.?params.orValue(settings) // params.a`,
	} {
		if got := expr.Replace(expr.Verbatim(source), expr.Params(nil), expr.Ident("settings")).String(); got != want {
			t.Errorf("%s: got %s", source, got)
		}
	}
}

// condition is a test as the constructors simplify it, and as it was asked for.
type condition struct {
	built *expr.Expr
	plain string
}

func drawCondition(random *rand.Rand, depth int) condition {
	if depth == 0 || random.IntN(5) == 0 {
		return drawTest(random)
	}
	a, b := drawCondition(random, depth-1), drawCondition(random, depth-1)
	switch random.IntN(7) {
	case 0:
		return condition{expr.Not(a.built), "!(" + a.plain + ")"}
	case 1:
		c := drawCondition(random, depth-1)
		return condition{expr.If(a.built, b.built, c.built), fmt.Sprintf("(%s ? %s : %s)", a.plain, b.plain, c.plain)}
	case 2:
		word := []string{"a", "b"}[random.IntN(2)]
		built := expr.Exists(podSpec().Field("initContainers").Value(), "c", func(c *expr.Expr) *expr.Expr {
			return expr.And(expr.Eq(c.Field("name"), expr.Lit(word)), a.built)
		})
		return condition{built, fmt.Sprintf("object.spec.initContainers.exists(c, c.name == '%s' && %s)", word, a.plain)}
	case 3, 4:
		return condition{expr.And(a.built, b.built), fmt.Sprintf("(%s && %s)", a.plain, b.plain)}
	default:
		return condition{expr.Or(a.built, b.built), fmt.Sprintf("(%s || %s)", a.plain, b.plain)}
	}
}

func drawTest(random *rand.Rand) condition {
	spec, word := podSpec(), []string{"", "a", "b"}[random.IntN(3)]
	host, user := spec.Field("hostname"), spec.Field("securityContext", "runAsUser")
	tests := []condition{
		{host.Present(), "has(object.spec.hostname)"},
		{expr.Not(host.Present()), "!has(object.spec.hostname)"},
		{expr.Eq(host.Value(), expr.Lit(word)), "object.spec.hostname == '" + word + "'"},
		{expr.Ne(host.Or(expr.Lit("a")), expr.Lit(word)), "object.spec.?hostname.orValue('a') != '" + word + "'"},
		{host.Value().Call("startsWith", expr.Lit(word)), "object.spec.hostname.startsWith('" + word + "')"},
		{spec.Field("securityContext").Present(), "has(object.spec.securityContext)"},
		{user.Present(), "object.spec.?securityContext.?runAsUser.hasValue()"},
		{expr.Binary(user.Value(), ">", expr.Lit(0)), "object.spec.securityContext.runAsUser > 0"},
		{spec.Field("initContainers").Present(), "has(object.spec.initContainers)"},
		{expr.Lit(word == ""), fmt.Sprint(word == "")},
	}
	return tests[random.IntN(len(tests))]
}

func everySpec() (specs []doc.Object) {
	specs = []doc.Object{{}}
	for _, field := range []struct {
		name   string
		values []any
	}{
		{"hostname", []any{"", "a", "b"}},
		{"securityContext", []any{doc.Object{}, doc.Object{"runAsUser": int64(0)}, doc.Object{"runAsUser": int64(1)}}},
		{"initContainers", []any{[]any{}, []any{doc.Object{"name": "a"}}}},
	} {
		for _, spec := range specs {
			for _, value := range field.values {
				specs = append(specs, doc.Set(spec, doc.Path{field.name}, value))
			}
		}
	}
	return specs
}

// A simplified condition may give an answer where the plain one fails, and never another answer.
func TestSimplifyingKeepsTheAnswer(t *testing.T) {
	random, compiler := rand.New(rand.NewPCG(1, 2)), cel.NewCompiler(cel.Kubernetes(cel.Declarations{}), nil)
	compile := func(text string) *cel.Program {
		program, err := compiler.Compile(text, celgo.BoolType, celgo.DynType)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return program
	}
	answers := map[bool]int{}
	for range 400 {
		drawn := drawCondition(random, 3)
		plain, built := compile(drawn.plain), compile(drawn.built.String())
		for _, spec := range everySpec() {
			activation := cel.Start(t.Context(), cel.NewInput(&policy.Request{Object: doc.Object{"spec": spec}}), cel.EvaluationBudget)
			if answer, err := activation.Try(plain); err == nil {
				want, _ := answer.Bool()
				answers[want]++
				simplified, err := activation.Eval(built)
				if got, _ := simplified.Bool(); err != nil || got != want {
					t.Fatalf("%s\nis %v for %v, but not\n%s\n%v", drawn.plain, want, spec, drawn.built, err)
				}
			}
			activation.Release()
		}
	}
	if min(answers[true], answers[false]) < 1000 {
		t.Errorf("the answers were %v, which tests too little", answers)
	}
}
