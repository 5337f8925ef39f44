package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"sanmon.dev/sanmon/internal/doc"
)

// load sends good and bad requests through kube-apiserver until it is stopped.
type load struct {
	stop func()
	// decided counts right verdicts. failed is the last call that got none, and so failed closed.
	decided atomic.Int64
	failed  atomic.Pointer[error]
}

// underLoad fails the test for any violation that is admitted, and any good request that a policy denies.
func (b *testbed) underLoad() *load {
	ctx, cancel := context.WithCancel(b.Context())
	var senders sync.WaitGroup
	l := &load{stop: func() { cancel(); senders.Wait() }}
	b.Cleanup(l.stop)
	for _, words := range [][]string{languages(), {"nothing"}} {
		senders.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				word := words[i%len(words)]
				switch _, err := b.try(configMap("shop", word)); {
				case errors.Is(err, context.Canceled):
				case contains(err, "failed calling webhook") == nil:
					l.failed.Store(&err)
				case word == "nothing" && err == nil, contains(err, word+" says no") == nil:
					l.decided.Add(1)
				default:
					b.Errorf("the request that breaks %s got the answer %v", word, err)
				}
				time.Sleep(25 * time.Millisecond)
			}
		})
	}
	return l
}

func (b *testbed) awaitVerdicts(l *load) {
	b.Helper()
	enough := l.decided.Load() + 20
	b.eventually(func() error { return contains(l.decided.Load() >= enough, "true") })
}

// edit changes each policy in a way that changes no verdict, and waits for the last to be enforced.
func (b *testbed) edit(round int) {
	b.Helper()
	edited := b.read("validating.yaml", " says no", fmt.Sprintf(" says no (%d)", round))
	// Moving between the two validating webhooks must leave no gap either.
	edited[1] = doc.Set(edited[1], doc.Path{"spec", "failurePolicy"}, []string{"Fail", "Ignore"}[round%2])
	for _, object := range edited {
		b.eventually(func() error { return b.tryApply(object) })
	}
	b.awaitEnforced(edited[1])
}

func (b *testbed) leaderOf(replicas []*replica) (leader int) {
	b.Helper()
	b.eventually(func() error {
		leader = slices.IndexFunc(replicas, (*replica).leads)
		return contains(leader >= 0, "true")
	})
	return leader
}

func replicas(b *testbed) {
	flags := []string{"--certificate-validity=40s", "--drain-delay=1s"}
	b.remove(b.object(`{apiVersion: v1, kind: Secret, metadata: {name: sanmon-tls, namespace: sanmon}}`))
	pair := []*replica{b.start(flags...), b.start(flags...)}
	pair[0].awaitReady()
	pair[1].awaitReady()
	b.enforce(b.read("validating.yaml")...)

	// A rolling restart, edits and a new certificate cost no call at all.
	l, first := b.underLoad(), b.servedCertificate(pair[0])
	leader := b.leaderOf(pair)
	pair[leader].signal(syscall.SIGTERM)
	if code := pair[leader].command.ProcessState.ExitCode(); code != 0 {
		b.Errorf("the exit code after SIGTERM is %d", code)
	}
	b.edit(1)
	pair[leader] = b.startAside(flags...)
	pair[leader].awaitReady()
	b.service.add(pair[leader].address)
	b.edit(2)
	b.eventually(func() error {
		time.Sleep(200 * time.Millisecond)
		return contains(!b.servedCertificate(pair[0]).Equal(first) && !b.servedCertificate(pair[1]).Equal(first), "true")
	})
	b.edit(4)
	b.awaitVerdicts(l)
	if failure := l.failed.Load(); failure != nil {
		b.Errorf("a call failed: %v", *failure)
	}

	// Crashes cost calls, but never a wrong verdict: first the leader's, then both.
	leader = b.leaderOf(pair)
	pair[leader].signal(syscall.SIGKILL)
	pair[leader] = b.start(flags...)
	b.edit(6)
	b.awaitVerdicts(l)
	for _, running := range pair {
		running.signal(syscall.SIGKILL)
	}
	b.eventually(func() error { return contains(l.failed.Load() != nil, "true") })
	b.start(flags...).awaitReady()
	b.edit(8)
	b.awaitVerdicts(l)
	l.stop()
	replicaBehind(b, flags)
}

// servedCertificate fails the test unless a new connection would satisfy kube-apiserver.
func (b *testbed) servedCertificate(r *replica) *x509.Certificate {
	b.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(b.webhooks("sanmon")["validate-fail"].ClientConfig.CABundle)
	connection, err := tls.Dial("tcp", r.address, &tls.Config{RootCAs: roots})
	b.ok(err)
	defer connection.Close()
	return connection.ConnectionState().PeerCertificates[0]
}

// replicaBehind holds up one replica's watches while a policy becomes ready.
func replicaBehind(b *testbed, flags []string) {
	config, file := must(clientcmd.LoadFromFile(b.kubeconfig)), filepath.Join(b.TempDir(), "kubeconfig")
	link := newProxy(b.T, strings.TrimPrefix(b.plane.Config.Host, "https://"))
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + link.address
	}
	b.ok(clientcmd.WriteToFile(*config, file))

	link.frozen.Lock()
	behind := b.startAside(append(flags, "--kubeconfig="+file)...)
	b.ok(contains(behind.get("/readyz"), "HTTP 503"))
	link.frozen.Unlock()
	behind.awaitReady()

	link.frozen.Lock()
	thaw := sync.OnceFunc(link.frozen.Unlock)
	defer thaw()
	b.enforce(b.refusing("latest"))
	path := b.pathOf("validate-fail")
	b.ok(contains(behind.review(path+"?timeout=1s", configMap("shop", "latest")), "HTTP 503 this replica has not loaded the latest policies"))
	time.AfterFunc(100*time.Millisecond, thaw)
	b.ok(contains(behind.review(path, configMap("shop", "latest")), "latest says no"))
}
