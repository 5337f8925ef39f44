package template

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestFindVariableFollowsTheGrammar(t *testing.T) {
	grammar := regexp.MustCompile(`(?:^|[^\\])(\{\{(?:[^{}]|\{[^{}]*\})*\}\})`)
	pieces := []string{"{{", "}}", "{", "}", `\`, "a", " "}
	random := rand.New(rand.NewPCG(1, 1))
	found := 0
	for range 50000 {
		var written strings.Builder
		for range random.IntN(10) {
			written.WriteString(pieces[random.IntN(len(pieces))])
		}
		want := []int{-1, -1}
		if bounds := grammar.FindStringSubmatchIndex(written.String()); bounds != nil {
			want = bounds[2:]
			found++
		}
		if start, end := findVariable(written.String()); !slices.Equal([]int{start, end}, want) {
			t.Fatalf("%q: got [%d %d], want %v", &written, start, end, want)
		}
	}
	if found == 0 {
		t.Error("no text had a variable")
	}
}
