// Package patches reads Kyverno's two kinds of patch: a strategic merge as a
// [change.Change], and a JSON patch as [change.Operations].
package patches

import (
	"maps"
	"slices"
	"strconv"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classicchange/change"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
)

// Reader reads the patches of one rule or loop.
type Reader struct {
	*query.Env
	// Patched is the object that is patched. Kinds is empty if they are not all known.
	Patched *expr.Expr
	Kinds   []runtimeschema.GroupVersionKind
	// Loops are those around the patch, the outermost first.
	Loops []change.Loop

	// root is the path of the strategic merge patch in the policy.
	root doc.Path
}

const directiveKey = "$patch"

// member is a key of a patch's object, without its anchor.
type member struct {
	key    string
	anchor anchor.Kind
	value  any
	at     doc.Path
}

func membersOf(object doc.Object, at doc.Path) []member {
	var members []member
	for _, written := range slices.Sorted(maps.Keys(object)) {
		m := member{value: object[written], at: at.Child(written)}
		// The other anchors belong to validation, and are plain text here.
		if m.anchor, m.key = anchor.Parse(written); !m.anchor.Conditional() && m.anchor != anchor.AddIfAbsent {
			m.anchor, m.key = anchor.None, written
		}
		members = append(members, m)
	}
	slices.SortStableFunc(members, func(a, b member) int { return Rank(a.key) - Rank(b.key) })
	return members
}

// Rank orders the keys that say what an object is before the others.
func Rank(key string) int {
	first := []string{"apiVersion", "kind", "name", "namespace", "metadata"}
	if i := slices.Index(first, key); i >= 0 {
		return i
	}
	return len(first)
}

func isAnchored(tree any) bool {
	return anchor.Within(tree, anchor.Condition, anchor.Global, anchor.AddIfAbsent)
}

// value translates a string of a strategic merge patch, in which {{ @ }} is what the object has in its place.
func (r *Reader) value(at doc.Path, written string) query.Value {
	if len(r.Loops) > 0 {
		return r.Tree(at, written)
	}
	self := r.Patched
	for _, key := range at[len(r.root):] {
		if index, err := strconv.Atoi(key); err == nil {
			self = self.At(expr.Lit(index))
		} else {
			self = self.Field(key)
		}
	}
	return r.With("@", query.Of(self.Value())).Tree(at, written)
}

// literal is the value that tree gives to a place that it does not merge with, or nil:
// Kyverno drops every object of a patch that is empty, or that becomes so.
func (r *Reader) literal(at doc.Path, tree any) *expr.Expr {
	switch tree := tree.(type) {
	case string:
		return r.value(at, tree).Optional()
	case doc.Object:
		var entries []expr.Entry
		for _, m := range membersOf(tree, at) {
			if m.anchor.Conditional() {
				r.Refuse("anchor", m.at, "the anchor stands in a value that is set whole, where it has nothing to test")
			} else if value := r.literal(m.at, m.value); value != nil && m.value != nil && m.key != directiveKey {
				entries = append(entries, expr.Entry{Key: r.Text(m.at, m.key), Value: value})
			}
		}
		if len(entries) == 0 {
			return nil
		}
		return expr.Map(entries...)
	case []any:
		var elements []*expr.Expr
		for i, element := range tree {
			if value := r.literal(at.Index(i), element); value != nil {
				elements = append(elements, value.Value())
			}
		}
		if len(elements) == 0 && len(tree) > 0 {
			return nil
		}
		return expr.List(elements...)
	}
	return expr.Lit(tree)
}

// bare strips a list of what stands in for it when it is absent, so that two spellings compare equal.
func bare(list *expr.Expr) *expr.Expr {
	for list.Op == expr.OpNamed || list.Op == expr.OpOrValue {
		list = list.Args[0]
	}
	return list
}

// same reports whether two expressions read the same place.
func same(a, b *expr.Expr) bool { return expr.Equal(bare(a).Value(), bare(b).Value()) }
