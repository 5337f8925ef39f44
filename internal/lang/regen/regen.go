// Package regen makes up texts that match a regular expression.
package regen

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp/syntax"
	"strings"
)

const (
	// unboundedRepeats is the most that *, + and {n,} add to their minimum.
	unboundedRepeats = 64
	// maxRandomSteps stops nested repetitions from filling the memory.
	maxRandomSteps = 1 << 20
)

// Text returns a random text that pattern matches, anchors and word boundaries aside.
func Text(pattern string) (string, error) {
	return (&randomWriter{below: rand.IntN, repeats: unboundedRepeats}).textFor(pattern)
}

// Short is [Text] with few repetitions, from a source that the caller has seeded.
func Short(random *rand.Rand, pattern string) (string, error) {
	return (&randomWriter{below: random.IntN, repeats: 2}).textFor(pattern)
}

func (w *randomWriter) textFor(pattern string) (string, error) {
	if pattern == "" {
		return "", errors.New("no pattern provided")
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return "", err
	}
	w.write(tree)
	if w.steps > maxRandomSteps {
		return "", fmt.Errorf("the pattern %s makes too long a text", pattern)
	}
	return w.text.String(), nil
}

type randomWriter struct {
	text  strings.Builder
	steps int
	// below draws a number from 0 up to n.
	below   func(n int) int
	repeats int
}

func (w *randomWriter) write(node *syntax.Regexp) {
	if w.steps++; w.steps > maxRandomSteps {
		return
	}
	switch node.Op {
	case syntax.OpLiteral:
		w.steps += len(node.Rune)
		w.text.WriteString(string(node.Rune))
	case syntax.OpCharClass:
		w.writeOneOf(node.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		w.writeOneOf([]rune{' ', '~'})
	case syntax.OpConcat, syntax.OpCapture:
		for _, part := range node.Sub {
			w.write(part)
		}
	case syntax.OpAlternate:
		w.write(node.Sub[w.below(len(node.Sub))])
	case syntax.OpQuest:
		w.repeat(node.Sub[0], 0, 1)
	case syntax.OpStar:
		w.repeat(node.Sub[0], 0, -1)
	case syntax.OpPlus:
		w.repeat(node.Sub[0], 1, -1)
	case syntax.OpRepeat:
		w.repeat(node.Sub[0], node.Min, node.Max)
	}
}

func (w *randomWriter) repeat(node *syntax.Regexp, least, most int) {
	if most < 0 {
		most = least + w.repeats
	}
	for range least + w.below(most-least+1) {
		w.write(node)
	}
}

// writeOneOf picks evenly from ranges, given as pairs of first and last.
func (w *randomWriter) writeOneOf(ranges []rune) {
	var size rune
	for i := 0; i < len(ranges); i += 2 {
		size += ranges[i+1] - ranges[i] + 1
	}
	pick := rune(w.below(int(max(size, 1))))
	for i := 0; i < len(ranges); i += 2 {
		if pick <= ranges[i+1]-ranges[i] {
			w.text.WriteRune(ranges[i] + pick)
			return
		}
		pick -= ranges[i+1] - ranges[i] + 1
	}
}
