package lint

import (
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/parser"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/reads"
	"sanmon.dev/sanmon/internal/policy"
)

// celSyntax has the macros of every dialect. The compilers check the types.
var celSyntax = sync.OnceValues(func() (*celgo.Env, error) {
	return celgo.NewEnv(celgo.OptionalTypes(), ext.Bindings(), ext.TwoVarComprehensions(), celgo.EnableMacroCallTracking())
})

// expression is parsed CEL and where it stands.
type expression struct {
	*ast.AST
	at doc.Path
}

// expressions returns those at and below path that parse.
func (d *document) expressions(path doc.Path) (parsed []expression) {
	env, err := celSyntax()
	d.eachText(path, func(at doc.Path, text string) {
		if key := at[len(at)-1]; err == nil && text != key && (key == "expression" || strings.HasSuffix(key, "Expression")) {
			if tree, issues := env.Parse(text); issues.Err() == nil {
				parsed = append(parsed, expression{tree.NativeRep(), at})
			}
		}
	})
	return parsed
}

func (e expression) each(visit func(ast.Expr)) {
	ast.PreOrderVisit(e.Expr(), ast.NewExprVisitor(visit))
}

// names reports whether the expression reads a global variable.
func (e expression) names(variable string) (found bool) {
	e.each(func(part ast.Expr) { found = found || part.AsIdent() == variable })
	return found
}

func (e expression) text(part ast.Expr) string {
	text, _ := parser.Unparse(part, e.SourceInfo()) // What a macro added has no text.
	return text
}

// inspectCEL looks at a policy's lists of variables, match conditions and validations, and at
// any other expressions, and returns the fields of the object that they name.
func (d *document) inspectCEL(variables, conditions, validations doc.Path, others ...doc.Path) (mentions []mention) {
	analysis, known := reads.New(), map[string]bool{}
	// In a Gatekeeper template this is the object.
	if env, err := celSyntax(); err == nil {
		object, _ := env.Parse("object")
		analysis.Variable("anyObject", object.NativeRep().Expr())
	}
	for i, list := range append([]doc.Path{variables, conditions, validations}, others...) {
		for _, e := range d.expressions(list) {
			if i == 0 {
				analysis.Variable(d.text(e.at[:len(e.at)-1].Child("name")), e.Expr())
			} else {
				analysis.Result(e.Expr())
			}
			fresh := slices.DeleteFunc(analysis.Paths(), func(path doc.Path) bool { return known[path.Pointer()] })
			for _, path := range fresh {
				// A name that is applied to a value from one of several places needs to be in only one.
				alike := slices.DeleteFunc(slices.Clone(fresh), func(other doc.Path) bool { return other[len(other)-1] != path[len(path)-1] })
				known[path.Pointer()], mentions = true, append(mentions, mention{at: d.At(e.at), paths: alike, inCode: true})
			}
			mentions = append(mentions, e.writes(d.At(e.at))...)
			switch truth := e.truth(e.Expr()); {
			case e.at[len(e.at)-1] != "expression":
			case i == 1 && truth == policy.False:
				d.report(NeverMatches, e.at, "the condition is false for every request", "Correct it; alternatives are joined by ||.")
			case i == 2 && truth == policy.True:
				d.report(NeverFails, e.at, "the validation is true for every request", "State what a good object satisfies; exclusions are joined by &&.")
			}
		}
	}
	return mentions
}

// writes returns the fields that the expression's apply configurations and JSON patches set.
func (e expression) writes(at policy.Location) (mentions []mention) {
	e.each(func(part ast.Expr) {
		if part.Kind() != ast.StructKind {
			return
		}
		name := strings.Split(part.AsStruct().TypeName(), ".")
		for _, entry := range part.AsStruct().Fields() {
			field := entry.AsStructField()
			if name[0] == "Object" {
				mentions = append(mentions, mention{at: at, paths: []doc.Path{doc.Path(name[1:]).Child(field.Name())}, writes: true, inCode: true})
			} else if pointer, isText := field.Value().AsLiteral().(types.String); isText && name[0] == "JSONPatch" && field.Name() == "path" {
				mentions = append(mentions, pointerMentions(at, string(pointer))...)
			}
		}
	})
	return mentions
}

// pointerMentions returns the field that a JSON patch writes, and those on the way to it.
func pointerMentions(at policy.Location, pointer string) (mentions []mention) {
	keys := doc.Path(strings.Split(pointer, "/"))
	for n := 2; n <= len(keys) && keys[0] == ""; n++ {
		mentions = append(mentions, mention{at: at, paths: []doc.Path{keys[1:n]}, writes: true, inCode: true})
	}
	return mentions
}

func callOf(e ast.Expr) (function string, args []ast.Expr) {
	if e.Kind() != ast.CallKind {
		return "", nil
	}
	if e.AsCall().IsMemberFunction() {
		args = append(args, e.AsCall().Target())
	}
	return e.AsCall().FunctionName(), append(args, e.AsCall().Args()...)
}

// truth returns what part comes to whenever it is no error, if its form shows that.
func (e expression) truth(part ast.Expr) policy.Truth {
	if held, isBool := part.AsLiteral().(types.Bool); isBool {
		return policy.TruthOf(bool(held), nil)
	}
	switch function, args := callOf(part); function {
	case operators.LogicalNot:
		return map[policy.Truth]policy.Truth{policy.True: policy.False, policy.False: policy.True}[e.truth(args[0])]
	case operators.LogicalOr:
		return e.junction(part, policy.True, operators.NotEquals)
	case operators.LogicalAnd:
		return e.junction(part, policy.False, operators.Equals)
	case operators.Equals, operators.NotEquals:
		if text := e.text(args[0]); text != "" && text == e.text(args[1]) {
			return policy.TruthOf(function == operators.Equals, nil)
		}
	case operators.GreaterEquals:
		if measure, _ := callOf(args[0]); measure == "size" && args[1].AsLiteral() == types.IntZero {
			return policy.True
		}
	}
	return ""
}

// junction is decisive if a term is, or if two terms compare one value with different constants.
func (e expression) junction(part ast.Expr, decisive policy.Truth, comparison string) policy.Truth {
	junctor, pending := callOf(part)
	compared, common := map[string]string{}, policy.TruthOf(decisive == policy.False, nil)
	for ; len(pending) > 0; pending = pending[1:] {
		function, args := callOf(pending[0])
		if function == junctor {
			pending = append(pending, args...)
			continue
		}
		if function == comparison && args[1].Kind() == ast.LiteralKind {
			value, constant := e.text(args[0]), e.text(args[1])
			if earlier, seen := compared[value]; seen && earlier != constant && value != "" {
				return decisive
			}
			compared[value] = constant
		}
		if truth := e.truth(pending[0]); truth == decisive {
			return decisive
		} else if truth == "" {
			common = ""
		}
	}
	return common
}
