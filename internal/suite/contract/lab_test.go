package contract_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// runInLab runs a contract in whose text LAB stands for the lab's folder.
func runInLab(t *testing.T, text string) contract.Result {
	t.Helper()
	return runText(t, strings.ReplaceAll(text, "LAB", corpustest.Path(t, "cases", "lab")))
}

func TestLabContract(t *testing.T) {
	result, err := contract.Run(t.Context(), corpustest.Path(t, "cases", "lab", "contract", "policy.yaml"), contract.Options{})
	if err != nil || len(result.Records) != 5*4 || len(result.Warnings) > 0 {
		t.Fatalf("got %d records, %v, %v", len(result.Records), result.Warnings, err)
	}
	failures{"gatekeeper/missing-parameter": "got allow"}.check(t, result)
}

// What the real engines answered for the good, the ownerless and the wrongly owned Deployment.
func TestFaultsAsRecorded(t *testing.T) {
	const errors = "error error error"
	for _, test := range []struct{ paths, fault, want string }{
		{"LAB/vap", "missing-parameter", errors},
		{"LAB/gatekeeper", "missing-parameter", "allow violation allow"},
		{"LAB/kyverno", "missing-parameter", "error violation error"},
		{"LAB/kyverno-classic", "missing-parameter", "error violation error"},
		{"LAB/vap", "expression-error", errors},
		{"LAB/gatekeeper", "expression-error", errors},
		{"LAB/kyverno", "expression-error", errors},
		{"LAB/kyverno-classic", "expression-error", errors},
		{"LAB/faults/gatekeeper-wrong-path.yaml, LAB/gatekeeper/constraint.yaml", "none", "allow allow allow"},
		{"LAB/faults/gatekeeper-conflict.yaml, LAB/gatekeeper/constraint.yaml", "none", errors},
		{"LAB/faults/kyverno-classic-expr-error.yaml, LAB/kyverno-classic/values.yaml", "none", errors},
	} {
		text := "policyId: deployment-owner\nimplementations: {it: [" + test.paths + "]}\ncases:\n"
		for _, name := range []string{"good", "missing-owner", "invalid-suffix"} {
			text += "- {name: " + name + ", expected: execution-failure, fixture: LAB/fixtures/" + name + ".yaml, fault: " + test.fault + "}\n"
		}
		var got []string
		for _, record := range runInLab(t, text).Records {
			got = append(got, string(record.Decision))
		}
		if difference := cmp.Diff(strings.Fields(test.want), got); difference != "" {
			t.Errorf("%s with %s: %s", test.paths, test.fault, difference)
		}
	}
}

func TestConditionsThatWereNotInverted(t *testing.T) {
	failures{"new/owned": "got violation", "new/unowned": "got owner-suffix", "new/foreign": "got owner-missing"}.check(t, runInLab(t, `
policyId: deployment-owner
implementations:
  old: LAB/kyverno-classic
  new: [LAB/broken/a-not-inverted, LAB/kyverno/context.yaml]
cases:
  - {name: owned, expected: allow, fixture: LAB/fixtures/good.yaml}
  - {name: unowned, expected: violation, reason: owner-missing, fixture: LAB/fixtures/missing-owner.yaml}
  - {name: foreign, expected: violation, reason: owner-suffix, fixture: LAB/fixtures/invalid-suffix.yaml}
`))
}

func TestInventoryThatWasLost(t *testing.T) {
	const inventory = "inventory: [LAB/broken/b-inventory/inventory]\n"
	const text = `
policyId: deployment-quota
implementations: {old: LAB/broken/b-inventory/gatekeeper, new: LAB/broken/b-inventory/naive-vap}
parameters: {max: 2}
scanExisting: true
cases:
  - {name: room, expected: allow, fixture: LAB/broken/b-inventory/fixtures/first-in-empty.yaml}
  - {name: full, expected: violation, fixture: LAB/broken/b-inventory/fixtures/third-in-full.yaml}
  - {name: replicas, expected: allow, fixture: LAB/broken/b-inventory/fixtures/three-replicas-in-empty.yaml}
`
	failures{
		"new/full": "got allow", "new/replicas": "got violation", "new/parameters": "no parameter max", "new/scanExisting": "cannot",
	}.check(t, runInLab(t, text+inventory))

	if warnings := runInLab(t, text).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0].Message, "old reads Deployment.apps") {
		t.Errorf("without inventory the warnings are %v", warnings)
	}
}
