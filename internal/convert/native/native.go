// Package native reads a ValidatingAdmissionPolicy with its bindings and parameters.
package native

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type policySpec struct {
	form.Clauses
	ParamKind        *admissionv1.ParamKind     `json:"paramKind"`
	MatchConstraints admissionv1.MatchResources `json:"matchConstraints"`
	FailurePolicy    policy.FailurePolicy       `json:"failurePolicy"`
}

// Read is a [form.FrontEnd]. It returns a policy for each binding and each of its parameter objects.
func Read(in *form.Input) []*form.Policy {
	var spec policySpec
	if !in.Decode(in.Main, &spec, "spec") {
		return nil
	}
	if len(in.Related) == 0 {
		in.Refuse("unbound", in.Main.Location, "the policy has no binding, so it checks nothing; convert it together with its bindings")
	}
	refuseWebhookConfigurations(in, spec.MatchConstraints)
	var policies []*form.Policy
	for _, source := range in.Related {
		var binding admissionv1.ValidatingAdmissionPolicyBindingSpec
		if !in.Decode(source, &binding, "spec") {
			continue
		}
		p := &form.Policy{
			Identity: in.Identity(in.Main, ""), Scope: scopeOf(in, spec.MatchConstraints, binding.MatchResources),
			Actions: binding.ValidationActions, FailurePolicy: spec.FailurePolicy, Scans: true,
		}
		if len(in.Related) > 1 {
			p.Name = kube.Name(source.Object)
		}
		p.AddClauses(spec.Clauses, doc.Path{"spec"}, func(text string, path doc.Path) *expr.Expr {
			e := expr.Verbatim(text)
			if e.Contains(func(e *expr.Expr) bool { return e.IsIdent("authorizer") }) {
				return expr.Needing(expr.Need{Name: "authorizer", Construct: "authorizer", At: in.Main.At(path)}, e)
			}
			return e
		})
		if in.Target == form.KyvernoCEL {
			in.NoteEngineGaps(p)
		}
		policies = append(policies, withParameters(in, p, spec.ParamKind, binding.ParamRef, source)...)
	}
	return policies
}

// refuseWebhookConfigurations refuses a policy that guards what kube-apiserver shows to no webhook.
func refuseWebhookConfigurations(in *form.Input, match admissionv1.MatchResources) {
	for i, rule := range match.ResourceRules {
		if slices.ContainsFunc(rule.Resources, func(resource string) bool {
			return strings.HasSuffix(resource, "webhookconfigurations") || resource == "*" && slices.Contains(rule.APIGroups, admissionv1.GroupName)
		}) {
			in.Note(form.Note{
				Kind: form.Refusal, Name: "webhook-configurations", At: in.Main.At(doc.Path{"spec", "matchConstraints", "resourceRules"}.Index(i)), KeptBy: form.VAP,
				Text: "kube-apiserver sends no request about a webhook configuration to a webhook",
			})
		}
	}
}

// scopeOf returns what both the policy and its binding match.
func scopeOf(in *form.Input, own admissionv1.MatchResources, bound *admissionv1.MatchResources) form.Scope {
	if bound == nil {
		bound = &admissionv1.MatchResources{}
	}
	both := form.Scope{MatchResources: own}
	both.NamespaceSelector = scope.Both(own.NamespaceSelector, bound.NamespaceSelector)
	both.ObjectSelector = scope.Both(own.ObjectSelector, bound.ObjectSelector)
	both.ExcludeResourceRules = slices.Concat(own.ExcludeResourceRules, bound.ExcludeResourceRules)
	if len(bound.ResourceRules) > 0 {
		exact := bound.MatchPolicy != nil && *bound.MatchPolicy == admissionv1.Exact
		both.Conditions = []form.Named{{Name: "bound-resources", Value: scope.Read(in.Types, bound.ResourceRules, exact).Matches()}}
	}
	return both
}
