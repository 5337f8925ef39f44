package kyverno

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/dialect/kyverno/attest"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// imageCheck is one image under one entry.
type imageCheck struct {
	image.Found
	entry  *imageEntry
	plan   *imagePlan
	lookup image.Lookup
	// outcome has no decision if the entry names no attestor.
	outcome policy.Outcome
	// offline says that the outcome is an error because no registry may be contacted.
	offline bool
	// resolved is the digest to pin, and unresolved why there is none.
	resolved   string
	unresolved error
}

// examine checks each image under each entry that covers it. If there is nothing to go on with, it returns the rule's outcome.
func (r *imageRule) examine(parent *rule, s *scope.Scope) ([]*imageCheck, policy.Outcome) {
	images, err := r.images(s)
	if err != nil {
		// Else one name that does not parse would excuse the images beside it.
		return nil, failedClosed("failed to extract images", err)
	}
	if len(images) == 0 || r.leaving(s, images) {
		return nil, policy.Outcome{Decision: policy.NoMatch}
	}
	if outcome, admitted := parent.admit(s); !admitted {
		if s = r.beforePins(parent, s, images, outcome); s == nil {
			return nil, outcome
		}
	}
	var checks []*imageCheck
	var ahead []func(context.Context)
	for _, entry := range r.entries {
		covered := slices.DeleteFunc(slices.Clone(images), func(found image.Found) bool { return !entry.covers(s, found) })
		if len(covered) == 0 {
			continue
		}
		plan, err := entry.plan(s)
		var unplanned policy.Outcome
		if scope.Fatal(err) {
			plan, unplanned = &imagePlan{Plan: &attest.Plan{}}, failed("failed to substitute variables", err)
		} else if err != nil {
			// Whoever sends the object can make a variable fail.
			return nil, failedClosed("failed to substitute variables", err)
		}
		for _, found := range covered {
			c := &imageCheck{Found: found, entry: entry, plan: plan, lookup: lookupOf(s, found, plan.Access), outcome: unplanned}
			checks, ahead = append(checks, c), append(ahead, c.lookups(r.pins)...)
		}
	}
	defer image.Ahead(s.Context(), ahead)()
	for _, c := range checks {
		if c.plan.verifies() {
			c.outcome = c.verify(parent, s)
		}
		if r.pins && c.Digest == "" {
			c.resolved, c.unresolved = c.lookup.Digest(s.Context())
		}
	}
	return checks, policy.Outcome{}
}

// beforePins returns a scope in which the images have only their tags, if the preconditions failed
// in s and hold there. Else another rule's pin would take an image out of this rule.
func (r *imageRule) beforePins(parent *rule, s *scope.Scope, images []image.Found, outcome policy.Outcome) *scope.Scope {
	if s.CLI() || outcome.Decision != policy.Skip || outcome.Reason == policy.Excepted {
		return nil
	}
	bare := s.Object
	for _, found := range images {
		if named, _, _ := strings.Cut(found.Written, "@"); found.Tag != "" && found.Digest != "" {
			bare = doc.Set(bare, found.Path, named)
		}
	}
	if doc.Equal(bare, s.Object) {
		return nil
	}
	s = scope.Begin(s.Context(), s.Request.WithObject(bare), parent.policy.Name, parent.name)
	if _, err := r.images(s); err != nil {
		return nil
	}
	if _, admitted := parent.admit(s); !admitted {
		return nil
	}
	return s
}

// failedClosed is an error that no failure policy forgives.
func failedClosed(doing string, err error) policy.Outcome {
	outcome := failed(doing, err)
	outcome.FailurePolicy = policy.Fail
	return outcome
}

// leaving reports whether an object that is being deleted keeps its images. Its
// finalizers must come off whatever has become of those.
func (r *imageRule) leaving(s *scope.Scope, images []image.Found) bool {
	return doc.Get[string](s.OldObject, "metadata", "deletionTimestamp") != "" &&
		!slices.ContainsFunc(images, func(found image.Found) bool { return doc.Get[string](s.OldObject, found.Path...) != found.Written })
}

func lookupOf(s *scope.Scope, found image.Found, access policy.Access) image.Lookup {
	access.PullSecrets = slices.Clip(access.PullSecrets)
	for _, name := range found.PullSecrets {
		if s.Request.Namespace != "" {
			access.PullSecrets = append(access.PullSecrets, types.NamespacedName{Namespace: s.Request.Namespace, Name: name})
		}
	}
	return image.Lookup{Session: image.For(s.Request), Reference: found.String(), Access: access}
}

// lookups returns all that verify may ask. It will get their errors itself.
func (c *imageCheck) lookups(pins bool) (all []func(context.Context)) {
	if c.plan.skipped.Match(c.String()) || !c.plan.verifies() {
		if pins && c.Digest == "" {
			all = append(all, func(ctx context.Context) { _, _ = c.lookup.Digest(ctx) })
		}
		return all
	}
	for _, attestor := range attest.Attestors(c.plan.Signatures...) {
		all = append(all, func(ctx context.Context) { _ = c.lookup.Verify(ctx, attestor) })
	}
	for _, attestation := range c.plan.Attestations {
		for _, attestor := range attest.Attestors(attestation.Sets...) {
			all = append(all, func(ctx context.Context) { _, _ = c.lookup.Statements(ctx, attestor, attestation.Type) })
		}
	}
	return all
}

// isSkipped takes a tag beside a digest for what it says only if the registry agrees.
func (c *imageCheck) isSkipped(ctx context.Context) (bool, error) {
	if skipped := c.plan.skipped.Match(c.String()); skipped || c.Tag == "" || !c.plan.skipped.Match(c.Tagged()) {
		return skipped, nil
	}
	byTag := c.lookup
	byTag.Reference = c.Tagged()
	digest, err := byTag.Digest(ctx)
	if image.Unavailable(err) {
		return false, err
	}
	return digest == c.Digest, nil
}

func (c *imageCheck) verify(parent *rule, s *scope.Scope) policy.Outcome {
	rejected := func(err error) policy.Outcome {
		if c.offline = errors.Is(err, image.ErrNoRegistry); image.Unavailable(err) {
			return failed("failed to verify image "+c.String(), err)
		}
		return violated(fmt.Sprintf("failed to verify image %s: %v", c, err))
	}
	if isSkipped, err := c.isSkipped(s.Context()); err != nil {
		return rejected(err)
	} else if isSkipped {
		return skipped(fmt.Sprintf("skipping image reference image %s, policy %s ruleName %s", c, parent.policy.Name, parent.name))
	}
	for _, set := range c.plan.Signatures {
		if _, err := set.Meet(func(entry attest.Entry) error { return at(entry.Path, c.lookup.Verify(s.Context(), entry.Attestor)) }); err != nil {
			return rejected(err)
		}
	}
	if len(c.plan.Attestations) == 0 && !c.entry.denies {
		return allowed("verified image signatures for " + c.String())
	}
	defer s.Reset(s.Mark())
	variable := c.Variable()
	variable["tag"], variable["digest"] = c.Tag, c.Digest
	s.Bind("image", variable)
	for i, attestation := range c.plan.Attestations {
		for _, set := range attestation.Sets {
			met, err := set.Meet(func(entry attest.Entry) error { return c.attested(s, i, entry) })
			if image.Unavailable(err) {
				return rejected(err)
			} else if err != nil {
				return violated(fmt.Sprintf("image attestations verification failed, verifiedCount: %d, requiredCount: %d, error: %v", met, set.Required, err))
			}
		}
	}
	if !c.entry.denies {
		return allowed("verified image attestations for " + c.attestedAs(s.Context()))
	}
	switch denied, detail, err := c.entry.deny.Evaluate(s); {
	case scope.Fatal(err):
		return failed("failed to check deny conditions", err)
	case err != nil:
		return violated("validation in verifyImages failed: failed to check deny conditions: " + err.Error())
	case denied:
		return violated("validation in verifyImages failed: " + c.entry.denial.denial(s, detail))
	default:
		return allowed("verifyImages validation is passed in " + parent.name + " rule")
	}
}

// attestedAs names the image as Kyverno does: by digest, once a signature has told it that.
func (c *imageCheck) attestedAs(ctx context.Context) string {
	named := c.Reference
	if len(c.plan.Signatures) > 0 || attest.Attestors(c.plan.Attestations[0].Sets...)[0].Format >= policy.SigstoreBundles {
		named.Digest, _ = c.lookup.Digest(ctx) // It has been resolved.
	}
	return named.String()
}

// attested checks that entry signed the attestation, and that all its statements of the type meet the conditions.
func (c *imageCheck) attested(s *scope.Scope, index int, entry attest.Entry) error {
	attestation := c.plan.Attestations[index]
	statements, err := c.lookup.Statements(s.Context(), entry.Attestor, attestation.Type)
	if err != nil {
		return err
	}
	if len(statements) == 0 {
		return at(entry.Path, fmt.Errorf("attestions not found for predicate type %s", attestation.Type)) // The misspelling is Kyverno's.
	}
	for _, statement := range statements {
		if err := c.meetsConditions(s, index, statement); err != nil {
			return at(entry.Path, err)
		}
	}
	if attestation.Name != "" {
		s.Bind(attestation.Name, statements[0]["predicate"])
	}
	return nil
}

func (c *imageCheck) meetsConditions(s *scope.Scope, index int, statement doc.Object) error {
	predicate, isObject := statement["predicate"].(doc.Object)
	if !isObject && len(c.entry.conditions[index]) > 0 {
		return errors.New("failed to check attestations: failed to extract predicate from statement")
	}
	defer s.Reset(s.Mark())
	if name := c.plan.Attestations[index].Name; name != "" {
		s.Bind(name, predicate)
	}
	for key, value := range predicate {
		s.Bind(key, value)
	}
	for _, block := range c.entry.conditions[index] {
		switch holds, message, err := block.Evaluate(s); {
		case scope.Fatal(err) && !image.Unavailable(err):
			return fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
		case err != nil:
			return fmt.Errorf("failed to check attestations: %w", err)
		case !holds:
			return fmt.Errorf("attestation checks failed for %s and predicate %s: %s", c.attestedAs(s.Context()), c.plan.Attestations[index].Type, message)
		}
	}
	return nil
}

// at puts before an error the attestor that it is about.
func at(path doc.Path, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(".%s: %w", path, err)
}
