package load_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

func bound(name, expression string) string {
	return fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
  validations: [{expression: %[2]q}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, name, expression)
}

func TestUnchangedPoliciesAreReused(t *testing.T) {
	loader := load.Standard(load.Options{})
	var previous []*policy.Rule
	for _, step := range []struct {
		name, text, reused string
		compiled           int
		broken             bool
	}{
		{"the first load", bound("a", "true") + bound("b", "true"), "", 2, false},
		{"other lines and order", "# A comment\n" + bound("b", "true") + bound("a", "true"), "ab", 0, false},
		{"one edit", bound("a", "false") + bound("b", "true"), "b", 1, false},
		{"an edited binding", strings.Replace(bound("a", "false"), "Deny", "Warn", 1) + bound("b", "true"), "b", 1, false},
		{"a broken edit", bound("a", "1 +") + bound("b", "true"), "b", 1, true},
		{"the same fault again", bound("a", "1 +") + bound("b", "true"), "b", 0, true},
	} {
		set, err := loader.Load(corpustest.Parse(t, step.text))
		reused := ""
		for _, rule := range set.Rules {
			if slices.Contains(previous, rule) {
				reused += rule.Policy.Name
			}
		}
		if (err != nil) != step.broken || set.Compiled != step.compiled || reused != step.reused || step.broken && len(set.Rules) != 1 {
			t.Errorf("%s: compiled %d and reused %q of %d rules, with the error %v", step.name, set.Compiled, reused, len(set.Rules), err)
		}
		previous = set.Rules
	}
}

func TestPoliciesOfOneName(t *testing.T) {
	set, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, bound("a", "true")+bound("a", "true")))
	if err != nil || len(set.Rules) != 1 || len(set.Warnings) != 0 {
		t.Errorf("a copy gave %d rules, %v and %v", len(set.Rules), set.Warnings, err)
	}
	set, err = load.Standard(load.Options{}).Load(corpustest.Parse(t, bound("a", "true")+bound("a", "false")))
	if err != nil || len(set.Rules) != 2 || !strings.Contains(fmt.Sprint(set.Warnings), "also defined at test.yaml:2") {
		t.Errorf("a namesake gave %d rules, %v and %v", len(set.Rules), set.Warnings, err)
	}
}

func TestOnlyWhatIsNoPolicyBecomesInventory(t *testing.T) {
	for header, want := range map[string]string{
		"v1 ConfigMap":                                                   "",
		"v1 Config":                                                      "",
		"nvidia.com/v1 ClusterPolicy":                                    "",
		"audit.k8s.io/v1 Policy":                                         "",
		"pkg.crossplane.io/v1 Provider":                                  "",
		"cli.kyverno.io/v1alpha1 Test":                                   "",
		"test.gatekeeper.sh/v1alpha1 Suite":                              "",
		"syncset.gatekeeper.sh/v1alpha1 SyncSet":                         "",
		"connection.gatekeeper.sh/v1alpha1 Connection":                   "",
		"status.gatekeeper.sh/v1beta1 ConstraintPodStatus":               "",
		"externaldata.gatekeeper.sh/v1beta1 Provider":                    "",
		"admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration": "",

		"kyverno.io/v1 Clusterpolicy":                    `did you mean "ClusterPolicy"`,
		"kyverno.oi/v1 ClusterPolicy":                    `did you mean "kyverno.io/v1"`,
		"kyverno.oi/v1 ValidatingPolicy":                 `did you mean "policies.kyverno.io/v1"`,
		"admission.k8s.io/v1 ValidatingAdmissionPolicy":  `did you mean "admissionregistration.k8s.io/v1"`,
		"kyverno.io ClusterPolicy":                       `did you mean "kyverno.io/v1"`,
		"v1 ClusterPolicy":                               `did you mean "kyverno.io/v1"`,
		"kyverno.io/v1 ValidatingPolicy":                 `did you mean "policies.kyverno.io/v1"`,
		"v1 ValidatingAdmissionPolicy":                   `did you mean "admissionregistration.k8s.io/v1"`,
		"gatekeeper.sh/v1 ConstraintTemplate":            `did you mean "templates.gatekeeper.sh/v1"`,
		"mutations.gatekeeper.sh/v1 ExpansionTemplate":   `did you mean "expansion.gatekeeper.sh/v1beta1"`,
		"config.gatekeeper.sh/v1alpha1 Configs":          `did you mean "Config"`,
		"constraint.gatekeeper.sh/v1beta1 RequiredOwner": `did you mean "constraints.gatekeeper.sh/v1beta1"`,
		"gatekeeper.sh/v1beta1 RequiredOwner":            `did you mean "constraints.gatekeeper.sh/v1beta1"`,
		"json.kyverno.io/v1alpha1 ValidatingPolicy":      "not supported",
		"envoy.kyverno.io/v1alpha1 AuthorizationPolicy":  "not supported",
	} {
		apiVersion, kind, _ := strings.Cut(header, " ")
		set, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a}}", apiVersion, kind)))
		if want == "" && (err != nil || len(set.Inventory) != 1) || want != "" && !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", header, err, want)
		}
	}
}
