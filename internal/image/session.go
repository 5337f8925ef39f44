// Package image finds the images in an object, and shares one request's look-ups of them among its rules.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// parallel is how many look-ups of one rule run ahead at a time.
const parallel = 16

// ErrNoRegistry is the answer of a command that was not allowed to contact one.
var ErrNoRegistry = fmt.Errorf("%w: the policy reads an image registry, which needs --registry", policy.ErrUnavailable)

// Unavailable reports whether err says nothing about an image.
func Unavailable(err error) bool { return errors.Is(err, policy.ErrUnavailable) }

// Key returns a short text that is equal for equal plain values.
func Key(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // Strings, flags and structs of them always encode.
	return string(hash.Sum(nil))
}

// Session remembers every answer, so that within a request a tag has one digest. It is safe for concurrent use.
type Session struct {
	registries   policy.Registries
	images       Flights[policy.Image]
	descriptions Flights[policy.Description]
	proofs       Flights[[]doc.Object]
}

type sessionKey struct{}

// For returns the request's session.
func For(request *policy.Request) *Session {
	return policy.Memo(request, sessionKey{}, func(request *policy.Request) *Session {
		s := &Session{registries: request.World.Registries}
		s.images.Keep, s.descriptions.Keep, s.proofs.Keep = true, true, true
		return s
	})
}

// Lookup is an image as one policy reaches it.
type Lookup struct {
	Session   *Session
	Reference string
	Access    policy.Access
}

func (l Lookup) open(ctx context.Context) (policy.Image, error) {
	if l.Session.registries == nil {
		return nil, ErrNoRegistry
	}
	return l.Session.images.Do(ctx, Key(l.Reference, l.Access), func(ctx context.Context) (policy.Image, error) {
		return l.Session.registries.Open(ctx, l.Reference, l.Access)
	})
}

func ask[T any](ctx context.Context, l Lookup, flights *Flights[T], question any, run func(context.Context, policy.Image) (T, error)) (T, error) {
	opened, err := l.open(ctx)
	if err != nil {
		var none T
		return none, err
	}
	return flights.Do(ctx, Key(l.Reference, l.Access, question), func(ctx context.Context) (T, error) { return run(ctx, opened) })
}

// Digest returns the digest that every other answer is about.
func (l Lookup) Digest(ctx context.Context) (string, error) {
	opened, err := l.open(ctx)
	if err != nil {
		return "", err
	}
	return opened.Digest(), nil
}

// Describe is [policy.Image.Describe].
func (l Lookup) Describe(ctx context.Context) (policy.Description, error) {
	return ask(ctx, l, &l.Session.descriptions, nil, func(ctx context.Context, opened policy.Image) (policy.Description, error) {
		return opened.Describe(ctx)
	})
}

// Verify is [policy.Image.Verify].
func (l Lookup) Verify(ctx context.Context, attestor *policy.Attestor) error {
	_, err := ask(ctx, l, &l.Session.proofs, attestor, func(ctx context.Context, opened policy.Image) ([]doc.Object, error) {
		return nil, opened.Verify(ctx, attestor)
	})
	return err
}

// Statements is [policy.Image.Statements].
func (l Lookup) Statements(ctx context.Context, attestor *policy.Attestor, predicateType string) ([]doc.Object, error) {
	return ask(ctx, l, &l.Session.proofs, []any{attestor, predicateType}, func(ctx context.Context, opened policy.Image) ([]doc.Object, error) {
		return opened.Statements(ctx, attestor, predicateType)
	})
}

// Ahead starts the look-ups that a rule is likely to make. The rule can then go through its
// images one by one and find the answers waiting. stop drops those that it did not need.
func Ahead(ctx context.Context, lookups []func(context.Context)) (stop func()) {
	if len(lookups) < 2 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	queue := make(chan func(context.Context), len(lookups))
	for _, lookup := range lookups {
		queue <- lookup
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(parallel, len(lookups)) {
		workers.Go(func() {
			for lookup := range queue {
				if ctx.Err() == nil {
					lookup(ctx)
				}
			}
		})
	}
	return func() {
		cancel()
		workers.Wait()
	}
}
