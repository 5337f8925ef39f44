package jmespath

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
)

// arguments are passed by value, so that a call allocates nothing. Their types have been checked.
type arguments [4]any

func (a arguments) text(i int) string {
	text, _ := scalarText(a[i])
	return text
}

func (a arguments) list(i int) []any {
	list, _ := a[i].([]any)
	return list
}

func (a arguments) object(i int) doc.Object {
	object, _ := a[i].(doc.Object)
	return object
}

func (a arguments) expression(i int) evaluator {
	expression, _ := a[i].(evaluator)
	return expression
}

type body func(env *Env, args arguments) (any, error)

type function struct {
	// signature is "name(type|type, type) result". A variadic one, marked "...",
	// gets all its arguments unchecked as one list.
	signature string
	summary   string
	run       body
	// withRegexp replaces run where the first argument is a regular expression.
	withRegexp func(pattern *regexp.Regexp, args arguments) any
	effects    effects
}

func (f function) name() string {
	name, _, _ := strings.Cut(f.signature, "(")
	return name
}

func (f function) parameters() []parameter {
	list := f.signature[len(f.name())+1 : strings.IndexByte(f.signature, ')')]
	if list == "" {
		return nil
	}
	var parameters []parameter
	for text := range strings.SplitSeq(list, ", ") {
		var types parameter
		for name := range strings.SplitSeq(text, "|") {
			types = append(types, syntax.JpType(name))
		}
		parameters = append(parameters, types)
	}
	return parameters
}

// parameter is the types that an argument may have.
type parameter []syntax.JpType

func (p parameter) accepts(value any) bool {
	var kind syntax.JpType
	switch value := value.(type) {
	case string:
		kind = syntax.JpString
	case int64, float64:
		kind = syntax.JpNumber
	case doc.Object:
		kind = syntax.JpObject
	case evaluator:
		return p[0] == syntax.JpExpref
	case []any:
		if (slices.Contains(p, syntax.JpArrayString) && every(value, isString)) ||
			(slices.Contains(p, syntax.JpArrayNumber) && every(value, isNumber)) {
			return true
		}
		kind = syntax.JpArray
	}
	return p[0] == syntax.JpAny || slices.Contains(p, kind)
}

func every(list []any, holds func(any) bool) bool {
	return !slices.ContainsFunc(list, func(element any) bool { return !holds(element) })
}

var library = sync.OnceValue(func() map[string]function {
	byName := map[string]function{}
	for _, f := range slices.Concat(standardFunctions(), kyvernoFunctions()) {
		byName[f.name()] = f
	}
	return byName
})

func kyvernoFunctions() []function {
	return slices.Concat(textFunctions(), dataFunctions(), arithmeticFunctions(), timeFunctions())
}

// Function describes one of the functions that Kyverno adds to JMESPath.
type Function struct {
	Name, Signature, Summary string
}

// Functions lists Kyverno's functions by name.
func Functions() []Function {
	byName := map[string]Function{}
	for _, f := range kyvernoFunctions() {
		byName[f.name()] = Function{Name: f.name(), Signature: f.signature, Summary: f.summary}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Function) int { return strings.Compare(a.Name, b.Name) })
}

func (c *compiler) call(node syntax.ASTNode) evaluator {
	name, ok := node.Value.(string)
	if !ok {
		return failing(errors.New("invalid node value type"))
	}
	f, known := library()[name]
	variadic := strings.Contains(f.signature, "...")
	args := make([]evaluator, len(node.Children))
	for i, child := range node.Children {
		if child.NodeType != syntax.ASTExpRef || variadic {
			args[i] = c.orNull(child)
			continue
		}
		var expression any = c.orNull(child.Children[0])
		args[i] = func(*Env, any) (any, error) { return expression, nil }
	}
	all := func(env *Env, current any) (any, error) { return orError(evaluateAll(env, current, args)) }
	if !known {
		return chain(all, failing(errors.New("unknown function: "+name)))
	}
	c.effects |= f.effects
	run, parameters := limited(name, f.run), f.parameters()
	switch {
	case variadic && len(args) == 0:
		return failing(errors.New("Invalid arity."))
	case variadic, len(parameters) == 0:
		return chain(all, func(env *Env, values any) (any, error) { return run(env, arguments{values}) })
	case len(args) != len(parameters):
		return chain(all, failing(errors.New("incorrect number of args")))
	case f.withRegexp != nil:
		run = limited(name, regexpBody(f, node.Children[0]))
	}
	return checkedCall(run, parameters, args)
}

func checkedCall(run body, parameters []parameter, args []evaluator) evaluator {
	return func(env *Env, current any) (any, error) {
		var values arguments
		for i, arg := range args {
			var err error
			if values[i], err = arg(env, current); err != nil {
				return nil, err
			}
		}
		for i, types := range parameters {
			if !types.accepts(values[i]) {
				return nil, fmt.Errorf("Invalid type for: %v, expected: %#v", values[i], []syntax.JpType(types))
			}
		}
		return run(env, values)
	}
}

// regexpBody compiles a constant pattern once, and any other on each call.
func regexpBody(f function, pattern syntax.ASTNode) body {
	compile := regexp.Compile
	if text, ok := pattern.Value.(string); ok && pattern.NodeType == syntax.ASTLiteral {
		compiled, err := regexp.Compile(text)
		compile = func(string) (*regexp.Regexp, error) { return compiled, err }
	}
	name, run := f.name(), f.withRegexp
	return func(_ *Env, args arguments) (any, error) {
		compiled, err := compile(args.text(0))
		switch {
		case err == nil:
			return run(compiled, args), nil
		case name == "regex_match":
			return nil, err
		default:
			return nil, functionError(name, "%w", err)
		}
	}
}

func functionError(name, format string, args ...any) error {
	return fmt.Errorf("JMESPath function '"+name+"': "+format, args...)
}

// pure adapts a function that needs no Env and cannot fail.
func pure(compute func(arguments) any) body {
	return func(_ *Env, args arguments) (any, error) { return compute(args), nil }
}

func onText[T any](compute func(string) T) body {
	return func(_ *Env, args arguments) (any, error) { return compute(args.text(0)), nil }
}

func onTexts[T any](compute func(a, b string) T) body {
	return func(_ *Env, args arguments) (any, error) { return compute(args.text(0), args.text(1)), nil }
}
