package controlplane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StartControllers adds kube-controller-manager, which collects garbage, aggregates
// roles and empties namespaces. It returns once the role "view" has its rules.
func (c *ControlPlane) StartControllers(ctx context.Context) error {
	program, err := exec.LookPath(filepath.Join(filepath.Dir(c.apiServer().command.Path), "kube-controller-manager"))
	if err != nil {
		if program, err = exec.LookPath("kube-controller-manager"); err != nil {
			return err
		}
	}
	c.controllers, err = startProcess(c.folder, program, "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--service-account-private-key-file="+c.file("accounts.key"), "--root-ca-file="+c.file("tls.crt"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		view, err := c.Client.Resource(rbacv1.SchemeGroupVersion.WithResource("clusterroles")).Get(ctx, "view", metav1.GetOptions{})
		if err == nil && view.Object["rules"] != nil {
			return nil
		}
		if err := c.controllers.failure(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("kube-controller-manager did not start its work: %w\n%s", ctx.Err(), c.controllers.lastOutput())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
