package diff

import (
	"fmt"
	"strings"
	"testing"
)

func TestPairing(t *testing.T) {
	for _, c := range []struct{ old, updated, want string }{
		{"a b", "a b", "[a]>[a] [b]>[b]"},
		{"a b", "a c", "[a]>[a] [b]>[] []>[c]"},
		{"a b", "a-one a-two b", "[a]>[a-one a-two] [b]>[b]"},
		{"a a-b", "a-b", "[a]>[] [a-b]>[a-b]"},
		{"a a-b", "a-b-one a-c", "[a]>[a-c] [a-b]>[a-b-one]"},
		{"a", "x y", "[a]>[x y]"},
		{"a b", "", "[a]>[] [b]>[]"},
	} {
		var got []string
		for _, pair := range pairUp(strings.Fields(c.old), strings.Fields(c.updated)) {
			got = append(got, fmt.Sprintf("%v>%v", pair.OldIDs, pair.NewIDs))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s and %s: got %v, want %s", c.old, c.updated, got, c.want)
		}
	}
}
