// Package installtest installs Sanmon into a test's control plane.
package installtest

import (
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
)

// Kubeconfig installs for an external process, and returns the path of a kubeconfig for the chart's service account.
func Kubeconfig(tb testing.TB, plane *controlplane.ControlPlane) string {
	tb.Helper()
	clients, err := connect.New(plane.Config)
	if err == nil {
		err = install.Install(tb.Context(), clients, install.Options{External: true})
	}
	if err != nil {
		tb.Fatal(err)
	}
	return AccountKubeconfig(tb, plane, "sanmon", "sanmon")
}

// AccountKubeconfig returns the path of a kubeconfig for a service account.
func AccountKubeconfig(tb testing.TB, plane *controlplane.ControlPlane, namespace, account string) string {
	tb.Helper()
	request := doc.Object{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": doc.Object{"name": account}}
	answer, err := plane.Client.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(namespace).
		Create(tb.Context(), &unstructured.Unstructured{Object: request}, metav1.CreateOptions{}, "token")
	if err != nil {
		tb.Fatal(err)
	}
	config, err := clientcmd.LoadFromFile(plane.Kubeconfig)
	if err != nil {
		tb.Fatal(err)
	}
	for _, user := range config.AuthInfos {
		user.Token = doc.Get[string](answer.Object, "status", "token")
	}
	file := filepath.Join(tb.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, file); err != nil {
		tb.Fatal(err)
	}
	return file
}
