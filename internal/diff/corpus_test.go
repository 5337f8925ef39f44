package diff_test

import (
	"encoding/csv"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// known is a published rewrite and a way in which it is known to differ from its original.
type known struct {
	name, pair, kind, oldDecision, newDecision string
	old, new                                   diff.Side
}

func knownDifferences(t *testing.T) []known {
	file, err := os.Open(corpustest.Path(t, "cases", "differences", "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma, reader.LazyQuotes = '\t', true
	rows, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var all []known
	for _, row := range rows[1:] {
		k, library := known{name: row[0], pair: row[1] + row[2], kind: row[3], oldDecision: row[4], newDecision: row[5]}, "kyverno-library"
		if row[1] == row[2] {
			library, k.old.Engine, k.new.Engine = "gatekeeper-library", "rego", "cel"
		}
		k.old.Sources = corpustest.Read(t, corpustest.Path(t, "corpus", library, row[1]))
		k.new.Sources = corpustest.Read(t, corpustest.Path(t, "corpus", library, row[2]))
		all = append(all, k)
	}
	return all
}

// marks tells a known difference from others of its pair that have the same kind and decisions.
func marks() map[string]string {
	return map[string]string{
		"latest-tag-init-container": "initContainers", "image-checksum-init-container": "initContainers",
		"capabilities-drop-all-twice": `drop[1]="ALL"`, "capabilities-wildcard-add": "*", "capabilities-wildcard-drop": "*",
		"capabilities-empty-string": `add[0]=""`, "pdb-percentage": "%", "cri-sock-regex": ".sock",
		"gk-hostport-one-of-two": "ports[1]", "gk-hostpath-prefix-not-segment": "hostPath.path", "gk-hostpath-sidecar-no-mounts": "no such key: volumeMounts",
		"gk-capabilities-case": "capabilities.add", "gk-requiredlabels-no-parameters": "without parameters", "gk-apparmor-no-parameters": "without parameters",
	}
}

func TestKnownDifferencesAreFound(t *testing.T) {
	all := knownDifferences(t)
	// Some pairs differ in several ways, and one search has to find them all.
	reports := map[string]*diff.Report{}
	for _, k := range all {
		if reports[k.pair] == nil {
			reports[k.pair] = compare(t, k.old, k.new, diff.Options{Seed: *seed, Budget: diff.DefaultBudget})
		}
		var lines []string
		found := slices.ContainsFunc(reports[k.pair].Differences(), func(d diff.Difference) bool {
			line := d.Line(report.Style{})
			lines = append(lines, line)
			return d.Witness != nil && !d.OfflineOnly && strings.Contains(line, marks()[k.name]) &&
				fmt.Sprint(kube.KindOf(d.Object).Kind, d.Old.Decision, d.New.Decision) == k.kind+k.oldDecision+k.newDecision
		})
		if !found {
			t.Errorf("%s: no %s goes from %s to %s:\n%s", k.name, k.kind, k.oldDecision, k.newDecision, strings.Join(lines, "\n"))
		}
	}
	t.Logf("%d differences in %d pairs", len(all), len(reports))
	t.Run("kube-apiserver accepts the saved witnesses", func(t *testing.T) {
		requireAccepted(t, slices.Collect(maps.Values(reports)))
	})
}

func TestTheLabsFailedMigrationsAreCaught(t *testing.T) {
	side := func(paths ...string) diff.Side {
		for i, path := range paths {
			paths[i] = corpustest.Path(t, "cases", "lab", path)
		}
		return diff.Side{Sources: corpustest.Read(t, paths...)}
	}
	parameters := side("vap/param.yaml").Sources[0].Object
	uninverted := compare(t, side("kyverno-classic/policy.yaml"), side("broken/a-not-inverted"), diff.Options{Budget: 500, Inventory: []doc.Object{parameters}})
	if !slices.ContainsFunc(uninverted.Differences(), func(d diff.Difference) bool {
		return d.Class == diff.Decision && d.Old.Decision == policy.Allow && d.New.Decision == policy.Violation
	}) {
		t.Errorf("conditions that were not inverted: %+v", uninverted.Differences())
	}
	quota := side("broken/b-inventory/gatekeeper/template.yaml", "broken/b-inventory/gatekeeper/constraint.yaml")
	naive := compare(t, quota, side("broken/b-inventory/naive-vap"), diff.Options{Budget: 500})
	for _, lost := range []diff.Ability{diff.Inventory, diff.Scans} {
		if !slices.ContainsFunc(naive.Differences(), func(d diff.Difference) bool { return d.Ability == lost && d.Direction == diff.Weaker }) {
			t.Errorf("the loss of %s is not among %+v", lost, naive.Differences())
		}
	}
}

// libraryPolicies lists the policy files that have a test suite beside them.
func libraryPolicies(t *testing.T) (files []string) {
	for _, pattern := range []string{"*/*/.kyverno-test", "*/*/*/.kyverno-test"} {
		suites, err := filepath.Glob(corpustest.Path(t, "corpus", "kyverno-library", pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, suite := range suites {
			folder := filepath.Dir(suite)
			if file := filepath.Join(folder, filepath.Base(folder)+".yaml"); exists(file) {
				files = append(files, file)
			}
		}
	}
	templates, err := filepath.Glob(corpustest.Path(t, "corpus", "gatekeeper-library", "library", "*", "*", "template.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return append(files, templates...)
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func TestAPolicyDoesNotDifferFromItself(t *testing.T) {
	for i, file := range libraryPolicies(t) {
		if i%*stride != 0 {
			continue
		}
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			side := diff.Side{Sources: corpustest.Read(t, file)}
			found := compare(t, side, side, diff.Options{Seed: *seed, Budget: 300, Messages: true, Invalid: true})
			for _, difference := range found.Differences() {
				t.Error(difference.Line(report.Style{}))
			}
		})
	}
}
