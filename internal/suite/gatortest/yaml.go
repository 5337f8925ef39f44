package gatortest

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/manifest"
)

// parseFile reads a file as gator verify does. Unlike kubectl and gator test, that
// takes yes, no, on, off, y and n for strings, and suites rely on it.
func parseFile(file string) ([]manifest.Document, error) {
	text, err := manifest.ReadText(file)
	if err != nil {
		return nil, err
	}
	return manifest.Parse(file, quoteOldBooleans([]byte(text)))
}

// quoteOldBooleans edits the text and keeps its lines. It leaves syntax errors for the parser proper to report.
func quoteOldBooleans(data []byte) []byte {
	var words []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			break
		}
		words = appendOldBooleans(words, &root)
	}
	if len(words) == 0 {
		return data
	}
	lines := strings.Split(string(data), "\n")
	for _, word := range slices.Backward(words) {
		line := []rune(lines[min(word.Line, len(lines))-1])
		column := min(word.Column-1, len(line))
		if rest, found := strings.CutPrefix(string(line[column:]), word.Value); found && word.Line <= len(lines) {
			lines[word.Line-1] = string(line[:column]) + `"` + word.Value + `"` + rest
		}
	}
	return []byte(strings.Join(lines, "\n"))
}

func appendOldBooleans(words []*yaml.Node, node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.ScalarNode && node.Style == 0 {
		switch strings.ToLower(node.Value) {
		case "y", "n", "yes", "no", "on", "off":
			return append(words, node)
		}
	}
	for _, child := range node.Content {
		words = appendOldBooleans(words, child)
	}
	return words
}
