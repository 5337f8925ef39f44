package manifest

import (
	"strconv"
	"sync"
	"weak"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// lineFinder parses the chunk a second time, for positions, but only once
// somebody asks: most documents never have a finding.
func (c chunk) lineFinder() func(doc.Path) int {
	root := c.lazySyntaxTree()
	return func(path doc.Path) int {
		line := c.firstLine()
		if len(path) > 0 {
			node := root()
			for _, key := range path {
				var keyLine int
				if node, keyLine = childNode(node, key); node == nil {
					break
				}
				line = keyLine
			}
		}
		return c.at(line).Line
	}
}

// lazySyntaxTree lets the collector take the tree of a small document: those of
// a server's policies would be a third of its heap, and parsing one again is quick.
func (c chunk) lazySyntaxTree() func() *yaml.Node {
	const large = 32 << 10
	if len(c.text) > large {
		return sync.OnceValue(c.syntaxTree)
	}
	var mu sync.Mutex
	var last weak.Pointer[yaml.Node]
	return func() *yaml.Node {
		mu.Lock()
		defer mu.Unlock()
		root := last.Value()
		if root == nil {
			root = c.syntaxTree()
			last = weak.Make(root)
		}
		return root
	}
}

// syntaxTree returns an empty node for the few texts that only the value's decoder accepts.
func (c chunk) syntaxTree() *yaml.Node {
	var root yaml.Node
	if err := yaml.Unmarshal([]byte(c.text), &root); err != nil || len(root.Content) == 0 {
		return &yaml.Node{}
	}
	return root.Content[0]
}

func childNode(parent *yaml.Node, key string) (child *yaml.Node, line int) {
	switch parent.Kind {
	case yaml.MappingNode:
		for i := len(parent.Content) - 2; i >= 0; i -= 2 {
			if parent.Content[i].Value == key {
				return parent.Content[i+1], parent.Content[i].Line
			}
		}
	case yaml.SequenceNode:
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(parent.Content) {
			return parent.Content[i], parent.Content[i].Line
		}
	case yaml.AliasNode:
		return childNode(parent.Alias, key)
	default:
	}
	return nil, 0
}

func (c chunk) repeatedKey() *policy.Diagnostic {
	pending := []*yaml.Node{c.syntaxTree()}
	for ; len(pending) > 0; pending = append(pending[1:], pending[0].Content...) {
		if pending[0].Kind != yaml.MappingNode {
			continue
		}
		firstLines := map[string]int{}
		for i := 0; i < len(pending[0].Content); i += 2 {
			key := pending[0].Content[i]
			if first, seen := firstLines[key.Value]; seen && key.Tag != "!!merge" {
				return new(c.errorf(key.Line, "duplicate key %q, first set on line %d", key.Value, c.at(first).Line))
			}
			firstLines[key.Value] = key.Line
		}
	}
	return nil
}
