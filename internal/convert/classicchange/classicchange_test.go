package classicchange_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

var whole = flag.Bool("whole", false, "compare each conversion on as many requests as the command does")

func budget(quick int) int {
	if *whole {
		return convert.DefaultBudget
	}
	return quick
}

// example is a policy in short, and what must come of it.
type example struct {
	Name, Namespace string
	// Policy has the fields of the spec beside the rules, and Cleanup is the spec of a cleanup policy.
	Policy, Cleanup doc.Object
	// Rules may give kinds in the place of match. The keys of a lone rule stand in the example itself.
	Rules []doc.Object

	// Sample is an object for the comparison to start from, and Existing are in the cluster.
	Sample   doc.Object
	Existing []doc.Object

	// Refused names the refusal. Otherwise no quirk or loss but Notes may account for a difference.
	Refused string
	Notes   []string
	// Policies counts the output's, if set. Reads are parts of it, white space aside.
	Policies int
	Reads    []string
}

func readExamples(t *testing.T, file string) []example {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var examples []example
	var loneRules []doc.Object
	for _, target := range []any{&examples, &loneRules} {
		if err := yaml.Unmarshal(text, target); err != nil {
			t.Fatal(err)
		}
	}
	for i, rule := range loneRules {
		maps.DeleteFunc(rule, func(key string, _ any) bool {
			return !slices.Contains([]string{"kinds", "match", "exclude", "context", "preconditions", "mutate", "generate"}, key)
		})
		if len(rule) > 0 {
			examples[i].Rules = []doc.Object{rule}
		}
	}
	return examples
}

func (e example) source() doc.Object {
	apiVersion, kind, spec := "kyverno.io/v1", "Policy", doc.Set(e.Policy, doc.Path{"rules"}, e.Rules)
	if e.Cleanup != nil {
		apiVersion, kind, spec = "kyverno.io/v2", "CleanupPolicy", doc.Set(e.Cleanup, doc.Path{"schedule"}, "0 * * * *")
	}
	for i, rule := range e.Rules {
		if rule["name"] = fmt.Sprint("rule-", i+1); rule["kinds"] != nil {
			rule["match"] = doc.Object{"any": []any{doc.Object{"resources": doc.Object{"kinds": rule["kinds"]}}}}
			delete(rule, "kinds")
		}
	}
	metadata := doc.Object{"name": e.Name}
	if e.Namespace == "" {
		kind = "Cluster" + kind
	} else {
		metadata["namespace"] = e.Namespace
	}
	return doc.Object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": spec}
}

func sources(t *testing.T, objects ...doc.Object) []*policy.Source {
	t.Helper()
	var all []*policy.Source
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		if object != nil {
			all = append(all, corpustest.Parse(t, string(text))...)
		}
	}
	return all
}

func (e example) convert(t *testing.T) *convert.Result {
	t.Helper()
	options := convert.Options{Target: form.KyvernoCEL, Budget: budget(200), Seed: 1, Inventory: sources(t, e.Existing...)}
	report, err := convert.Run(t.Context(), sources(t, e.source(), e.Sample), options)
	if err != nil || len(report.Results) != 1 {
		t.Fatalf("found %d policies: %v", len(report.Results), err)
	}
	return report.Results[0]
}

// TestExamples runs each conversion beside the classic engine.
func TestExamples(t *testing.T) {
	files, err := filepath.Glob("testdata/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, file := range files {
		for _, e := range readExamples(t, file) {
			t.Run(strings.TrimSuffix(filepath.Base(file), ".yaml")+"/"+e.Name, func(t *testing.T) {
				result := e.convert(t)
				t.Logf("\n%s%s", converttest.Describe(result), result.YAML)
				if e.Refused != "" {
					e.checkRefusal(t, result)
				} else {
					e.checkOutput(t, result)
				}
			})
		}
	}
}

func (e example) checkRefusal(t *testing.T, result *convert.Result) {
	t.Helper()
	if result.Status != convert.Refused || !slices.ContainsFunc(result.Findings, func(f convert.Finding) bool {
		return f.Refuses() && f.Name == e.Refused && f.At.File != "" && f.At.Line > result.Source.Location.Line
	}) {
		t.Errorf("want the refusal %s, with the line of its construct", e.Refused)
	}
}

func (e example) checkOutput(t *testing.T, result *convert.Result) {
	t.Helper()
	if result.Status != convert.Converted || result.Search.Inconclusive != "" {
		t.Fatal("want a conversion, and a comparison in which both sides act")
	}
	// Any rule for Pods meets these.
	allowed := append([]string{"ephemeral-containers", "replication-controller-autogen"}, e.Notes...)
	for _, finding := range result.Findings {
		if finding.Difference != nil && finding.Difference.Witness != nil && !slices.Contains(allowed, finding.Name) {
			t.Errorf("a difference is put down to %s", finding.Name)
		}
	}
	if e.Policies != 0 && len(result.Documents) != e.Policies {
		t.Errorf("got %d policies, want %d", len(result.Documents), e.Policies)
	}
	squeezed := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for _, part := range e.Reads {
		if !strings.Contains(squeezed(string(result.YAML)), squeezed(part)) {
			t.Errorf("the output lacks %s", part)
		}
	}
}
