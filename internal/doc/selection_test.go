package doc_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/doc"
)

func TestShape(t *testing.T) {
	type fields = map[string]*doc.Selection
	iterated := doc.Shape(fields{"items": doc.Shape(fields{"a": nil}, true)}, false)
	named, presence := doc.Select(doc.Path{"items", "b"}), doc.Shape(fields{"items": doc.Shape(nil, false)}, false)
	const list, object = `{"items":[{"a":1,"b":2,"c":3}]}`, `{"items":{"x":{"c":3}}}`
	for name, test := range map[string]struct {
		selection   *doc.Selection
		input, want string
	}{
		"iterated list":     {iterated, list, `{"items":[{"a":1}]}`},
		"iterated object":   {iterated, object, object},
		"union on a list":   {named.Union(iterated), list, `{"items":[{"a":1,"b":2}]}`},
		"union on object":   {named.Union(iterated), object, object},
		"reversed union":    {iterated.Union(named), object, object},
		"operand of union":  {named, object, `{"items":{}}`},
		"presence":          {presence, list, `{"items":[{}]}`},
		"paths of iterated": {doc.Select(iterated.Paths()...), object, object},
		"paths of presence": {doc.Select(presence.Paths()...), list, list},
	} {
		want := doc.NewDecoder(test.want).Value(nil)
		if diff := cmp.Diff(want, doc.NewDecoder(test.input).Value(test.selection)); diff != "" {
			t.Errorf("%s: decoded: %s", name, diff)
		}
		if diff := cmp.Diff(want, test.selection.Apply(doc.NewDecoder(test.input).Value(nil))); diff != "" {
			t.Errorf("%s: applied: %s", name, diff)
		}
	}
}

func TestOnlyEqualSelectionsAreShared(t *testing.T) {
	type fields = map[string]*doc.Selection
	distinct := func() []*doc.Selection {
		return []*doc.Selection{
			nil, doc.Select(), doc.Shape(nil, true), doc.Select(doc.Path{"a"}), doc.Select(doc.Path{"a", "b"}), doc.Select(doc.Path{"a"}, doc.Path{"b"}),
			doc.Shape(fields{"a": doc.Select()}, false), doc.Shape(fields{"a": nil}, true), doc.Select(doc.Path{`a"*"b`}),
		}
	}
	all, first := doc.Selections{}, distinct()
	for _, round := range [][]*doc.Selection{first, distinct()} {
		for i, selection := range round {
			if all.Shared(selection) != first[i] {
				t.Errorf("selection %d was taken for another", i)
			}
		}
	}
}
