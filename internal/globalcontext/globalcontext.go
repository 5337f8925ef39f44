// Package globalcontext answers for Kyverno's GlobalContextEntries from the objects in a cluster.
package globalcontext

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// ErrNoEntry says that the cluster has no entry of a name. It wraps [policy.ErrUnavailable].
var ErrNoEntry = fmt.Errorf("%w: no such GlobalContextEntry", policy.ErrUnavailable)

// Kind is GlobalContextEntry.
func Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "kyverno.io", Version: "v2", Kind: "GlobalContextEntry"}
}

// Store is a [policy.Globals]. It loads an entry when it is first asked for, and keeps
// the data until the cluster changes or, for an apiCall, its refreshInterval has passed.
type Store struct {
	world *policy.World

	mutex   sync.Mutex
	entries map[string]*cached
}

type cached struct {
	// turn is held while loading. It is a channel so that a caller can give up waiting.
	turn    chan struct{}
	cluster doc.Digest
	spec    any
	entry   *entry
	// data holds the projections by name, and the whole under "".
	data   map[string]any
	loaded time.Time
	// answered is when an apiCall last succeeded. The store's mutex guards it.
	answered time.Time
}

// New returns the entries in world's cluster. It uses the world's network and clock too.
func New(world *policy.World) *Store { return &Store{world: world, entries: map[string]*cached{}} }

// Get implements [policy.Globals]. A failure is not remembered.
func (s *Store) Get(ctx context.Context, name, projection string) (any, error) {
	// Without its definition the kind passes for namespaced, so its namespace is unknown.
	objects, err := s.world.Cluster.List(ctx, Kind(), "")
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(objects, func(object doc.Object) bool { return kube.Name(object) == name })
	c := s.slot(name, i >= 0)
	if c == nil {
		return nil, fmt.Errorf("%w: %s", ErrNoEntry, name)
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := s.refresh(ctx, c, objects[i]["spec"]); err != nil {
		return nil, fmt.Errorf("GlobalContextEntry %s: %w", name, err)
	}
	value, ok := c.data[projection]
	if !ok {
		return nil, fmt.Errorf("projection %q not found", projection)
	}
	return value, nil
}

// Answered returns when an entry's apiCall last succeeded, or the zero time.
func (s *Store) Answered(name string) time.Time {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if c := s.entries[name]; c != nil {
		return c.answered
	}
	return time.Time{}
}

func (s *Store) slot(name string, exists bool) *cached {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !exists {
		delete(s.entries, name)
	} else if s.entries[name] == nil {
		s.entries[name] = &cached{turn: make(chan struct{}, 1)}
	}
	return s.entries[name]
}

func (s *Store) refresh(ctx context.Context, c *cached, spec any) error {
	cluster, now := s.world.Cluster.Digest(), s.world.Now()
	if c.entry == nil || cluster != c.cluster && !doc.Equal(spec, c.spec) {
		parsed, err := parse(spec)
		if err != nil {
			return err
		}
		c.entry, c.spec, c.data = parsed, spec, nil
	}
	call, earlier := c.entry.APICall, c.data
	if call == nil && cluster != c.cluster || call != nil && now.Sub(c.loaded) >= call.interval() {
		c.data = nil
	}
	c.cluster = cluster
	if c.data != nil {
		return nil
	}
	var err error
	c.data, err = c.entry.load(ctx, s.world)
	if c.loaded = now; err == nil && call != nil {
		s.mutex.Lock()
		c.answered = now
		s.mutex.Unlock()
	}
	// While kube-apiserver is away, or starting and refusing everyone, its last answer stands like those of the other caches.
	if earlier != nil && call != nil && call.Service == nil && (errors.Is(err, policy.ErrUnavailable) || apierrors.IsForbidden(err)) {
		c.data, err = earlier, nil
	}
	return err
}
