package engine

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	kjson "sigs.k8s.io/json"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Cache remembers the outcomes of the rules that are marked [policy.Reads.Cacheable].
//
// It cannot change an answer, because its key holds all that such a rule can see:
// the compiled rule itself (an edit makes a new one), the request less its UID and
// the fields that the rule does not read, and the cluster's digest. Errors are never
// kept, since a time-out says nothing about the next attempt.
type Cache struct {
	ttl          time.Duration
	hits, misses atomic.Uint64

	mu      sync.Mutex
	entries *simplelru.LRU[cacheKey, cacheEntry]
}

type cacheKey struct {
	rule             *policy.Rule
	request, cluster doc.Digest
}

type cacheEntry struct {
	outcome policy.Outcome
	expires time.Time
}

// maxCachedBytes keeps the cache's memory bounded by its number of entries.
const maxCachedBytes = 4 << 10

// NewCache returns a cache of at most size outcomes, or nil, which is no cache, for size 0.
func NewCache(size int, ttl time.Duration) *Cache {
	entries, err := simplelru.NewLRU[cacheKey, cacheEntry](size, nil)
	if err != nil {
		return nil
	}
	return &Cache{ttl: ttl, entries: entries}
}

// Counts returns how many look-ups found an outcome, and how many did not.
func (c *Cache) Counts() (hits, misses uint64) {
	if c == nil {
		return 0, 0
	}
	return c.hits.Load(), c.misses.Load()
}

func (c *Cache) evaluate(ctx context.Context, rule *policy.Rule, request *policy.Request, fields *doc.Selection) policy.Outcome {
	key := cacheKey{rule: rule, request: requestDigest(request, fields), cluster: request.World.Cluster.Digest()}
	now := request.World.Now()
	c.mu.Lock()
	entry, found := c.entries.Get(key)
	c.mu.Unlock()
	if found && now.Before(entry.expires) {
		c.hits.Add(1)
		return entry.outcome
	}
	c.misses.Add(1)
	outcome := evaluateSafely(ctx, rule, request)
	if outcome.Decision == policy.Error || request.World.Cluster.Digest() != key.cluster {
		return outcome
	}
	if kept, ok := detach(outcome); ok {
		c.mu.Lock()
		c.entries.Add(key, cacheEntry{outcome: kept, expires: now.Add(c.ttl)})
		c.mu.Unlock()
	}
	return outcome
}

func requestDigest(request *policy.Request, fields *doc.Selection) doc.Digest {
	seen := maps.Clone(request.Document())
	delete(seen, "uid")
	seen["object"], seen["oldObject"] = fields.Apply(seen["object"]), fields.Apply(seen["oldObject"])
	return doc.Hash([]any{seen, int64(request.Origin), request.Implied, request.Exhaustive})
}

// detach copies an outcome, whose texts may be slices of a request body that they would keep alive.
// It fails for a large one, and for one that JSON changes, as it does bytes that are not UTF-8.
func detach(outcome policy.Outcome) (kept policy.Outcome, ok bool) {
	text, err := json.Marshal(outcome)
	if err != nil || len(text) > maxCachedBytes {
		return kept, false
	}
	err = kjson.UnmarshalCaseSensitivePreserveInts(text, &kept)
	return kept, err == nil && reflect.DeepEqual(kept, outcome)
}
