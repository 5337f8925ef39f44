package signature

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// An attestation can hold a whole SBOM, so the cache is bounded in bytes too.
const (
	maxEntries    = 10_000
	maxCacheBytes = 64 << 20
)

// cache keeps the answers that were used last, each until it expires.
type cache struct {
	now func() time.Time

	mu      sync.Mutex
	entries *simplelru.LRU[string, entry]
	bytes   int
}

type entry struct {
	answer  [][]byte
	bytes   int
	expires time.Time
}

func newCache(now func() time.Time) *cache {
	c := &cache{now: now}
	c.entries, _ = simplelru.NewLRU(maxEntries, func(_ string, evicted entry) { c.bytes -= evicted.bytes }) // It refuses only a size below one.
	return c
}

func (c *cache) get(key string) ([][]byte, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, ok := c.entries.Get(key)
	if ok && !c.now().Before(known.expires) {
		c.entries.Remove(key)
		return nil, false
	}
	return known.answer, ok
}

func (c *cache) put(key string, answer [][]byte, ttl time.Duration) {
	added := entry{answer: answer, expires: c.now().Add(ttl)}
	for _, part := range answer {
		added.bytes += len(part)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, added)
	for c.bytes += added.bytes; c.bytes > maxCacheBytes; {
		c.entries.RemoveOldest()
	}
}
