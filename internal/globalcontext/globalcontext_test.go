package globalcontext

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

// clusterWith holds the entry "e" and a ConfigMap for each namespace/name.
func clusterWith(t *testing.T, spec string, configMaps ...string) *inventory.Store {
	objects := []doc.Object{corpustest.Object(t, "{apiVersion: kyverno.io/v2beta1, kind: GlobalContextEntry, metadata: {name: e}, spec: "+spec+"}")}
	for _, path := range configMaps {
		namespace, name, _ := strings.Cut(path, "/")
		objects = append(objects, doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"namespace": namespace, "name": name}})
	}
	return inventory.New(objects...)
}

func expect(t *testing.T, store *Store, projection, want string) {
	t.Helper()
	value, err := store.Get(t.Context(), "e", projection)
	encoded, _ := json.Marshal(value)
	if err == nil && string(encoded) != want || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("projection %q: got %s, %v; want %s", projection, encoded, err, want)
	}
}

func TestResourcesFollowTheCluster(t *testing.T) {
	const spec = "{kubernetesResource: {version: v1, resource: configmaps, namespace: %s}, projections: [{name: names, jmesPath: '[].metadata.name'}]}"
	world := clusterWith(t, fmt.Sprintf(spec, "a"), "a/x", "b/y").World()
	store := New(world)
	expect(t, store, "names", `["x"]`)
	expect(t, store, "other", `projection "other" not found`)
	world.Cluster = clusterWith(t, fmt.Sprintf(spec, "a"), "a/x", "a/z")
	expect(t, store, "names", `["x","z"]`)
	world.Cluster = clusterWith(t, fmt.Sprintf(spec, "b"), "a/x")
	expect(t, store, "", `[]`)
	world.Cluster = inventory.New()
	if _, err := store.Get(t.Context(), "e", ""); !errors.Is(err, ErrNoEntry) || !errors.Is(err, policy.ErrUnavailable) {
		t.Errorf("after its deletion: %v", err)
	}
}

func TestAServiceIsCalledOnceInEachInterval(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 2 {
			w.WriteHeader(http.StatusBadGateway)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `[%d,%q,%s]`, calls.Load(), r.Header.Get("Team"), body)
	}))
	defer server.Close()
	world := clusterWith(t, `{apiCall: {method: POST, data: [{key: k, value: 1}], refreshInterval: 1m, service: {url: "`+server.URL+`", headers: [{key: Team, value: a}]}}}`).World()
	now := time.Now()
	world.Network, world.Now = outbound.New([]string{server.Listener.Addr().String()}), func() time.Time { return now }
	store := New(world)
	expect(t, store, "", `[1,"a",{"k":1}]`)
	now = now.Add(59 * time.Second)
	expect(t, store, "", `[1,"a",{"k":1}]`)
	now = now.Add(time.Second)
	expect(t, store, "", "HTTP 502")
	expect(t, store, "", `[3,"a",{"k":1}]`)
}

func TestSpecs(t *testing.T) {
	for spec, want := range map[string]string{
		"{apiCall: {urlPath: /api/v1/configmaps}, projections: [{name: p, jmesPath: length(items)}]}": "1",
		"{apiCall: {urlPath: /api/v1/configmaps}, projections: [{name: p, jmesPath: absent}]}":        `failed to apply projection "p"`,
		"{apiCall: {urlPath: /api/v1/configmaps}, projections: [{name: p, jmesPath: 'a['}]}":          "SyntaxError",

		"{kubernetesResource: {version: v1, resource: configmaps, namespce: a}}":     `unknown field; did you mean "namespace"?`,
		"{apiCall: {urlPath: /api/v1/configmaps, method: DELETE, retryLimit: 3}}":    `"DELETE" is not one of GET, POST`,
		"{apiCall: {urlPath: /api/v1/configmaps}, projections: [{jmesPath: items}]}": "needs a name",

		"{apiCall: {}}": "exactly one of urlPath and service",
		"{}":            "exactly one of kubernetesResource and apiCall",
	} {
		expect(t, New(clusterWith(t, spec, "a/x").World()), "p", want)
	}
}
