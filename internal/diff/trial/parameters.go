package trial

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// InventParameters returns up to count different values of a parameter schema, for a template
// that came without a constraint. The first has every parameter; the rest go from small to large.
func (s *Space) InventParameters(random *rand.Rand, root *schema.Node, count int) []doc.Object {
	inventor := inventor{values: values{random: random, text: s.Hints, parameters: hints.From()}}
	// A parameter is of use only if it can be the value of a field that the policy reads.
	for _, target := range s.Tried[0].targets {
		if s.Hints.Words[target.name] {
			inventor.examples = append(inventor.examples, target.node.Examples...)
		}
	}
	var invented []doc.Object
	for i := 0; i < 4*count && len(invented) < count; i++ {
		inventor.fullness = []int{100, 50, 80, 50}[i%4]
		parameters := doc.Get[doc.Object](inventor.invent("", root))
		if len(parameters) > 0 && !slices.ContainsFunc(invented, func(earlier doc.Object) bool { return doc.Equal(earlier, parameters) }) {
			invented = append(invented, parameters)
		}
	}
	slices.SortStableFunc(invented[min(1, len(invented)):], func(a, b doc.Object) int { return cmp.Compare(sizeOf(a), sizeOf(b)) })
	return invented
}

type inventor struct {
	values
	examples []any
	// fullness is the percentage of optional fields to fill.
	fullness int
}

func (v *inventor) invent(name string, node *schema.Node) any {
	switch node.Form {
	case schema.Object:
		object := doc.Object{}
		for _, field := range slices.Sorted(maps.Keys(node.Fields)) {
			if v.chance(v.fullness) || slices.Contains(node.Required, field) {
				object[field] = v.invent(field, node.Fields[field])
			}
		}
		return object
	case schema.Map:
		return doc.Object{"alpha": v.invent(name, cmp.Or(node.Element, &schema.Node{}))}
	case schema.List:
		lengths := []int{1, 1, 1, 2, 0}
		if v.fullness == 100 {
			lengths = lengths[:4]
		}
		list := make([]any, pick(v.random, lengths))
		for i := range list {
			list[i] = v.invent(name, cmp.Or(node.Element, &schema.Node{}))
		}
		return list
	case schema.Integer, schema.Number:
		if name == "max" {
			return pick(v.random, []int64{2, 2000, 9000})
		}
		return pick(v.random, []int64{1, 2, 80, 1000})
	case schema.Boolean, schema.Quantity, schema.IntOrString:
		return v.of(name, node)
	default:
		return v.word(name, node)
	}
}

func (v *inventor) word(name string, node *schema.Node) any {
	near, _ := constant[string](&v.values, name)
	choices := []any{"alpha", "alpha", "/beta", "alpha*", "2", cmp.Or(near, "gamma")}
	if len(v.examples) > 0 {
		if example, ok := pick(v.random, v.examples).(string); ok {
			choices = append(choices, example, example)
		}
	}
	if len(node.Examples) > 1 {
		choices = node.Examples
	}
	return pick(v.random, choices)
}
