package kyvernorun

import (
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// imagePhase sets apart the rules about images, which Kyverno runs on their own.
type imagePhase uint8

const (
	noImages imagePhase = iota
	verifying
	// requiring is for a policy that only wants others to have verified its images.
	requiring
)

// phaseOf returns none of [phases] for the mutating half of an ImageValidatingPolicy, which the command line does not run.
func phaseOf(rule *policy.Rule) phase {
	at := phase{executor: rule.Executor, stage: rule.Stage}
	switch {
	case isImagePolicy(rule.Policy) && rule.Repeat == policy.Last:
		at.images = requiring
	case isImagePolicy(rule.Policy), isVerifyImages(rule):
		at.images = verifying
	}
	return at
}

func isImagePolicy(p *policy.Policy) bool { return strings.HasSuffix(p.Kind, "ImageValidatingPolicy") }

// isVerifyImages reports whether a rule is the mutating half of a classic verifyImages rule.
func isVerifyImages(rule *policy.Rule) bool {
	return rule.Executor == policy.Kyverno && rule.Repeat == policy.Last
}

func answerForEachImage(result policy.Result) []Answer {
	answers := make([]Answer, len(result.Findings))
	for i, finding := range result.Findings {
		own := result
		own.Message, own.Findings = finding.Message, nil
		own.Decision, _ = finding.Details.(policy.Decision)
		answers[i] = Answer{Result: own, Name: result.Rule.Name, Status: statusOf(own)}
	}
	return answers
}

// IsAboutImages reports whether the answer is of a verifyImages rule or an ImageValidatingPolicy.
func (a Answer) IsAboutImages() bool {
	return isImagePolicy(a.Rule.Policy) || len(doc.Get[[]any](a.Written(), "verifyImages")) > 0
}
