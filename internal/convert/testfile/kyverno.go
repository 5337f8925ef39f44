package testfile

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/classic/mocks"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

// expectation is one entry of results, about one resource and one policy of the output.
type expectation struct {
	entry doc.Object
	// origin is shared by the expectations about the policies that one rule became.
	origin [2]int
	// failedToRun says that the source's CEL ended in an error, which a test of a classic policy calls fail.
	failedToRun bool
}

func (c *Converter) kyvernoTest(ctx context.Context, source *policy.Source) error {
	results := c.convertedFrom(source, doc.Get[[]any](source.Object, "policies")...)
	if len(results) == 0 {
		return nil
	}
	if c.Target == form.Gatekeeper {
		return errors.New("Kyverno's tests cannot run a Gatekeeper template")
	}
	before, err := kyvernotest.Run(ctx, source.Location.File, kyvernotest.Options{Registries: c.Registries})
	if err != nil {
		return err
	}
	d := c.newDraft(source, ".kyverno-test", results[0], "kyverno-test.yaml")
	test := d.copyFields(source.Object, "resources", "targetResources", "paramResources", "clusterResources", "variables", "userinfo", "context")
	test = maps.Clone(test)
	name := cmp.Or(kube.Name(test), doc.Get[string](test, "name"), results[0].ID)
	// Checks assert on the shape of the old engine's response.
	for _, key := range []string{"name", "policies", "exceptions", "checks"} {
		delete(test, key)
	}
	test["apiVersion"], test["kind"], test["metadata"] = testAPIVersion, "Test", doc.Object{"name": name}
	for _, result := range results {
		for _, file := range result.Files {
			key := map[bool]string{false: "policies", true: "exceptions"}[file.HoldsExceptions()]
			test[key] = append(doc.Get[[]any](test, key), d.link(file.Path))
		}
	}
	scene, err := readScene(source, c.Target != form.KyvernoCEL)
	if err != nil {
		return err
	}
	expectations := c.expectations(d, scene, results, before.Cases)
	if len(expectations) == 0 {
		if len(d.leftOut) > 0 {
			d.conclude(nil)
		}
		return nil
	}
	if slices.ContainsFunc(results, isClassic) {
		d.supply(test, scene, results, before.Cases)
	}
	run := func(entries []any) (*policy.Source, []suite.Case, error) {
		test["results"] = entries
		written, err := d.write(test)
		if err != nil {
			return nil, nil, err
		}
		after, err := kyvernotest.Run(ctx, d.path, kyvernotest.Options{Registries: c.Registries})
		return written, after.Cases, err
	}
	entries := make([]any, len(expectations))
	for i, e := range expectations {
		entries[i] = e.entry
	}
	written, cases, err := run(entries)
	if err != nil {
		return err
	}
	if entries = merged(reconciled(expectations, written, cases)); len(entries) == 0 {
		return errors.Join(errors.New("the output matches none of its requests, so it would check nothing"), d.discard())
	}
	if _, cases, err = run(entries); err != nil {
		return err
	}
	d.conclude(cases)
	return nil
}

// expectations restates the source's results, less those that checked nothing there.
func (c *Converter) expectations(d *draft, scene *mocks.Scene, results []*convert.Result, before []suite.Case) []expectation {
	var all []expectation
	for i, element := range doc.Get[[]any](d.source.Object, "results") {
		old := doc.Get[doc.Object](element)
		entry := doc.Object{"result": cmp.Or(old["result"], old["status"])}
		for _, key := range []string{"kind", "operation", "resourceSpecs", "generatedResource", "generatedResources", "cloneSourceResource", "failOnMissingResources"} {
			if old[key] != nil {
				entry[key] = old[key]
			}
		}
		if patched := cmp.Or(old["patchedResources"], old["patchedResource"]); patched != nil {
			entry["patchedResources"] = patched
		}
		entry = d.copyFields(entry, "patchedResources", "generatedResource", "generatedResources", "cloneSourceResource")
		names := slices.Clone(doc.Get[[]any](old, "resources"))
		if old["resource"] != nil || len(names) == 0 {
			names = append(names, old["resource"])
		}
		for j, name := range names {
			cases := slices.DeleteFunc(casesAt(before, d.source, doc.Path{"results"}.Index(i)), func(c suite.Case) bool {
				return name != nil && (c.Status == suite.Vacuous || kube.Name(c.Object) != path.Base(doc.Get[string](name)))
			})
			entry, stated := d.unmocked(entry, old, scene, results, cases)
			if name != nil && len(cases) == 0 || !stated {
				continue
			}
			for _, p := range successors(results, doc.Get[string](old, "policy"), doc.Get[string](old, "rule")) {
				own := maps.Clone(entry)
				if name != nil {
					own["resources"] = []any{name}
				}
				switch {
				case c.Target == form.KyvernoCEL:
					own["policy"], own["is"+strings.TrimPrefix(target.KyvernoKind(p), "Namespaced")] = target.Name(p), true
				case p.Validates():
					own["policy"], own["isValidatingAdmissionPolicy"] = target.ClusterWideName(p), true
				default:
					continue
				}
				all = append(all, expectation{own, [2]int{i, j}, slices.ContainsFunc(cases, failedToRun)})
			}
		}
	}
	return all
}

func failedToRun(c suite.Case) bool {
	return c.Status == suite.Passed && c.Result != nil && c.Actual == "fail" && strings.Contains(c.Result.Message, "' resulted in error: ")
}

// successors returns the policies that a rule became.
func successors(results []*convert.Result, name, rule string) []*form.Policy {
	var found []*form.Policy
	for _, result := range results {
		for _, p := range result.Policies {
			if kube.Name(result.Source.Object) == path.Base(name) && (rule == "" || p.Rule == "" || rule == p.Rule || kyvernorun.IsVariant(rule, p.Rule) || kyvernorun.IsVariant(p.Rule, rule)) {
				found = append(found, p)
			}
		}
	}
	return found
}

// reconciled puts in the output's word for an answer that means what the expected one does:
// the engines draw the line between a pass, a skip and no match in different places.
// An expectation that the output really breaks stays, and fails.
func reconciled(expectations []expectation, written *policy.Source, cases []suite.Case) []doc.Object {
	answers, answered := make([]string, len(expectations)), map[[2]int]bool{}
	for i, e := range expectations {
		for _, c := range casesAt(cases, written, doc.Path{"results"}.Index(i)) {
			if answers[i] == "" || c.Actual == c.Expected {
				answers[i] = c.Actual
			}
		}
		answered[e.origin] = answered[e.origin] || answers[i] == e.entry["result"]
	}
	meaning := map[any]string{"pass": "admitted", "skip": "admitted", "": "admitted", "fail": "violation", "warn": "violation", "error": "error"}
	var entries []doc.Object
	for i, e := range expectations {
		alike := meaning[answers[i]] == meaning[e.entry["result"]] && (answers[i] != "" || e.entry["result"] == "skip" || e.entry["patchedResources"] == nil)
		switch {
		case answers[i] == "" && alike, answers[i] != e.entry["result"] && answered[e.origin] && meaning[answers[i]] == "admitted":
			continue
		case alike, e.failedToRun && answers[i] == "error":
			e.entry["result"] = answers[i]
		}
		entries = append(entries, e.entry)
	}
	return entries
}

// merged joins the entries that differ only in their resources.
func merged(entries []doc.Object) []any {
	rest := func(entry any) doc.Object { return doc.Delete(doc.Get[doc.Object](entry), doc.Path{"resources"}) }
	var joined []any
	for _, entry := range entries {
		i := slices.IndexFunc(joined, func(known any) bool { return doc.Equal(rest(known), rest(entry)) })
		if names := doc.Get[[]any](entry, "resources"); i < 0 || len(names) == 0 {
			joined = append(joined, entry)
		} else if known := doc.Get[[]any](joined[i], "resources"); !slices.Contains(known, names[0]) {
			joined[i] = doc.Set(rest(entry), doc.Path{"resources"}, slices.Concat(known, names))
		}
	}
	return joined
}
