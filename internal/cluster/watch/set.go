package watch

import "context"

// Set is mirrors that come and go. It is for one goroutine.
type Set struct {
	Options Options
	running map[Source]*Mirror
}

// Keep makes the set mirror exactly sources, and returns a map that it will not change.
func (s *Set) Keep(ctx context.Context, sources []Source) map[Source]*Mirror {
	kept := make(map[Source]*Mirror, len(sources))
	for _, source := range sources {
		if kept[source] != nil {
			continue
		}
		if kept[source] = s.running[source]; kept[source] == nil {
			kept[source] = Start(ctx, source, s.Options)
		}
	}
	for source, mirror := range s.running {
		if kept[source] == nil {
			mirror.stop()
		}
	}
	s.running = kept
	return kept
}
