package window

import (
	"cmp"
	"slices"

	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/policy"
)

// answer is all that one side said of a request or an object.
type answer struct {
	Answer
	records []evidence.Record
	// matched is false if no rule is about the request.
	known, matched, replayed bool
	// doubt says why it would mean nothing if the side did not object.
	doubt doubt
}

// doubt is a reason for which two sides that seem to agree are not compared.
type doubt string

const (
	noParameter doubt = "a side's parameter is missing"
	bothFail    doubt = "both sides fail"
	unheard     doubt = "a side was silent although it objects with the present parameters, which have changed or which kube-apiserver does not follow"
	unchecked   doubt = "the new side skips or does not match all that the old one checks"
)

// doubtOf returns why two answers that do not differ are still no agreement, or "".
func doubtOf(before, after answer) doubt {
	switch {
	case before.Decision == policy.Error:
		return bothFail
	case before.objects():
		return ""
	default:
		return cmp.Or(after.doubt, before.doubt)
	}
}

func recorded(records []evidence.Record) answer {
	if len(records) == 0 {
		return answer{Answer: Answer{Decision: policy.Skip}, known: true}
	}
	main := evidence.Weightiest(records)
	a := answer{Answer: Answer{Decision: main.Decision}, records: records, known: true, matched: true}
	if main.Objects() {
		a.Reason, a.Message = main.Reason, main.Message
	}
	if slices.ContainsFunc(records, func(record evidence.Record) bool { return record.Reason == policy.ParameterMissing }) {
		a.doubt = noParameter
	}
	return a
}

func replayed(records []evidence.Record) answer {
	a := recorded(records)
	a.replayed = true
	return a
}

func (a answer) objects() bool { return a.Decision == policy.Violation || a.Decision == policy.Error }

// reasons returns the codes of all that weighs as much as the decision.
func (a answer) reasons() (reasons []policy.Reason) {
	for _, record := range a.records {
		if a.objects() && record.Decision == a.Decision && record.Reason != "" && !slices.Contains(reasons, record.Reason) {
			reasons = append(reasons, record.Reason)
		}
	}
	return reasons
}

// differ returns how two answers part, or "". Engines word a violation in their own ways, and some
// stop at the first, so two violations differ only if both have codes and share none.
func differ(before, after answer) (difference, direction string) {
	switch {
	case !before.objects() && !after.objects():
		return "", ""
	case before.Decision == after.Decision:
		old, now := before.reasons(), after.reasons()
		if before.Decision == policy.Error || len(old) == 0 || len(now) == 0 || slices.ContainsFunc(old, func(r policy.Reason) bool { return slices.Contains(now, r) }) {
			return "", ""
		}
		return "reason", ""
	case !after.objects():
		direction = "weaker"
	case !before.objects():
		direction = "stricter"
	}
	if before.matched != after.matched {
		return "match", direction
	}
	return "decision", direction
}

func (c *Counts) add(a answer) {
	if a.matched {
		c.Matched++
	}
	switch a.Decision {
	case policy.Violation:
		c.Violations++
	case policy.Error:
		c.Errors++
	}
	for _, reason := range a.reasons() {
		if c.Reasons == nil {
			c.Reasons = map[policy.Reason]int{}
		}
		c.Reasons[reason]++
	}
}
