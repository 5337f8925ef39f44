package controlplane

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"sanmon.dev/sanmon/internal/doc"
)

// tokenSeconds outlasts any run.
const tokenSeconds = int64(24 * 60 * 60)

// AccountKubeconfig returns the path of a kubeconfig for a service account.
func (c *ControlPlane) AccountKubeconfig(ctx context.Context, namespace, account string) (string, error) {
	request := doc.Object{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest",
		"metadata": doc.Object{"name": account}, "spec": doc.Object{"expirationSeconds": tokenSeconds},
	}
	answer, err := c.Client.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(namespace).
		Create(ctx, &unstructured.Unstructured{Object: request}, metav1.CreateOptions{}, "token")
	if err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return "", err
	}
	for _, user := range config.AuthInfos {
		user.Token = doc.Get[string](answer.Object, "status", "token")
	}
	file := c.file(namespace + "." + account + ".kubeconfig")
	return file, clientcmd.WriteToFile(*config, file)
}
