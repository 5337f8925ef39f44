package rego_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

// grammar has the forms of each symbol. The first two of a recursive one end the recursion.
// In a form, @a and @b are new variables.
func grammar() map[string][]string {
	return map[string][]string{
		"text": {
			`<word>`, `c.image`, `c.name`, `c.workingDir`, `pod.spec.hostname`, `pod.metadata.labels.app`, `input.parameters.word`, `<any>`,
			`pod.metadata.labels[<text>]`, `<texts>[0]`, `<texts>[1]`, `lower(<text>)`, `trim_suffix(<text>, <text>)`, `trim_prefix(<text>, <word>)`,
			`trim(<text>, "a/")`, `trim_left(<text>, "a")`, `trim_right(<text>, "b")`, `replace(<text>, <word>, "b")`, `concat("/", [<text>, <text>])`,
			`substring(<text>, <small>, <small>)`, `object.get(c, "workingDir", <word>)`, `object.get(pod, ["metadata", "labels", "app"], <text>)`,
			`sprintf("%v/%s", [c.name, c.image])`, `role(<text>)`, `home`, `concat("", <texts>)`, `input.review.oldObject.spec.hostname`, `images[<text>]`,
		},
		"word":  {`"a"`, `"b"`, `""`, `"ab"`, `"app"`, `"a/b"`, `"1"`},
		"small": {`0`, `1`, `2`, `-1`},
		"number": {
			`<small>`, `input.parameters.limit`, `c.securityContext.runAsUser`, `count(<texts>)`, `count(<set>)`, `count(<text>)`, `(<number> + <number>)`,
			`(<number> * 2)`, `(<number> - 0.5)`, `(<number> / 2)`, `(<number> % 2)`, `to_number(<text>)`, `indexof(<text>, <word>)`, `weight(<text>)`,
			`object.get(input.parameters, "limit", 1)`, `abs(<number>)`, `sum([count(@a) | some @a in <texts>])`, `count(pod.metadata.labels)`,
			`ceil(<number> / 2)`, `floor(<number> - 0.5)`, `round(<number> / 2)`, `strings.count(<text>, "a")`, `units.parse(<any>)`, `count(sort(<set>))`,
		},
		"any": {
			`input.parameters.free`, `c.resources.limits.cpu`, `c.securityContext.privileged`, `input.parameters.strict`, `<number>`, `<text>`, `c.securityContext`,
			`object.get(c, "securityContext", null)`, `c.securityContext[input.parameters.word]`, `null`, `pod.spec.absent`, `input.review.oldObject`,
		},
		"texts": {
			`input.parameters.words`, `c.args`, `[<text>, <text>]`, `split(<text>, "/")`, `[@a.image | some @a in pod.spec.containers; @a.name != <text>]`,
			`array.concat(<texts>, <texts>)`, `object.get(c, "args", [])`, `["a", "b", "ab", "1", "c"]`, `[@a | @a := pod.spec.containers[_].args[_]]`,
			`array.slice(<texts>, <small>, <small>)`, `array.reverse(<texts>)`, `regex.find_n("[ab]", <text>, <small>)`,
		},
		"set": {
			`{"a", "b"}`, `names`, `{<text>, <text>}`, `{@a | some @a in <texts>}`, `{@a | pod.metadata.labels[@a]}`, `(<set> - <set>)`, `(<set> & <set>)`, `(<set> | <set>)`,
			`object.keys(pod.metadata.labels)`, `{@a | c.securityContext[@a]}`, `union({<set>, <set>})`, `intersection({<set>, <set>})`,
			`{@b | some @a in <texts>; @a != <text>; some @b in <texts>}`, `{@a | some @a in <texts>; some @b in <texts>; @a != @b}`,
		},
		"test": {
			`<text> == <text>`, `<any>`, `<any> != <any>`, `<any> == <any>`, `<number> < <number>`, `<number> == <number>`, `<any> >= <number>`, `<text> > <text>`,
			`startswith(<text>, <text>)`, `contains(<text>, <word>)`, `regex.match("^a.*b$", <text>)`, `glob.match("a*", ["/"], <text>)`, `is_string(<any>)`,
			`is_number(<any>)`, `<text> in <texts>`, `<text> in <set>`, `count(<set>) > 0`, `count(<set>) == 0`, `<set> == <set>`, `<texts> == <texts>`, `<texts> == []`,
			`strings.any_prefix_match(<text>, <texts>)`, `risky(c)`, `exposed`, `names[<text>]`, `<text> in input.parameters.free`, `input.review.operation == "UPDATE"`,
		},
		"statement": {
			`<test>`, `not <test>`, `<test>`, `not <test>`, `some @a in <texts>; @a != <text>`, `@a := <texts>; @a[@b] != c.args[@b]`, `some @a; <texts>[@a] == <text>; @a > 0`,
			`every @a in <texts> { startswith(@a, <text>) }`, `every @a, @b in pod.metadata.labels { @a != @b }`, `[@a, @b] := split(<text>, "/"); @a != @b`,
			`some @a, @b in pod.metadata.labels; @b == <text>`, `@a := <set>; count(@a - <set>) == count(@a)`, `some @a in input.parameters.free; @a == <text>`,
		},
	}
}

const program = `pod := input.review.object
names contains c.name if { some c in pod.spec.containers; <statement> }
names contains c.name if some c in pod.spec.initContainers
images[c.name] := c.image if some c in pod.spec.containers
default home := "a"
home := pod.spec.hostname if input.parameters.strict
weight("a") := 1
weight("b") := 2.5
weight("ab") := 0
role(x) := "b" if { startswith(x, "a") } else := x if { x != "" }
exposed if { some c in pod.spec.containers; c.securityContext.privileged }
risky(c) if { <statement> }
risky(c) if { <statement>; <statement> }
violation contains {"msg": sprintf("%v is wrong", [c.name])} if { some c in pod.spec.containers; <statement>; <statement> }`

type generator struct {
	*rand.Rand
	forms     map[string][]string
	symbol    *regexp.Regexp
	variables int
}

// expand fills in the symbols of a form, using no form that mentions one of the banned words.
func (g *generator) expand(form string, depth int, banned []string) string {
	g.variables++
	form = strings.NewReplacer("@a", fmt.Sprint("a", g.variables), "@b", fmt.Sprint("b", g.variables)).Replace(form)
	return g.symbol.ReplaceAllStringFunc(form, func(symbol string) string {
		forms := g.forms[strings.Trim(symbol, "<>")]
		for {
			chosen := forms[g.IntN(len(forms))]
			usable := depth > 0 || !g.symbol.MatchString(chosen) || chosen == forms[0]
			for _, word := range banned {
				usable = usable && !strings.Contains(chosen, word)
			}
			if usable {
				return g.expand(chosen, depth-1, banned)
			}
		}
	})
}

func (g *generator) rules() string {
	var lines []string
	for line := range strings.Lines(program) {
		// Rego has no recursion.
		var banned []string
		switch {
		case strings.HasPrefix(line, "names"):
			banned = []string{"names", "risky"}
		case strings.HasPrefix(line, "risky"):
			banned = []string{"risky"}
		}
		lines = append(lines, g.expand(line, 2+g.IntN(3), banned))
	}
	return strings.Join(lines, "")
}

func (g *generator) oneOf(values ...any) any { return values[g.IntN(len(values))] }

func (g *generator) word() any {
	return g.oneOf("a", "b", "", "ab", "app", "a/b", "1", "Ab", "privileged")
}

func (g *generator) words() []any { return []any{g.word(), g.word(), g.word()}[:g.IntN(4)] }

// some returns an object with about two thirds of the fields, which are given as names and values in turn.
func (g *generator) some(fields ...any) doc.Object {
	object := doc.Object{}
	for i := 0; i < len(fields); i += 2 {
		if g.IntN(3) > 0 {
			object[fmt.Sprint(fields[i])] = fields[i+1]
		}
	}
	return object
}

func (g *generator) container(name string) any {
	container := g.some("args", g.words(), "workingDir", g.word(),
		"securityContext", g.some("privileged", g.oneOf(true, false), "runAsUser", g.Int64N(3)),
		"resources", g.some("limits", g.some("cpu", g.oneOf("1", "100m", int64(2), 0.5))))
	container["name"], container["image"] = name, g.word()
	return container
}

func (g *generator) pod() doc.Object {
	metadata, spec := g.some("labels", g.some("app", g.word(), "a", g.word())), g.some("hostname", g.word(), "initContainers", []any{g.container("ab")})
	metadata["name"], spec["containers"] = "example", []any{g.container("a"), g.container("b")}[:1+g.IntN(2)]
	return doc.Object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
}

func (g *generator) sample() sample {
	s := sample{object: g.pod(), parameters: g.some("word", g.word(), "words", g.words(), "limit", g.Int64N(3), "strict", g.oneOf(true, false),
		"free", g.oneOf(g.word(), g.words(), g.some("a", g.word()), int64(1), 1.5, true, false, nil))}
	if g.IntN(3) == 0 {
		s.old = g.pod()
	}
	return s
}

func TestGeneratedRulesDecideAlike(t *testing.T) {
	const programs, samplesEach = 200, 30
	translated, denying := 0, 0
	for seed := range uint64(programs) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), forms: grammar(), symbol: regexp.MustCompile(`<[a-z]+>`)}
			result := translate(t, []string{"pods", "pods", "*"}[seed%3], g.rules())
			if refusal := result.refusal(); refusal != nil {
				t.Log(refusal.Text)
				return
			}
			samples := make([]sample, samplesEach)
			for i := range samples {
				samples[i] = g.sample()
			}
			translated++
			denying += min(1, result.compare(t, samples))
		})
	}
	if translated < programs*2/3 || denying < translated/3 {
		t.Errorf("of %d programs %d were translated and %d denied something, which tests too little", programs, translated, denying)
	}
}
