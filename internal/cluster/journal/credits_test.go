package journal

import "testing"

func TestAVersionIsReplacedOnce(t *testing.T) {
	c := newCredits()
	for i, next := range []struct {
		uid, rule string
		update    *update
		counts    bool
	}{
		{"u", "a", &update{From: "1"}, true}, {"u", "a", &update{From: "1"}, false},
		{"u", "b", &update{From: "1"}, true}, {"u", "a", &update{From: "2"}, true}, {"v", "a", &update{From: "1"}, true},
		{"u", "a", &update{From: "1", Empty: true}, true}, {"u", "a", nil, true},
	} {
		if got := c.take(entry{Rules: []claim{{ID: next.rule}}, Update: next.update}, next.uid); (len(got) == 1) != next.counts {
			t.Errorf("request %d has the claims %v", i, got)
		}
	}
}
