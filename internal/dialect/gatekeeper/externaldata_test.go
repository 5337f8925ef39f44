package gatekeeper_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

// upcaser is a provider on loopback that answers each key in capitals, save a few that make it misbehave.
type upcaser struct {
	*httptest.Server
	mutex sync.Mutex
	calls []string
}

func startUpcaser(t *testing.T) *upcaser {
	u := &upcaser{}
	u.Server = httptest.NewUnstartedServer(u)
	u.Config.ErrorLog = log.New(io.Discard, "", 0)
	u.StartTLS()
	t.Cleanup(u.Close)
	return u
}

func (u *upcaser) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call struct {
		Kind    string
		Request struct{ Keys []string }
	}
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &call); err != nil || call.Kind != "ProviderRequest" {
		http.Error(w, "not a ProviderRequest", http.StatusBadRequest)
		return
	}
	keys := call.Request.Keys
	u.mutex.Lock()
	u.calls = append(u.calls, strings.Join(keys, ","))
	u.mutex.Unlock()
	var items []doc.Object
	for _, key := range keys {
		switch key {
		case "slow":
			<-r.Context().Done()
			return
		case "bad":
			items = append(items, doc.Object{"key": key, "error": "refused"})
		default:
			items = append(items, doc.Object{"key": key, "value": strings.ToUpper(key)})
		}
	}
	_ = json.NewEncoder(w).Encode(doc.Object{"response": doc.Object{"idempotent": !slices.Contains(keys, "fickle"), "items": items}})
}

func (u *upcaser) seen() string {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	return strings.Join(u.calls, " ")
}

func (u *upcaser) provider() string {
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: u.Certificate().Raw})
	spec := fmt.Sprintf("url: '%s', timeout: 1, caBundle: %s", u.URL, base64.StdEncoding.EncodeToString(bundle))
	return document("externaldata.gatekeeper.sh/v1beta1", "Provider", "up", spec)
}

func (u *upcaser) network() policy.Network { return outbound.New([]string{u.Listener.Addr().String()}) }

func (u *upcaser) allow(r *policy.Request) { r.World.Network = u.network() }

func asking(keys, field string) string {
	return regoShowing(`external_data({"provider": "up", "keys": `+keys+`}).`+field) + constraint("")
}

// distrusting is a network that swaps a call's certificates for the system's.
type distrusting struct{ policy.Network }

func (d distrusting) Do(ctx context.Context, call policy.HTTPCall) (policy.HTTPReply, error) {
	call.CABundle = ""
	return d.Network.Do(ctx, call)
}

// unreadable is a cluster whose objects cannot be got.
type unreadable struct{ policy.Cluster }

func (unreadable) Get(context.Context, schema.GroupVersionKind, string, string) (doc.Object, error) {
	return nil, policy.ErrUnavailable
}

func TestExternalDataInRego(t *testing.T) {
	u := startUpcaser(t)
	const unsent = denied + "failed to send external data request..."
	check(t, []example{
		{"values", scene{policies: asking(`["a", "bad"]`, "responses") + u.provider(), adjust: u.allow}, denied + `[["a", "A"]]`},
		{"errors", scene{policies: asking(`["a", "bad"]`, "errors") + u.provider(), adjust: u.allow}, denied + `[["bad", "refused"]]`},
		{"a time-out", scene{policies: asking(`["slow"]`, "system_error") + u.provider(), adjust: u.allow}, unsent},
		{"a host that was not allowed", scene{policies: asking(`["a"]`, "errors[0]") + u.provider()}, "error deny: failed to send external data request: dependency unavailable..."},
		{
			"a certificate that is not trusted",
			scene{policies: asking(`["a"]`, "system_error") + u.provider(), adjust: func(r *policy.Request) { r.World.Network = distrusting{u.network()} }},
			unsent,
		},
		{
			"plain HTTP",
			scene{policies: asking(`["a"]`, "system_error") + strings.Replace(u.provider(), "https", "http", 1), adjust: u.allow},
			denied + `the Provider "up" needs an https URL`,
		},
		{
			"Providers that cannot be read",
			scene{policies: asking(`["a"]`, "errors[0]"), adjust: func(r *policy.Request) { r.World.Cluster = unreadable{r.World.Cluster} }},
			"error deny: dependency unavailable",
		},
		{"no Provider", scene{policies: asking(`["a"]`, "system_error")}, denied + `the Provider "up" is not known; supply it with --inventory`},
	})
	if got := u.seen(); got != "a,bad a,bad slow" {
		t.Errorf("the provider was asked for %q", got)
	}
}

func TestExternalDataIsCached(t *testing.T) {
	u := startUpcaser(t)
	set, err := load.New(gatekeeper.New(gatekeeper.Options{})).Load(corpustest.Parse(t, asking("input.review.object.spec", "responses")))
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now()
	world := inventory.New(corpustest.Object(t, u.provider())).World()
	world.Network, world.Now = u.network(), func() time.Time { return now }
	for _, keys := range []string{"[a]", "[a]", "[a, b]", "[a]"} {
		got := summary(engine.New(set.Rules).Run(t.Context(), policy.NewRequest(world, policy.Create, corpustest.Object(t, podWith(keys)))))
		if !strings.HasPrefix(got, denied+`[["a", "A"]`) {
			t.Errorf("for %s: %s", keys, got)
		}
		now = now.Add(time.Minute)
	}
	if got := u.seen(); got != "a b a" {
		t.Errorf("the provider was asked for %q", got)
	}
}

func TestExternalDataInMutators(t *testing.T) {
	for _, c := range []struct{ name, options, before, after, calls string }{
		{"one call for all keys", "", "[{v: a}, {v: b}, {v: a}]", "[{v: A}, {v: B}, {v: A}]", "a,b"},
		{"the user", "dataSource: Username", "[{}]", "[{v: ALICE}]", "alice"},
		{"nothing to ask", "", "[]", "[]", ""},
		{"Ignore", "failurePolicy: Ignore", "[{v: bad}, {v: a}]", "[{v: bad}, {v: A}]", "bad,a"},
		{"UseDefault", "failurePolicy: UseDefault, default: d", "[{v: bad}]", "[{v: d}]", "bad"},
		{"Fail", "", "[{v: bad}]", "", "bad"},
		{"not idempotent", "", "[{v: fickle}]", "", "fickle"},
		{"not a string", "", "[{v: 1}]", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := startUpcaser(t)
			policies := mutator("Assign", "m", "spec.c[name: *].v", "assign: {externalData: {provider: up, "+c.options+"}}") + u.provider()
			verdict := scene{policies: policies, object: podWith("{c: " + c.before + "}"), adjust: u.allow}.run(t)
			if verdict.Denied() != (c.after == "") || c.after != "" && !doc.Equal(verdict.Object, corpustest.Object(t, podWith("{c: "+c.after+"}"))) {
				t.Errorf("got %v (%s), want %s", verdict.Object["spec"], summary(verdict), c.after)
			}
			if got := u.seen(); got != c.calls {
				t.Errorf("the provider was asked for %q, want %q", got, c.calls)
			}
		})
	}
}
