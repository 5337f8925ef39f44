package fuzz

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/contract"
	"sanmon.dev/sanmon/internal/suite/gatortest"
)

// A suite that runs is also found, and its case passes only on a rule's answer.
func FuzzGatorSuites(f *testing.F) {
	const (
		template = `{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: echo}, spec: {crd: {spec: {names: {kind: Echo}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: 'package echo violation[{"msg": word}] { word := input.review.object.words[_] }'}]}}`
		constraint = `{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Echo, metadata: {name: c}, spec: {match: {kinds: [{kinds: [Pod]}]}}}`
		pod        = `{apiVersion: v1, kind: Pod, metadata: {name: é}, words: [yes, no, now]}`
		tests      = `tests: [{name: t, template: t.yaml, constraint: c.yaml, cases: [
  {name: a, object: o.yaml, inventory: [o.yaml], assertions: [{violations: yes}, {message: ^no, violations: 2}]},
  {name: b, object: o.yaml, assertions: [{violations: no}]}, {name: c, object: c.yaml, assertions: [{violations: 0}]}, {skip: true}]},
  {template: t.yaml, constraint: c.yaml, invalid: true}]`
	)
	seeds := []string{"apiVersion: test.gatekeeper.sh/v1alpha1\nkind: Suite\n" + tests, "{kind: Suite, apiVersion: test.gatekeeper.sh/v1alpha1, " + tests + "}"}
	f.Add(seeds[0], pod)
	f.Add(seeds[1], pod)
	f.Add(seeds[0], `{apiVersion: admission.k8s.io/v1, kind: AdmissionReview, request: {operation: UPDATE, object: `+pod+`}}`)
	folder := f.TempDir()
	write(f, folder, "t.yaml", template)
	write(f, folder, "c.yaml", constraint)
	f.Fuzz(func(t *testing.T, text, object string) {
		// However it is spelt, a path must not leave the folder.
		if strings.Contains(text, "..") || strings.ContainsAny(text, "\\!\x00") {
			return
		}
		write(t, folder, "o.yaml", object)
		path := write(t, folder, "suite.yaml", text)
		result, _ := gatortest.Run(t.Context(), path, gatortest.Options{})
		if found, err := suite.Find(path); len(result.Cases) > 0 && (err != nil || found[0].Format != suite.GatorSuite) {
			t.Fatalf("a suite with cases would be passed over: %v, %v", found, err)
		}
		for _, c := range result.Cases {
			unfounded := c.Status == suite.Passed && c.Result == nil && c.Expected != "invalid"
			unexplained := c.Status != suite.Passed && c.Status != suite.Skipped && c.Message == ""
			if unfounded || unexplained || c.Location.Line < 1 {
				t.Fatalf("got %+v", c)
			}
		}
		if slices.Contains(seeds, text) && object == pod && result.Count(suite.Passed) != 1 {
			t.Fatalf("the seed gives %+v", result.Cases)
		}
	})
}

// Each case of a contract that runs has one record, which passes only with the outcome that it expects.
func FuzzContracts(f *testing.F) {
	root := f.TempDir()
	if err := os.CopyFS(root, os.DirFS(filepath.Join(corpustest.Root(), "examples", "replica-floor"))); err != nil {
		f.Fatal(err)
	}
	seeds := []string{string(must(os.ReadFile(filepath.Join(root, "contract", "policy.yaml")))), `{policyId: replica-floor, defaults: true, scanExisting: true, cases: [
  {name: a, expected: allow, fixture: single, operation: DELETE, user: {username: u}, inventory: [{apiVersion: v1, kind: Namespace, metadata: {name: n1}}]},
  {name: b, expected: allow, subResource: scale, fixture: {apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}}, {name: c, expected: violation}],
  acceptedLosses: [{case: a, because: b}]}`}
	for _, seed := range seeds {
		f.Add(seed)
	}
	options := contract.Options{Implementations: map[string]contract.Implementation{"vap": {Paths: []string{filepath.Join(root, "vap")}}}}
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, root, "contract/policy.yaml", text)
		written, err := contract.Read(path)
		var result contract.Result
		if err == nil && !leavesItsFolder(written) {
			result, err = contract.Run(t.Context(), path, options)
		}
		if err != nil || leavesItsFolder(written) {
			if slices.Contains(seeds, text) {
				t.Fatalf("the seed does not run: %v", err)
			}
			return
		}
		for _, c := range written.Cases {
			own := slices.DeleteFunc(slices.Clone(result.Records), func(record report.Record) bool { return record.Case != c.Name })
			if len(own) != 1 {
				t.Fatalf("the case %q has the records %+v", c.Name, own)
			}
			met := own[0].Actual == string(c.Expected) || c.OrSkip && own[0].Actual == "skip"
			if passed := own[0].Status == suite.Passed; passed && !met || passed != (own[0].Problem == "") {
				t.Fatalf("the case %q has the record %+v", c.Name, own[0])
			}
		}
	})
}

func leavesItsFolder(written contract.Contract) bool {
	objects := slices.Clone(written.Inventory)
	for _, c := range written.Cases {
		objects = append(append(objects, c.Fixture, c.OldObject), c.Inventory...)
	}
	return slices.ContainsFunc(objects, func(object contract.Object) bool { return object.Path != "" && !filepath.IsLocal(object.Path) })
}
