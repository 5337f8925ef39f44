package handover

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// clusterPolicy covers the rule as written. Its variants for Pod controllers stay with the webhook.
func (p *planner) clusterPolicy(o *order) error {
	var written spec.Policy
	if err := doc.Into(o.source.Stored["spec"], &written); err != nil {
		return err
	}
	if len(written.Rules) > 1 {
		return errors.New("multiple rules are not applicable")
	}
	rule, compiled := &written.Rules[0], p.rules[o.source.Key][0]
	switch {
	case len(written.ValidationFailureActionOverrides)+len(rule.Validate.FailureActionOverrides) > 0:
		return errors.New("a binding has the same action in every namespace")
	case rule.Preconditions != nil:
		return errors.New("preconditions are not CEL; use celPreconditions")
	}
	match, err := p.selectionOf(rule, kube.Name(o.source.Stored))
	if err != nil {
		return err
	}
	logic := rule.Validate.CEL
	native := admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: match, MatchConditions: rule.CELPreconditions, ParamKind: logic.ParamKind,
		Variables: logic.Variables, Validations: logic.Expressions, AuditAnnotations: logic.AuditAnnotations,
	}
	if webhook := written.WebhookConfiguration; webhook != nil {
		native.MatchConditions = slices.Concat(native.MatchConditions, webhook.MatchConditions)
	}
	for i := range native.Validations {
		// A native message has one line.
		native.Validations[i].Message = strings.Join(strings.Fields(cmp.Or(native.Validations[i].Message, rule.Validate.Message)), " ")
	}
	actions := []admissionv1.ValidationAction{admissionv1.Audit, admissionv1.Warn}
	if compiled.Action == policy.ActionDeny {
		actions = []admissionv1.ValidationAction{admissionv1.Deny}
	}
	o.pair("cpol-", native, admissionv1.ValidatingAdmissionPolicyBindingSpec{ParamRef: logic.ParamRef, ValidationActions: actions})
	return nil
}

// selectionOf returns what a rule matches, less what it excludes and what its exceptions do.
func (p *planner) selectionOf(rule *spec.Rule, policyName string) (*admissionv1.MatchResources, error) {
	s := &selection{types: p.stored.Types}
	if err := s.match(&rule.Match); err != nil {
		return nil, fmt.Errorf("in match, %w", err)
	}
	if err := s.exclude(rule.Exclude); err != nil {
		return nil, fmt.Errorf("in exclude, %w", err)
	}
	for _, stored := range p.exceptions(feed.KyvernoGroup) {
		var exception spec.Exception
		err := doc.Into(stored.Stored["spec"], &exception)
		switch {
		case err != nil:
		case !slices.ContainsFunc(exception.Exceptions, func(entry spec.ExceptedRules) bool {
			return entry.PolicyName == policyName && glob.CompileSet(entry.RuleNames).Match(rule.Name)
		}):
		case exception.Conditions != nil:
			err = errors.New("conditions are not CEL")
		case slices.ContainsFunc(exception.Exceptions, func(entry spec.ExceptedRules) bool { return len(entry.RuleNames) > 1 }):
			err = errors.New("multiple ruleNames are not applicable")
		default:
			err = s.exclude(&exception.Match)
		}
		if err != nil {
			return nil, fmt.Errorf("in the exception %s, %w", kube.Name(stored.Stored), err)
		}
	}
	return &s.MatchResources, nil
}
