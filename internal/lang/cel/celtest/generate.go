// Package celtest generates CEL expressions and inputs for differential tests.
package celtest

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Generator makes expressions about the objects that it makes. Most are well typed
// on a typical object; the rest have the faults that real ones have.
type Generator struct {
	*rand.Rand
	// Extended adds the syntax that kube-apiserver lacks: cel.bind and regex.
	Extended bool
	// Variables are the names of the fields of `variables` that may be used.
	Variables []string

	locals []string
}

// New returns a generator with a seed.
func New(seed uint64) *Generator { return &Generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

// In a production, <B>ool, <I>nt, <S>tring, <L>ist, <M>ap, <O>ptional and <A>ny stand for expressions,
// <P> for a path to an object, <f> for a field and <x> for a new local that later parts may use.
var (
	placeholder = regexp.MustCompile(`<[A-Za-z]>`)

	leaves = map[string][]string{
		"B": {"true", "false", "<P>.on", "has(<P>.<f>)", "has(<P>.?<f>.<f>)", "request.operation == 'CREATE'"},
		"I": {"0", "1", "2", "-1", "<P>.n", "<P>.n", "9223372036854775807"},
		"S": {"''", "'a'", "'Ab,c'", "'é,s'", "'s'", "'1.5Gi'", "'10.0.0.1'", "'a rather longer text, of more than forty letters'", "<P>.s", "<P>.s"},
		"L": {"[]", "['a', 's']", "[1, 2]", "[1.0, 2.5]", "<P>.items", "<P>.items", "<P>.tags", "<P>.tags"},
		"M": {"{}", "{'a': 1}", "<P>", "<P>", "<P>.m"},
		"O": {"optional.none()", "<P>.?<f>", "<P>.?m.<f>", "<P>.?m.?<f>", "<P>.items[?0]"},
		"A": {"null", "1.0", "2u", "b'a'", "<P>", "<P>.<f>", "<P>.<f>", "<P>['<f>']", "oldObject", "int", "namespaceObject", "duration('1s')"},
	}
	branches = map[string][]string{
		"B": {
			"(<B> && <B>)", "(<B> || <B>)", "(<B> && <B> || <B> || <B>)", "!(<B>)", "(<B> ? <B> : <B>)", "has(<A>.<f>)", "has(<O>.<f>)",
			"(<A> == <A>)", "(<A> != <A>)", "(<S> == <S>)", "(<I> == <I>)", "(<L> == <L>)", "(<O> == <O>)", "(<A> == null)",
			"(<I> < <I>)", "(<I> <= <I>)", "(<I> > <A>)", "(<I> >= <I>)", "(<S> < <S>)",
			"(<S> in <L>)", "(<A> in <L>)", "(<I> in <L>)", "(<S> in <M>)", "('<f>' in <A>)", "(<A> in <A>)",
			"<L>.all(<x>, <B>)", "<L>.exists(<x>, <B>)", "<L>.exists_one(<x>, <B>)", "<M>.all(<x>, <B>)", "<A>.exists(<x>, <B>)",
			"<L>.all(<x>, <x>, <B>)", "<M>.exists(<x>, <x>, <B>)", "<L>.existsOne(<x>, <x>, <B>)",
			"<S>.startsWith(<S>)", "<S>.endsWith(<S>)", "<S>.contains(<S>)", "<S>.matches('^[a-z]+,?')", "<S>.matches(<S>)", "<O>.hasValue()",
			"<O>.orValue(<B>)", "sets.contains(<L>, <L>)", "sets.equivalent(<L>, <L>)", "isQuantity(<S>)", "isIP(<S>)", "<L>.isSorted()",
			"quantity(<S>).isLessThan(quantity('1Gi'))", "(quantity(<S>) == quantity(<S>))", "(type(<A>) == string)", "format.dns1123Label().validate(<S>).hasValue()",
		},
		"I": {
			"size(<L>)", "<S>.size()", "size(<A>)", "(<I> + <I>)", "(<I> - <I>)", "(<I> * <I>)", "(<I> / <I>)", "-(<I>)", "int(<A>)", "(<B> ? <I> : <I>)",
			"<O>.orValue(<I>)", "<S>.indexOf(<S>)", "<L>.indexOf(<A>)", "<L>.sum()",
		},
		"S": {
			"(<S> + <S>)", "(<S> + <S> + <S>)", "string(<A>)", "string(<I>)", "<S>.lowerAscii()", "<S>.upperAscii()", "<S>.replace(<S>, <S>)", "<S>.replace(<S>, <S>, <I>)",
			"<L>.join(<S>)", "<L>.join()", "<S>.trim()", "<S>.substring(<I>)", "<S>.find('[a-z]+')", "<S>.find(<S>)", "(<B> ? <S> : <S>)", "<O>.orValue(<S>)",
			"'%s is %s'.format([<S>, <S>])", "<L>[<I>]", "strings.quote(<S>)",
		},
		"L": {
			"(<L> + <L>)", "(<L> + <L> + <L>)", "[<A>, <A>]", "[<S>]", "[?<O>]", "<L>.filter(<x>, <B>)", "<L>.map(<x>, <A>)", "<L>.map(<x>, <B>, <S>)", "<M>.map(<x>, <A>)",
			"<L>.transformList(<x>, <x>, <A>)", "<M>.transformList(<x>, <x>, <B>, <A>)", "<S>.split(<S>)", "<S>.findAll('[a-z]')", "<S>.findAll('[a-z]', <I>)", "(<B> ? <L> : <L>)",
			"<O>.orValue([])", "<L>.distinct()", "<L>.sort()", "<L>.sortBy(<x>, <I>)", "<L>.flatten()", "<L>.flatten(<I>)", "<L>.slice(<I>, <I>)", "<L>.reverse()", "lists.range(3)",
		},
		// A literal has one key, because cel-go visits several in no fixed order.
		"M": {"{<S>: <A>}", "{?'s': <O>}", "{<I>: <A>}", "(<B> ? <M> : <M>)", "<O>.orValue({})", "<L>[0]", "url('https://x/?s=1').getQuery()"},
		"O": {
			"<M>[?<S>]", "<L>[?<I>]", "<A>.?<f>", "<O>.<f>", "<O>.or(<O>)", "optional.of(<A>)", "optional.ofNonZeroValue(<A>)", "<O>.optMap(<x>, <A>)",
			"<O>.optFlatMap(<x>, <O>)", "(<B> ? <O> : <O>)", "<L>.first()",
		},
		"A": {"dyn(<B>)", "dyn(<I>)", "dyn(<S>)", "dyn(<L>)", "dyn(<M>)", "dyn(<O>)", "<A>[<A>]", "<M>[<S>]", "<A>.<f>", "<O>.value()", "<O>.orValue(<A>)", "(<B> ? <A> : <A>)", "(<A> + <A>)"},
	}
	extended = map[string][]string{
		"B": {"cel.bind(<x>, dyn(<L>), <B>)", "cel.bind(<x>, <A>, <B>)", "<A>.orValue(<B>)"},
		"S": {"regex.replace(<S>, '[a-c]', <S>)"},
		"L": {"regex.extractAll(<S>, '[a-z]')", "cel.bind(<x>, <A>, <L>)"},
	}
	fields = []string{"on", "n", "s", "m", "items", "tags", "gone"}
)

// Bool returns a condition of at most the given depth. It may fail to compile.
func (g *Generator) Bool(depth int) string { return g.expression("B", depth) }

// Text returns an expression that should give a string.
func (g *Generator) Text(depth int) string { return g.expression("S", depth) }

// Any returns an expression of any type.
func (g *Generator) Any(depth int) string {
	return g.expression(pick(g, strings.Split("BBBISLLMOA", "")), depth)
}

func (g *Generator) expression(kind string, depth int) string {
	if kind != "A" && g.IntN(25) == 0 {
		return "dyn(" + g.expression("A", depth-1) + ")"
	}
	if kind != "O" && len(g.locals) > 0 && g.IntN(8) == 0 {
		return pick(g, g.locals)
	}
	if len(g.Variables) > 0 && g.IntN(12) == 0 {
		return "dyn(variables." + pick(g, g.Variables) + ")"
	}
	choices := leaves[kind]
	if depth > 0 && g.IntN(6) > 0 {
		if choices = branches[kind]; g.Extended {
			choices = slices.Concat(choices, extended[kind])
		}
	}
	outer := len(g.locals)
	defer func() { g.locals = g.locals[:outer] }()
	return placeholder.ReplaceAllStringFunc(pick(g, choices), func(hole string) string {
		switch kind := hole[1:2]; kind {
		case "f":
			return pick(g, fields)
		case "P":
			return g.path()
		case "x":
			g.locals = append(g.locals, "x"+strconv.Itoa(len(g.locals)%3))
			return g.locals[len(g.locals)-1]
		default:
			return g.expression(kind, depth-1)
		}
	})
}

func (g *Generator) path() string {
	if len(g.locals) > 0 && g.IntN(2) == 0 {
		return pick(g, g.locals)
	}
	if len(g.Variables) > 0 && g.IntN(5) == 0 {
		return "variables." + pick(g, g.Variables)
	}
	return pick(g, []string{"object", "object", "object.m", "object.items[0]", "params"})
}

// Object returns an object with some fields missing or of an unexpected type.
func (g *Generator) Object() doc.Object {
	object, _ := g.Perturb(g.object(2), 12).(doc.Object)
	return object
}

func (g *Generator) object(depth int) doc.Object {
	object := doc.Object{
		"on": g.IntN(2) == 0, "n": g.Int64N(3), "s": pick(g, []any{"", "a", "s", "Ab,c", "500Mi", strings.Repeat("long,é", 20)}),
		"tags": []any{"s", "a", "Ab,c", "a"}[:g.IntN(5)],
	}
	if depth > 0 {
		items := make([]any, g.IntN(4))
		for i := range items {
			items[i] = g.object(depth - 1)
		}
		object["m"], object["items"] = g.object(depth-1), items
	}
	return object
}

// Perturb returns a copy of value in which about one in odds of the parts is dropped or replaced.
func (g *Generator) Perturb(value any, odds int) any {
	part := func(value any) any {
		if g.IntN(2*odds) > 0 {
			return g.Perturb(value, odds)
		}
		return pick(g, []any{nil, true, false, int64(0), int64(1000), 1.0, 2.5, "", "a", []any{}, []any{value}, doc.Object{}, doc.Object{"other": value}})
	}
	switch value := value.(type) {
	case doc.Object:
		changed := doc.Object{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if g.IntN(2*odds) > 0 {
				changed[key] = part(value[key])
			}
		}
		return changed
	case []any:
		changed := make([]any, len(value))
		for i, element := range value {
			changed[i] = part(element)
		}
		return changed
	}
	return value
}

func pick[T any](g *Generator, choices []T) T { return choices[g.IntN(len(choices))] }
