package main

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
)

//go:embed values.yaml
var values []byte

const readyLimit = 3 * time.Minute

// testbed is a control plane with the chart installed, and the server under the chart's account.
type testbed struct {
	plane  *controlplane.ControlPlane
	server *exec.Cmd
	exited chan struct{}
}

// startTestbed also returns what it has started when it fails, for the caller to stop.
func startTestbed(ctx context.Context, program string, log *os.File) (*testbed, error) {
	plane, err := controlplane.Start(ctx)
	if err != nil {
		return nil, err
	}
	b := &testbed{plane: plane}
	if err := b.install(ctx); err != nil {
		return b, err
	}
	if err := b.serve(ctx, program, log); err != nil {
		return b, fmt.Errorf("%w; see %s", err, log.Name())
	}
	return b, nil
}

func (b *testbed) install(ctx context.Context) error {
	overrides, err := install.ParseValues("values.yaml", values)
	if err != nil {
		return err
	}
	clients, err := connect.New(b.plane.Config)
	if err != nil {
		return err
	}
	if err := install.Install(ctx, clients, install.Options{External: true, Values: overrides}); err != nil {
		return err
	}
	// Tests keep objects in the namespace that Kyverno would be in.
	if err := b.plane.CreateNamespace(ctx, "kyverno", nil); err != nil {
		return err
	}
	// They also ask what Kyverno's account may do, after granting it rights by a role's labels.
	if err := b.plane.Create(ctx, doc.Object{
		"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": doc.Object{"name": "kyverno:admission-controller"},
		"roleRef":  doc.Object{"kind": "ClusterRole", "name": "sanmon:aggregated"},
		"subjects": []any{doc.Object{"kind": "ServiceAccount", "namespace": "kyverno", "name": "kyverno-admission-controller"}},
	}); err != nil {
		return err
	}
	return b.plane.StartControllers(ctx)
}

func (b *testbed) serve(ctx context.Context, program string, log *os.File) error {
	kubeconfig, err := b.plane.AccountKubeconfig(ctx, names.Namespace, names.Account)
	if err != nil {
		return err
	}
	ports, err := controlplane.FreePorts(2)
	if err != nil {
		return err
	}
	secure, plain := net.JoinHostPort("127.0.0.1", ports[0]), net.JoinHostPort("127.0.0.1", ports[1])
	server := exec.Command(program, "serve", "--kubeconfig="+kubeconfig, "--listen="+secure, "--webhook-url=https://"+secure, "--metrics-listen="+plain,
		"--kyverno-webhook-names")
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	b.server, b.exited = server, make(chan struct{})
	go func() {
		defer close(b.exited)
		_ = server.Wait() // That it has ended is all that matters.
	}()
	return b.awaitReady(ctx, "http://"+plain+"/readyz")
}

func (b *testbed) awaitReady(ctx context.Context, url string) error {
	client := http.Client{Timeout: time.Second}
	for deadline := time.After(readyLimit); ; {
		if response, err := client.Get(url); err == nil {
			response.Body.Close()
			if response.StatusCode == http.StatusOK {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-b.exited:
			return fmt.Errorf("the server ended with %s", b.server.ProcessState)
		case <-deadline:
			return fmt.Errorf("the server is not ready after %s", readyLimit)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (b *testbed) serving() bool {
	select {
	case <-b.exited:
		return false
	default:
		return true
	}
}

// stop does nothing to a nil testbed.
func (b *testbed) stop() {
	if b == nil {
		return
	}
	if b.server != nil {
		_ = b.server.Process.Kill() // It fails only if the process has ended.
		<-b.exited
	}
	if err := b.plane.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "warning:", err)
	}
}
