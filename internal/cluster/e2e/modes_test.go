package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/report"
)

func shadow(b *testbed) {
	policies := slices.Concat(b.read("validating.yaml")[:3], b.read("mutating.yaml")[:1])
	b.apply(policies...)
	r := b.start("--shadow")
	r.awaitReady()
	b.eventually(func() error {
		if labels := kube.Labels(b.admitted(configMap("shop", "cel"))); len(labels) != 1 || *b.warning.Load() != "" {
			b.Fatalf("the labels became %v, with the warning %q", labels, *b.warning.Load())
		}
		return errors.Join(contains(r.output("stdout"), `"decision":"violation"`), contains(r.output("stdout"), `"action":"mutate"`))
	})
	for line := range strings.Lines(r.output("stdout")) {
		var record struct {
			report.Record
			Shadow bool
		}
		if json.Unmarshal([]byte(line), &record) == nil && record.Decision == "violation" {
			got := fmt.Sprintln(record.PolicyID, record.Executor, record.Phase, record.Action, record.Resource, record.Message, record.Shadow)
			b.ok(contains(got, "cel kyverno-cel admission deny ConfigMap shop/sample cel says no true"))
		}
	}
	for name, webhook := range b.webhooks("sanmon-shadow") {
		b.ok(contains(name+" "+string(*webhook.FailurePolicy), "-ignore Ignore"))
	}
	r.signal(syscall.SIGTERM)
	for _, object := range policies {
		if status := b.get(object)["status"]; status != nil {
			b.Errorf("%s has the status %v", kube.Name(object), status)
		}
		b.remove(object)
	}
	b.remove(configuration("Mutating", "sanmon-shadow"))
	b.remove(configuration("Validating", "sanmon-shadow"))
}

// clientKeyPair returns, as PEM, a certificate that is its own authority.
func clientKeyPair(name string) (certificate, key []byte) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	own := must(cert.NewSelfSignedCACert(cert.Config{CommonName: name}, private))
	return must(cert.EncodeCertificates(own)), must(keyutil.MarshalPrivateKeyToPEM(private))
}

// clientCertificate has a caller of its own, to present the certificates that kube-apiserver has not.
func clientCertificate(b *testbed) {
	signed := map[string]tls.Certificate{}
	var authorities []byte
	for _, name := range []string{"kube-apiserver", "scheduler"} {
		certificate, key := clientKeyPair(name)
		signed[name], authorities = must(tls.X509KeyPair(certificate, key)), append(authorities, certificate...)
	}
	file := filepath.Join(b.TempDir(), "ca.crt")
	b.ok(cert.WriteCert(file, authorities))
	r := b.startAside("--shadow", "--client-ca="+file, "--client-name=kube-apiserver")
	r.awaitReady()
	for name, want := range map[string]string{"": "HTTP 403", "scheduler": "HTTP 403", "kube-apiserver": "HTTP 200"} {
		r.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{
			InsecureSkipVerify:   true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(signed[name]), nil },
		}}
		b.ok(contains(r.review("/validate", configMap("shop", "nothing")), want))
	}
	b.ok(contains(text(r.client.Post("http://"+r.plain+"/validate", "", nil)), "HTTP 405"))
	r.signal(syscall.SIGTERM)
	b.remove(configuration("Mutating", "sanmon-shadow"))
	b.remove(configuration("Validating", "sanmon-shadow"))
}

func leaderOnly(b *testbed) {
	leader := b.start("--leader-only", "--lease-duration=15s")
	leader.awaitReady()
	standby := b.start("--leader-only")
	b.eventually(func() error { return contains(standby.get("/readyz"), "HTTP 503 only the leader") })
	b.ok(contains(standby.review("/validate", configMap("shop", "nothing")), "HTTP 503 only the leader"))
	leader.signal(syscall.SIGTERM)
	standby.awaitReady()
}

func outage(b *testbed) {
	r := b.start()
	r.awaitReady()
	b.grant("serviceaccounts")
	b.apply(b.object(`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: guarded}}}`))
	b.enforce(slices.Concat(b.read("validating.yaml"), b.read("lookups.yaml"), b.read("inventory.yaml"))...)
	// A fresh process must have filled its caches without a request to prompt it.
	r.signal(syscall.SIGTERM)
	r = b.start()
	r.awaitReady()
	path, refused := b.pathOf("validate-fail"), append(languages(), "configmap", "global", "called", "inventory")

	b.plane.Crash()
	for until := time.Now().Add(time.Minute); time.Now().Before(until); time.Sleep(time.Second) {
		b.ok(contains(r.get("/readyz"), "HTTP 200"))
		b.ok(contains(r.review(path, configMap("shop", "nothing")), `"allowed":true`))
		for _, word := range refused {
			b.ok(contains(r.review(path, configMap("shop", word)), word+" says no"))
		}
	}
	if r.leads() {
		b.Error("the replica still leads without a Lease")
	}
	b.ok(contains(r.review(path, configMap("unheard-of", "nothing")), `HTTP 503 the Namespace "unheard-of" is not cached`))

	// A kube-apiserver that is starting refuses the watches for a while, which must not void the caches.
	recovered := make(chan error, 1)
	go func() { recovered <- b.plane.Recover(b.Context()) }()
	for ; len(recovered) == 0; time.Sleep(100 * time.Millisecond) {
		if err := contains(r.review(path, configMap("shop", "nothing")), `"allowed":true`); err != nil {
			b.Error(err)
		}
	}
	b.ok(<-recovered)
	afterwards := b.refusing("afterwards")
	b.eventually(func() error { return b.tryApply(afterwards) })
	b.awaitEnforced(afterwards)
	b.denied(configMap("shop", "afterwards"), "afterwards says no")
}
