// Package pattern compiles Kyverno's overlay patterns to trees of matchers.
package pattern

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

// Pattern is a compiled overlay. It is safe for concurrent use.
type Pattern struct {
	root *node
}

// Hole stands, in the tree given to [Compile], for a part that each request
// supplies. Index is its position among the holes given to [Fill].
type Hole struct {
	Index int
	at    place
}

// Fillings are the compiled values of a pattern's holes.
type Fillings []*node

// Fill compiles the values of holes whose patterns have been compiled.
func Fill(holes []*Hole, values []any) Fillings {
	fillings := make(Fillings, len(values))
	for i, value := range values {
		fillings[i] = compiler{}.node(value, nil, holes[i].at)
	}
	return fillings
}

type shape uint8

const (
	scalarShape shape = iota
	objectShape
	listShape
	holeShape
)

type node struct {
	shape shape
	// star is the leaf "*", which under a plain key asks only for presence.
	star bool
	// anchored says that there is an anchor in or below the node.
	anchored bool
	// labels marks metadata.labels and metadata.annotations, of which only text is checked.
	labels bool
	hole   int
	scalar Scalar
	// guards are the fields with anchors that can hold back the other fields.
	guards, fields []field
	elements       []*node
	decided        func(bool)
}

type field struct {
	key      string
	anchor   anchor.Kind
	wildcard bool
	value    *node
	decided  func(bool)
}

// place tells where in an object's metadata a node lies.
type place uint8

const (
	anywhere place = iota
	inMetadata
	inLabels
)

func (p place) below(key string) place {
	switch {
	case key == "metadata":
		return inMetadata
	case p == inMetadata && (key == "labels" || key == "annotations"):
		return inLabels
	default:
		return anywhere
	}
}

// Compile prepares a tree, which may hold a *[Hole] in place of any value.
// The probe may be nil.
func Compile(tree any, probe policy.Probe) *Pattern {
	return &Pattern{root: compiler{probe}.node(tree, nil, anywhere)}
}

type compiler struct{ probe policy.Probe }

func (c compiler) node(tree any, path doc.Path, at place) *node {
	switch tree := tree.(type) {
	case doc.Object:
		return c.object(tree, path, at)
	case []any:
		list := &node{shape: listShape}
		for i, element := range tree {
			compiled := c.node(element, path.Index(i), anywhere)
			list.elements = append(list.elements, compiled)
			list.anchored = list.anchored || compiled.anchored
		}
		return list
	case *Hole:
		tree.at = at
		return &node{shape: holeShape, hole: tree.Index, decided: c.branch(path, "{{ }}")}
	default:
		return &node{scalar: CompileScalar(tree), star: tree == "*", decided: c.branch(path, tree)}
	}
}

func (c compiler) object(tree doc.Object, path doc.Path, at place) *node {
	object := &node{shape: objectShape, labels: at == inLabels}
	var leading []field
	for _, written := range slices.Sorted(maps.Keys(tree)) {
		kind, key := anchor.Parse(written)
		if kind == anchor.AddIfAbsent {
			kind, key = anchor.None, written
		}
		compiled := field{key: key, anchor: kind, wildcard: object.labels && glob.HasWildcard(key)}
		if kind == anchor.Negation {
			// Its value is never matched, so it is no branch.
			compiled.value = compiler{}.node(tree[written], nil, anywhere)
		} else {
			compiled.value = c.node(tree[written], path.Child(written), at.below(key))
		}
		if kind != anchor.None {
			compiled.decided = c.branch(path.Child(written), "is present")
		}
		object.anchored = object.anchored || kind != anchor.None || compiled.value.anchored
		switch {
		case kind != anchor.None && kind != anchor.Global:
			object.guards = append(object.guards, compiled)
		case kind == anchor.Global || compiled.value.anchored:
			leading = append(leading, compiled)
		default:
			object.fields = append(object.fields, compiled)
		}
	}
	// The order decides which failure is reported, and whether a skip comes before it.
	slices.Reverse(leading)
	object.fields = append(leading, object.fields...)
	return object
}

func (c compiler) branch(path doc.Path, expected any) func(bool) {
	if c.probe == nil {
		return nil
	}
	return c.probe(fmt.Sprintf("%s: %v", cmp.Or(path.String(), "pattern"), expected))
}

// Reads lists the paths of the matched value that can affect the result.
// Lists are transparent, as in a [doc.Selection].
func (p *Pattern) Reads() []doc.Path { return p.root.reads(nil, nil) }

func (n *node) reads(path doc.Path, paths []doc.Path) []doc.Path {
	if n.labels || len(n.guards)+len(n.fields)+len(n.elements) == 0 {
		return append(paths, path)
	}
	for _, element := range n.elements {
		paths = element.reads(path, paths)
	}
	for _, field := range slices.Concat(n.guards, n.fields) {
		paths = field.value.reads(path.Child(field.key), paths)
	}
	return paths
}

func (f *field) foundIn(object doc.Object) bool {
	if f.wildcard {
		for key := range object {
			if glob.Match(f.key, key) {
				return true
			}
		}
	}
	_, found := object[f.key]
	return found
}
