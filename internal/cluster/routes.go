package cluster

import (
	"net/http"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

const withEpoch = "/{epoch}"

func (s *server) routes() http.Handler {
	router := webhook.NewRouter(s.metrics.Metrics, s.ready)
	router.MarkRequests = s.Decisions != nil
	router.Standard(s.everyRule)
	for _, route := range registration.Routes() {
		router.Review(route.Path()+withEpoch, route.Phase, s.hearingOn(route, registration.Whole))
		for _, share := range route.Shares() {
			router.Review(route.PathOf(share)+withEpoch, route.Phase, s.hearingOn(route, share))
		}
	}
	if s.Registration.Shadow {
		return router
	}
	router.Answer(registration.PoliciesPath+withEpoch, s.reviewPolicy)
	router.Answer(registration.IgnoreLabelPath+withEpoch, s.reviewIgnoreLabel)
	router.Answer(registration.ProbePath+withEpoch, registration.AnswerProbe)
	router.Answer(registration.MutatingProbePath+withEpoch, registration.MarkProbe)
	router.Answer(registration.BypassPath+withEpoch, func(_ *http.Request, request *policy.Request) (webhook.Answer, error) {
		return bypass.Stamp(request), nil
	})
	return router
}

func (s *server) everyRule(call *http.Request) (webhook.Judge, error) {
	current, err := s.answering(call)
	if err != nil {
		return nil, err
	}
	return current.Judges.All, nil
}

// answering returns the state by which policies decide a call.
func (s *server) answering(call *http.Request) (*state, error) {
	if s.LeaderOnly && !s.leading.Load() {
		s.metrics.refuse("not-ready")
		return nil, errStandby
	}
	return s.stateFor(call)
}

func (s *server) noteBypassed(open *bypass.Bypass, result *policy.Result, request *policy.Request) {
	s.metrics.bypassed.Inc()
	s.Log.Warn("a bypass lifted a denial", "bypass", open.Name, "openedBy", open.OpenedBy, "policy", result.Rule.Policy.ID,
		"user", request.User.Username, "operation", request.Operation, "kind", request.Kind.Kind, "namespace", request.Namespace, "name", request.Name)
}
