package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
)

const serviceHost = "sanmon.sanmon.svc"

// clusterNetwork makes kube-apiserver call Services through a tunnel, and with a client certificate.
// The tunnel stands in for kube-proxy: it leads the Service's address to its one ready endpoint.
type clusterNetwork struct {
	flags    []string
	clientCA string
	route    atomic.Pointer[route]
}

type route struct{ service, endpoint string }

func newClusterNetwork(t *testing.T) *clusterNetwork {
	folder := t.TempDir()
	write := func(name, format string, args ...any) string {
		file := filepath.Join(folder, name)
		if err := os.WriteFile(file, fmt.Appendf(nil, format, args...), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	n := &clusterNetwork{}
	listener := must(net.Listen("unix", filepath.Join(folder, "tunnel")))
	tunnel := &http.Server{Handler: n, ReadHeaderTimeout: time.Minute}
	go func() { _ = tunnel.Serve(listener) }() // It ends when it is closed.
	t.Cleanup(func() { tunnel.Close() })

	certificate, key := clientKeyPair("kube-apiserver")
	n.clientCA = write("client.crt", "%s", certificate)
	users := write("users", `{apiVersion: v1, kind: Config, users: [{name: %s, user: {client-certificate: %q, client-key: %q}}]}`,
		serviceHost, n.clientCA, write("client.key", "%s", key))
	plugin := fmt.Sprintf(`configuration: {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %q}`, users)
	n.flags = []string{
		"--admission-control-config-file=" + write("admission", `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: ValidatingAdmissionWebhook, %s}, {name: MutatingAdmissionWebhook, %[1]s}]`, plugin),
		"--egress-selector-config-file=" + write("egress", `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}}]`, listener.Addr()),
	}
	return n
}

func (n *clusterNetwork) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	to := n.route.Load()
	if to == nil || to.service != call.RequestURI {
		http.Error(w, "no endpoint is ready", http.StatusBadGateway)
		return
	}
	server, err := net.Dial("tcp", to.endpoint)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		server.Close()
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// asTheChartRunsIt starts a replica with the Deployment's own arguments: behind
// the Service, with someone else's certificate, and for kube-apiserver alone.
func (n *clusterNetwork) asTheChartRunsIt(b *testbed) {
	b.ok(install.Install(b.Context(), b.admin, install.Options{Values: doc.Object{
		"image": "sanmon", "webhookTimeout": "20s", "exceptionNamespaces": []any{},
		"tls": doc.Object{"secret": "issued", "clientCAConfigMap": "callers", "clientNames": []any{"kube-apiserver"}},
	}}))
	inNamespace := `{apiVersion: %s, kind: %s, metadata: {name: sanmon, namespace: sanmon}}`
	var flags []string
	for _, flag := range doc.Get[[]any](b.get(b.object(inNamespace, "apps/v1", "Deployment")), "spec", "template", "spec", "containers", "0", "args")[1:] {
		flags = append(flags, doc.Get[string](flag))
	}
	r := b.startAside(slices.Concat(flags, []string{"--webhook-url=", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--client-ca=" + n.clientCA})...)
	b.eventually(func() error { return contains(r.get("/readyz"), "there is no certificate yet") })
	chain, key, err := cert.GenerateSelfSignedCertKey(serviceHost, nil, nil)
	b.ok(err)
	b.apply(b.object(`{apiVersion: v1, kind: Secret, metadata: {name: issued, namespace: sanmon}, stringData: {tls.crt: %q, tls.key: %q}}`, chain, key))

	// A Service has no endpoint until the replica is ready.
	r.awaitReady()
	n.route.Store(&route{doc.Get[string](b.get(b.object(inNamespace, "v1", "Service")), "spec", "clusterIP") + ":443", r.address})
	exception := b.object(`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: all, namespace: shop},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: served}]}}`)
	b.eventually(func() error { return b.tryApply(exception) })
	b.ok(contains(*b.warning.Load(), "not among --exception-namespace"))
	b.enforce(doc.Set(b.refusing("served"), doc.Path{"spec", "webhookConfiguration", "timeoutSeconds"}, int64(25)))
	b.denied(configMap("shop", "served"), "served says no")
	b.admitted(configMap("shop", "nothing"))
	b.ok(contains(r.review("/validate", configMap("shop", "nothing")), "HTTP 403"))
	for name, webhook := range b.webhooks("sanmon") {
		want := int32(20)
		if name == "validate-fail" {
			want = 25
		}
		if webhook.ClientConfig.Service == nil || *webhook.TimeoutSeconds != want {
			b.Errorf("%s has the Service %v and waits %d s, want %d", name, webhook.ClientConfig.Service, *webhook.TimeoutSeconds, want)
		}
	}
}
