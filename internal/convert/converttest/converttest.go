// Package converttest helps the tests of front ends. Import it from an external test package.
//
// To look at one conversion, run sanmon convert FILE --to kyverno-cel --out - -v.
package converttest

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/policy"
)

// Text converts the one policy in a YAML text, and compares on budget made-up requests.
func Text(tb testing.TB, to form.Target, budget int, text string) *convert.Result {
	tb.Helper()
	results := run(tb, to, budget, corpustest.Parse(tb, text))
	if len(results) != 1 {
		tb.Fatalf("found %d policies, want 1", len(results))
	}
	return results[0]
}

// YAML is [Text] for a policy that must convert. It returns the output.
func YAML(tb testing.TB, to form.Target, budget int, text string) string {
	tb.Helper()
	result := Text(tb, to, budget, text)
	if result.Status != convert.Converted {
		tb.Fatalf("%s\n%s", Describe(result), result.YAML)
	}
	return string(result.YAML)
}

// Corpus converts each path, a file or a folder, on its own. It fails the test, with the
// reasons, unless at least the share (from 0 to 1) of the policies converts.
func Corpus(tb testing.TB, to form.Target, budget int, share float64, paths ...string) []*convert.Result {
	tb.Helper()
	var results []*convert.Result
	var refusals []string
	for _, path := range paths {
		for _, result := range run(tb, to, budget, corpustest.Read(tb, path)) {
			if result.Status != convert.Unchanged {
				results = append(results, result)
			}
			if result.Status == convert.Refused {
				refusals = append(refusals, Describe(result))
			}
		}
	}
	converted := len(results) - len(refusals)
	tb.Logf("%d of %d converted\n%s", converted, len(results), strings.Join(refusals, ""))
	if len(results) == 0 || float64(converted) < share*float64(len(results)) {
		tb.Errorf("%d of %d converted, want at least %.0f%%", converted, len(results), 100*share)
	}
	return results
}

// Describe returns the report on a result.
func Describe(result *convert.Result) string {
	var out strings.Builder
	(&convert.Printer{Out: &out}).Print(result)
	return out.String()
}

func run(tb testing.TB, to form.Target, budget int, sources []*policy.Source) []*convert.Result {
	tb.Helper()
	found, err := convert.Run(tb.Context(), sources, convert.Options{Target: to, Budget: budget, Seed: 1})
	if err != nil {
		tb.Fatal(err)
	}
	return found.Results
}
