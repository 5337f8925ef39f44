package gatekeeper

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const maxNameLength = 63

type constraintSpec struct {
	Match                    target.Match   `json:"match"`
	Parameters               any            `json:"parameters"`
	EnforcementAction        *string        `json:"enforcementAction"`
	ScopedEnforcementActions []scopedAction `json:"scopedEnforcementActions"`
}

type constraint struct {
	template   *template
	exemptions *target.Exemptions
	matcher    *target.Matcher
	// stored is the constraint with its defaults.
	stored      doc.Object
	enforcement [target.Points]enforcement
	judge       judge
}

func (t *template) compileConstraint(build *policy.Build, source *policy.Source, exemptions *target.Exemptions) []*policy.Rule {
	if name := kube.Name(source.Object); len(name) > maxNameLength || name != "" && validation.IsDNS1123Subdomain(name) != nil {
		build.Errorf(source, doc.Path{"metadata", "name"}, "%q is not a DNS name of at most %d lower-case characters", name, maxNameLength)
	}
	var spec constraintSpec
	// gator too refuses a constraint's unknown fields.
	if !decode(build, source, doc.Path{"spec"}, &spec, false) {
		return nil
	}
	c := &constraint{
		template: t, exemptions: exemptions,
		matcher:     spec.Match.Compile(build, source),
		stored:      t.schema.Apply(build, source),
		enforcement: compileEnforcement(build, source, spec),
	}
	if build.Failed() {
		return nil
	}
	if spec.EnforcementAction == nil && c.stored["spec"] != nil {
		c.stored = doc.Set(c.stored, doc.Path{"spec", "enforcementAction"}, denyAction)
	}
	c.judge = t.bind(c.stored)
	identity := policy.NewPolicy(source, t.source)
	identity.Scans = c.enforcement[target.Audit].applies()
	// The scope names no operations, because the template's count only at the webhook.
	return []*policy.Rule{{
		Policy: identity, Executor: t.executor, Stage: policy.Validate, SeesImplied: true,
		Action: c.enforcement[target.Webhook].action, FailurePolicy: t.failurePolicy,
		Location: t.location, Scope: c.matcher.Scope(), Reads: t.reads, Evaluator: c,
	}}
}

// Evaluate implements [policy.Evaluator].
func (c *constraint) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	subject := target.Of(request)
	enforcement := &c.enforcement[subject.Point]
	if !enforcement.applies() || c.exemptions.FromValidation(subject) || c.template.leavesOut(subject.Point, request.Operation) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	outcome := c.decide(ctx, request, subject)
	outcome.Action = enforcement.action
	outcome.Warn = enforcement.alsoWarns && outcome.Decision == policy.Violation
	return outcome
}

func (c *constraint) decide(ctx context.Context, request *policy.Request, subject *target.Subject) policy.Outcome {
	object := request.Subject()
	if request.Operation == policy.Delete && !request.Implied {
		object = request.OldObject
	}
	if object == nil {
		return undecidable(errNoObject)
	}
	matched, err := c.matcher.Matches(subject, object)
	if !matched && err == nil && request.OldObject != nil {
		matched, err = c.matcher.Matches(subject, request.OldObject)
	}
	switch {
	case err != nil && subject.Point == target.Gator:
		return undecidable(gatorMatchError{kube.Name(object)})
	case err != nil:
		return undecidable(err)
	case !matched:
		return policy.Outcome{Decision: policy.NoMatch}
	case c.template.namespaceReader != "" && subject.NamespaceMissing() && subject.Point != target.Gator:
		// In a cluster the Namespace is always there, so an answer without it would be made up.
		return undecidable(subject.MissingNamespaceError(c.template.namespaceReader))
	default:
		return c.judge(ctx, request)
	}
}

// undecidable is an error that arose before the template's code ran, and that its failure policy does not cover.
func undecidable(err error) policy.Outcome {
	outcome := policy.Failed(err)
	outcome.FailurePolicy = policy.Fail
	return outcome
}
