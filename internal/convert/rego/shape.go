package rego

import (
	"slices"

	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// commonShape returns a schema with the fields of all known kinds, none of them required.
func (t *translator) commonShape() *schema.Node {
	if t.common == nil {
		var nodes []*schema.Node
		for known := range t.in.Types.All() {
			for _, version := range known.Versions {
				if node := schema.Of(runtimeschema.GroupVersionKind{Group: known.Group, Version: version, Kind: known.Kind}, t.in.Types); node != nil {
					nodes = append(nodes, node)
				}
			}
		}
		t.common = union(nodes)
	}
	return t.common
}

// union returns an open schema that takes what any of nodes takes.
func union(nodes []*schema.Node) *schema.Node {
	var all kinds
	var elements []*schema.Node
	fields := map[string][]*schema.Node{}
	for _, node := range nodes {
		if all |= kindsOfNode(node); node == nil {
			continue
		}
		if node.Form == schema.List || node.Form == schema.Map {
			elements = append(elements, node.Element)
		}
		for name, field := range node.Fields {
			fields[name] = append(fields[name], field)
		}
	}
	merged := &schema.Node{Form: all.form()}
	switch {
	case all == objectKind && len(elements) < len(nodes):
		merged.Form, merged.Fields = schema.Object, map[string]*schema.Node{}
		for name, namesakes := range fields {
			merged.Fields[name] = union(slices.Concat(namesakes, elements))
		}
	case all == objectKind || all == arrayKind:
		merged.Element = union(elements)
	}
	return merged
}

// describing returns a schema of parameters, completed by their values where it says nothing.
func describing(node *schema.Node, values []any) *schema.Node {
	if len(values) == 0 {
		return node
	}
	var all kinds
	var elements []any
	fields := map[string][]any{}
	for _, known := range values {
		switch known := known.(type) {
		case []any:
			all, elements = all|arrayKind, append(elements, known...)
		case doc.Object:
			all |= objectKind
			for name, field := range known {
				fields[name] = append(fields[name], field)
			}
		default:
			all |= constant(known).kinds
		}
	}
	described := schema.Node{Form: all.form()}
	if node != nil && node.Form != schema.Any && all.within(kindsOfNode(node)) {
		described = *node
	}
	switch {
	case all == arrayKind:
		described.Element = describing(described.Element, elements)
	case all == objectKind && described.Form == schema.Map && kindsOfNode(described.Element) != anyKind:
	case all == objectKind:
		declared := described.Fields
		described.Form, described.Fields = schema.Object, map[string]*schema.Node{}
		for name, field := range declared {
			described.Fields[name] = field
		}
		for name, namesakes := range fields {
			described.Fields[name] = describing(declared[name], namesakes)
		}
	}
	return &described
}
