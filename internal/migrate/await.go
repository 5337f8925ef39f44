package migrate

import (
	"context"
	"errors"
	"time"
)

const (
	// patience is how long an engine may take to follow a change.
	patience = time.Minute
	pause    = 100 * time.Millisecond
)

// stop ends a wait at once.
type stop struct{ error }

// await repeats check until it has succeeded without a break for hold. After limit it returns the next failure.
func await(ctx context.Context, limit, hold time.Duration, check func() error) error {
	var since time.Time
	for deadline := time.Now().Add(limit); ; {
		err := check()
		if final, stopped := errors.AsType[stop](err); stopped {
			return final.error
		}
		switch {
		case err != nil && time.Now().After(deadline):
			return err
		case err != nil:
			since = time.Time{}
		case since.IsZero():
			since = time.Now()
		}
		if err == nil && time.Since(since) >= hold {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}
