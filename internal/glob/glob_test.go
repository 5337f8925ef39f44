package glob_test

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/glob"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	word := rapid.StringOfN(rapid.RuneFrom([]rune("ab/é*?")), 0, 5, -1)
	corpustest.Check(t, 5000, func(t *rapid.T) {
		pattern, text := word.Draw(t, "pattern"), word.Draw(t, "text")
		want := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".").Replace(pattern) + "$").MatchString(text)
		if direct, compiled := glob.Match(pattern, text), glob.Compile(pattern).Match(text); direct != want || compiled != want {
			t.Fatalf("direct %v, compiled %v, want %v", direct, compiled, want)
		}
	})
}
