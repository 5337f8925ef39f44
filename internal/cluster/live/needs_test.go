package live_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/kube"
)

func TestManyNamedObjectsShareOneWatch(t *testing.T) {
	for names, want := range map[int]int{2: 2, 100: 1} {
		var entries []string
		for i := range names {
			entries = append(entries, fmt.Sprintf("{name: c%d, configMap: {name: c%[1]d, namespace: shop}}", i))
		}
		stored := &feed.Snapshot{Types: kube.NewTypes(), Objects: []*feed.Object{feed.NewObject(schema.GroupVersionResource{}, corpustest.Object(t,
			`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {name: a, namespace: shop}, spec: {rules: [{name: a,
  match: {any: [{resources: {kinds: [Secret]}}]}, context: [`+strings.Join(entries, ", ")+`], validate: {deny: {}}}]}}`))}}
		watched := map[string]bool{}
		for _, source := range live.NeedsOf(stored, catalog.NewCompiler(catalog.Options{}).Compile(stored.Objects).Rules, nil).Objects {
			if watched[source.String()] = true; source.Namespace != "shop" {
				t.Errorf("%s reaches beyond the namespace", source)
			}
		}
		if len(watched) != want {
			t.Errorf("%d names need %d watches, want %d", names, len(watched), want)
		}
	}
}
