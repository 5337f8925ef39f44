package classic_test

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

var (
	whole  = flag.Bool("whole", false, "convert every policy of the library, and not a sample")
	budget = flag.Int("budget", 100, "how many requests the closing comparison makes up")
)

// validatingPolicies returns the files of the library's classic policies that validate, or every nth of them.
func validatingPolicies(t *testing.T, nth int) []string {
	t.Helper()
	var files []string
	for _, source := range corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library")) {
		file := source.Location.File
		if kube.KindOf(source.Object).Group == "kyverno.io" && !strings.HasPrefix(filepath.Base(filepath.Dir(file)), ".") &&
			slices.ContainsFunc(doc.Get[[]any](source.Object, "spec", "rules"), func(rule any) bool { return len(doc.Get[doc.Object](rule, "validate")) > 0 }) {
			files = append(files, file)
		}
	}
	if *whole {
		nth = 1
	}
	var sample []string
	for chunk := range slices.Chunk(slices.Compact(files), nth) {
		sample = append(sample, chunk[0])
	}
	return sample
}

func TestLibraryConvertsToKyvernoCEL(t *testing.T) {
	converttest.Corpus(t, form.KyvernoCEL, *budget, 0.95, validatingPolicies(t, 3)...)
}

// About a fifth of the library looks into the cluster or a registry, which a native policy cannot.
func TestLibraryConvertsToVAP(t *testing.T) {
	converttest.Corpus(t, form.VAP, *budget, 0.75, validatingPolicies(t, 8)...)
}
