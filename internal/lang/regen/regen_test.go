package regen

import (
	"regexp"
	"strings"
	"testing"
)

func TestTextMatchesItsPattern(t *testing.T) {
	for _, pattern := range []string{"[0-9a-z]{8}", `a(b|cd)?\d+x*`, "[^a-z]{2,}", "^.{3}$"} {
		whole, texts := regexp.MustCompile("^(?:"+pattern+")$"), map[string]bool{}
		for range 50 {
			text, err := Text(pattern)
			if err != nil || !whole.MatchString(text) {
				t.Fatalf("%s gave %q, %v", pattern, text, err)
			}
			texts[text] = true
		}
		if len(texts) == 1 {
			t.Errorf("%s always gives the same text", pattern)
		}
	}
}

func TestBadPatterns(t *testing.T) {
	for _, pattern := range []string{"", "(", "((((a{200,})+b+)+c+)+d){4}", "((" + strings.Repeat("a", 2000) + "){900,})+"} {
		if _, err := Text(pattern); err == nil {
			t.Errorf("%q gave no error", pattern)
		}
	}
}
