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

// Covering returns the contents of one of mirrors that holds all of source, or nil.
func Covering(mirrors map[Source]*Mirror, source Source) *Contents {
	for _, namespace := range [...]string{source.Namespace, ""} {
		for _, name := range [...]string{source.Name, ""} {
			mirror := mirrors[Source{Resource: source.Resource, Namespace: namespace, Name: name}]
			if mirror != nil && mirror.Contents() != nil && !mirror.Refused() {
				return mirror.Contents()
			}
		}
	}
	return nil
}
