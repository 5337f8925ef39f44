package kyverno

import (
	"cmp"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// check decides the request. A pattern is matched against element, or against the object if that is nil.
type check interface {
	run(s *scope.Scope, element doc.Object) policy.Outcome
}

// validator is a rule's validate block.
type validator struct {
	check check
	// ownExceptions says that the check applies the rule's exceptions itself.
	ownExceptions bool
	// forgivesOld lets an UPDATE keep a violation that the old object has too.
	forgivesOld bool
	warns       bool
	overrides   []override
}

type override struct {
	namespaces glob.Set
	selector   *filter.Selector
	action     policy.Action
}

func (c *ruleCompiler) validation(rulePath doc.Path) action {
	written, path, shared := c.written.Validate, rulePath.Child("validate"), c.parent.spec
	checkAction(c.Build, c.Source, path.Child("failureAction"), written.FailureAction)
	c.compiled.Action = c.actionFor(cmp.Or(written.FailureAction, shared.ValidationFailureAction))
	v := &validator{
		// Kyverno fails to evaluate preconditions on the old object, so a rule that has any forgives nothing.
		forgivesOld: c.compiled.Action == policy.ActionDeny && isOn(written.AllowExistingViolations) && written.CEL == nil && c.written.Preconditions == nil,
		warns:       shared.EmitWarning,
	}
	if len(written.FailureActionOverrides) > 0 {
		v.overrides = c.overrides(path.Child("failureActionOverrides"), written.FailureActionOverrides)
	} else {
		v.overrides = c.overrides(doc.Path{"spec", "validationFailureActionOverrides"}, shared.ValidationFailureActionOverrides)
	}
	switch {
	case countChecks(&written.Check)+count(written.PodSecurity != nil, written.CEL != nil, written.Manifests != nil) != 1:
		c.Errorf(path, "exactly one of pattern, anyPattern, deny, foreach, podSecurity, cel and manifests is required")
	case written.PodSecurity != nil:
		v.check, v.ownExceptions = c.podSecurity(path.Child("podSecurity"), written.PodSecurity), true
	case written.Manifests != nil:
		v.check, v.forgivesOld = c.manifests(path.Child("manifests"), written.Manifests), false
	case written.CEL != nil:
		v.check = c.celCheck(rulePath)
	default:
		v.check = (&checkCompiler{ruleCompiler: c, wording: c.wording(path.Child("message"))}).check(path, &written.Check)
	}
	return v
}

func (c *ruleCompiler) actionFor(failureAction string) policy.Action {
	switch {
	case strings.EqualFold(failureAction, "Enforce") && isOn(c.parent.spec.Admission):
		return policy.ActionDeny
	case c.parent.spec.EmitWarning:
		return policy.ActionWarn
	default:
		return policy.ActionObserve
	}
}

func (c *ruleCompiler) overrides(path doc.Path, written []spec.ActionOverride) []override {
	overrides := make([]override, len(written))
	for i, entry := range written {
		checkAction(c.Build, c.Source, path.Index(i).Child("action"), entry.Action)
		overrides[i] = override{
			namespaces: glob.CompileSet(entry.Namespaces), action: c.actionFor(entry.Action),
			selector: filter.CompileNamespaceSelector(c.Compiler, path.Index(i).Child("namespaceSelector"), entry.NamespaceSelector),
		}
	}
	return overrides
}

// applies follows the two readings that Kyverno has of an override. Its webhook picks
// the rules to enforce by one, and a failure blocks only if the other agrees.
func (o *override) applies(s *scope.Scope) bool {
	if s.CLI() || o.action == policy.ActionDeny {
		return o.describesObject(s)
	}
	return o.describesObject(s) || o.namesNamespace(s)
}

// describesObject wants both the names and the selector. A Namespace is in no namespace here.
func (o *override) describesObject(s *scope.Scope) bool {
	namespace := kube.Namespace(s.Subject())
	if namespace == "" && !s.CLI() {
		return len(o.namespaces) == 0 && o.selector == nil
	}
	return (len(o.namespaces) == 0 || o.namespaces.Match(namespace)) && (o.selector == nil || o.selector.Matches(s.NamespaceLabels()))
}

// namesNamespace wants the names or the selector. A Namespace is in itself here, once it exists.
func (o *override) namesNamespace(s *scope.Scope) bool {
	name, labels := s.Request.Namespace, s.NamespaceLabels()
	if kube.IsNamespace(s.Kind) {
		name, labels = kube.Name(s.OldObject), kube.Labels(s.OldObject)
	}
	return name != "" && (o.namespaces.Match(name) || o.selector != nil && o.selector.Matches(labels))
}

// overridden returns the action of the first override that applies, or none.
func overridden(overrides []override, s *scope.Scope) policy.Action {
	for i := range overrides {
		if overrides[i].applies(s) {
			return overrides[i].action
		}
	}
	return ""
}

func (v *validator) apply(r *rule, s *scope.Scope) policy.Outcome {
	action := overridden(v.overrides, s)
	outcome := v.decide(r, s)
	outcome.Action = action
	outcome.Warn = v.warns && (outcome.Decision == policy.Violation || outcome.Decision == policy.Error)
	return outcome
}

func (v *validator) decide(r *rule, s *scope.Scope) policy.Outcome {
	if outcome, admitted := v.admit(r, s); !admitted {
		return outcome
	}
	outcome := v.check.run(s, nil)
	if outcome.Decision == policy.Violation && v.forgivesOld && s.Operation == policy.Update && s.OldObject != nil && v.failedBefore(r, s) {
		return skipped("skipping the rule evaluation as pre-existing violations are allowed")
	}
	return outcome
}

func (v *validator) admit(r *rule, s *scope.Scope) (policy.Outcome, bool) {
	if v.ownExceptions {
		return r.open(s)
	}
	return r.admit(s)
}

// failedBefore reports whether creating the old object would have broken the rule.
func (v *validator) failedBefore(r *rule, s *scope.Scope) bool {
	old, review := s.Earlier()
	matches, _ := r.matches(s.Context(), review)
	return matches && v.check.run(old, nil).Decision == policy.Violation
}
