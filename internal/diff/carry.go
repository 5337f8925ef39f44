package diff

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/diff/hints"
	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// carry tries a violation under each filter of either side, and in each namespace of their inventories.
// A second binding, an override or an exception shows only there, and small changes seldom meet a whole filter.
func (s *search) carry(ctx context.Context, violation trial.Trial) {
	const mostNamespaces = 50
	namespaces := sets.New[string]()
	for _, object := range slices.Concat(s.old.inventory, s.new.inventory) {
		if namespaces.Insert(kube.Namespace(object)); kube.IsNamespace(kube.KindOf(object)) {
			namespaces.Insert(kube.Name(object))
		}
	}
	aims, named := slices.Concat(s.oldHints.Aims, s.newHints.Aims), sets.List(namespaces.Delete(""))
	for _, namespace := range named[:min(len(named), mostNamespaces)] {
		aims = append(aims, hints.Aim{Metadata: doc.Object{"namespace": namespace}})
	}
	for _, aim := range aims {
		s.explore(ctx, violation.Aimed(aim), policy.Location{})
	}
}
