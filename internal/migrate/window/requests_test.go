package window

import (
	"fmt"
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

const (
	constraint = `
{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: small}, spec: {crd: {spec: {names: {kind: Small}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: "package small\nviolation[{\"msg\": \"too-big: no\"}] { input.review.object.size > 1 }"}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Small, metadata: {name: small}, spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}}}`
	match = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]},
  validations: [{expression: "object.size <= 1", message: "too-big: no"}]`
	native = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: small}, spec: {` + match + `}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: small}, spec: {policyName: small, validationActions: [Deny]}}`
	kyverno = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: small}, spec: {` + match + `}}`
)

func rulesOf(t *testing.T, text string) []*policy.Rule {
	set, err := load.Standard(load.Options{}).Load(corpustest.Parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return set.Rules
}

func TestRequests(t *testing.T) {
	said := func(executor policy.Executor, decision policy.Decision, action policy.Action, reason policy.Reason) evidence.Record {
		record := report.Record{PolicyID: "small", Executor: executor, Decision: decision, Action: action, Reason: reason, Blocks: action == policy.ActionDeny}
		if executor == policy.VAP {
			record.Rule = "small"
		}
		return evidence.Record{Record: record}
	}
	denial := said(policy.GatekeeperRego, policy.Violation, policy.ActionDeny, "too-big")
	outage := evidence.Record{Webhook: "validation.gatekeeper.sh", Record: report.Record{Decision: policy.Error, Reason: policy.EvaluatorUnavailable}}
	denied := func(results ...evidence.Record) evidence.Request {
		return evidence.Request{Denied: true, Results: results}
	}
	admitted := evidence.Request{Admitted: true}
	for name, c := range map[string]struct {
		new     string
		request evidence.Request
		// size is that of the object, if the log has it.
		size any
		want string
	}{
		"both are silent":                   {native, admitted, nil, "agree"},
		"both object":                       {native, denied(denial, said(policy.VAP, policy.Violation, policy.ActionObserve, "too-big")), nil, "agree"},
		"for other reasons":                 {native, denied(denial, said(policy.VAP, policy.Violation, policy.ActionObserve, "too-red")), nil, "differ reason"},
		"the shadow is silent":              {native, denied(denial), int64(2), "differ decision weaker"},
		"the shadow fails without a trace":  {native, admitted, "big", "differ decision stricter replayed"},
		"a webhook's silence says nothing":  {kyverno, admitted, nil, "empty uncompared"},
		"unless there is a body":            {kyverno, denied(denial), int64(2), "agree replayed"},
		"one language, one id":              {constraint, denied(denial, said(policy.GatekeeperRego, policy.Allow, policy.ActionObserve, "")), nil, "differ decision weaker"},
		"an outage":                         {native, evidence.Request{Admitted: true, Results: []evidence.Record{outage}}, int64(1), "empty uncompared"},
		"another policy refuses it earlier": {native, denied(), nil, "empty uncompared"},
		"not authorized":                    {native, evidence.Request{}, int64(1), "empty"},
		"a status":                          {native, evidence.Request{Admitted: true, Subresource: "status"}, nil, "empty"},
		"a probe":                           {native, evidence.Request{Admitted: true, Probe: true}, nil, "empty"},
		"before the window":                 {native, evidence.Request{Admitted: true, Time: time.Time{}.Add(-time.Second)}, nil, "empty"},
	} {
		comparison, err := newComparison(t.Context(), &inspect.API{}, Pair{ID: "small", Old: rulesOf(t, constraint), New: rulesOf(t, c.new)})
		if err != nil {
			t.Fatal(err)
		}
		request := &c.request
		request.AuditID, request.Operation, request.About = "1", policy.Create, report.Resource{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web"}
		request.Resource.Resource = "pods"
		write := replay.Outline(request)
		write.Object = doc.Set(write.Object, doc.Path{"size"}, c.size)
		comparison.addRequest(t.Context(), request, write, c.size != nil)

		s := &comparison.Summary
		s.conclude()
		got := string(s.Verdict)
		for _, d := range s.Differences {
			got = fmt.Sprint(got, " ", d.Difference, map[bool]string{true: " "}[d.Direction != ""], d.Direction)
		}
		got += map[int]string{1: " replayed"}[s.Requests.Replayed] + map[int]string{1: " uncompared"}[s.Requests.NotCompared]
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
