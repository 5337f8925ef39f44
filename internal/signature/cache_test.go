package signature

import (
	"strconv"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
)

func TestCacheIsBounded(t *testing.T) {
	now := time.Now()
	c := newCache(func() time.Time { return now })
	for i := range maxEntries + 1 {
		c.put(strconv.Itoa(i), nil, time.Minute)
	}
	has := func(key string) bool {
		_, ok := c.get(key)
		return ok
	}
	if has("0") || !has("1") {
		t.Error("the oldest entry, and only that, should have gone")
	}
	half := [][]byte{make([]byte, maxCacheBytes/2)}
	for _, key := range []string{"a", "a", "b", "c"} {
		c.put(key, half, time.Minute)
	}
	if has("a") || !has("b") || !has("c") || c.bytes != maxCacheBytes {
		t.Errorf("the cache holds %d bytes", c.bytes)
	}
	if now = now.Add(time.Minute); has("c") {
		t.Error("an entry outlived its time")
	}
}

func TestLoginsStayWithTheirRegistry(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"https://index.docker.io/v1/", "nginx"}: true, {"docker.io", "docker.io/shop/web"}: true, {"*.azurecr.io", "shop.azurecr.io/web"}: true,
		{"ghcr.io/shop", "ghcr.io/shop/web"}: true, {"registry.test:5000", "registry.test:5000/web"}: true,
		{"ghcr.io/shop", "ghcr.io/bank/web"}: false, {"*.azurecr.io", "a.b.azurecr.io/web"}: false, {"ghcr.io", "ghcr.io.evil.test/web"}: false,
		{"registry.test", "registry.test:5000/web"}: false, {"docker.io", "quay.io/web"}: false,
	} {
		repository, err := name.NewRepository(pair[1])
		if err != nil || covers(pair[0], repository) != want {
			t.Errorf("%s covers %s: want %t (%v)", pair[0], pair[1], want, err)
		}
	}
}
