package webhook

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"sanmon.dev/sanmon/internal/policy"
)

// KeyPair is a certificate in two files that can be read again while serving.
type KeyPair struct {
	CertFile, KeyFile string
	current           atomic.Pointer[tls.Certificate]
}

// Load reads the files. If they are broken, the certificate before them stays.
func (k *KeyPair) Load() error {
	certificate, err := tls.LoadX509KeyPair(k.CertFile, k.KeyFile)
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", k.CertFile, k.KeyFile, err)
	}
	k.current.Store(&certificate)
	return nil
}

// GetCertificate is for [tls.Config]. The key pair must have been loaded.
func (k *KeyPair) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return k.current.Load(), nil
}

// Serve answers on listener until ctx ends, then lets the requests under way finish.
// It speaks plain HTTP if security is nil.
func Serve(ctx context.Context, listener net.Listener, security *tls.Config, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:      handler,
		TLSConfig:    security,
		ReadTimeout:  policy.RequestTimeout,
		WriteTimeout: 2 * policy.RequestTimeout,
		// Longer than kube-apiserver's 90 s, so that it never sends on a connection that we are closing.
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() {
		if security == nil {
			stopped <- server.Serve(listener)
		} else {
			stopped <- server.ServeTLS(listener, "", "")
		}
	}()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), policy.RequestTimeout)
		defer cancel()
		return server.Shutdown(draining)
	}
}
