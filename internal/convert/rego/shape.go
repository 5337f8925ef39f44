package rego

import (
	"maps"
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
			merged.Fields[name].NullIfUnset = slices.ContainsFunc(nodes, func(node *schema.Node) bool { return writtenAsNull(node, name) })
		}
	case all == objectKind || all == arrayKind:
		merged.Element = union(elements)
	}
	return merged
}

// fitting returns node, or a copy that does not require the fields which value lacks, nor rule out its nulls.
func fitting(node *schema.Node, value any) *schema.Node {
	if node == nil {
		return nil
	}
	fitted := *node
	switch value := value.(type) {
	case nil:
		fitted.NullIfUnset, fitted.MayBeEmpty = true, true
	case []any:
		for _, element := range value {
			fitted.Element = fitting(fitted.Element, element)
		}
	case doc.Object:
		fitted.Required = slices.DeleteFunc(slices.Clone(node.Required), func(name string) bool { return value[name] == nil })
		fitted.Fields = maps.Clone(node.Fields)
		for name, field := range node.Fields {
			if given, present := value[name]; present {
				fitted.Fields[name] = fitting(field, given)
			} else if field != nil && field.NullIfUnset && !writtenAsNull(node, name) {
				fitted.Fields[name] = new(*field)
				fitted.Fields[name].NullIfUnset = false
			}
		}
	default:
		return node
	}
	return &fitted
}

// writtenAsNull reports whether a valid object can have null in a field, as a Role has for no rules.
func writtenAsNull(parent *schema.Node, name string) bool {
	if parent == nil || parent.Fields[name] == nil {
		return false
	}
	field := parent.Fields[name]
	return field.NullIfUnset && (field.MayBeEmpty || !slices.Contains(parent.Required, name))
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
