package classicchange_test

import (
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// TestLibrary holds the share of Kyverno's library that converts. With -whole, a
// conversion counts only if the comparison made both sides act.
func TestLibrary(t *testing.T) {
	files := map[string][]string{}
	for _, source := range corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library")) {
		for _, sort := range sortsOf(source.Object) {
			files[sort] = append(files[sort], source.Location.File)
		}
	}
	for sort, share := range map[string]float64{"mutate": 0.80, "generate": 0.85, "cleanup": 1} {
		t.Run(sort, func(t *testing.T) {
			results := converttest.Corpus(t, form.KyvernoCEL, budget(60), share, slices.Compact(files[sort])...)
			checked := 0
			for _, result := range results {
				switch {
				case result.Status != convert.Converted:
				case result.Search.Inconclusive == "":
					checked++
				default:
					t.Log(converttest.Describe(result))
				}
			}
			t.Logf("%d of %d converted and made to act", checked, len(results))
			if *whole && float64(checked) < share*float64(len(results)) {
				t.Errorf("want at least %.0f%%", 100*share)
			}
		})
	}
}

func sortsOf(policy doc.Object) []string {
	if kube.KindOf(policy).Group != "kyverno.io" {
		return nil
	}
	if doc.Get[string](policy, "spec", "schedule") != "" {
		return []string{"cleanup"}
	}
	return slices.DeleteFunc([]string{"mutate", "generate"}, func(action string) bool {
		return !slices.ContainsFunc(doc.Get[[]any](policy, "spec", "rules"), func(rule any) bool { return len(doc.Get[doc.Object](rule, action)) > 0 })
	})
}
