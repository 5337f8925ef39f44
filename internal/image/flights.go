package image

import (
	"context"
	"fmt"
	"sync"

	"sanmon.dev/sanmon/internal/policy"
)

// Flights runs equal look-ups once. Unlike singleflight, each caller keeps its own
// deadline, and a look-up ends when the last of its callers has given up.
type Flights[T any] struct {
	// Keep also gives a finished look-up's result to later callers.
	Keep bool

	mu    sync.Mutex
	byKey map[string]*flight[T]
}

type flight[T any] struct {
	done    chan struct{}
	cancel  context.CancelFunc
	waiting int
	value   T
	err     error
}

// Do returns the result of run, or of the look-up with the same key that is under way.
func (f *Flights[T]) Do(ctx context.Context, key string, run func(context.Context) (T, error)) (T, error) {
	shared := f.join(ctx, key, run)
	select {
	case <-shared.done:
		return shared.value, shared.err
	case <-ctx.Done():
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-shared.done:
		return shared.value, shared.err
	default:
	}
	if shared.waiting--; shared.waiting == 0 {
		delete(f.byKey, key)
		shared.cancel()
	}
	var none T
	return none, fmt.Errorf("%w: the registry did not answer in time: %w", policy.ErrUnavailable, ctx.Err())
}

func (f *Flights[T]) join(ctx context.Context, key string, run func(context.Context) (T, error)) *flight[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	shared := f.byKey[key]
	if shared == nil {
		if f.byKey == nil {
			f.byKey = map[string]*flight[T]{}
		}
		shared = &flight[T]{done: make(chan struct{})}
		ctx, shared.cancel = context.WithCancel(context.WithoutCancel(ctx))
		f.byKey[key] = shared
		go f.fly(ctx, key, shared, run)
	}
	shared.waiting++
	return shared
}

func (f *Flights[T]) fly(ctx context.Context, key string, shared *flight[T], run func(context.Context) (T, error)) {
	defer func() {
		// The engine cannot catch a panic on this goroutine.
		if cause := recover(); cause != nil {
			shared.err = fmt.Errorf("internal error: %v", cause)
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if !f.Keep && f.byKey[key] == shared {
			delete(f.byKey, key)
		}
		close(shared.done)
		shared.cancel()
	}()
	shared.value, shared.err = run(ctx)
}
