package provider

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const cacheSize = 4096

// Cache remembers a bounded number of values, each for a while. The zero Cache is empty.
type Cache[Key comparable, Value any] struct {
	mutex   sync.Mutex
	entries *simplelru.LRU[Key, entry[Value]]
}

type entry[Value any] struct {
	value   Value
	expires time.Time
}

// Get returns key's value, unless that has expired by now.
func (c *Cache[Key, Value]) Get(key Key, now time.Time) (value Value, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.entries == nil {
		return value, false
	}
	found, ok := c.entries.Get(key)
	if !ok || !now.Before(found.expires) {
		return value, false
	}
	return found.value, true
}

// Put remembers key's value until expires.
func (c *Cache[Key, Value]) Put(key Key, value Value, expires time.Time) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.entries == nil {
		// Only a size below one is an error.
		c.entries, _ = simplelru.NewLRU[Key, entry[Value]](cacheSize, nil)
	}
	c.entries.Add(key, entry[Value]{value, expires})
}
