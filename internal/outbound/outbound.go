// Package outbound makes policies' HTTP calls, to the hosts that the user allowed and no others.
package outbound

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	maxReplyBytes = 8 << 20
	maxCallTime   = 30 * time.Second
	maxRedirects  = 5
	maxClients    = 64
)

// Network is a [policy.Network] with an allow-list.
type Network struct {
	allowed glob.Set
	// Certificate, if set before the first call, is offered to servers that ask for one.
	Certificate *tls.Certificate

	mu sync.Mutex
	// clients are kept by CA bundle so that connections are reused.
	clients map[string]*http.Client
}

// New returns a network that reaches only hosts, each a name or name:port with wildcards.
func New(hosts []string) *Network {
	return &Network{allowed: glob.CompileSet(hosts), clients: map[string]*http.Client{}}
}

// Do implements [policy.Network].
func (n *Network) Do(ctx context.Context, call policy.HTTPCall) (policy.HTTPReply, error) {
	reply, err := n.do(ctx, call)
	if err != nil {
		return reply, fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
	}
	return reply, nil
}

// LookupHost implements [policy.Network]. A name may come from a request, so only an allowed one is resolved.
func (n *Network) LookupHost(ctx context.Context, host string) ([]netip.Addr, error) {
	if !n.allowed.Match(host) {
		return nil, fmt.Errorf("%w: the policy resolves %s, which needs --allow-host %[2]s", policy.ErrUnavailable, host)
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
	}
	return addresses, nil
}

func (n *Network) do(ctx context.Context, call policy.HTTPCall) (policy.HTTPReply, error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, call.URL, bytes.NewReader(call.Body))
	if err != nil {
		return policy.HTTPReply{}, err
	}
	if err := n.permit(request.URL); err != nil {
		return policy.HTTPReply{}, err
	}
	if call.Header != nil {
		request.Header = call.Header
	}
	client, err := n.client(call.CABundle)
	if err != nil {
		return policy.HTTPReply{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return policy.HTTPReply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return policy.HTTPReply{}, fmt.Errorf("the reply of %s is larger than %d MiB", request.URL.Host, maxReplyBytes>>20)
	}
	return policy.HTTPReply{Status: response.StatusCode, Body: body}, err
}

// NotAllowedError is the refusal to make a call. It says nothing about the host's health.
type NotAllowedError struct{ host, name string }

func (e NotAllowedError) Error() string {
	return fmt.Sprintf("the policy calls %s, which needs --allow-host %s", e.host, e.name)
}

func (n *Network) permit(target *url.URL) error {
	// An IPv6 zone is free text, with which any address could end like an allowed name.
	name, _, zoned := strings.Cut(target.Hostname(), "%")
	if n.allowed.Match(name) || !zoned && n.allowed.Match(target.Host) {
		return nil
	}
	return NotAllowedError{host: target.Host, name: name}
}

func (n *Network) client(caBundle string) (*http.Client, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if client, ok := n.clients[caBundle]; ok {
		return client, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if n.Certificate != nil {
		config.Certificates = []tls.Certificate{*n.Certificate}
	}
	if caBundle != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(caBundle)) {
			return nil, errors.New("the CA bundle holds no PEM certificate")
		}
	}
	client := &http.Client{
		Timeout:   maxCallTime,
		Transport: &http.Transport{DialContext: Dialer().DialContext, TLSClientConfig: config, IdleConnTimeout: time.Minute},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if len(earlier) > maxRedirects {
				return errors.New("too many redirects")
			}
			return n.permit(next.URL)
		},
	}
	if len(n.clients) >= maxClients {
		clear(n.clients)
	}
	n.clients[caBundle] = client
	return client, nil
}

// Dialer keeps policies from cloud metadata services, whatever a name resolves to.
func Dialer() *net.Dialer {
	return &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error { return refuseMetadata(address) }}
}

func refuseMetadata(address string) error {
	resolved, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if resolved.Addr().Unmap().IsLinkLocalUnicast() {
		return fmt.Errorf("%s is a link-local address, which policies may not call", resolved.Addr())
	}
	// Amazon's for IPv6, Google's for IPv6, and Alibaba's.
	if slices.Contains([]string{"fd00:ec2::254", "fd20:ce::254", "100.100.100.200"}, resolved.Addr().Unmap().WithZone("").String()) {
		return fmt.Errorf("%s is a metadata service, which policies may not call", resolved.Addr())
	}
	return nil
}
