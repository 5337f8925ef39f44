package rego

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the generated programs and inputs")
	effort = flag.Int("effort", 1, "multiplies the number of generated programs and inputs")
)

// author writes random templates. Most of what it writes is safe and well typed.
type author struct {
	*rand.Rand
	names int
	// variables are in scope; documents and functions are defined already.
	variables, documents, functions []string
}

func (a *author) fresh() string {
	a.names++
	return fmt.Sprint("v", a.names)
}

func (a *author) declare() string {
	name := a.fresh()
	a.variables = append(a.variables, name)
	return name
}

func (a *author) scalar() string {
	return pick(a.Rand, `"a"`, `"b"`, `"c"`, "0", "1", "2", "1000000", "0.5", "true", "false", "null")
}

func (a *author) path() string {
	roots := []string{"input.review.object", "input.review.object", "input.parameters", "data.inventory"}
	for range 2 {
		roots = append(append(roots, a.variables...), a.documents...)
	}
	path := pick(a.Rand, roots...)
	for range pick(a.Rand, 0, 0, 1, 1, 2) {
		if len(a.variables) > 0 && a.IntN(4) == 0 {
			path += "[" + pick(a.Rand, a.variables...) + "]"
		} else {
			path += pick(a.Rand, ".a", ".a", ".b", ".b", ".c", "[0]")
		}
	}
	return path
}

// fill replaces each T in form by a term, each P by a path and each S by a scalar.
func (a *author) fill(form string, depth int) string {
	var text strings.Builder
	for _, r := range form {
		switch r {
		case 'T':
			text.WriteString(a.term(depth - 1))
		case 'P':
			text.WriteString(a.path())
		case 'S':
			text.WriteString(a.scalar())
		default:
			text.WriteRune(r)
		}
	}
	return text.String()
}

func (a *author) term(depth int) string {
	switch choice := a.IntN(10); {
	case depth <= 0 || choice < 4:
		return a.fill(pick(a.Rand, "P", "P", "P", "S"), 0)
	case choice < 5 && len(a.functions) > 0:
		return a.fill(pick(a.Rand, a.functions...)+"(T, T)", depth)
	case choice < 7:
		return a.scoped(func() string {
			body := a.body(depth - 1)
			return a.fill(pick(a.Rand, "[(T) | ", "{(T) | ", "{(T) | ", "{(T): (T) | "), 1) + body
		})
	default:
		return a.fill(pick(a.Rand, "[T, T]", "{T, T}", `{"a": T, "b": T}`, "{P: T}", "count(P)", "(P + P)", "(P - P)", "(P * 1000)",
			"(P / 2)", "({T} - {T, T})", "({T, T} & {T})", "({T} | {T})", `object.get(P, "a", T)`, `object.get(P, ["a", "b"], T)`,
			"object.get(P, T, S)", `sprintf("%v %s", [T, T])`, `sprintf("%d", [P])`, "sort([T, T])", "(T == T)", "(T < T)",
			"is_object(T)", "(T in T)", `concat("-", P)`, "object.keys(P)", "json.marshal(T)", "array.concat([T], P)", "to_number(P)"), depth)
	}
}

// scoped writes a comprehension, whose variables end with it, and closes it.
func (a *author) scoped(write func() string) string {
	outer := len(a.variables)
	text := write()
	a.variables = a.variables[:outer]
	if text[0] == '[' {
		return text + "]"
	}
	return text + "}"
}

func (a *author) expression(depth int) string {
	switch a.IntN(12) {
	case 0, 1:
		term := a.term(depth)
		return a.declare() + " := " + term
	case 2, 3, 4:
		path := a.path()
		return fmt.Sprintf("some %s, %s in %s", a.declare(), a.declare(), path)
	case 5:
		path, wanted, key := a.path(), a.term(0), a.declare()
		return fmt.Sprintf("%s = %s[%s]; %[3]s == %s", a.declare(), path, key, wanted)
	case 6:
		term := a.fill(pick(a.Rand, "P", "P[_]"), 0)
		return fmt.Sprintf(pick(a.Rand, "[%s, %s] := %s", `{"a": %s, "b": %s} = %s`, "walk(%[3]s, [%[1]s, %[2]s])"), a.declare(), a.declare(), term)
	case 7:
		path := a.path()
		return a.scoped(func() string { return fmt.Sprintf("every %s in %s { %s", a.declare(), path, a.expression(depth-1)) })
	default:
		return a.fill(pick(a.Rand, "T", "not T", "not T", "T == T", "T != T", "T != T", "not T == T", "T <= T", "P[_] == T", "not is_string(T)"), depth+1)
	}
}

func (a *author) body(depth int) string {
	expressions := make([]string, 1+a.IntN(2))
	for i := range expressions {
		expressions[i] = a.expression(depth)
	}
	return strings.Join(expressions, "; ")
}

// definition writes head, in which T is a term, with a body.
func (a *author) definition(head string, params ...string) string {
	a.variables = params
	body := a.body(1)
	return a.fill(head, 2) + " if { " + body + " }"
}

func (a *author) template() string {
	lines := []string{"package p"}
	for range a.IntN(4) {
		name, sort := a.fresh(), a.IntN(8)
		var params []string
		if sort < 2 {
			params = []string{"x", "y"}
		}
		for range 1 + a.IntN(2) {
			line := a.definition(name+[]string{"(x, y)", "(x, y) := T", " := T", "", " contains T", "[P] := T", "[P] contains T", "[P][P] := T"}[sort], params...)
			if sort < 3 && a.IntN(3) == 0 {
				line += a.definition(" else := T", params...)
			}
			lines = append(lines, line)
		}
		if sort < 4 && a.IntN(3) == 0 {
			lines = append(lines, "default "+name+[]string{"(_, _)", ""}[sort/2]+" := "+a.scalar())
		}
		if sort < 2 {
			a.functions = append(a.functions, name)
		} else {
			a.documents = append(a.documents, name)
		}
	}
	for range 2 {
		lines = append(lines, a.definition(`violation contains {"msg": sprintf("%v", [T]), "details": P}`))
	}
	return strings.Join(lines, "\n")
}

func (a *author) object(depth int, numbers ...any) doc.Object {
	object := doc.Object{}
	for _, name := range []string{"a", "b", "c"} {
		if a.IntN(6) > 0 {
			object[name] = a.tree(depth-1, numbers...)
		}
	}
	return object
}

func (a *author) tree(depth int, numbers ...any) any {
	switch choice := a.IntN(5); {
	case depth == 0 || choice == 0:
		return pick(a.Rand, append([]any{"a", "b", "c", int64(0), int64(1), int64(2), 0.5, true, false, nil}, numbers...)...)
	case choice < 3:
		return a.object(depth, numbers...)
	default:
		list := make([]any, a.IntN(4))
		for i := range list {
			list[i] = a.tree(depth-1, numbers...)
		}
		return list
	}
}

func TestGeneratedProgramsAgreeWithOPA(t *testing.T) {
	programs, fallbacks, runs, denials, faults := 0, 0, 0, 0, 0
	for i := range 400 * *effort {
		a := &author{Rand: rand.New(rand.NewPCG(*seed, uint64(i)))}
		source := Source{Module: a.template(), V1: true}
		compiled, err := Compile(source, Options{})
		if err != nil {
			continue
		}
		if compiled.Fallback() != "" {
			fallbacks++
			continue
		}
		programs++
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log(source.Module)
				}
			}()
			both := pair{compiled, mustCompile(t, source, Options{Interpret: true})}
			for range 10 {
				// No two documents share a large number, since either spelling may stay in a set.
				// The inventory has none, since the interpreter spells those as integers.
				got := both.agree(t, a.object(3, int64(2000000)), doc.Object{"object": a.object(3, int64(3000007), int64(1<<60+1), int64(1<<60+2))}, a.object(3))
				runs, denials, faults = runs+1, denials+min(len(got.Violations), 1), faults+min(len(got.Error), 1)
			}
		})
	}
	t.Logf("%d programs compiled and %d did not; %d inputs, %d with violations, %d with errors", programs, fallbacks, runs, denials, faults)
	if denials < 200 || faults == 0 || fallbacks > programs/50 {
		t.Error("the programs reach too little")
	}
}
