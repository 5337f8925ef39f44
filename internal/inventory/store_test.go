package inventory_test

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

func store(t *testing.T) *inventory.Store {
	return inventory.New(manifest.Batch{Sources: corpustest.Parse(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Pod, metadata: {name: b, namespace: shop, labels: {app: web}}, spec: {nodeName: one}}
---
{apiVersion: v1, kind: Pod, metadata: {name: a}}
---
{apiVersion: example.com/v1, kind: Proxy, metadata: {name: c, namespace: shop}}`)}.Objects()...)
}

func TestCallGetsAndLists(t *testing.T) {
	s := store(t)
	for path, want := range map[string]string{
		"/api/v1/pods":                                 "[a b]",
		"/api/v1/pods?limit=1":                         "[a]",
		"/api/v1/pods?labelSelector=app%3Dweb":         "[b]",
		"/api/v1/pods?fieldSelector=spec.nodeName=one": "[b]",
		"/api/v1/namespaces/default/pods":              "[a]",
		"/api/v1/namespaces/shop/pods/b":               "[b]",
		"/api/v1/namespaces/shop":                      "[shop]",
		"/apis/example.com/v2/proxies":                 "[c]",
		"/api/v1/limitranges":                          "[]",
	} {
		answer, err := s.Call(t.Context(), "GET", path, nil)
		items := doc.Get[[]any](answer, "items")
		if items == nil {
			items = []any{answer}
		}
		var names []string
		for _, item := range items {
			names = append(names, doc.Get[string](item, "metadata", "name"))
		}
		if got := fmt.Sprint(names); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", path, got, err, want)
		}
	}
	if got := fmt.Sprint(s.Unsupplied()); got != "[LimitRange]" {
		t.Errorf("unsupplied kinds: %s", got)
	}
}

func TestCallRefusals(t *testing.T) {
	if _, err := store(t).Call(t.Context(), "GET", "/api/v1/namespaces/shop/pods/a", nil); !apierrors.IsNotFound(err) {
		t.Errorf("a missing object: %v", err)
	}
	if _, err := store(t).Call(t.Context(), "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", nil); !errors.Is(err, policy.ErrUnavailable) {
		t.Errorf("a POST: %v", err)
	}
}

func TestInventoryHasGatekeepersLayout(t *testing.T) {
	layout := store(t).Inventory()
	for _, path := range []doc.Path{{"cluster", "v1", "Namespace", "shop"}, {"namespace", "shop", "example.com/v1", "Proxy", "c"}} {
		if doc.Get[doc.Object](layout, path...) == nil {
			t.Errorf("nothing at %s", path)
		}
	}
}
