// Package probe finds objects whose dry run shows whether a policy denies, and that it does not deny everything.
package probe

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/policy"
)

// tries limits the dry runs that are spent on one probe.
const tries = 20

// Search looks for the probes of a hand-over from one side to another.
type Search struct {
	Census *census.Census
	// Taking is the side that is to deny, and Leaving the other. Both have the actions with which they deny.
	Taking, Leaving census.Side
	// Lagging was just set to observe. The cluster may still have it deny, which spoils no probe.
	Lagging census.Side
	// Known are tried before any object is made up.
	Known []doc.Object

	world      *policy.World
	namespaces []string
	err        error
}

// Set is what a search found.
type Set struct {
	Bad []Bad
	// Unprobed are the denying implementations for which nothing was found.
	Unprobed census.Side
	// Good is admitted now, and should be by both sides. It is nil if there is no such object.
	Good doc.Object
	// Objection, if set, says that the side would refuse every object that was found to be good.
	Objection string
	// Exempt are the namespaces in which a bad object is admitted now, and a native policy would deny it.
	Exempt []string
	// Guarded is a bad object in each namespace where the other side denies it now, if a webhook is to take over.
	Guarded []doc.Object
}

// Bad is an object that an implementation denies.
type Bad struct {
	Object doc.Object
	By     *census.Implementation
}

// Failure is an error if the implementation refused the object only for an error of its own, as it might any other.
func (b Bad) Failure(answer dryrun.Answer) error {
	denials := Denials(answer, census.Side{b.By})
	if len(denials) == 0 || slices.ContainsFunc(denials, func(voice dryrun.Voice) bool { return voice.Decision == policy.Violation }) {
		return nil
	}
	return fmt.Errorf("%s refuses a bad %s for an error, not for its violation: %s", b.By, kube.KindOf(b.Object).Kind, denials[0].Message)
}

// Objects returns all probes.
func (s Set) Objects() (objects []doc.Object) {
	for _, bad := range s.Bad {
		objects = append(objects, bad.Object)
	}
	if s.Good != nil {
		objects = append(objects, s.Good)
	}
	return objects
}

// Send makes a dry run of creating object.
func Send(ctx context.Context, api *inspect.API, object doc.Object) (dryrun.Answer, error) {
	kind := kube.KindOf(object)
	stored, served := api.Find(kind.GroupKind())
	if !served {
		return dryrun.Answer{Refusal: fmt.Errorf("the cluster has no kind %s", kind.GroupKind())}, nil
	}
	return dryrun.Send(ctx, api.Clients, dryrun.Request{Object: object, Resource: kind.GroupVersion().WithResource(stored.Resource)})
}

// Denials returns the voices with which a side refused a request.
func Denials(answer dryrun.Answer, side census.Side) []dryrun.Voice {
	return dryrun.Answer{Voices: answer.Denials()}.Of(side.Rules()...)
}

// Outage returns the webhook for want of whose answer a request was refused, or "".
func Outage(voices []dryrun.Voice) string {
	for _, voice := range voices {
		if voice.Reason == policy.EvaluatorUnavailable {
			return voice.Webhook
		}
	}
	return ""
}

// Run decides each candidate offline, and keeps those to which a dry run shows that nothing else objects.
func (s *Search) Run(ctx context.Context) (set Set, err error) {
	if err := s.prepare(ctx); err != nil {
		return set, err
	}
	var refused doc.Object
	for _, i := range s.Taking.Where((*census.Implementation).Denies) {
		bad, blocked := s.bad(ctx, i)
		if bad != nil {
			set.Bad = append(set.Bad, Bad{bad, i})
		} else {
			set.Unprobed = append(set.Unprobed, i)
		}
		if refused == nil {
			refused = blocked
		}
	}
	if len(set.Bad) > 0 {
		refused = set.Bad[0].Object
		set.Exempt, set.Guarded = s.sweep(ctx, set.Bad[0])
	}
	if refused != nil {
		set.Good, set.Objection = s.good(ctx, refused)
	}
	return set, s.err
}

// bad prefers an object that is denied now. It also returns one that i refuses, if only for an error.
func (s *Search) bad(ctx context.Context, i *census.Implementation) (bad, blocked doc.Object) {
	sent := 0
	for candidate := range s.candidates(func() []doc.Object { return s.offenders(ctx, i) }) {
		for _, object := range s.placed(candidate) {
			result, _ := s.decide(ctx, i.Rules, object)
			if result != nil && blocked == nil {
				blocked = object
			}
			if result == nil || result.Decision != policy.Violation {
				continue
			}
			switch answer := s.send(ctx, object); {
			case s.deniedByASide(answer):
				return object, object
			case bad == nil && (answer.Admitted || Outage(answer.Voices) != ""):
				bad = object
			}
			if sent++; sent == tries || s.err != nil {
				return bad, blocked
			}
		}
	}
	return bad, blocked
}

// sweep sends a bad object to each namespace in which it is bad. That finds what an engine's own settings leave out, which no comparison of policies shows.
func (s *Search) sweep(ctx context.Context, bad Bad) (exempt []string, guarded []doc.Object) {
	if !s.Leaving.Denies() || kube.Namespace(bad.Object) == "" {
		return nil, nil
	}
	for _, object := range s.placed(bad.Object) {
		if result, _ := s.decide(ctx, bad.By.Rules, object); result == nil || s.err != nil {
			continue
		}
		// kube-apiserver leaves out no namespace.
		if answer := s.send(ctx, object); answer.Admitted && bad.By.IsNative() {
			exempt = append(exempt, kube.Namespace(object))
		} else if len(Denials(answer, s.Leaving)) > 0 && !bad.By.IsNative() {
			guarded = append(guarded, object)
		}
	}
	return exempt, guarded
}

// good looks for an object of the kind and in the namespace of a refused one. It prefers one that the rules look at.
func (s *Search) good(ctx context.Context, refused doc.Object) (good doc.Object, objection string) {
	sent := 0
	for object := range s.candidates(
		func() []doc.Object { return s.neighbours(ctx, refused) },
		func() []doc.Object { return s.innocents(ctx, s.Taking, refused) },
		func() []doc.Object { return s.innocents(ctx, s.Leaving, refused) },
	) {
		if kube.KindOf(object) != kube.KindOf(refused) {
			continue
		}
		object = inNamespace(object, kube.Namespace(refused))
		if result, _ := s.decide(ctx, s.Leaving.Rules(), object); result != nil {
			continue
		}
		if sent++; sent > tries || s.err != nil {
			break
		}
		result, allowed := s.decide(ctx, s.Taking.Rules(), object)
		if answer := s.send(ctx, object); !answer.Admitted && Outage(answer.Voices) == "" && !s.deniedByASide(answer) {
			continue
		}
		switch {
		case allowed:
			return object, ""
		case result == nil:
			good = object
		case objection == "":
			objection = fmt.Sprintf("%s, for example, gets the %s: %s", census.ResourceOf(object), result.Decision, result.Message)
		}
	}
	if objection != "" {
		return nil, objection
	}
	return good, ""
}

func (s *Search) deniedByASide(answer dryrun.Answer) bool {
	return len(Denials(answer, slices.Concat(s.Taking, s.Leaving, s.Lagging))) > 0
}

// candidates yields the known objects, and only then has others made.
func (s *Search) candidates(makers ...func() []doc.Object) iter.Seq[doc.Object] {
	return func(yield func(doc.Object) bool) {
		for _, next := range append([]func() []doc.Object{func() []doc.Object { return s.Known }}, makers...) {
			for _, object := range next() {
				if !yield(object) {
					return
				}
			}
		}
	}
}

func (s *Search) send(ctx context.Context, object doc.Object) dryrun.Answer {
	answer, err := Send(ctx, s.Census.API, object)
	if err != nil {
		s.err = err
	}
	return answer
}
