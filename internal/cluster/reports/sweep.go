package reports

import (
	"cmp"
	"context"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/report"
)

// Load learns which reports exist, from their metadata alone.
func (s *Store) Load(ctx context.Context) error {
	if s.Max == 0 {
		return nil
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	entries := map[string]entry{}
	for _, namespaced := range []bool{true, false} {
		resource, _ := s.API.kind(namespaced)
		query := connect.Query{Resource: resource, Labels: names.ManagedByLabel + "=" + manager, MetadataOnly: true}
		err := s.Clients.Each(ctx, query, func(stored doc.Object) error {
			l := cmp.Or(ledger(kube.Annotations(stored).Get(ledgerAnnotation)), kyvernos)
			owner := kube.KindOf(doc.Get[doc.Object](stored, "metadata", "ownerReferences", "0")).GroupKind()
			entries[strings.Clone(kube.Name(stored))] = newEntry(kube.Namespace(stored), owner, l)
			return nil
		})
		if err != nil {
			return err
		}
	}
	s.index.mutex.Lock()
	defer s.index.mutex.Unlock()
	s.index.entries = entries
	return nil
}

// Begin starts a scan, which [Store.Sweep] ends.
func (s *Store) Begin() {
	x := &s.index
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.overtaken, x.withheld = map[string]bool{}, 0
	for uid, known := range x.entries {
		known.visited = false
		x.entries[uid] = known
	}
}

// Sweep takes what scans have found out of the reports on objects that this one did not meet,
// because they or their policies are gone. Where it could not read a kind, the earlier results stand.
func (s *Store) Sweep(ctx context.Context, unread func(schema.GroupKind) bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Writers)
	for _, object := range s.unvisited(unread) {
		group.Go(func() error {
			defer s.lock(object.UID)()
			if s.index.isOvertaken(object.UID) || ctx.Err() != nil {
				return nil
			}
			_, _, err := s.apply(ctx, object, change{rescanned: true})
			return err
		})
	}
	err := group.Wait()
	s.index.mutex.Lock()
	defer s.index.mutex.Unlock()
	s.index.overtaken = nil
	return err
}

func (s *Store) unvisited(unread func(schema.GroupKind) bool) (objects []report.Resource) {
	s.index.mutex.Lock()
	defer s.index.mutex.Unlock()
	for uid, known := range s.index.entries {
		if at := known.place.Value(); !known.visited && !s.holds(known.ledger, nothingScanned) && !unread(at.kind) {
			objects = append(objects, report.Resource{Namespace: at.namespace, UID: uid})
		}
	}
	return objects
}

// Counts returns how many reports there are, and how many were not written since the last scan began.
func (s *Store) Counts() (reports, withheld int) {
	s.index.mutex.Lock()
	defer s.index.mutex.Unlock()
	return len(s.index.entries), s.index.withheld
}
