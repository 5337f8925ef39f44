package trigger

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"sanmon.dev/sanmon/internal/policy"
)

// ResyncInterval is how often the rules that keep something true are run without a cause.
const ResyncInterval = time.Hour

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Minute
	// A rule's own error is tried again because what it looks up may be applied a moment after its trigger.
	patienceWithRules  = 30 * time.Second
	patienceWithWrites = 15 * time.Minute
)

// ErrOutdated says that a policy or an object has changed since it was read. The work starts over, and has not failed.
var ErrOutdated = errors.New("changed meanwhile")

// ruleError is one that waiting is unlikely to cure.
type ruleError struct{ error }

// Refusal marks err as the rule's own fault.
func Refusal(err error) error { return ruleError{err} }

// ErrorOf returns the error in an outcome, or nil.
func ErrorOf(outcome policy.Outcome) error {
	switch {
	case outcome.Decision != policy.Error:
		return nil
	case outcome.Reason == policy.ExpressionError:
		return Refusal(errors.New(outcome.Message))
	default:
		return errors.New(outcome.Message)
	}
}

// Worse returns the error that deserves more patience. Either may be nil.
func Worse(first, second error) error {
	if _, own := errors.AsType[ruleError](first); first == nil || own && second != nil {
		return second
	}
	return first
}

// Hopeless reports whether work that has failed since a time, lastly with err, is to be given up.
func Hopeless(err error, since time.Time) bool {
	if _, own := errors.AsType[ruleError](err); own {
		return time.Since(since) > patienceWithRules
	}
	return time.Since(since) > patienceWithWrites
}

// Queue is keys of work in memory. A key is in it once, and with one worker at a time.
type Queue[Key comparable] struct {
	keys workqueue.TypedRateLimitingInterface[Key]

	mutex sync.Mutex
	// waiting has when each key was added, and working the same for those that a worker has taken.
	waiting, working map[Key]time.Time
}

// NewQueue returns an empty queue, which must be run.
func NewQueue[Key comparable]() *Queue[Key] {
	return &Queue[Key]{
		keys:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[Key](firstRetry, lastRetry)),
		waiting: map[Key]time.Time{}, working: map[Key]time.Time{},
	}
}

// Add asks for key's work after a delay. It is new work, so its pauses start short again.
func (q *Queue[Key]) Add(key Key, delay time.Duration) {
	q.keys.Forget(key)
	q.note(key, time.Now().Add(delay))
	q.keys.AddAfter(key, delay)
}

func (q *Queue[Key]) note(key Key, due time.Time) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if earlier, waits := q.waiting[key]; !waits || due.Before(earlier) {
		q.waiting[key] = due
	}
}

// Run does the work until ctx ends. What is not done is tried again, with growing pauses.
func (q *Queue[Key]) Run(ctx context.Context, workers int, work func(context.Context, Key) (done bool)) {
	defer context.AfterFunc(ctx, q.keys.ShutDown)()
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for key, closed := q.keys.Get(); !closed && ctx.Err() == nil; key, closed = q.keys.Get() {
				since := q.take(key)
				if work(ctx, key) {
					q.keys.Forget(key)
				} else {
					q.note(key, since)
					q.keys.AddRateLimited(key)
				}
				q.release(key)
			}
		})
	}
	group.Wait()
	q.keys.ShutDown()
}

func (q *Queue[Key]) take(key Key) time.Time {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	since, waited := q.waiting[key]
	if !waited {
		since = time.Now()
	}
	delete(q.waiting, key)
	q.working[key] = since
	return since
}

func (q *Queue[Key]) release(key Key) {
	q.mutex.Lock()
	delete(q.working, key)
	q.mutex.Unlock()
	q.keys.Done(key)
}

// Age returns how long the oldest unfinished work has been due.
func (q *Queue[Key]) Age() (age time.Duration) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, times := range []map[Key]time.Time{q.waiting, q.working} {
		for _, since := range times {
			age = max(age, time.Since(since))
		}
	}
	return age
}
