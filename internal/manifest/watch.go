package manifest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

// Watcher notices changes to the files at some paths. It polls, because file events
// miss a mounted ConfigMap's swap of links and do not cross network file systems.
type Watcher struct {
	paths []string
	seen  string
}

// NewWatcher takes note of the files as they are. Call it before reading them, so that no edit is missed.
func NewWatcher(paths ...string) *Watcher {
	w := &Watcher{paths: paths}
	w.seen = w.fingerprint()
	return w
}

// Run calls changed after each change, until ctx ends. It waits until the files have
// stood still for one interval, since half a file may be a valid, weaker set of policies.
func (w *Watcher) Run(ctx context.Context, interval time.Duration, changed func()) {
	previous := w.seen
	for wait := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		started := time.Now()
		current := w.fingerprint()
		// Thousands of files are polled less often, so that polling stays under 1% of a core.
		wait = max(interval, 100*time.Since(started))
		if current != previous {
			wait = interval
		} else if current != w.seen {
			w.seen = current
			changed()
		}
		previous = current
	}
}

func (w *Watcher) fingerprint() string {
	var b strings.Builder
	for _, path := range w.paths {
		listing, err := List(path)
		fmt.Fprintln(&b, err)
		for _, file := range listing.Files {
			if info, err := os.Stat(file); err == nil {
				fmt.Fprintln(&b, file, info.Size(), info.Mode(), info.ModTime().UnixNano())
			}
		}
	}
	return b.String()
}
