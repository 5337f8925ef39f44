package live

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/policy"
)

// calling returns a cluster whose API is handler.
func calling(t *testing.T, handler http.HandlerFunc) *Cluster {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	api, err := newAPI(Options{Clients: &connect.Clients{Config: &rest.Config{Host: server.URL, BearerToken: "token", QPS: -1}}})
	if err != nil {
		t.Fatal(err)
	}
	return &Cluster{api: api}
}

func TestWhatANamespacedPolicySends(t *testing.T) {
	sent := make(chan string, 1)
	cluster := calling(t, func(w http.ResponseWriter, call *http.Request) {
		sent <- call.URL.RequestURI()
		_, _ = w.Write([]byte("{}"))
	})
	const own, reviews = "/api/v1/namespaces/shop", "/apis/authorization.k8s.io/v1/namespaces/shop/localsubjectaccessreviews"
	for call, want := range map[string]string{
		"GET " + own:                                                own,
		"GET " + own + "/pods?limit=1":                              own + "/pods?limit=1",
		"GET /api/v1/namespaces/other/../shop/pods":                 own + "/pods",
		"POST " + reviews:                                           reviews + "?dryRun=All",
		"GET " + own + "/pods/web/status":                           own + "/pods/web/status",
		"GET " + own + "/status":                                    own + "/status",
		"GET /apis/apps/v1/namespaces/shop/deployments/web/scale":   "/apis/apps/v1/namespaces/shop/deployments/web/scale",
		"GET " + own + "/pods/web/exec":                             "",
		"GET " + own + "/pods/web/log":                              "",
		"GET " + own + "/pods/web/proxy/status":                     "",
		"GET " + own + "/pods/web?watch":                            "",
		"GET /api/v1/proxy/namespaces/shop/pods/web":                "",
		"GET /api/v1/namespaces/other/status":                       "",
		"GET /api/v1/namespaces?fieldSelector=metadata.name%3Dshop": "",
		"GET /api/v1/pods?fieldSelector=metadata.namespace%3Dshop":  "",
		"GET /apis/example.test/v1/namespaces/shop":                 "",
		"DELETE " + own + "/pods/web":                               "",
		"GET " + own + "/../other/pods":                             "",
		"GET " + own + "/%2e%2e/other/pods":                         "",
		"GET " + own + "/services/web/proxy/":                       "",
		"GET " + own + "/pods?watch=1":                              "",
		"GET " + own + "ping/pods":                                  "",
		"POST " + own + "/serviceaccounts/default/token":            "",
		"POST " + own + "/configmaps":                               "",
		"GET /api/v1/namespaces":                                    "",
		"GET /api/v1/namespaces/other":                              "",
		"GET /api/v1/pods?x=/namespaces/shop/":                      "",
		"GET /api/v1/nodes/a/proxy/namespaces/shop/pods":            "",
		"GET /api/v1/watch/namespaces/shop/pods":                    "",
		"GET /metrics":                                              "",
		"GET https://example.invalid" + own + "/services":           "",
	} {
		request := &policy.Request{DryRun: true, World: &policy.World{}}
		cluster.Enter(t.Context(), request)
		method, path, _ := strings.Cut(call, " ")
		got := ""
		if _, err := Confine(request, "shop").World.Cluster.Call(t.Context(), method, path, nil); err == nil || len(sent) > 0 {
			got = <-sent
		}
		if got != want {
			t.Errorf("%s sent %q, want %q", call, got, want)
		}
	}
}

func TestNoPolicyWritesWithTheServersOwnRights(t *testing.T) {
	cluster := calling(t, func(_ http.ResponseWriter, call *http.Request) { t.Error(call.URL, "was sent") })
	for _, path := range []string{"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", "/api/v1/namespaces/sanmon/secrets"} {
		if _, err := cluster.Call(t.Context(), http.MethodPost, path, nil); err == nil {
			t.Error(path, "succeeded")
		}
	}
}

func TestTheTokenFollowsNoRedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	cluster := calling(t, func(w http.ResponseWriter, call *http.Request) {
		http.Redirect(w, call, elsewhere.URL, http.StatusFound)
	})
	if _, err := cluster.Call(t.Context(), http.MethodGet, "/api/v1/namespaces/shop/services/web/proxy", nil); err == nil {
		t.Error("the call succeeded")
	}
}
