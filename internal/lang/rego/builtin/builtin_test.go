package builtin

import (
	"slices"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"sanmon.dev/sanmon/internal/lang/rego/value"
)

func operands() []any {
	all := []any{int64(1000000), int64(1<<53 + 1), 2.0, 1e-7, value.NewSet([]any{"b", "a", "b"}), value.NewSet(nil)}
	written, _ := value.FromAST(ast.MustParseTerm(`[
		null, true, false, 0, 1, -1, 2, -7, 1.0, 0.5, 1000000, 4294967296, 9007199254740991, -9223372036854775808, 1e30,
		"", "a", "ab", " Ab ", "a/b/a", "é€a", "12", "012", "-3", "1.5", "99999999999999999999", "^a.*", "(",
		"%v", "<%s>", "%d", "%v and %v", "%5v", "%%", "%",
		[], ["a"], ["b", "a"], [1], [1.5], [true], [null, {"k": {1}}], ["a", 0], [1000000],
		{"a"}, {true, 1}, {}, {"a": [1], "b": null}, {1: "a", "a": 2}]`)).([]any)
	return slices.Concat(all, written, []any{[]any{int64(1000000)}})
}

// tuples calls visit with every list of size operands.
func tuples(operands, prefix []any, size int, visit func([]any)) {
	if len(prefix) == size {
		visit(prefix)
		return
	}
	for _, operand := range operands {
		tuples(operands, append(prefix, operand), size, visit)
	}
}

func TestShortcutsAgreeWithOPA(t *testing.T) {
	bridge := NewBridge(t.Context(), time.Time{})
	for name, declaration := range ast.BuiltinMap {
		shortcut := FindShortcut(name)
		if shortcut == nil || declaration.Relation {
			continue
		}
		handled := 0
		tuples(operands(), nil, declaration.Decl.Arity(), func(args []any) {
			padded := append(slices.Clone(args), nil, nil)
			got, ok := shortcut(padded[0], padded[1], padded[2])
			if !ok {
				return
			}
			handled++
			want, defined, err := bridge.Call(topdown.GetBuiltin(name), args)
			if text := string(value.AppendText(nil, got)); err != nil || !defined || text != value.ToAST(want).String() {
				t.Errorf("%s%s = %s, want %s (defined: %v, %v)", name, value.ToAST(args), text, value.ToAST(want), defined, err)
			}
		})
		if handled == 0 {
			t.Errorf("%s handled nothing", name)
		}
	}
}
