package signature

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/image"
)

// As an outage, such a registry would have all its images admitted under a failure policy of Ignore.
func TestARegistryThatCannotBeTrustedIsNoOutage(t *testing.T) {
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewTLSServer, httptest.NewServer} {
		server := start(http.NotFoundHandler())
		t.Cleanup(server.Close)
		response, err := newClient(true).Get(strings.Replace(server.URL, "http:", "https:", 1))
		if err == nil {
			_ = response.Body.Close()
		}
		if err == nil || image.Unavailable(classify(err)) {
			t.Errorf("%s: got %v", server.URL, err)
		}
	}
}
