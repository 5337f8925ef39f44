package diff

import (
	"context"
	"fmt"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// sampledRegistries asks registries only about the images of the fixtures, and once about each.
type sampledRegistries struct {
	policy.Registries
	// known has each image as it is named, and its repository.
	known  map[image.Reference]bool
	opened *image.Flights[policy.Image]
}

// sampled returns nil if registries is.
func sampled(registries policy.Registries, fixtures []Fixture) policy.Registries {
	if registries == nil {
		return nil
	}
	s := sampledRegistries{registries, map[image.Reference]bool{}, &image.Flights[policy.Image]{Keep: true}}
	for _, fixture := range fixtures {
		s.learn("", fixture.Object)
	}
	return s
}

func (s sampledRegistries) learn(key string, value any) {
	switch value := value.(type) {
	case doc.Object:
		for key, field := range value {
			s.learn(key, field)
		}
	case []any:
		for _, element := range value {
			s.learn(key, element)
		}
	case string:
		if named, err := image.Parse(value); err == nil && strings.HasSuffix(strings.ToLower(key), "image") {
			s.known[image.Reference{Registry: named.Registry, Path: named.Path, Tag: named.Tag}] = true
			s.known[image.Reference{Registry: named.Registry, Path: named.Path}] = true
		}
	}
}

func (s sampledRegistries) With(secrets policy.Secrets) policy.Registries {
	s.Registries = s.Registries.With(secrets)
	return s
}

func (s sampledRegistries) Open(ctx context.Context, reference string, access policy.Access) (policy.Image, error) {
	named, _ := image.Parse(reference) // What does not parse is not known.
	if named.Digest != "" {
		named.Tag, named.Digest = "", ""
	}
	if !s.known[named] {
		return nil, fmt.Errorf("%w: a registry is asked only about the images of the fixtures", policy.ErrUnavailable)
	}
	return s.opened.Do(ctx, image.Key(reference, access), func(ctx context.Context) (policy.Image, error) {
		return s.Registries.Open(ctx, reference, access)
	})
}

// isBlind reports whether a result is an error for want of a registry.
func isBlind(result *policy.Result) bool {
	return result.Reason == policy.DependencyUnavailable && result.Rule.Reads.Registry
}
