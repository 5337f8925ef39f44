package diff_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/manifest"
)

// fault is a slip that a rewrite can make, as an edit of a policy's text.
type fault struct {
	name string
	at   *regexp.Regexp
	edit func(match string) string
}

func faults() []fault {
	flips := map[string]string{
		" == ": " != ", " != ": " == ", " && ": " || ", " || ": " && ", " > ": " <= ", " < ": " >= ", " >= ": " < ", " <= ": " > ", ".all(": ".exists(", ".exists(": ".all(",
		": Equals": ": NotEquals", ": NotEquals": ": Equals", ": AnyIn": ": AnyNotIn", ": AnyNotIn": ": AnyIn", ": GreaterThan": ": LessThan", " not ": " ",
	}
	var operators []string
	for operator := range flips {
		operators = append(operators, regexp.QuoteMeta(operator))
	}
	slices.Sort(operators)
	return []fault{
		{"flipped operator", regexp.MustCompile(strings.Join(operators, "|")), func(match string) string { return flips[match] }},
		{"dropped container list", regexp.MustCompile(`(init|ephemeral)Containers`), func(match string) string { return match + "Gone" }},
		{"changed number", regexp.MustCompile(`[ "]\d+\b`), func(match string) string {
			number, _ := strconv.Atoi(match[1:])
			return match[:1] + strconv.Itoa(number+1)
		}},
		{"changed text", regexp.MustCompile(`[\w*]["'][\s,)\]]`), func(match string) string { return match[:1] + "z" + match[1:] }},
	}
}

// plant returns text with one fault in its spec, outside messages and comments, or "".
func plant(random *rand.Rand, text string) (planted, description string) {
	type site struct {
		fault      fault
		start, end int
	}
	var byFault [][]site
	prose := regexp.MustCompile(`^\s*#|message|msg|description`)
	for _, f := range faults() {
		var sites []site
		for _, at := range f.at.FindAllStringIndex(text, -1) {
			if line := text[strings.LastIndex(text[:at[0]], "\n")+1 : at[1]]; at[0] > strings.Index(text, "\nspec:") && !prose.MatchString(line) {
				sites = append(sites, site{f, at[0], at[1]})
			}
		}
		if sites != nil {
			byFault = append(byFault, sites)
		}
	}
	if byFault == nil {
		return "", ""
	}
	sites := byFault[random.IntN(len(byFault))]
	s := sites[random.IntN(len(sites))]
	return text[:s.start] + s.fault.edit(text[s.start:s.end]) + text[s.end:], fmt.Sprintf("%s on line %d", s.fault.name, 1+strings.Count(text[:s.start], "\n"))
}

// libraryFixtures are the objects with which the library tests a policy.
func libraryFixtures(policyFile string) []diff.Fixture {
	var fixtures []diff.Fixture
	listing, _ := manifest.ListAll(filepath.Dir(policyFile))
	for _, file := range listing.Files {
		// Some of the libraries' files are not valid objects; the others are enough.
		if batch, err := (&manifest.Reader{Lenient: true}).Read(file); err == nil {
			valid, _, _ := diff.Fixtures(batch.Sources)
			fixtures = append(fixtures, valid...)
		}
	}
	return fixtures
}

// A fault is known to change behaviour if replaying the library's own objects shows that.
// The search is given no objects, and has to find the same by itself.
func TestPlantedFaultsAreFound(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	var shown, found int
	for i, file := range libraryPolicies(t) {
		original, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		text, description := plant(random, string(original))
		batch, err := (&manifest.Reader{Stdin: strings.NewReader(text), Lenient: true}).Read("-")
		if i%*stride != 0 || text == "" || err != nil {
			continue
		}
		old, faulty := diff.Side{Sources: corpustest.Read(t, file)}, diff.Side{Sources: batch.Sources}
		if constraints, _ := filepath.Glob(filepath.Join(filepath.Dir(file), "samples", "*", "constraint.yaml")); constraints != nil {
			constraint := corpustest.Read(t, constraints[0])
			old.Sources, faulty.Sources, old.Engine, faulty.Engine = append(old.Sources, constraint...), append(faulty.Sources, constraint...), "rego", "rego"
		}
		differs := func(options diff.Options) bool {
			// A fault that keeps the policy from loading needs no search.
			report, err := diff.Compare(t.Context(), old, faulty, options)
			return err == nil && slices.ContainsFunc(report.Differences(), func(d diff.Difference) bool { return d.Witness != nil && !d.OfflineOnly })
		}
		if !differs(diff.Options{Fixtures: libraryFixtures(file)}) {
			continue
		}
		shown++
		// Most are found early, and the search would spend its budget all the same.
		if differs(diff.Options{Seed: *seed, Budget: 400}) || differs(diff.Options{Seed: *seed, Budget: diff.DefaultBudget}) {
			found++
		} else {
			t.Logf("missed: %s in %s", description, file)
		}
	}
	t.Logf("found %d of %d faults that change behaviour", found, shown)
	if shown < 20 || found*100 < shown*95 {
		t.Error("want at least 95% of at least 20")
	}
}
