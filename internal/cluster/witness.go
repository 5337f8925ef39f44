package cluster

import (
	"context"
	"net/http"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/judge"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// hearing is a route's judge, with the controllers that listen to it.
type hearing struct {
	*judge.Judge
	server *server
	state  *background.State
	route  registration.Route
	share  registration.Share
}

// isFor keeps a controller that summons requests to the one webhook on which it has registered for them.
func (h *hearing) isFor(controller background.Controller) bool {
	_, summons := controller.(background.Summoner)
	return !summons || h.share == registration.Whole || h.share == registration.Rest
}

func (s *server) hearingOn(route registration.Route, share registration.Share) webhook.Chooser {
	return func(call *http.Request) (webhook.Judge, error) {
		current, err := s.answering(call)
		if err != nil {
			return nil, err
		}
		return &hearing{current.Judges.For(route, share), s, &current.State, route, share}, nil
	}
}

// Fields implements [webhook.Judge].
func (h *hearing) Fields(request *policy.Request, stages ...policy.Stage) *doc.Selection {
	for _, controller := range h.server.controllers {
		if summoner, ok := controller.(background.Summoner); ok && summoner.NeedsWhole(h.state, h.route, request) {
			return nil
		}
	}
	return h.Judge.Fields(request, stages...)
}

// Decide implements [webhook.Judge].
func (h *hearing) Decide(ctx context.Context, verdict *engine.Verdict, request *policy.Request, stages ...policy.Stage) error {
	if err := h.Judge.Decide(ctx, verdict, request, stages...); err != nil {
		return err
	}
	for name, controller := range h.server.controllers {
		witness, ok := controller.(background.Witness)
		if !ok || !h.isFor(controller) {
			continue
		}
		// Without an answer, a webhook that fails open would lose its denials.
		if err := witness.Hear(ctx, h.state, h.route, request, verdict); err != nil && h.route.OnFailure == policy.Fail {
			return err
		} else if err != nil {
			h.server.Log.Error("a controller has missed a request", "controller", name, "error", err)
		}
	}
	return nil
}

// registeredRules returns, for each route, the rules that need it to be called.
func (s *server) registeredRules(current *state) map[registration.Route][]*policy.Rule {
	rules := map[registration.Route][]*policy.Rule{}
	for _, route := range registration.Routes() {
		rules[route] = current.Judges.Registered[route]
		for _, controller := range s.controllers {
			if summoner, ok := controller.(background.Summoner); ok {
				rules[route] = slices.Concat(rules[route], summoner.Summons(&current.State, route))
			}
		}
	}
	return rules
}
