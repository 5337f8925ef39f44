package signature

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

func newClient(online bool) *http.Client {
	dialer := outbound.Dialer()
	dialer.Timeout = 5 * time.Second
	return &http.Client{Timeout: lookupLimit, Transport: marking{online, &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: time.Minute, MaxIdleConns: 100, MaxIdleConnsPerHost: 16,
	}}}
}

// outage is a failure to get a server's answer.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// marking tells outages from what the libraries above it make of an answer.
type marking struct {
	online bool
	next   http.RoundTripper
}

func (m marking) RoundTrip(request *http.Request) (*http.Response, error) {
	if !m.online {
		return nil, image.ErrNoRegistry
	}
	response, err := m.next.RoundTrip(request)
	// The server has answered, and waiting will not mend this.
	if errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return nil, err
	} else if err != nil {
		return nil, outage{err}
	}
	response.Body = markingBody{response.Body}
	return response, nil
}

type markingBody struct{ io.ReadCloser }

func (b markingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = outage{err}
	}
	return n, err
}

func statusOf(err error) int {
	if refusal := new(transport.Error); errors.As(err, &refusal) {
		return refusal.StatusCode
	}
	return 0
}

// classify marks the errors of a registry that is down, slow or rate-limiting. Whatever
// else goes wrong is final, so that a failure policy of Ignore cannot admit a forgery.
func classify(err error) error {
	status := statusOf(err)
	switch {
	case err == nil, image.Unavailable(err):
		return err
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= 499,
		status == 0 && (errors.As(err, new(outage)) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)):
		return unavailable(err)
	default:
		return err
	}
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", policy.ErrUnavailable, err) }
