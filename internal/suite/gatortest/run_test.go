package gatortest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/gatortest"
)

func files() map[string]string {
	const (
		constraint = "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Echo, metadata: {name: c}, spec: "
		review     = "{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: "
	)
	return map[string]string{
		"template.yaml": `
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: echo}
spec:
  crd: {spec: {names: {kind: Echo}, validation: {openAPIV3Schema: {type: object, properties: {most: {type: integer}}}}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package echo
      violation[{"msg": word}] { word := input.review.object.spec.words[_] }
      violation[{"msg": "deleting"}] { input.review.operation == "DELETE" }
      violation[{"msg": "taken"}] { data.inventory.namespace[_].v1.Pod[input.review.name] }`,
		"constraint.yaml": constraint + "{match: {kinds: [{kinds: [Pod]}]}}}",
		"mistyped.yaml":   constraint + "{parameters: {most: many}}}",
		"other-kind.yaml": strings.Replace(constraint, "Echo", "Other", 1) + "{}}",
		"expansion.yaml": `{apiVersion: expansion.gatekeeper.sh/v1alpha1, kind: ExpansionTemplate, metadata: {name: pods}, spec: {
		  applyTo: [{groups: [batch], versions: [v1], kinds: [Job]}], templateSource: spec.template, generatedGVK: {version: v1, kind: Pod}}}`,
		"quiet.yaml":     "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: a}}",
		"loud.yaml":      "{apiVersion: v1, kind: Pod, metadata: {name: é}, spec: {words: [yes, no, now]}}",
		"job.yaml":       "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {words: [one]}}}}",
		"bare-job.yaml":  "{apiVersion: batch/v1, kind: Job, metadata: {name: j}}",
		"two.yaml":       "{apiVersion: v1, kind: Pod}\n---\n{apiVersion: v1, kind: Pod}",
		"empty.yaml":     "# nothing",
		"delete.yaml":    review + "{operation: DELETE, oldObject: {apiVersion: v1, kind: Pod}}}",
		"new-job.yaml":   review + "{operation: CREATE, object: {apiVersion: batch/v1, kind: Job, spec: {template: {spec: {words: [one]}}}}}}",
		"no-old.yaml":    review + "{operation: DELETE, object: {apiVersion: v1, kind: Pod}}}",
		"no-object.yaml": review + "{operation: CREATE}}",
	}
}

// run runs a suite that has the given fields, beside the files above.
func run(t *testing.T, fields, filter string) (suite.Result, error) {
	t.Helper()
	folder, contents := t.TempDir(), files()
	contents["suite.yaml"] = "apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\n" + fields
	for name, text := range contents {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	parsed, err := gatortest.ParseFilter(filter)
	if err != nil {
		t.Fatal(err)
	}
	return gatortest.Run(t.Context(), filepath.Join(folder, "suite.yaml"), gatortest.Options{Filter: parsed})
}

const sound = "template: template.yaml, constraint: constraint.yaml, "

func TestCases(t *testing.T) {
	for _, c := range []struct {
		fields  string
		want    suite.Status
		message string
	}{
		{"object: quiet.yaml, assertions: [{violations: no}, {violations: 0}]", suite.Passed, ""},
		{"object: loud.yaml, assertions: [{}, {violations: 3}, {message: ^no, violations: 2}, {message: z, violations: no}]", suite.Passed, ""},
		{"object: quiet.yaml, assertions: [{violations: yes}]", suite.Failed, "got 0 violations but want at least 1"},
		{"object: loud.yaml, assertions: [{violations: no}]", suite.Failed, "got 3 violations but want none: got messages [no now yes]"},
		{"object: loud.yaml, assertions: [{violations: 1, message: ^no}]", suite.Failed, `got 2 violations containing "^no" but want exactly 1`},
		{"object: loud.yaml, assertions: [{violations: -1}]", suite.Failed, "nonnegative integer"},
		{"object: loud.yaml, assertions: [{message: '('}]", suite.Failed, "invalid regular expression"},
		{"object: loud.yaml", suite.Failed, "assertions must be non-empty"},
		{"assertions: [{}]", suite.Failed, "must define object"},
		{"object: quiet.yaml, inventory: [quiet.yaml], assertions: [{message: taken}]", suite.Passed, ""},
		{"object: quiet.yaml, inventory: [absent.yaml], assertions: [{violations: no}]", suite.Failed, "no such file"},
		{"object: job.yaml, assertions: [{message: '^.Implied by pods. one$'}]", suite.Passed, ""},
		{"object: new-job.yaml, assertions: [{violations: no}]", suite.Vacuous, "does not apply"},
		{"object: bare-job.yaml, assertions: [{violations: no}]", suite.Failed, "could not find source field"},
		{"object: template.yaml, assertions: [{violations: no}]", suite.Vacuous, "does not apply"},
		{"object: two.yaml, assertions: [{violations: no}]", suite.Failed, "exactly one object"},
		{"object: empty.yaml, assertions: [{violations: no}]", suite.Failed, "no YAML objects"},
		{"object: delete.yaml, assertions: [{message: deleting}]", suite.Passed, ""},
		{"object: no-old.yaml, assertions: [{}]", suite.Failed, "oldObject cannot be nil"},
		{"object: no-object.yaml, assertions: [{}]", suite.Failed, "no object or oldObject"},
		{"skip: true", suite.Skipped, ""},
	} {
		result, err := run(t, "tests: [{name: t, "+sound+"expansion: expansion.yaml, cases: [\n {name: c, "+c.fields+"}]}]", "")
		if err != nil || len(result.Cases) != 1 {
			t.Fatalf("%s: %+v, %v", c.fields, result, err)
		}
		if got := result.Cases[0]; got.Status != c.want || !strings.Contains(got.Message, c.message) || got.Name != "t/c" || got.Location.Line != 4 {
			t.Errorf("%s: got %s %q at %s: %s", c.fields, got.Status, got.Name, got.Location, got.Message)
		}
	}
}

func TestWholeTests(t *testing.T) {
	for _, c := range []struct {
		fields string
		want   suite.Status
		broken string
	}{
		{"tests: [{template: template.yaml, constraint: mistyped.yaml, invalid: true}]", suite.Passed, ""},
		{"tests: [{" + sound + "invalid: true}]", suite.Failed, ""},
		{"tests: [{template: template.yaml, constraint: other-kind.yaml, invalid: true}]", suite.Failed, "not of the kind"},
		{"tests: [{template: template.yaml, constraint: absent.yaml, invalid: true}]", suite.Failed, "no such file"},
		{"tests: [{template: template.yaml, constraint: mistyped.yaml}]", suite.Failed, "mistyped.yaml:1: spec.parameters.most"},
		{"tests: [{template: quiet.yaml, constraint: constraint.yaml}]", suite.Failed, "this is a Pod"},
		{"tests: [{template: template.yaml}]", suite.Failed, "suite.yaml:3: invalid Suite: missing constraint"},
		{"tests: [{" + sound + "}]", suite.Vacuous, ""},
		{"tests: [{skip: true}]", suite.Skipped, ""},
		{"skip: true\ntests: [{}]", suite.Skipped, ""},
	} {
		result, err := run(t, c.fields, "")
		if len(result.Cases) != 1 || result.Cases[0].Status != c.want || (err != nil) != (c.broken != "") || err != nil && !strings.Contains(err.Error(), c.broken) {
			t.Errorf("%s: got %+v, %v", c.fields, result.Cases, err)
		}
	}
}

func TestFilter(t *testing.T) {
	const passing = "object: loud.yaml, assertions: [{}]"
	cases := "cases: [{name: red, " + passing + "}, {name: blue, " + passing + "}]"
	fields := "tests: [{name: one, " + sound + cases + "}, {name: two, " + sound + cases + "}]"
	for filter, want := range map[string]string{
		"one": "one/red one/blue", "^r": "one/red two/red", "two//": "two/red two/blue", "//blue": "one/blue two/blue", "one//red": "one/red", "red//": "",
	} {
		result, err := run(t, fields, filter)
		var ran []string
		for _, c := range result.Cases {
			if c.Status == suite.Passed {
				ran = append(ran, c.Name)
			}
		}
		if got := strings.Join(ran, " "); got != want || err != nil {
			t.Errorf("%q ran %q, want %q: %v", filter, got, want, err)
		}
	}
	for _, filter := range []string{"a//b//c", "("} {
		if _, err := gatortest.ParseFilter(filter); err == nil {
			t.Errorf("%q was accepted", filter)
		}
	}
}

func TestMisspeltFieldIsReported(t *testing.T) {
	result, err := run(t, "tests: [{"+sound+"cases: [{object: loud.yaml, assertions: [{violation: no}]}]}]", "")
	if err != nil || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0].Message, `did you mean "violations"?`) {
		t.Errorf("got %v, %v", result.Warnings, err)
	}
}
