package e2e_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// replica is a running sanmon serve.
type replica struct {
	bed     *testbed
	command *exec.Cmd
	exited  chan struct{}
	folder  string
	// address has TLS, and plain has not.
	address, plain string
	client         *http.Client
}

// start puts a replica behind the Service at once, ready or not.
func (b *testbed) start(flags ...string) *replica {
	b.Helper()
	r := b.startAside(flags...)
	b.service.add(r.address)
	return r
}

// startAside starts a replica that stops when the step ends.
func (b *testbed) startAside(flags ...string) *replica {
	b.Helper()
	r := &replica{bed: b, folder: b.TempDir(), exited: make(chan struct{})}
	// kube-apiserver verifies the certificate; these calls are about the answers.
	r.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	r.command = exec.Command(must(os.Executable()), append([]string{
		"serve", "--kubeconfig=" + b.kubeconfig, "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--webhook-url=https://" + b.service.address,
		"--webhook-timeout=30s", "--lease-duration=5s", "--drain-delay=0s",
	}, flags...)...)
	stdout, stderr := must(os.Create(filepath.Join(r.folder, "stdout"))), must(os.Create(filepath.Join(r.folder, "stderr")))
	defer stdout.Close()
	defer stderr.Close()
	r.command.Env, r.command.Stdout, r.command.Stderr = append(os.Environ(), asProgram+"=1"), stdout, stderr
	must(r.command.StdinPipe())
	b.ok(r.command.Start())
	go func() {
		defer close(r.exited)
		_ = r.command.Wait() // The exit status is read from ProcessState.
	}()
	b.Cleanup(func() {
		if r.signal(syscall.SIGTERM); b.Failed() {
			log := r.output("stderr")
			b.Logf("the log of %s ends:\n%s", r.address, log[max(0, len(log)-6000):])
		}
	})
	b.eventually(func() error {
		found := regexp.MustCompile(`address=(\S+)\n`).FindAllStringSubmatch(r.output("stderr"), 2)
		if len(found) < 2 {
			return errors.New("the server does not listen: " + r.output("stderr"))
		}
		r.address, r.plain = found[0][1], found[1][1]
		return nil
	})
	return r
}

// signal takes the replica out of the Service, as the deletion of its Pod would, and waits until it has ended.
func (r *replica) signal(signal os.Signal) {
	r.bed.service.drop(r.address)
	_ = r.command.Process.Signal(signal) // It fails only if the process has ended.
	<-r.exited
}

func (r *replica) output(name string) string {
	return string(must(os.ReadFile(filepath.Join(r.folder, name))))
}

// text returns the status and the body of a response, or the error.
func text(response *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("HTTP %d %s", response.StatusCode, body)
}

func (r *replica) get(path string) string {
	return text(r.client.Get("http://" + r.plain + path))
}

func (r *replica) awaitReady() {
	r.bed.Helper()
	r.bed.eventually(func() error { return contains(r.get("/readyz"), "HTTP 200") })
}

func (r *replica) leads() bool { return strings.Contains(r.get("/metrics"), "\nsanmon_leader 1\n") }

// review sends the replica itself the creation of object.
func (r *replica) review(path string, object doc.Object) string {
	body := must(json.Marshal(doc.Object{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": doc.Object{
		"uid": "1", "operation": "CREATE", "namespace": kube.Namespace(object), "object": object, "userInfo": doc.Object{"username": "admin"},
	}}))
	return text(r.client.Post("https://"+r.address+path, "application/json", bytes.NewReader(body)))
}

// pathOf returns where kube-apiserver calls a webhook.
func (b *testbed) pathOf(webhook string) string {
	return strings.TrimPrefix(*b.webhooks("sanmon")[webhook].ClientConfig.URL, "https://"+b.service.address)
}
