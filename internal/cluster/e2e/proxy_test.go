package e2e_test

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"
)

// proxy stands in for a Service, which does not route without nodes: it hands each connection to the next backend that accepts it.
type proxy struct {
	address string
	// frozen holds up all traffic while it is locked.
	frozen sync.RWMutex

	mutex    sync.Mutex
	backends []string
}

func newProxy(t *testing.T, backends ...string) *proxy {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	p := &proxy{address: listener.Addr().String(), backends: backends}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(client)
		}
	}()
	return p
}

func (p *proxy) add(backend string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.backends = append(p.backends, backend)
}

func (p *proxy) drop(backend string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.backends = slices.DeleteFunc(slices.Clone(p.backends), func(other string) bool { return other == backend })
}

func (p *proxy) rotate() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.backends) > 1 {
		p.backends = slices.Concat(p.backends[1:], p.backends[:1])
	}
	return p.backends
}

func (p *proxy) forward(client net.Conn) {
	defer client.Close()
	for _, backend := range p.rotate() {
		if server, err := net.Dial("tcp", backend); err == nil {
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			}()
			_, _ = io.Copy(gated{client, &p.frozen}, server)
			return
		}
	}
}

type gated struct {
	to   io.Writer
	gate *sync.RWMutex
}

func (g gated) Write(data []byte) (int, error) {
	g.gate.RLock()
	defer g.gate.RUnlock()
	return g.to.Write(data)
}
