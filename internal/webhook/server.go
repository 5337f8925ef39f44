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

// Serve answers HTTPS on listener until ctx ends, then lets the requests under way finish.
// The key pair must have been loaded.
func Serve(ctx context.Context, listener net.Listener, keys *KeyPair, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler,
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return keys.current.Load(), nil },
		},
		ReadTimeout:  maxTimeout,
		WriteTimeout: 2 * maxTimeout,
		// Longer than kube-apiserver's 90 s, so that it never sends on a connection that we are closing.
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxTimeout)
		defer cancel()
		return server.Shutdown(draining)
	}
}
