package report

import (
	"strings"
	"testing"
)

func TestSARIFHasNoLinks(t *testing.T) {
	const link = "[a](https://example.com)"
	var written strings.Builder
	if err := WriteSARIF(&written, []Alert{{RuleID: "r", Title: link, Description: link, Message: link}}); err != nil {
		t.Fatal(err)
	}
	if strings.Count(written.String(), `\\[a\\]`) != 3 {
		t.Errorf("got %s", &written)
	}
}
