package schema

import (
	"cmp"
	_ "embed"
	"iter"
	"maps"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

//go:embed fields.txt
var fieldsText string

// Entries yields each type name of a table with each word that describes it. An entry is
// a line of comma-separated names and words, and goes on over the indented lines after it.
// A type is first yielded with the empty word.
func Entries(table string) iter.Seq2[string, string] {
	return func(yield func(typeName, word string) bool) {
		var typeNames string
		for line := range strings.Lines(table) {
			words := strings.Fields(line)
			if len(words) == 0 || words[0] == "#" {
				continue
			}
			if line[0] != ' ' {
				typeNames, words[0] = words[0], ""
			}
			for typeName := range strings.SplitSeq(typeNames, ",") {
				for _, word := range words {
					if !yield(typeName, word) {
						return
					}
				}
			}
		}
	}
}

// Literals reads a table's values, which are separated by "|".
func Literals(text string) []any {
	var values []any
	for word := range strings.SplitSeq(text, "|") {
		if number, err := strconv.ParseInt(word, 10, 64); err == nil {
			values = append(values, number)
		} else if word == "true" || word == "false" {
			values = append(values, word == "true")
		} else {
			values = append(values, word)
		}
	}
	return values
}

// fieldEntry is one word of fields.txt.
type fieldEntry struct {
	required, unsupported            bool
	uniqueBy, keys, values, examples string
}

var fieldTable = sync.OnceValue(func() map[string]map[string]fieldEntry {
	syntax := regexp.MustCompile(`^(-?)(\w+)(!?)(?:#(\w+))?(?::(?:([^>]+)>)?([^=]*))?(?:=(.+))?$`)
	table := map[string]map[string]fieldEntry{}
	for typeName, word := range Entries(fieldsText) {
		if table[typeName] == nil {
			table[typeName] = map[string]fieldEntry{}
		}
		if word != "" {
			part := syntax.FindStringSubmatch(word)
			table[typeName][part[2]] = fieldEntry{
				unsupported: part[1] != "", required: part[3] != "", uniqueBy: part[4], keys: part[5], values: part[6], examples: part[7],
			}
		}
	}
	return table
})

func (e fieldEntry) apply(field *Node) {
	field.UniqueBy, field.Unsupported = e.uniqueBy, field.Unsupported || e.unsupported
	if e.keys != "" {
		field.Key.constrain(e.keys)
	}
	if field.Type == "ObjectMeta" {
		field.Fields = maps.Clone(field.Fields)
		field.Fields["name"] = new(*field.Fields["name"])
		field = field.Fields["name"]
	}
	for field.Element != nil {
		field = field.Element
	}
	if e.values != "" {
		field.constrain(e.values)
	}
	if e.examples != "" {
		field.Examples = Literals(e.examples)
	}
}

func (n *Node) constrain(constraint string) {
	if constraint[0] == '(' {
		n.enumerate(Literals(strings.Trim(constraint, "()")))
	} else if from, to, isRange := strings.Cut(constraint, ".."); isRange {
		least, _ := strconv.ParseInt(from, 10, 64)
		most, _ := strconv.ParseInt(to, 10, 64)
		n.bound(least, cmp.Or(most, math.MaxInt32))
	} else {
		named := formats()[constraint]
		n.Examples, n.faults = named.examples, named.faults
	}
}

func formatted(form Form, format string) *Node {
	node := &Node{Form: form}
	node.constrain(format)
	return node
}

// Formatted returns a node for the strings of a format in formats.go.
func Formatted(format string) *Node { return formatted(String, format) }
