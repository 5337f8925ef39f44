package background

import (
	"context"

	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
)

// Witness is a [Controller] that hears, on every replica, of the requests that policies have decided.
type Witness interface {
	// Hear runs before the answer is sent, and must keep neither request nor verdict, which are reused.
	// An error refuses the request if route fails closed, and is only logged if it does not.
	Hear(ctx context.Context, state *State, route registration.Route, request *policy.Request, verdict *engine.Verdict) error
}

// Summoner is a [Witness] that needs requests on which no policy decides.
type Summoner interface {
	// Summons returns the rules for which kube-apiserver must call route.
	Summons(state *State, route registration.Route) []*policy.Rule
	// NeedsWhole reports, from a request's kind and namespace, whether its objects must be decoded in full.
	NeedsWhole(state *State, route registration.Route, request *policy.Request) bool
}
