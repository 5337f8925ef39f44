package scratch

import (
	"slices"
	"testing"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func TestFurniture(t *testing.T) {
	for _, c := range []struct{ stored, want []string }{
		{[]string{"Job", "Pod", "ConfigMap", "DaemonSet"}, []string{"Pod", "ConfigMap", "ResourceQuota", "Job", "DaemonSet"}},
		{[]string{"ConfigMap", "Pod"}, []string{"ConfigMap", "Pod"}},
	} {
		copied := &Copy{lab: &Lab{store: store{api: &inspect.API{}}}, place: place{namespaces: map[string]string{"shop": "scratch"}}}
		for _, kind := range c.stored {
			copied.Stored = append(copied.Stored, corpustest.Object(t, "{kind: "+kind+
				", metadata: {name: web, namespace: shop, finalizers: [example.com/hold], ownerReferences: [{kind: ReplicaSet, name: web}]}}"))
		}
		var kinds []string
		for _, object := range copied.furniture() {
			kinds = append(kinds, kube.KindOf(object).Kind)
			if metadata := doc.Get[doc.Object](object, "metadata"); metadata["finalizers"] != nil || metadata["ownerReferences"] != nil {
				t.Errorf("it stores %v", object)
			}
		}
		if !slices.Equal(kinds, c.want) {
			t.Errorf("got %v, want %v", kinds, c.want)
		}
	}
}
