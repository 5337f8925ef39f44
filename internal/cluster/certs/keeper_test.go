package certs

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
)

const (
	host   = "127.0.0.1"
	settle = time.Second
)

const year = 365 * 24 * time.Hour

// deployment is two replicas, each behind a webhook of its own, and kube-apiserver calling both without pause.
type deployment struct {
	*testing.T
	plane    *controlplane.ControlPlane
	name     string
	replicas []*Keeper
	urls     []string
	calls    [2]atomic.Int64
	workers  sync.WaitGroup
}

func deploy(t *testing.T, plane *controlplane.ControlPlane, name string, supplied bool) *deployment {
	t.Helper()
	d := &deployment{T: t, plane: plane, name: name}
	t.Cleanup(d.workers.Wait)
	for i := range d.calls {
		keeper := d.newKeeper(supplied, year)
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var review admissionv1.AdmissionReview
			if err := json.NewDecoder(r.Body).Decode(&review); err == nil {
				d.calls[i].Add(1)
				review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
				_ = json.NewEncoder(w).Encode(review) // The caller sees a failure.
			}
		})}
		// Each call then checks the certificate anew.
		server.SetKeepAlivesEnabled(false)
		context.AfterFunc(t.Context(), func() { server.Close() })
		d.workers.Go(func() {
			_ = server.Serve(tls.NewListener(listener, &tls.Config{GetCertificate: keeper.GetCertificate}))
		})
		d.workers.Go(func() { keeper.Follow(t.Context()) })
		d.replicas, d.urls = append(d.replicas, keeper), append(d.urls, "https://"+listener.Addr().String())
	}
	return d
}

func (d *deployment) newKeeper(supplied bool, validity time.Duration) *Keeper {
	clients, err := connect.New(d.plane.Config)
	if err != nil {
		d.Fatal(err)
	}
	keeper := New(Options{
		Clients: clients, Namespace: "default", Secret: d.name, Hosts: []string{host}, Supplied: supplied, Validity: validity,
		Configuration: d.name, Changed: func() {}, Log: slog.New(slog.DiscardHandler),
	})
	keeper.interval, keeper.settle, keeper.overlap = settle/5, settle, 2*settle
	return keeper
}

func (d *deployment) lead(keeper *Keeper) (resign func()) {
	term, resign := context.WithCancel(d.Context())
	d.workers.Go(func() { keeper.Rotate(term) })
	return resign
}

func (d *deployment) apply(object doc.Object) {
	d.Helper()
	options := metav1.ApplyOptions{FieldManager: "test", Force: true}
	if _, err := d.plane.Resource(object).Apply(d.Context(), d.name, &unstructured.Unstructured{Object: object}, options); err != nil {
		d.Fatal(err)
	}
}

// register writes the first replica's bundle, once it has that many authorities.
func (d *deployment) register(authorities int) {
	d.Helper()
	var bundle []byte
	controlplane.Eventually(d, func() error {
		if bundle = d.replicas[0].CABundle(); len(parseAuthorities(bundle)) != authorities || d.replicas[1].CABundle() == nil {
			return fmt.Errorf("the bundle has %d authorities, want %d", len(parseAuthorities(bundle)), authorities)
		}
		return nil
	})
	var webhooks []any
	for i, url := range d.urls {
		webhooks = append(webhooks, doc.Object{
			"name": fmt.Sprintf("replica%d.example.com", i), "sideEffects": "None", "admissionReviewVersions": []any{"v1"},
			"clientConfig": doc.Object{"url": url, "caBundle": bundle}, "objectSelector": doc.Object{"matchLabels": doc.Object{"for": d.name}},
			"rules": []any{doc.Object{"operations": []any{"CREATE"}, "apiGroups": []any{""}, "apiVersions": []any{"v1"}, "resources": []any{"configmaps"}}},
		})
	}
	d.apply(doc.Object{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": doc.Object{"name": d.name}, "webhooks": webhooks})
}

func (d *deployment) load() {
	d.workers.Go(func() {
		object := doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"name": "load", "labels": doc.Object{"for": d.name}}}
		for d.Context().Err() == nil {
			if _, err := d.plane.DryRun(d.Context(), object); err != nil && d.Context().Err() == nil {
				d.Errorf("a call failed: %v", err)
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	})
	d.awaitCalls()
}

func (d *deployment) awaitCalls() {
	d.Helper()
	first, second := d.calls[0].Load(), d.calls[1].Load()
	controlplane.Eventually(d, func() error {
		if !d.Failed() && (d.calls[0].Load() < first+3 || d.calls[1].Load() < second+3) {
			return errors.New("the replicas are not called")
		}
		return nil
	})
}

// rotation follows one that begin starts. The new authority is registered late, so a wait by the clock would not do.
func (d *deployment) rotation(begin func()) {
	d.Helper()
	old := d.replicas[0].held.Load().serving
	begin()
	time.Sleep(2 * settle)
	for _, replica := range d.replicas {
		if !replica.held.Load().serving.equal(old) {
			d.Fatal("a replica serves a certificate that kube-apiserver does not trust")
		}
	}
	d.register(2)
	d.register(1)
	d.awaitCalls()
	if first, second := d.replicas[0].held.Load().serving, d.replicas[1].held.Load().serving; first.equal(old) || !first.equal(second) {
		d.Fatal("the replicas do not share a new certificate")
	}
}

func (d *deployment) secret(data doc.Object) doc.Object {
	return doc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": doc.Object{"name": d.name}, "data": data}
}

func (d *deployment) supply(hosts ...string) {
	issued, authority, err := issue(hosts, time.Hour)
	if err != nil {
		d.Fatal(err)
	}
	d.apply(d.secret(doc.Object{"tls.crt": issued.certPEM, "tls.key": issued.keyPEM, "ca.crt": authority.encode()}))
}

func TestNoCallFails(t *testing.T) {
	// Both save kube-apiserver much of its CPU.
	t.Setenv("GOGC", "400")
	plane := controlplane.ForTest(t, "--watch-cache=false")
	t.Run("made here", func(t *testing.T) {
		t.Parallel()
		d := deploy(t, plane, "made", false)
		resign := d.lead(d.replicas[0])
		d.register(1)
		d.load()
		d.rotation(func() {
			if err := plane.Resource(d.secret(nil)).Delete(t.Context(), d.name, metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
		})
		// To a leader that wants three years, one year is past half-life.
		resign()
		d.rotation(func() { d.lead(d.newKeeper(false, 3*year)) })
		if left := time.Until(d.replicas[1].NotAfter()); left < 2*year {
			t.Errorf("the certificate lasts for %v", left)
		}
	})
	t.Run("supplied", func(t *testing.T) {
		t.Parallel()
		d := deploy(t, plane, "supplied", true)
		d.lead(d.replicas[0])
		if _, err := d.replicas[0].GetCertificate(nil); err == nil || !strings.Contains(err.Error(), "default/supplied") {
			t.Errorf("without a Secret: %v", err)
		}
		d.supply(host)
		d.register(1)
		d.load()
		d.rotation(func() { d.supply(host) })

		good := d.replicas[0].held.Load().serving
		for cause, spoil := range map[string]func(){
			"tls.crt and tls.key":                 func() { d.apply(d.secret(doc.Object{"tls.crt": []byte("damaged")})) },
			"cannot validate certificate for 127": func() { d.supply("other.example") },
		} {
			spoil()
			if err := d.newKeeper(true, year).follow(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %q", err, cause)
			}
			d.awaitCalls()
			if !d.replicas[0].held.Load().serving.equal(good) {
				t.Errorf("the last good certificate was dropped despite %q", cause)
			}
		}
	})
}
