package testfile

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/contract"
	"sanmon.dev/sanmon/internal/suite/gatortest"
)

func casePath(test, c int) doc.Path { return doc.Path{"tests"}.Index(test).Child("cases").Index(c) }

// verdictAt tells whether the source found a violation in a case, if it ran and passed it.
func verdictAt(before suite.Result, source *policy.Source, path doc.Path) (violates, known bool) {
	for _, c := range casesAt(before.Cases, source, path) {
		if c.Status == suite.Passed || c.Status == suite.Vacuous {
			return c.Result != nil && c.Result.Acted(), true
		}
	}
	return false, false
}

// gatorSuite points a suite at the template that has gained a CEL half. That half reports one
// violation for each validation, so a case that counts or reads them may keep only its verdict.
func (c *Converter) gatorSuite(ctx context.Context, source *policy.Source) error {
	var d *draft
	var tests []any
	var origins []int
	for i, element := range doc.Get[[]any](source.Object, "tests") {
		test := doc.Get[doc.Object](element)
		results := c.convertedFrom(source, test["template"])
		// A shadow has a kind of its own, which the suite's constraints lack.
		if len(results) == 0 || kube.Name(results[0].Documents[0]) != kube.Name(results[0].Source.Object) {
			continue
		}
		if d == nil {
			d = c.newDraft(source, ".gator-test", results[0], "suite.yaml")
		}
		test = d.copyFields(doc.Set(test, doc.Path{"template"}, d.link(results[0].Files[0].Path)), "constraint", "expansion")
		for j, own := range doc.Get[[]any](test, "cases") {
			test = doc.Set(test, doc.Path{"cases"}.Index(j), d.copyFields(withWords(doc.Get[doc.Object](own)), "object", "inventory"))
		}
		tests, origins = append(tests, test), append(origins, i)
	}
	if d == nil {
		return nil
	}
	converted := doc.Set(source.Object, doc.Path{"tests"}, tests)
	written, err := d.write(converted)
	if err != nil {
		return err
	}
	before, beforeErr := gatortest.Run(ctx, source.Location.File, gatortest.Options{})
	after, afterErr := gatortest.Run(ctx, d.path, gatortest.Options{})
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	for i, test := range tests {
		for j := range doc.Get[[]any](test, "cases") {
			violates, known := verdictAt(before, source, casePath(origins[i], j))
			if known && slices.ContainsFunc(casesAt(after.Cases, written, casePath(i, j)), func(c suite.Case) bool { return c.Status == suite.Failed }) {
				d.loosened++
				converted = doc.Set(converted, casePath(i, j).Child("assertions"), []any{doc.Object{"violations": word(violates)}})
			}
		}
	}
	if _, err = d.write(converted); err == nil {
		after, err = gatortest.Run(ctx, d.path, gatortest.Options{})
	}
	d.conclude(after.Cases)
	return err
}

// withWords undoes the reading of yes and no as booleans, which gator does not take in an assertion.
func withWords(c doc.Object) doc.Object {
	for i, assertion := range doc.Get[[]any](c, "assertions") {
		if some, ok := doc.Get[any](assertion, "violations").(bool); ok {
			c = doc.Set(c, doc.Path{"assertions"}.Index(i).Child("violations"), word(some))
		}
	}
	return c
}

func word(violates bool) string {
	if violates {
		return "yes"
	}
	return "no"
}

// contracts restates each test of a suite as a contract for the policy that its constraint became.
func (c *Converter) contracts(ctx context.Context, source *policy.Source) error {
	var before *suite.Result
	for i, test := range doc.Get[[]any](source.Object, "tests") {
		results := c.convertedFrom(source, doc.Get[any](test, "constraint"))
		if len(results) != 1 || doc.Get[string](test, "constraint") == "" {
			continue
		}
		if before == nil {
			ran, err := gatortest.Run(ctx, source.Location.File, gatortest.Options{})
			if err != nil {
				return err
			}
			before = &ran
		}
		d := c.newDraft(source, ".contracts", results[0], "contract.yaml")
		var cases []any
		for j, element := range doc.Get[[]any](test, "cases") {
			violates, known := verdictAt(*before, source, casePath(i, j))
			if !known {
				continue
			}
			old := d.copyFields(doc.Get[doc.Object](element), "object", "inventory")
			name := doc.Get[string](old, "name")
			if name == "" || slices.ContainsFunc(cases, func(earlier any) bool { return doc.Get[string](earlier, "name") == name }) {
				name += "-" + strconv.Itoa(j+1)
			}
			own := doc.Object{"name": name, "fixture": old["object"], "expected": string(contract.Violation)}
			if !violates {
				own["expected"], own["orSkip"] = string(contract.Allow), true
			}
			if old["inventory"] != nil {
				own["inventory"] = old["inventory"]
			}
			cases = append(cases, own)
		}
		if len(cases) == 0 {
			continue
		}
		implementation := doc.Object{string(c.Target): doc.Object{"paths": []any{d.link(results[0].Files[0].Path)}}}
		if _, err := d.write(doc.Object{"policyId": results[0].ID, "implementations": implementation, "cases": cases}); err != nil {
			return err
		}
		after, err := contract.Run(ctx, d.path, contract.Options{})
		if err != nil {
			return err
		}
		var ran []suite.Case
		for _, record := range after.Records {
			ran = append(ran, suite.Case{Name: record.Case, Status: record.Status, Message: record.Problem})
		}
		d.conclude(ran)
	}
	return nil
}
