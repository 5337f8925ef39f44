package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/install/installtest"
)

// cluster is a control plane with an audit log, and Sanmon serving it.
type cluster struct {
	plane *controlplane.ControlPlane
	admin *connect.Clients
	// auditLog is kube-apiserver's, and decisionLog is Sanmon's.
	auditLog, decisionLog string

	once             sync.Once
	started          bool
	folder           string
	address, metrics string
	server           *exec.Cmd
}

// shared is started by the first test that needs it.
var shared cluster

func (c *cluster) start(b *testbed) {
	c.folder = must(os.MkdirTemp("", "sanmon-migrate-"))
	c.auditLog, c.decisionLog = filepath.Join(c.folder, "audit.log"), filepath.Join(c.folder, "decisions.log")
	plane, err := controlplane.Start(b.Context(),
		"--audit-policy-file="+must(filepath.Abs("testdata/audit-policy.yaml")), "--audit-log-path="+c.auditLog, "--audit-log-mode=blocking")
	b.ok(err)
	c.plane, c.admin = plane, must(connect.New(plane.Config))
	b.ok(os.Rename(installtest.Kubeconfig(b.T, plane), filepath.Join(c.folder, "kubeconfig")))
	c.address, c.metrics = freeAddress(), freeAddress()
	b.apply(b.read("anchor.yaml")...)
	b.apply(b.read("scanner.yaml")...)
	c.startServer(b)
	c.started = true
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// startServer returns once sanmon serve is ready.
func (c *cluster) startServer(b *testbed) {
	log := must(os.OpenFile(filepath.Join(c.folder, "server.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer log.Close()
	c.server = program("serve", "--kubeconfig="+filepath.Join(c.folder, "kubeconfig"), "--listen="+c.address, "--metrics-listen="+c.metrics,
		"--webhook-url=https://"+c.address, "--webhook-timeout=30s", "--lease-duration=5s", "--drain-delay=0s", "--decision-log="+c.decisionLog)
	c.server.Stderr = log
	b.ok(c.server.Start())
	b.eventually(func() error {
		response, err := http.Get("http://" + c.metrics + "/readyz")
		if err == nil {
			defer response.Body.Close()
			err = contains(response.Status, "200")
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, must(os.ReadFile(log.Name())))
		}
		return nil
	})
}

// killServer leaves its webhooks registered, and failing.
func (c *cluster) killServer() {
	_ = c.server.Process.Kill() // It fails only if the process has ended.
	_ = c.server.Wait()
}

func (c *cluster) stop() {
	if c.server != nil {
		c.killServer()
	}
	if c.plane != nil {
		_ = c.plane.Stop()
	}
	_ = os.RemoveAll(c.folder)
}

// program returns the command sanmon with args.
func program(args ...string) *exec.Cmd {
	command := exec.Command(must(os.Executable()), args...)
	command.Env = append(os.Environ(), asProgram+"=1")
	must(command.StdinPipe())
	return command
}

// newTestbed gives a test a new namespace in the shared cluster, and a working folder.
func newTestbed(t *testing.T, namespace string) *testbed {
	if testing.Short() {
		t.Skip("skipped: -short leaves out the tests against a real kube-apiserver")
	}
	b := &testbed{T: t, cluster: &shared, namespace: namespace, work: t.TempDir()}
	if shared.once.Do(func() { shared.start(b) }); !shared.started {
		t.Fatal("the cluster did not start")
	}
	b.ok(b.plane.CreateNamespace(t.Context(), namespace, nil))
	return b
}
