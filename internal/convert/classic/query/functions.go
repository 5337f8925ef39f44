package query

import (
	"maps"
	"strconv"
	"strings"
	"sync"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/schema"
)

// function is one of JMESPath's, in CEL.
type function struct {
	// parameters has a letter for each: s string, n number, l list, o object, v any value but null, a any at all.
	parameters string
	write      func(args []*expr.Expr) Value
	// kyvernos marks a function that needs one of Kyverno's own libraries.
	kyvernos bool
}

func total(parameters string, write func(args []*expr.Expr) *expr.Expr) function {
	return function{parameters: parameters, write: func(args []*expr.Expr) Value { return Of(write(args)) }}
}

func method(parameters, name string) function {
	return total(parameters, func(a []*expr.Expr) *expr.Expr { return a[0].Call(name, a[1:]...) })
}

func library(parameters string, result schema.Form, write func(args []*expr.Expr) *expr.Expr) function {
	return function{parameters, func(args []*expr.Expr) Value { return Of(write(args).AsForm(result)).risky() }, true}
}

func libraryCall(name string, result schema.Form) function {
	return library("s", result, func(a []*expr.Expr) *expr.Expr { return expr.Call(name, a...) })
}

func textFunctions() map[string]function {
	return map[string]function{
		"starts_with": method("ss", "startsWith"),
		"ends_with":   method("ss", "endsWith"),
		"to_upper":    method("s", "upperAscii"),
		"to_lower":    method("s", "lowerAscii"),
		"replace":     method("sssn", "replace"),
		"replace_all": method("sss", "replace"),
		"split":       total("ss", func(a []*expr.Expr) *expr.Expr { return split(a[0], a[1]) }),
		"join":        {parameters: "sl", write: join},
		"equal_fold":  total("ss", func(a []*expr.Expr) *expr.Expr { return expr.Eq(a[0].Call("lowerAscii"), a[1].Call("lowerAscii")) }),
		"regex_match": total("sv", func(a []*expr.Expr) *expr.Expr { return compare.Text(a[1]).Call("matches", a[0]) }),
		"pattern_match": total("sv", func(a []*expr.Expr) *expr.Expr {
			return compare.AnyWildcard(compare.Text(a[1]), a[0])
		}),
		"compare": total("ss", func(a []*expr.Expr) *expr.Expr {
			return expr.If(expr.Binary(a[0], "<", a[1]), expr.Lit(-1), expr.If(expr.Eq(a[0], a[1]), expr.Lit(0), expr.Lit(1)))
		}),
		"trim_prefix": total("ss", func(a []*expr.Expr) *expr.Expr {
			return expr.If(a[0].Call("startsWith", a[1]), a[0].Call("substring", expr.Size(a[1])), a[0])
		}),
		"truncate": total("sn", func(a []*expr.Expr) *expr.Expr {
			return expr.If(expr.Binary(expr.Size(a[0]), ">", a[1]), a[0].Call("substring", expr.Lit(0), a[1]), a[0])
		}),
		"to_boolean": {parameters: "s", write: func(a []*expr.Expr) Value {
			return Of(expr.Lit(map[string]any{"true": true, "false": false}).At(a[0].Call("lowerAscii")).Value().AsForm(schema.Boolean)).risky()
		}},
		"trim":            {parameters: "ss", write: trim},
		"to_string":       {parameters: "a", write: func(a []*expr.Expr) Value { return Of(written(a[0])) }},
		"image_normalize": {parameters: "s", write: func(a []*expr.Expr) Value { return imagePart(a[0], "reference") }},
		"semver_compare":  {parameters: "ss", write: semverCompare},
	}
}

func dataFunctions() map[string]function {
	return map[string]function{
		"keys":   total("o", func(a []*expr.Expr) *expr.Expr { return keys(a[0]) }),
		"values": total("o", func(a []*expr.Expr) *expr.Expr { return values(a[0]) }),
		"sort":   total("l", func(a []*expr.Expr) *expr.Expr { return a[0].Call("sort").As(listSchemas(a[0])...) }),
		"length": {parameters: "v", write: func(a []*expr.Expr) Value {
			if a[0].IsCall(imagesMarker) {
				return Of(size(a[0].Args[0]))
			}
			if compare.IsNumeric(a[0]) || a[0].Form() == schema.Boolean {
				return failure()
			}
			return Of(size(a[0]))
		}},
		"label_match": total("oo", func(a []*expr.Expr) *expr.Expr {
			return expr.All(a[0], "key", func(key *expr.Expr) *expr.Expr {
				return expr.And(a[1].At(key).Present(), expr.Eq(a[1].At(key).Value(), a[0].At(key).Value()))
			})
		}),
		"to_array": total("a", func(a []*expr.Expr) *expr.Expr {
			if !IsNull(a[0]) && AsList(a[0]).Form() == schema.List {
				return AsList(a[0])
			}
			if IsNull(a[0]) {
				return expr.List(dyn(a[0]))
			}
			return expr.List(a[0])
		}),
		"contains":  total("va", contains),
		"lookup":    {parameters: "vv", write: func(a []*expr.Expr) Value { return field(Of(a[0]), a[1], readsAsNull) }},
		"to_number": {parameters: "a", write: toNumber},
		"max":       extreme("max"),
		"min":       extreme("min"),
		"items": total("oss", func(a []*expr.Expr) *expr.Expr {
			return expr.Collect(keys(a[0]), "key", func(key *expr.Expr) *expr.Expr {
				return expr.Map(expr.Entry{Key: a[1], Value: key}, expr.Entry{Key: a[2], Value: a[0].At(key).Value()})
			})
		}),
		"add":      arithmetic("+"),
		"subtract": arithmetic("-"),
		"multiply": arithmetic("*"),
		"modulo":   arithmetic("%"),
		"divide":   {parameters: "vv", write: divide},
		"abs": total("n", func(a []*expr.Expr) *expr.Expr {
			return expr.If(ordered(a[0], "<", expr.Lit(0)), ordered(expr.Lit(0), "-", a[0]), a[0]).AsForm(a[0].Form())
		}),
		"ceil":    rounding(">", "+"),
		"floor":   rounding("<", "-"),
		"reverse": {parameters: "v", write: reverse},
		"type":    total("a", typeName),
		"sum":     {parameters: "l", write: sum},
	}
}

func libraryFunctions() map[string]function {
	now := func([]*expr.Expr) *expr.Expr { return expr.Call("string", expr.Ident("time").Call("now")) }
	instant := func(text *expr.Expr) *expr.Expr {
		if text.Is("") || expr.Equal(text, now(nil)) || text.Op == expr.OpNeeding && expr.Equal(text.Args[0], now(nil)) {
			return expr.Ident("time").Call("now")
		}
		return expr.Call("timestamp", text)
	}
	between := func(from, to *expr.Expr) *expr.Expr {
		return compare.DurationText(expr.Binary(instant(to), "-", instant(from)))
	}
	return map[string]function{
		"parse_json": libraryCall("json.unmarshal", schema.Any),
		"parse_yaml": libraryCall("yaml.parse", schema.Any),
		"md5":        libraryCall("hash.md5", schema.String),
		"sha1":       libraryCall("hash.sha1", schema.String),
		"sha256":     libraryCall("hash.sha256", schema.String),
		"random":     libraryCall("random", schema.String),
		"base64_decode": library("s", schema.String, func(a []*expr.Expr) *expr.Expr {
			return expr.Call("string", expr.Call("base64.decode", a[0]))
		}),
		"base64_encode": library("s", schema.String, func(a []*expr.Expr) *expr.Expr {
			return expr.Call("base64.encode", expr.Call("bytes", a[0]))
		}),
		"regex_replace_all":         {"svv", func(a []*expr.Expr) Value { return regexReplace(a, true) }, true},
		"regex_replace_all_literal": {"svv", func(a []*expr.Expr) Value { return regexReplace(a, false) }, true},
		"time_now":                  library("", schema.String, now),
		"time_now_utc":              library("", schema.String, now),
		"time_utc": library("s", schema.String, func(a []*expr.Expr) *expr.Expr {
			return expr.Call("string", expr.Call("timestamp", expr.Call("int", instant(a[0]))))
		}),
		"time_to_cron": library("s", schema.String, func(a []*expr.Expr) *expr.Expr { return expr.Call("time.toCron", instant(a[0])) }),
		"time_diff":    library("ss", schema.String, func(a []*expr.Expr) *expr.Expr { return between(a[0], a[1]) }),
		"time_before":  library("ss", schema.Boolean, func(a []*expr.Expr) *expr.Expr { return expr.Binary(instant(a[0]), "<", instant(a[1])) }),
		"time_after":   library("ss", schema.Boolean, func(a []*expr.Expr) *expr.Expr { return expr.Binary(instant(a[0]), ">", instant(a[1])) }),
		"time_between": library("sss", schema.Boolean, func(a []*expr.Expr) *expr.Expr {
			return expr.And(expr.Binary(instant(a[0]), ">", instant(a[1])), expr.Binary(instant(a[0]), "<", instant(a[2])))
		}),
		"time_add": library("ss", schema.String, func(a []*expr.Expr) *expr.Expr {
			return expr.Call("string", expr.Add(instant(a[0]), expr.Call("duration", a[1])))
		}),
		"time_since": {"sss", func(a []*expr.Expr) Value {
			if !a[0].Is("") {
				return untranslatable("time_since with a layout")
			}
			return Of(between(a[1], a[2])).risky()
		}, true},
	}
}

var functions = sync.OnceValue(func() map[string]function {
	all := textFunctions()
	maps.Copy(all, dataFunctions())
	maps.Copy(all, libraryFunctions())
	return all
})

// untranslatable is a value that has the query refused, if the query turns out to need it.
func untranslatable(what string) Value { return Of(expr.Call(variableMarker, expr.Lit(what))) }

func (t *translator) call(node syntax.ASTNode, current Value) Value {
	name, _ := node.Value.(string)
	if result, ok := t.callWithReference(name, node.Children, current); ok {
		return result
	}
	f, known := functions()[name]
	if name == "merge" {
		f, known = function{strings.Repeat("o", len(node.Children)), mergeMaps, true}, true
	}
	if name != "not_null" && (!known || len(f.parameters) != len(node.Children)) {
		return t.unsupported("jmespath-function", "the function "+name)
	}
	args := make([]Value, len(node.Children))
	for i, child := range node.Children {
		args[i] = t.node(child, current, readsAsNull)
	}
	if name == "not_null" {
		result := null()
		for _, arg := range args {
			result = result.instead(arg).After(arg)
		}
		return result
	}
	return t.apply(name, f, nil, args)
}

// apply calls f for every case of the arguments that are left.
func (t *translator) apply(name string, f function, settled []*expr.Expr, left []Value) Value {
	if len(left) > 0 {
		parameter := f.parameters[len(settled)]
		return left[0].Map(func(arg *expr.Expr) Value {
			if !accepts(parameter, arg) {
				return failure()
			}
			arg = assume(arg, map[byte]schema.Form{'s': schema.String, 'l': schema.List, 'o': schema.Map}[parameter])
			return t.apply(name, f, append(settled[:len(settled):len(settled)], arg), left[1:])
		})
	}
	if constant, ok := evaluate(name, settled); ok {
		return constant
	}
	result := f.write(settled)
	if f.kyvernos && result.isPlain() {
		result.leaf = expr.Needing(t.need("kyverno-library", "the function "+name), result.leaf)
	}
	return result
}

func accepts(parameter byte, arg *expr.Expr) bool {
	switch {
	case parameter == 'a':
		return true
	case IsNull(arg):
		return false
	case parameter == 's':
		return arg.Form() == schema.String || isLoose(arg)
	case parameter == 'n':
		return canBeNumber(arg)
	case parameter == 'l':
		return fits(arg, expr.List())
	case parameter == 'o':
		return fits(arg, expr.Map())
	}
	return true
}

// evaluate calls a function on constants, unless it reads the clock or draws lots.
func evaluate(name string, args []*expr.Expr) (Value, bool) {
	constants, ok := expr.List(args...).Constant()
	references := make([]string, len(args))
	for i := range args {
		references[i] = "[" + strconv.Itoa(i) + "]"
	}
	program, err := jmespath.Compile(name + "(" + strings.Join(references, ", ") + ")")
	if !ok || err != nil || !program.Deterministic() {
		return Value{}, false
	}
	result, err := program.Eval(nil, constants)
	if err != nil {
		return failure(), true
	}
	return Of(expr.Lit(result)), true
}

func typeName(args []*expr.Expr) *expr.Expr {
	value := args[0]
	names := map[schema.Form]string{
		schema.Object: "object", schema.Map: "object", schema.List: "array", schema.String: "string", schema.Quantity: "string",
		schema.Integer: "number", schema.Number: "number", schema.Boolean: "boolean",
	}
	if name, known := names[value.Form()]; known {
		return expr.Lit(name)
	}
	name := expr.Lit("number")
	for _, pair := range [][2]string{{"null_type", "null"}, {"map", "object"}, {"list", "array"}, {"bool", "boolean"}, {"string", "string"}} {
		name = expr.If(expr.HasType(value, pair[0]), expr.Lit(pair[1]), name)
	}
	return name
}
