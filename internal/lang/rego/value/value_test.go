package value

import (
	"cmp"
	"math/rand/v2"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
)

func random(r *rand.Rand, depth int) any {
	scalars := []any{nil, true, false, "", "a", "\"é\n", int64(0), int64(1), int64(-2), 0.5, int64(1 << 60), Int(1<<60 + 1), Int(2_000_000), ast.Number("7.0")}
	if depth == 0 || r.IntN(3) == 0 {
		return scalars[r.IntN(len(scalars))]
	}
	parts := make([]any, []int{0, 2, 2, 4, 2 * few}[r.IntN(5)])
	for i := range parts {
		parts[i] = random(r, depth-1)
	}
	switch r.IntN(3) {
	case 0:
		return parts
	case 1:
		return NewSet(parts)
	default:
		object, _ := NewObject(parts)
		return object
	}
}

func TestValuesBehaveAsInOPA(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		a, b := random(r, 2), random(r, 1)
		x, y := ToAST(a), ToAST(b)
		set, _ := a.(*Set)
		if want, ok := x.Value.(ast.Set); ok && set.Len() != want.Len() {
			t.Fatalf("%v has %d members", x, set.Len())
		}
		if _, found := Lookup(a, b); found != (x.Get(y) != nil) {
			t.Fatalf("%v[%v] is defined: %v", x, y, found)
		}
		if want := cmp.Compare(x.Value.Compare(y.Value), 0); cmp.Compare(Compare(a, b), 0) != want || Equal(a, b) != (want == 0) {
			t.Fatalf("%v and %v should compare as %d", x, y, want)
		}
		if text := string(AppendText(nil, a)); text != x.String() {
			t.Fatalf("%v prints as %s", x, text)
		}
		if !Equal(a, FromAST(x)) || !Equal(a, Freeze(a)) || !Identical(a, a) || Identical(a, b) && !Equal(a, b) {
			t.Fatalf("%v is not itself", x)
		}
	}
}

func TestLargeSetsIgnoreSpelling(t *testing.T) {
	var items []any
	for range few {
		items = append(items, int64(2_000_000), 2e6, Int(2_000_000), ast.Number("2.0e6"))
	}
	if size := NewSet(items).Len(); size != 1 {
		t.Errorf("got %d members", size)
	}
}
