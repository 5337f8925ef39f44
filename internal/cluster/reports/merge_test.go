package reports

import (
	"strings"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/policy"
)

// results reads "rule=grade ...". The grade "user" is a skip for lack of a user.
func results(text string, at int64) (all []Result) {
	for entry := range strings.FieldsSeq(text) {
		rule, grade, _ := strings.Cut(entry, "=")
		r := Result{Source: classicSource, Policy: "p", Rule: rule, Result: Grade(grade), Timestamp: stampOf(time.Unix(at, 0))}
		if grade == "user" {
			r.Result, r.Properties = Skip, map[string]string{"reason": string(policy.UserRequired)}
		}
		all = append(all, r)
	}
	return all
}

func TestMerge(t *testing.T) {
	scan := func(text string) change { return change{rescanned: true, scanned: results(text, 0)} }
	deliver := func(text string, at int64) change { return change{delivered: results(text, at)} }
	for name, test := range map[string]struct {
		kyvernos string
		changes  []change
		want     string
	}{
		"a scan replaces the last":           {"", []change{scan("a=fail b=fail"), scan("a=pass")}, "a=pass"},
		"a delivered result outlives scans":  {"", []change{deliver("b=fail", 1), scan("a=pass"), scan("")}, "b=fail"},
		"a delivery leaves scanned results":  {"", []change{scan("a=fail"), deliver("b=pass", 1)}, "a=fail b=pass"},
		"a scan outweighs a delivery":        {"", []change{scan("a=fail"), deliver("a=pass", 1)}, "a=fail"},
		"and makes the report forget it":     {"", []change{deliver("a=pass", 1), scan("a=fail"), scan("")}, ""},
		"unless it lacks the user":           {"", []change{scan("a=user"), deliver("a=fail", 1), scan("a=user b=pass")}, "a=fail b=pass"},
		"a late delivery is not the latest":  {"", []change{deliver("a=fail", 2), deliver("a=pass", 1)}, "a=fail"},
		"a rule that is gone has no result":  {"", []change{deliver("gone=fail a=pass", 1)}, "a=pass"},
		"a grade that is left out clears":    {"", []change{deliver("a=fail", 1), deliver("a=warn", 2)}, ""},
		"a broken rule does not look clean":  {"", []change{scan("a=fail broken=fail"), scan("")}, "broken=fail"},
		"Kyverno's report keeps what it can": {"a=fail b=fail gone=fail", []change{scan("a=pass")}, "a=pass b=fail"},
	} {
		store := &Store{
			Options: Options{Grades: []Grade{Pass, Fail, Skip}}, Keeps: func(key Key) bool { return key != results("gone=", 0)[0].Key() },
			IsAbsent: func(r *Result) bool { return r.Rule == "broken" },
		}
		stored, l := results(test.kyvernos, 1), ledger("")
		for _, c := range test.changes {
			stored, l = store.merge(stored, l, c)
		}
		var got []string
		for _, r := range stored {
			got = append(got, r.Rule+"="+string(r.Result))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestAnUnchangedResultKeepsItsTime(t *testing.T) {
	store := &Store{Options: Options{Grades: Grades()}, IsAbsent: func(*Result) bool { return false }}
	merged, _ := store.merge(results("a=fail b=fail", 7), "digest", change{rescanned: true, scanned: results("a=fail b=pass", 0)})
	if merged[0].Timestamp.Seconds != 7 || merged[1].Timestamp.Seconds <= 7 {
		t.Errorf("got %v", merged)
	}
}
