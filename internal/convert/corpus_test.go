package convert_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/testfile"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
)

// corpusBudget is small: the libraries bring objects of their own to start from.
const corpusBudget = 40

// wholeLibrary asks for every policy and test object, which takes minutes.
func wholeLibrary() bool { return os.Getenv("SANMON_WHOLE_LIBRARY") != "" }

func run(t *testing.T, options convert.Options, path string) []*convert.Result {
	t.Helper()
	found, err := convert.Run(t.Context(), corpustest.Read(t, path), options)
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(found.Results, func(result *convert.Result) bool { return result.Status == convert.Unchanged })
}

// requireConverted fails for a refusal, but for that of the inventory.
func requireConverted(t *testing.T, results []*convert.Result) {
	t.Helper()
	if len(results) == 0 {
		t.Error("found no policy")
	}
	for _, result := range results {
		if slices.ContainsFunc(result.Findings, func(f convert.Finding) bool { return f.Refuses() && f.Name != "inventory" }) {
			t.Error(converttest.Describe(result))
		}
	}
}

func TestTemplatesGainCEL(t *testing.T) {
	library := corpustest.Path(t, "corpus", "gatekeeper-library", "library")
	if !wholeLibrary() {
		library = filepath.Join(library, "pod-security-policy")
	}
	requireConverted(t, run(t, convert.Options{Target: form.Gatekeeper, Budget: corpusBudget}, library))
}

func TestLibrariesToVAP(t *testing.T) {
	library := corpustest.Path(t, "corpus", "gatekeeper-library", "library")
	options := convert.Options{Target: form.VAP, Engine: gatekeeper.Rego, Budget: corpusBudget, KubeVersion: version.MajorMinor(1, 34)}
	results := run(t, options, library)
	requireConverted(t, results)

	t.Run("suites", func(t *testing.T) {
		folder := &convert.Folder{Path: t.TempDir()}
		if err := folder.Write(results); err != nil {
			t.Fatal(err)
		}
		if warnings := (&testfile.Converter{Folder: folder, Results: results, Target: form.VAP}).Convert(t.Context(), []string{library}); len(warnings) > 0 {
			t.Error(warnings)
		}
		passed := 0
		for _, result := range results {
			for _, test := range result.Tests {
				if passed += test.Passed; len(test.Problems) > 0 {
					t.Error(converttest.Describe(result))
				}
			}
		}
		if passed < 2*len(results) {
			t.Errorf("only %d cases ran on %d policies", passed, len(results))
		}
	})
	t.Run("server", func(t *testing.T) {
		found, err := convert.Run(t.Context(), corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library")), options)
		if err != nil {
			t.Logf("left out, since they do not load: %v", err)
		}
		results = append(results, found.Results...)
		holdAgainstServer(t, slices.DeleteFunc(results, func(result *convert.Result) bool { return result.Status != convert.Converted }))
	})
}

func TestVAPLibrary(t *testing.T) {
	folders, err := filepath.Glob(corpustest.Path(t, "corpus", "vap-library", "C-*"))
	if err != nil {
		t.Fatal(err)
	}
	for _, to := range []form.Target{form.KyvernoCEL, form.Gatekeeper} {
		converttest.Corpus(t, to, corpusBudget, 1, folders...)
	}
}
