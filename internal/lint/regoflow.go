package lint

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/rego"
)

// flow follows the values of a compiled template back to the places in its input that they may come from.
type flow struct {
	compiler  *ast.Compiler
	rules     []*ast.Rule
	variables map[regoVariable][]origin
	results   map[*ast.Rule][]origin
	grew      bool
}

type regoVariable struct {
	rule *ast.Rule
	name ast.Var
}

// origin is a path from input, inside as many sets or arrays of the template's own as wraps says.
type origin struct {
	path  doc.Path
	wraps int
}

// mostOrigins bounds those of one value, and with that the rounds.
const mostOrigins = 32

func newFlow(compiler *ast.Compiler) *flow {
	f := &flow{compiler: compiler, variables: map[regoVariable][]origin{}, results: map[*ast.Rule][]origin{}, grew: true}
	for _, name := range slices.Sorted(maps.Keys(compiler.Modules)) {
		f.rules = append(f.rules, compiler.Modules[name].Rules...)
	}
	// The rule that gathers the violations is not the author's, and has no line.
	f.rules = slices.DeleteFunc(f.rules, func(rule *ast.Rule) bool {
		_, line := rego.Place(rule.Location)
		return line == 0
	})
	for f.grew {
		f.grew = false
		for _, rule := range f.rules {
			ast.WalkExprs(rule, func(expr *ast.Expr) bool {
				f.bindIn(rule, expr)
				return false
			})
			for branch := rule; branch != nil; branch = branch.Else {
				if head := branch.Head; head.RuleKind() == ast.MultiValue {
					f.results[rule] = f.join(f.results[rule], wrapped(f.origins(rule, head.Key)))
				} else if head.Key == nil && head.Value != nil {
					f.results[rule] = f.join(f.results[rule], f.origins(rule, head.Value))
				}
			}
		}
	}
	return f
}

func (f *flow) join(known, more []origin) []origin {
	for _, o := range more {
		if len(known) < mostOrigins && !slices.ContainsFunc(known, func(k origin) bool { return k.wraps == o.wraps && slices.Equal(k.path, o.path) }) {
			known, f.grew = append(known, o), true
		}
	}
	return known
}

func (f *flow) bind(rule *ast.Rule, term *ast.Term, origins []origin) {
	if name, isVariable := term.Value.(ast.Var); isVariable {
		key := regoVariable{rule, name}
		f.variables[key] = f.join(f.variables[key], origins)
	}
}

func (f *flow) bindIn(rule *ast.Rule, expr *ast.Expr) {
	if term, isTerm := expr.Terms.(*ast.Term); isTerm {
		f.origins(rule, term)
	} else if every, isEvery := expr.Terms.(*ast.Every); isEvery {
		f.bind(rule, every.Value, below(f.origins(rule, every.Domain), every.Value))
	}
	if !expr.IsCall() {
		return
	}
	operands := expr.Operands()
	last := len(operands) - 1
	switch name := expr.Operator().String(); {
	case expr.IsEquality():
		f.bind(rule, operands[0], f.origins(rule, operands[1]))
		f.bind(rule, operands[1], f.origins(rule, operands[0]))
	case name == "object.get" && last == 3:
		f.bind(rule, operands[last], f.fetched(rule, operands))
	case (name == "array.concat" || name == "or") && last == 2:
		f.bind(rule, operands[last], slices.Concat(f.origins(rule, operands[0]), f.origins(rule, operands[1])))
	default:
		for _, function := range f.compiler.GetRulesExact(expr.Operator()) {
			for i, parameter := range function.Head.Args {
				f.bind(function, parameter, f.origins(rule, operands[i]))
			}
			if len(operands) > len(function.Head.Args) {
				f.bind(rule, operands[last], f.results[function])
			}
		}
	}
}

// fetched returns the origins of what object.get finds, by a key or by a path.
func (f *flow) fetched(rule *ast.Rule, operands []*ast.Term) []origin {
	origins := f.origins(rule, operands[0])
	keys, isPath := operands[1].Value.(*ast.Array)
	if !isPath {
		return below(origins, operands[1])
	}
	keys.Foreach(func(key *ast.Term) { origins = below(origins, key) })
	return origins
}

func (f *flow) origins(rule *ast.Rule, term *ast.Term) (origins []origin) {
	switch value := term.Value.(type) {
	case ast.Var:
		return f.variables[regoVariable{rule, value}]
	case *ast.ArrayComprehension:
		return wrapped(f.origins(rule, value.Term))
	case *ast.SetComprehension:
		return wrapped(f.origins(rule, value.Term))
	case *ast.Array:
		value.Foreach(func(element *ast.Term) { origins = append(origins, wrapped(f.origins(rule, element))...) })
	case ast.Ref:
		keys := value[1:]
		if origins = f.origins(rule, value[0]); value.HasPrefix(ast.InputRootRef) {
			origins = []origin{{}}
		}
		for _, defining := range f.definitions(value) {
			origins, keys = slices.Concat(origins, f.results[defining]), value[min(len(value), len(defining.Ref().GroundPrefix())):]
		}
		for _, key := range keys {
			// The key of a set is its member.
			members := below(slices.DeleteFunc(slices.Clone(origins), func(o origin) bool { return o.wraps == 0 }), key)
			f.bind(rule, key, members)
			origins = below(origins, key)
		}
	}
	return origins
}

// definitions returns the rules whose value a reference leads into.
func (f *flow) definitions(ref ast.Ref) []*ast.Rule {
	if !ref.HasPrefix(ast.DefaultRootRef) {
		return nil
	}
	return f.compiler.GetRulesForVirtualDocument(ref.GroundPrefix())
}

func wrapped(origins []origin) []origin {
	origins = slices.Clone(origins)
	for i := range origins {
		origins[i].wraps++
	}
	return origins
}

func below(origins []origin, key *ast.Term) []origin {
	name, isText := key.Value.(ast.String)
	if !isText {
		name = anyKey
	}
	origins = slices.Clone(origins)
	for i, o := range origins {
		if o.wraps > 0 {
			origins[i].wraps--
		} else {
			origins[i].path = o.path.Child(string(name))
		}
	}
	return origins
}
