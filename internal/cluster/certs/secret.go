package certs

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"sanmon.dev/sanmon/internal/doc"
)

// The Secret is a kubernetes.io/tls one with these additions. They are a stored format.
const (
	bundleKey          = "ca.crt"
	nextCertKey        = "next.crt"
	nextPrivateKeyKey  = "next.key"
	switchedAnnotation = "sanmon.dev/serving-since"
)

// stored is the content of the Secret.
type stored struct {
	held
	// next is the certificate that waits to be trusted, if any.
	next *pair
	// switched is when the serving certificate replaced one whose authority is still in the bundle.
	switched time.Time
}

// parseSecret returns the bundle even with an error.
func parseSecret(secret *corev1.Secret) (state stored, err error) {
	if secret == nil {
		return state, errors.New("the Secret does not exist")
	}
	state.bundle = parseAuthorities(secret.Data[bundleKey])
	if state.serving, err = parsePair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return state, fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	if len(state.bundle) == 0 {
		// Some issuers give no ca.crt. The end of the chain then stands in for it.
		chain := state.serving.chain
		state.bundle = chain[len(chain)-1:]
	}
	// Without either of these, the step that wrote it is taken again or counts as long past.
	state.next, _ = parsePair(secret.Data[nextCertKey], secret.Data[nextPrivateKeyKey])
	state.switched, _ = time.Parse(time.RFC3339Nano, secret.Annotations[switchedAnnotation])
	return state, nil
}

// read returns the Secret, or nil if there is none.
func (k *Keeper) read(ctx context.Context) (*corev1.Secret, error) {
	object, err := k.options.Clients.Get(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), k.options.Namespace, k.options.Secret)
	if object == nil {
		return nil, err
	}
	secret := &corev1.Secret{}
	return secret, doc.Into(object, secret)
}

// write fails if the Secret has changed since it was read as last.
func (k *Keeper) write(ctx context.Context, last *corev1.Secret, state *stored) error {
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: k.options.Secret, Labels: map[string]string{"app.kubernetes.io/name": "sanmon"}},
		Type:       corev1.SecretTypeTLS,
	}
	if last != nil {
		secret = last.DeepCopy()
	}
	secret.Data = map[string][]byte{
		corev1.TLSCertKey: state.serving.certPEM, corev1.TLSPrivateKeyKey: state.serving.keyPEM, bundleKey: state.bundle.encode(),
	}
	if state.next != nil {
		secret.Data[nextCertKey], secret.Data[nextPrivateKeyKey] = state.next.certPEM, state.next.keyPEM
	}
	delete(secret.Annotations, switchedAnnotation)
	if !state.switched.IsZero() {
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, switchedAnnotation, state.switched.UTC().Format(time.RFC3339Nano))
	}
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	if err != nil {
		return err
	}
	secrets := k.options.Clients.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(k.options.Namespace)
	if last == nil {
		_, err = secrets.Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{})
	}
	return err
}
