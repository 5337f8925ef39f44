package kyverno

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// verifiedAnnotation records what was verified, for people and their tools. Sanmon decides nothing by it.
const verifiedAnnotation = "kyverno.io/verify-images"

// apply is the validating phase.
func (r *imageRule) apply(parent *rule, s *scope.Scope) policy.Outcome {
	// Kyverno's CLI has had its answers from the mutating phase, and wants these checks only if they are on.
	if s.CLI() && !slices.ContainsFunc(r.entries, func(e *imageEntry) bool { return e.verifyDigest || e.required }) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	checks, outcome := r.examine(parent, s)
	if checks != nil {
		outcome = r.verdict(checks, s.Request.Origin)
	}
	outcome.Action = overridden(r.overrides, s)
	outcome.Warn = r.warns && (outcome.Decision == policy.Violation || outcome.Decision == policy.Error)
	return outcome
}

// verdict puts a violation before an error, so that an image which cannot be checked does not excuse another.
func (r *imageRule) verdict(checks []*imageCheck, origin policy.Origin) policy.Outcome {
	cli := origin == policy.KyvernoCLI
	var unsigned, incomplete []policy.Finding
	var passedOver []string
	var failure policy.Outcome
	for _, c := range checks {
		finding := func(message string) policy.Finding { return policy.Finding{Message: message, Path: c.Path} }
		switch {
		case c.outcome.Decision == policy.Violation && !cli:
			unsigned = append(unsigned, finding(c.outcome.Message))
		// Where nothing pins it, the lack of a digest is not the fault of an outage.
		case c.outcome.Decision == policy.Error && (c.Digest != "" || r.pins || !c.entry.verifyDigest || c.offline):
			failure = c.outcome
		case image.Unavailable(c.unresolved):
			failure = failed("failed to update digest", c.unresolved)
		// A tag that should have been pinned could move once it is admitted.
		case c.Digest == "" && (c.entry.verifyDigest || r.pins && origin == policy.Admission):
			incomplete = append(incomplete, finding("missing digest for "+c.String()))
		case c.entry.required && (c.outcome.Decision == policy.Violation || !slices.ContainsFunc(checks, c.isDecidedBy)):
			incomplete = append(incomplete, finding("unverified image "+c.String()))
		case c.outcome.Decision == policy.Skip:
			passedOver = append(passedOver, c.String())
		}
	}
	findings := unsigned
	if findings == nil {
		findings = incomplete
	}
	switch {
	case findings != nil:
		return policy.Outcome{Decision: policy.Violation, Message: findings[0].Message, Findings: findings}
	case failure.Decision != "":
		return failure
	case len(passedOver) == len(checks):
		return skipped("image skipped, skipped images: " + strings.Join(passedOver, " "))
	case len(passedOver) > 0:
		return allowed("image verified, skipped images: " + strings.Join(passedOver, " "))
	default:
		return allowed("image verified")
	}
}

func (c *imageCheck) isDecidedBy(other *imageCheck) bool {
	return other.Reference == c.Reference && other.outcome.Decision != ""
}

// imagePinner is the mutating phase. It leaves denials to validation, which follows.
type imagePinner struct{ *imageRule }

func (p imagePinner) apply(parent *rule, s *scope.Scope) policy.Outcome {
	checks, outcome := p.examine(parent, s)
	if s.CLI() {
		outcome = p.answerEach(checks, outcome, s.Object)
		outcome.Action = cmp.Or(overridden(p.overrides, s), p.action)
		return outcome
	}
	// Without its digests the object would be denied for lacking them, so an outage has to be told here.
	enforces := cmp.Or(overridden(p.overrides, s), p.action) == policy.ActionDeny
	if checks == nil {
		if enforces && p.pins && outcome.Decision == policy.Error && outcome.Reason != policy.ExpressionError {
			return outcome
		}
		return policy.Outcome{Decision: policy.NoMatch}
	}
	outcome = policy.Outcome{Decision: policy.NoMatch}
	var messages []string
	for _, c := range checks {
		switch decision := c.outcome.Decision; {
		case decision == policy.Violation && enforces:
			return policy.Outcome{Decision: policy.NoMatch}
		case !enforces || !p.pins || c.Digest != "":
		case decision == policy.Error:
			outcome = c.outcome
		case c.unresolved != nil:
			outcome = failed("failed to update digest", c.unresolved)
		}
		if c.outcome.Message != "" && !slices.Contains(messages, c.outcome.Message) {
			messages = append(messages, c.outcome.Message)
		}
	}
	some := func(decision policy.Decision) bool {
		return slices.ContainsFunc(checks, func(c *imageCheck) bool { return c.outcome.Decision == decision })
	}
	patched := pinned(checks, s.Request.Object, func(c *imageCheck) bool {
		return c.outcome.Decision != policy.Violation
	})
	switch {
	case doc.Equal(patched, s.Request.Object):
		return outcome
	case outcome.Decision == policy.Error:
	case some(policy.Violation), some(policy.Error):
		outcome = skipped("not every image is verified")
	default:
		outcome = allowed(cmp.Or(strings.Join(messages, "; "), "mutated image digest"))
		outcome.Warn = some(policy.Skip)
	}
	outcome.Patched = patched
	return outcome
}

// answerEach is for Kyverno's CLI, which lists each image's result. Each finding has its decision as its details.
func (p imagePinner) answerEach(checks []*imageCheck, outcome policy.Outcome, object doc.Object) policy.Outcome {
	if checks == nil {
		return outcome
	}
	var findings []policy.Finding
	outcome = policy.Outcome{Decision: policy.NoMatch}
	rising := []policy.Decision{policy.NoMatch, policy.Skip, policy.Allow, policy.Error, policy.Violation}
	add := func(part policy.Outcome) {
		findings = append(findings, policy.Finding{Message: part.Message, Details: part.Decision})
		if slices.Index(rising, part.Decision) > slices.Index(rising, outcome.Decision) {
			outcome = part
		}
	}
	for _, c := range checks {
		if c.unresolved != nil && c.outcome.Decision != policy.Error {
			add(failed("failed to update digest", c.unresolved))
		}
		if c.outcome.Decision != "" {
			add(c.outcome)
		} else if c.resolved != "" {
			add(allowed("mutated image digest"))
		}
	}
	if findings != nil {
		outcome.Findings, outcome.Patched = findings, pinned(checks, object, func(*imageCheck) bool { return true })
	}
	return outcome
}

// pinned returns object with the digests of the checks that it may pin, and with the record of all.
func pinned(checks []*imageCheck, object doc.Object, may func(*imageCheck) bool) doc.Object {
	own := map[string]policy.Decision{}
	for _, c := range checks {
		named := c.Reference
		if c.resolved != "" && may(c) {
			object, named.Digest = doc.Set(object, c.Path, c.Pinned(c.resolved)), c.resolved
		}
		if c.outcome.Decision != "" && own[named.String()] != policy.Violation {
			own[named.String()] = c.outcome.Decision
		}
	}
	if len(own) == 0 {
		return object
	}
	return recorded(object, own)
}

// recorded keeps what other rules have written of the object's other images. Of an error there is no record.
func recorded(object doc.Object, decisions map[string]policy.Decision) doc.Object {
	verified := doc.Path{"metadata", "annotations", verifiedAnnotation}
	var earlier map[string]string
	_ = json.Unmarshal([]byte(doc.Get[string](object, verified...)), &earlier) // What does not parse is replaced.
	record := map[string]string{}
	present, _ := image.Containers(doc.Get[string](object, "kind"), object)
	for _, found := range present {
		record[found.String()] = earlier[found.String()]
	}
	for name, decision := range decisions {
		record[name] = map[policy.Decision]string{policy.Allow: "pass", policy.Skip: "skip", policy.Violation: "fail"}[decision]
	}
	maps.DeleteFunc(record, func(_, status string) bool { return status == "" })
	if len(record) == 0 {
		return doc.Delete(object, verified)
	}
	text, _ := json.Marshal(record) // A map of strings always encodes.
	return doc.Set(object, verified, string(text))
}
