// Package controlplane runs a real etcd and kube-apiserver on loopback, for tests and
// benchmarks. There are no nodes, and no controllers unless asked for, so webhooks are registered by URL.
package controlplane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	loopback = "127.0.0.1"
	// startLimit is generous because several control planes may start on a busy machine.
	startLimit = 4 * time.Minute
)

// ControlPlane is a running kube-apiserver with an empty etcd.
type ControlPlane struct {
	// Config and Kubeconfig, a path, are for a member of system:masters.
	Config     *rest.Config
	Kubeconfig string
	Client     *dynamic.DynamicClient

	folder string
	// processes ends with kube-apiserver.
	processes []*process
	// controllers is kube-controller-manager, or nil.
	controllers *process
}

// Start returns a control plane that is ready and in whose namespace "default" Pods can
// be created. The caller must [ControlPlane.Stop] it. flags are added to kube-apiserver's.
func Start(ctx context.Context, flags ...string) (*ControlPlane, error) {
	programs, err := findPrograms(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for attempt := 1; ; attempt++ {
		plane := &ControlPlane{}
		err := plane.start(ctx, programs, flags)
		if err == nil {
			return plane, nil
		}
		// Someone else can take a free port before the program binds it.
		if err = errors.Join(err, plane.Stop()); attempt == 3 || !strings.Contains(err.Error(), "address already in use") {
			return nil, err
		}
	}
}

// PID returns kube-apiserver's process id.
func (c *ControlPlane) PID() int { return c.apiServer().command.Process.Pid }

func (c *ControlPlane) apiServer() *process { return c.processes[len(c.processes)-1] }

// Stop ends the programs and removes their files.
func (c *ControlPlane) Stop() error {
	if c.controllers != nil {
		c.controllers.stop()
	}
	for _, running := range slices.Backward(c.processes) {
		running.stop()
	}
	return os.RemoveAll(c.folder)
}

func (c *ControlPlane) start(ctx context.Context, programs programs, flags []string) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	if c.folder, err = os.MkdirTemp("", "sanmon-control-plane-"); err != nil {
		return err
	}
	server, store, peer := "https://"+loopback+":"+ports[0], "http://"+loopback+":"+ports[1], "http://"+loopback+":"+ports[2]
	if err := c.writeCredentials(server); err != nil {
		return err
	}
	for _, command := range [][]string{{
		programs.etcd, "--data-dir=" + c.file("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls=" + store, "--advertise-client-urls=" + store,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}, append([]string{
		programs.apiServer, "--etcd-servers=" + store, "--secure-port=" + ports[0],
		"--bind-address=" + loopback, "--advertise-address=" + loopback, "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + c.file("tls.crt"), "--tls-private-key-file=" + c.file("tls.key"),
		"--token-auth-file=" + c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--allow-privileged=true", "--service-cluster-ip-range=10.96.0.0/16", "--service-account-issuer=" + server,
		"--service-account-key-file=" + c.file("accounts.key"), "--service-account-signing-key-file=" + c.file("accounts.key"),
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}, flags...)} {
		started, err := startProcess(c.folder, command[0], command[1:]...)
		if err != nil {
			return err
		}
		c.processes = append(c.processes, started)
	}
	if err := c.waitUntilReady(ctx); err != nil {
		return err
	}
	return c.CreateNamespace(ctx, "default", nil)
}

func (c *ControlPlane) file(name string) string { return filepath.Join(c.folder, name) }

func (c *ControlPlane) writeCredentials(server string) error {
	certificate, key, certificateErr := cert.GenerateSelfSignedCertKey(loopback, nil, nil)
	accountsKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	token := rand.Text()
	errs := []error{certificateErr, keyErr}
	for name, content := range map[string][]byte{
		"tls.crt": certificate, "tls.key": key, "accounts.key": accountsKey,
		"tokens.csv": []byte(token + ",admin,admin,system:masters\n"),
	} {
		errs = append(errs, os.WriteFile(c.file(name), content, 0o600))
	}
	c.Config = &rest.Config{Host: server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, QPS: -1}
	c.Config.WarningHandler = rest.NoWarnings{}
	c.Kubeconfig = c.file("kubeconfig")
	return errors.Join(append(errs, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "local",
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: server, CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "admin"}},
	}, c.Kubeconfig))...)
}

func (c *ControlPlane) waitUntilReady(ctx context.Context) error {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(c.Config))
	if err != nil {
		return err
	}
	c.Client = dynamic.New(client)
	for {
		err := client.Get().AbsPath("/readyz").MaxRetries(0).Timeout(5 * time.Second).Do(ctx).Error()
		if err == nil {
			return nil
		}
		for _, running := range c.processes {
			if err := running.failure(); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("kube-apiserver did not become ready: %w\n%s", err, c.apiServer().lastOutput())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// FreePorts holds each port until it has them all, so that they differ.
func FreePorts(count int) ([]string, error) {
	ports := make([]string, count)
	for i := range ports {
		listener, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		if _, ports[i], err = net.SplitHostPort(listener.Addr().String()); err != nil {
			return nil, err
		}
	}
	return ports, nil
}
