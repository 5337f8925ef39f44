package outbound

import (
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/policy"
)

func TestOnlyAllowedHostsAreCalled(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a host that is not allowed was called") }))
	defer other.Close()
	allowed := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, other.URL, http.StatusFound)
			return
		}
		w.WriteHeader(http.StatusTeapot)
	}))
	defer allowed.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: allowed.Certificate().Raw}))
	network := New([]string{allowed.Listener.Addr().String()})

	if reply, err := network.Do(t.Context(), policy.HTTPCall{URL: allowed.URL, CABundle: ca}); err != nil || reply.Status != http.StatusTeapot {
		t.Errorf("got %v, %v", reply, err)
	}
	for _, url := range []string{other.URL, allowed.URL + "/away"} {
		_, err := network.Do(t.Context(), policy.HTTPCall{URL: url, CABundle: ca})
		if !errors.Is(err, policy.ErrUnavailable) || !strings.Contains(err.Error(), "--allow-host") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// Only the allow-list is asked, so nothing is dialled here.
func TestAZoneIsNoName(t *testing.T) {
	for text, allowed := range map[string]bool{"http://a.example.test:80/": true, "http://[::1%25.example.test]:80/": false} {
		target, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if err := New([]string{"*.example.test"}).permit(target); (err == nil) != allowed {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestOnlyAllowedHostsAreResolved(t *testing.T) {
	if addresses, err := New([]string{"local*"}).LookupHost(t.Context(), "localhost"); err != nil || !addresses[0].Unmap().IsLoopback() {
		t.Errorf("got %v, %v", addresses, err)
	}
	if _, err := New(nil).LookupHost(t.Context(), "localhost"); !errors.Is(err, policy.ErrUnavailable) || !strings.Contains(err.Error(), "--allow-host localhost") {
		t.Errorf("got %v", err)
	}
}

// The guard is a function of the address's text, so nothing is dialled here.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	for address, refused := range map[string]bool{"[fd00:ec2::254]:80": true, "169.254.0.9:80": true, "[::ffff:169.254.0.9]:80": true, "[fe80::9]:80": true, "127.0.0.1:80": false} {
		if err := refuseMetadata(address); (err != nil) != refused {
			t.Errorf("%s: %v", address, err)
		}
	}
}
