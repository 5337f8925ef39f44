package watch

import (
	"context"
	"sync"
	"time"
)

// Signal tells any number of goroutines that something has changed. The zero value is ready.
type Signal struct {
	mutex sync.Mutex
	next  chan struct{}
}

// Next returns a channel that the next [Signal.Notify] closes. Take it before
// reading what it is about, so that no change falls between the two.
func (s *Signal) Next() <-chan struct{} {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Sleep waits unless ctx ends first, and reports whether ctx goes on.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return ctx.Err() == nil
}
