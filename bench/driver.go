package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// review is a request's body and the verdict that it must get.
type review struct {
	body    []byte
	allowed bool
}

// endpoint is a webhook on loopback and the process behind it.
type endpoint struct {
	url    string
	ca     []byte
	server *process
	// allowsAll marks a floor, whose verdicts mean nothing.
	allowsAll bool
}

// sample is what one measurement saw. Times are in microseconds.
type sample struct{ cpu, p50, p99 float64 }

// patience is the longest that kube-apiserver waits for a webhook.
const patience = 30 * time.Second

var errWrongVerdict = errors.New("wrong verdict")

// measure sends reviews in a closed loop over kept-alive connections, and checks every answer.
func (e endpoint) measure(ctx context.Context, reviews []review, concurrency int, duration time.Duration) (sample, error) {
	client := e.client(concurrency)
	defer client.CloseIdleConnections()
	send := func(ctx context.Context, i int) error { return e.send(ctx, client, reviews[i%len(reviews)]) }
	// The first pass opens the connections and warms the server.
	if _, err := closedLoop(ctx, concurrency, duration/8, send, e.server.pid()); err != nil {
		return sample{}, err
	}
	return closedLoop(ctx, concurrency, duration, send, e.server.pid())
}

func (e endpoint) client(connections int) *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(e.ca)
	return &http.Client{Timeout: patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: connections,
		DisableCompression: true, WriteBufferSize: 32 << 10,
	}}
}

func (e endpoint) send(ctx context.Context, client *http.Client, r review) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var answer struct{ Response *struct{ Allowed bool } }
	if json.Unmarshal(body, &answer) != nil || answer.Response == nil {
		return fmt.Errorf("%s answered %s: %.300s", e.url, response.Status, body)
	}
	if !e.allowsAll && answer.Response.Allowed != r.allowed {
		return fmt.Errorf("%w from %s: %.600s", errWrongVerdict, e.url, body)
	}
	return nil
}

// closedLoop calls send at least once a worker, and counts the CPU that the processes spend meanwhile.
func closedLoop(ctx context.Context, concurrency int, duration time.Duration, send func(context.Context, int) error, pids ...int) (sample, error) {
	var next atomic.Int64
	var mu sync.Mutex
	var latencies []time.Duration
	group, ctx := errgroup.WithContext(ctx)
	before, end := cpuTime(pids...), time.Now().Add(duration)
	for range concurrency {
		group.Go(func() error {
			for first := true; first || time.Now().Before(end); first = false {
				started := time.Now()
				if err := send(ctx, int(next.Add(1))-1); err != nil {
					return err
				}
				elapsed := time.Since(started)
				mu.Lock()
				latencies = append(latencies, elapsed)
				mu.Unlock()
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	slices.Sort(latencies)
	count := len(latencies)
	return sample{
		cpu: micros(cpuTime(pids...)-before) / float64(count),
		p50: micros(latencies[count/2]), p99: micros(latencies[count*99/100]),
	}, nil
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// compare returns each endpoint's median CPU per request. They take turns, so that
// a slow moment of the machine falls on all alike.
func (b *bench) compare(ctx context.Context, reviews []review, endpoints ...endpoint) ([]float64, error) {
	rounds := make([][]float64, len(endpoints))
	for range b.rounds {
		for i, e := range endpoints {
			s, err := e.measure(ctx, reviews, 8, b.duration)
			if err != nil {
				return nil, err
			}
			rounds[i] = append(rounds[i], s.cpu)
		}
	}
	medians := make([]float64, len(endpoints))
	for i := range rounds {
		medians[i] = median(rounds[i])
	}
	return medians, nil
}
