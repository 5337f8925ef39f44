package inventory

import (
	"context"
	"fmt"
	"time"

	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

// World returns a world that holds the store's objects and reaches nothing else.
func (s *Store) World() *policy.World {
	return &policy.World{Cluster: s, Network: outbound.New(nil), Globals: noGlobals{}, Authorizer: s, Now: time.Now}
}

type noGlobals struct{}

func (noGlobals) Get(_ context.Context, name, _ string) (any, error) {
	return nil, fmt.Errorf("%w: GlobalContextEntry %q was not supplied", policy.ErrUnavailable, name)
}
