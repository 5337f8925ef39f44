package trial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/regen"
	"sanmon.dev/sanmon/internal/schema"
)

// values draws values at and beside the constants of the policies and of their parameters.
type values struct {
	random     *rand.Rand
	text       *hints.Hints
	parameters *hints.Hints
	// used are the scalars of the trial that is being changed, since rules compare fields with each other.
	used []any
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (v *values) chance(percent int) bool { return v.random.IntN(100) < percent }

// of draws a value for a field, nearly always one that the field can hold.
func (v *values) of(name string, node *schema.Node) any {
	value := v.draw(name, node)
	for i := 0; i < 4 && node.Check(value) != nil; i++ {
		value = v.draw(name, node)
	}
	return value
}

func (v *values) draw(name string, node *schema.Node) any {
	switch node.Form {
	case schema.Object, schema.Map:
		return doc.Object{}
	case schema.List:
		return []any{}
	case schema.Boolean:
		return v.chance(50)
	case schema.Integer, schema.Number:
		return v.integer(name, node)
	case schema.Quantity:
		return v.quantity(name)
	case schema.IntOrString:
		return pick(v.random, []any{v.integer(name, node), v.integer(name, node), fmt.Sprint(v.integer(name, node), "%"), "25%", v.string(name, node)})
	case schema.String:
		return v.string(name, node)
	default:
		text := v.string(name, node)
		return pick(v.random, []any{text, text, text, text, v.integer(name, node), true, false, []any{text}, []any{text}, []any{}, doc.Object{}, doc.Object{v.key(name): text}})
	}
}

// constant draws a T, by preference one that stands near the field's name.
func constant[T any](v *values, name string) (drawn T, found bool) {
	pools := [][]any{v.text.Near(name), v.text.Near(name), v.text.Near(name), v.text.Constants, v.text.Constants, v.parameters.Constants, v.parameters.Constants, v.parameters.Constants, v.used}
	for range 12 {
		if pool := pick(v.random, pools); len(pool) > 0 {
			if drawn, found = pick(v.random, pool).(T); found {
				break
			}
		}
	}
	return drawn, found
}

func (v *values) integer(name string, node *schema.Node) int64 {
	if number, ok := constant[int64](v, name); ok && v.chance(70) {
		return number + pick(v.random, []int64{0, 0, -1, 1})
	}
	if len(node.Examples) > 0 && v.chance(40) {
		return doc.Get[int64](pick(v.random, node.Examples))
	}
	return pick(v.random, []int64{0, 0, 1, 1, 2, 22, 1000, 65535})
}

func (v *values) quantity(name string) string {
	for range 6 {
		text, _ := constant[string](v, name)
		if quantity, err := resource.ParseQuantity(text); err == nil {
			scale := pick(v.random, []float64{1, 1, 0.5, 0.99, 1.01, 2, 10})
			if scale == 1 {
				return text
			}
			return strconv.FormatFloat(quantity.AsApproximateFloat64()*scale, 'f', 3, 64)
		}
	}
	return pick(v.random, []string{"0", "1", "100m", "1.5", "64Mi", "1Gi", "1G", "100Gi"})
}

func (v *values) string(name string, node *schema.Node) string {
	example := "x"
	if len(node.Examples) > 0 {
		example = fmt.Sprint(pick(v.random, node.Examples))
	}
	text, found := constant[string](v, name)
	switch roll := v.random.IntN(100); {
	case roll < 8:
		return pick(v.random, []string{"", "", "*", "*", "true", "false", "1"})
	case roll < 25 || !found:
		return example
	case roll < 65:
		return v.instance(text)
	}
	return v.beside(v.instance(text), name, example)
}

// beside returns a text that a careless comparison would, or would not, take for text.
func (v *values) beside(text, name, example string) string {
	other, _ := constant[string](v, name)
	base, _, _ := strings.Cut(example, ":")
	return pick(v.random, []string{
		text + "x", text + "/x", text + ".x", text + "1", "x" + text, "/x" + text, "x." + text, "x/" + text,
		strings.ToUpper(text), strings.ToLower(text), strings.ToUpper(text), strings.ToLower(text), text + "/",
		strings.ToValidUTF8(text[:len(text)*9/10], ""), strings.TrimRight(text, "/.:-") + "x", text + "*",
		base + text, text + example, base + ":" + text, base + "@sha256:" + strings.Repeat("0", 64), text + v.instance(other), text + "," + v.instance(other),
	})
}

// instance returns text or, if that is a wildcard or a regular expression, mostly something that it matches.
func (v *values) instance(text string) string {
	if v.chance(10) {
		return text
	}
	if strings.ContainsAny(text, `^$\[+(|`) || strings.Contains(text, ".*") && v.chance(50) {
		if matching, err := regen.Short(v.random, text); err == nil && len(matching) < 300 {
			return matching
		}
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "?", "x"), "*", pick(v.random, []string{"", "x", "x", "x", "x/x"}))
}

// key draws a key for the map that is called name.
func (v *values) key(name string) string {
	keys := slices.Concat(v.text.Keys(name), v.parameters.Keys(name))
	if name == "limits" || name == "requests" {
		keys = append(keys, "cpu", "memory")
	}
	if len(keys) > 0 && v.chance(65) {
		return v.instance(pick(v.random, keys))
	}
	key := v.string(name, &schema.Node{})
	// Annotations about a container end in its name.
	if used, _ := constant[string](v, "name"); strings.HasSuffix(key, "/") {
		key += pick(v.random, []string{"x", used})
	}
	return key
}
