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
	"sanmon.dev/sanmon/internal/policy"
)

// TestLibrary holds the share of Kyverno's library that converts. With -whole, a
// conversion counts only if the comparison made both sides act.
func TestLibrary(t *testing.T) {
	policies := map[string][]*policy.Source{}
	for _, source := range corpustest.Read(t, corpustest.Path(t, "corpus", "kyverno-library")) {
		for _, sort := range sortsOf(source.Object) {
			policies[sort] = append(policies[sort], source)
		}
	}
	for sort, share := range map[string]float64{"mutate": 0.80, "generate": 0.85, "cleanup": 1} {
		t.Run(sort, func(t *testing.T) {
			all, counted := policies[sort], 0
			for _, source := range all {
				t.Run(kube.Name(source.Object), func(t *testing.T) {
					if converts(t, source) {
						counted++
					}
				})
			}
			t.Logf("%d of %d converted", counted, len(all))
			if len(all) == 0 || float64(counted) < share*float64(len(all)) {
				t.Errorf("want at least %.0f%%", 100*share)
			}
		})
	}
}

func converts(t *testing.T, source *policy.Source) bool {
	t.Helper()
	report, err := convert.Run(t.Context(), []*policy.Source{source}, convert.Options{Target: form.KyvernoCEL, Budget: budget(20), Seed: 1})
	if err != nil {
		t.Logf("it does not load: %v", err)
		return false
	}
	result := report.Results[0]
	t.Log(converttest.Describe(result))
	return result.Status == convert.Converted && (!*whole || result.Search.Inconclusive == "")
}

func sortsOf(object doc.Object) []string {
	if kube.KindOf(object).Group != "kyverno.io" {
		return nil
	}
	if doc.Get[string](object, "spec", "schedule") != "" {
		return []string{"cleanup"}
	}
	return slices.DeleteFunc([]string{"mutate", "generate"}, func(action string) bool {
		return !slices.ContainsFunc(doc.Get[[]any](object, "spec", "rules"), func(rule any) bool { return len(doc.Get[doc.Object](rule, action)) > 0 })
	})
}
