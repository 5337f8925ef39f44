package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// summarize lets the gravest result speak for a side. A violation outranks an error,
// since it stands whatever the rule that failed would have said.
func summarize(verdict *engine.Verdict, original doc.Object) Answer {
	answer := Answer{Decision: policy.Skip, matched: len(verdict.Results) > 0, Patch: doc.Diff(original, verdict.Object)}
	gravest := -1
	for i := range verdict.Results {
		result := &verdict.Results[i]
		for _, object := range result.Generated {
			answer.Objects = append(answer.Objects, withoutBookkeeping(object))
		}
		for _, target := range result.Targets {
			answer.Objects = append(answer.Objects, target.After)
		}
		answer.force, answer.blind = max(answer.force, forceOf(result)), answer.blind || isBlind(result)
		if gravity := gravityOf(result); gravity > gravest {
			gravest, answer.rule = gravity, result.Rule.Name
			answer.Decision, answer.Action, answer.Reason, answer.Message = result.Decision, result.Action, result.Code(), result.Message
		}
	}
	if !answer.objects() {
		answer.Message, answer.rule = "", ""
	}
	slices.SortStableFunc(answer.Objects, func(a, b doc.Object) int {
		return cmp.Or(cmp.Compare(kube.KindOf(a).Kind, kube.KindOf(b).Kind), cmp.Compare(kube.Namespace(a), kube.Namespace(b)), cmp.Compare(kube.Name(a), kube.Name(b)))
	})
	return answer
}

func gravityOf(result *policy.Result) int {
	switch {
	case result.Decision == policy.Violation:
		return 20 + forceOf(result)
	case result.Decision == policy.Error:
		return 10 + forceOf(result)
	case result.Reason == policy.Excepted:
		return 2
	case result.Decision == policy.Allow:
		return 1
	default:
		return 0
	}
}

func forceOf(result *policy.Result) int {
	switch {
	case result.Blocks():
		return forceOfAction(policy.ActionDeny)
	case !result.Acted():
		return 0
	case result.Action == policy.ActionWarn:
		return forceOfAction(policy.ActionWarn)
	default:
		return forceOfAction(policy.ActionObserve)
	}
}

func forceOfAction(action policy.Action) int {
	return slices.Index([]policy.Action{policy.ActionObserve, policy.ActionWarn, policy.ActionDeny}, action) + 1
}

// withoutBookkeeping drops the labels by which Kyverno finds what it generated. They name the policy.
func withoutBookkeeping(object doc.Object) doc.Object {
	labels := maps.Clone(doc.Object(kube.Labels(object)))
	maps.DeleteFunc(labels, func(key string, value any) bool {
		return strings.HasPrefix(key, "generate.kyverno.io/") || key == "app.kubernetes.io/managed-by" && value == "kyverno"
	})
	if len(labels) == 0 {
		return doc.Delete(object, doc.Path{"metadata", "labels"})
	}
	return doc.Set(object, doc.Path{"metadata", "labels"}, labels)
}

// gap is the way in which two answers differ. The zero gap is none.
type gap struct {
	about    aspect
	old, new stance
	// places are the paths at which the resulting objects differ.
	places string
}

type aspect uint8

const (
	aboutDecision aspect = iota + 1
	aboutAction
	aboutObjects
	aboutWording
)

// stance is the part of an answer that shrinking must keep, lest it slide from a rare cause to a common one.
type stance struct {
	decision policy.Decision
	force    int
	matched  bool
	// cause is the rule that was violated, or the gist of an error.
	cause string
}

var (
	particulars = lazyregexp.New(`"[^"]*"|'[^']*'|\d+`)
	listIndex   = lazyregexp.New(`/\d+`)
)

func (a Answer) stance() stance {
	s := stance{decision: a.Decision, force: a.force, matched: a.matched}
	switch a.Decision {
	case policy.Violation:
		s.cause = strings.TrimPrefix(strings.TrimPrefix(a.rule, "autogen-cronjob-"), "autogen-")
	case policy.Error:
		s.cause = a.gist()
	default:
		s.decision, s.cause = policy.Allow, string(a.Reason)
	}
	return s
}

// gist is an error's innermost cause, without the values that it quotes.
func (a Answer) gist() string {
	if a.Decision != policy.Error {
		return ""
	}
	parts := strings.Split(a.Message, ": ")
	return particulars().ReplaceAllString(strings.Join(parts[max(0, len(parts)-2):], ": "), "")
}

// between finds the gap. An allow and a skip are the same to whoever sent the request.
func between(old, updated Answer, options *Options) gap {
	var found gap
	switch {
	// Without the registry's answer, there is no telling whether they would agree.
	case old.blind && updated.objects(), updated.blind && old.objects():
		return found
	case (old.objects() || updated.objects()) && old.Decision != updated.Decision:
		found.about = aboutDecision
	case old.force != updated.force:
		found.about = aboutAction
	case old.force < forceOfAction(policy.ActionDeny) && (old.changes() || updated.changes()):
		if found.places = differingPlaces(old, updated); found.places != "" {
			found.about = aboutObjects
		}
	}
	if found.about == 0 && old.Decision == policy.Violation &&
		(options.Reasons && old.Reason != updated.Reason || options.Messages && old.Message != updated.Message) {
		found.about = aboutWording
	}
	if found.about != 0 {
		found.old, found.new = old.stance(), updated.stance()
	}
	// What a side no longer sees, it does not see whichever of the other's rules is broken.
	if !old.matched || !updated.matched || found.about == aboutAction {
		found.old.cause, found.new.cause = "", ""
	}
	return found
}

func differingPlaces(old, updated Answer) string {
	var places []string
	for _, pair := range [][2][]doc.Object{{old.Patch, updated.Patch}, {updated.Patch, old.Patch}} {
		for _, operation := range pair[0] {
			if !slices.ContainsFunc(pair[1], func(other doc.Object) bool { return doc.Equal(operation, other) }) {
				places = append(places, doc.Get[string](operation, "path"))
			}
		}
	}
	for _, operation := range doc.Diff(doc.Object{"objects": doc.List(old.Objects)}, doc.Object{"objects": doc.List(updated.Objects)}) {
		places = append(places, doc.Get[string](operation, "path"))
	}
	for i, place := range places {
		places[i] = listIndex().ReplaceAllString(withoutTemplate(place, "/"), "")
	}
	slices.Sort(places)
	return strings.Join(slices.Compact(places), " ")
}

// withoutTemplate makes a text about a controller's Pod template read as if it were about a Pod.
func withoutTemplate(text, separator string) string {
	for _, field := range []string{"jobTemplate", "template"} {
		text = strings.ReplaceAll(text, "spec"+separator+field+separator, "")
	}
	return text
}
