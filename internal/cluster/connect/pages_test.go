package connect_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/connect"
)

func TestANamespaceCannotLeadToAnotherPath(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) { t.Error(call.URL, "was sent") }))
	defer server.Close()
	clients, err := connect.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for _, namespace := range []string{"..", "shop/../other", "shop/services/web/proxy"} {
		if _, err := clients.List(t.Context(), schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, namespace); err == nil {
			t.Errorf("%q was listed", namespace)
		}
	}
}
