package manifest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"
)

// Watcher notices changes to the files at some paths. It polls, because file events
// miss a mounted ConfigMap's swap of links and do not cross network file systems.
type Watcher struct {
	paths   []string
	watched map[string]bool
	seen    []byte
}

// NewWatcher takes note of the files as they are. Call it before reading them, so that no edit is missed.
func NewWatcher(paths ...string) *Watcher {
	w := &Watcher{watched: map[string]bool{}}
	for _, path := range paths {
		w.Add(path)
	}
	return w
}

// Add watches another path, likewise before it is read. Once [Watcher.Run] has started, only changed may call it.
func (w *Watcher) Add(path string) {
	if !w.watched[path] {
		w.watched[path], w.paths = true, append(w.paths, path)
		w.seen = append(w.seen, fingerprint(path)...)
	}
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
		current := fingerprint(w.paths...)
		// Thousands of files are polled less often, so that polling stays under 1% of a core.
		wait = max(interval, 100*time.Since(started))
		if !bytes.Equal(current, previous) {
			wait = interval
		} else if !bytes.Equal(current, w.seen) {
			w.seen = current
			changed()
		}
		previous = current
	}
}

func fingerprint(paths ...string) []byte {
	var b bytes.Buffer
	for _, path := range paths {
		listing, err := List(path)
		fmt.Fprintln(&b, err)
		for _, file := range listing.Files {
			if info, err := os.Stat(file); err == nil {
				fmt.Fprintln(&b, file, info.Size(), info.Mode(), info.ModTime().UnixNano())
			}
		}
	}
	return b.Bytes()
}
