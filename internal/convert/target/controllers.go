package target

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
)

type controller struct{ group, resource, kind string }

func controllers() []controller {
	return []controller{
		{"", "replicationcontrollers", "ReplicationController"},
		{"apps", "daemonsets", "DaemonSet"}, {"apps", "deployments", "Deployment"},
		{"apps", "replicasets", "ReplicaSet"}, {"apps", "statefulsets", "StatefulSet"},
		{"batch", "cronjobs", "CronJob"}, {"batch", "jobs", "Job"},
	}
}

// withControllers spells out what autogen implied: rules for the controllers, and
// variables that find the Pod's spec and metadata in each of them.
func withControllers(p *form.Policy) *form.Policy {
	own := p.Scope.ResourceRules
	podRule := slices.IndexFunc(own, func(rule admissionv1.NamedRuleWithOperations) bool { return slices.Contains(rule.Resources, "pods") })
	if len(p.Scope.Controllers) == 0 || podRule < 0 {
		return p
	}
	rules := slices.Clone(own)
	var templated []string
	for _, c := range controllers() {
		if !slices.Contains(p.Scope.Controllers, c.resource) {
			continue
		}
		if c.kind != "CronJob" {
			templated = append(templated, c.kind)
		}
		if len(rules) == len(own) || rules[len(rules)-1].APIGroups[0] != c.group {
			rules = append(rules, form.ResourceRule(own[podRule].Operations, []string{c.group}, []string{"v1"}))
		}
		rules[len(rules)-1].Resources = append(rules[len(rules)-1].Resources, c.resource)
	}
	onlyPods := !slices.ContainsFunc(own, func(rule admissionv1.NamedRuleWithOperations) bool {
		return slices.ContainsFunc(rule.Resources, func(resource string) bool { return resource != "pods" && resource != "pods/ephemeralcontainers" })
	})
	podPart := func(root *expr.Expr, part string) *expr.Expr {
		at := func(path ...string) *expr.Expr {
			if len(path) > 0 && part == "metadata" {
				return root.Field(path...).Value().Field(part).Or(expr.Map())
			}
			return root.Field(path...).Field(part).Value()
		}
		kind := root.Field("kind").Value()
		isCronJob := expr.And(expr.Lit(slices.Contains(p.Scope.Controllers, "cronjobs")), expr.Eq(kind, expr.Lit("CronJob")))
		inJob, inTemplate := at("spec", "jobTemplate", "spec", "template"), at("spec", "template")
		if onlyPods {
			return expr.If(expr.Eq(kind, expr.Lit("Pod")), at(), expr.If(isCronJob, inJob, inTemplate))
		}
		return expr.If(isCronJob, inJob, expr.If(expr.In(kind, expr.Lit(templated)), inTemplate, at()))
	}
	moved := p.Rewrite(func(e *expr.Expr) *expr.Expr {
		switch {
		case e.IsSelect("namespace") && isPodPart(e.Args[0]) && e.Args[0].Name == "metadata":
			return e
		case !isPodPart(e):
			return nil
		}
		root := e.Args[0].Name
		name := map[string]string{"object": "pod ", "oldObject": "oldPod "}[root] + e.Name
		return expr.Named(name, podPart(expr.Ident(root), e.Name)).As(e.Schemas()...)
	})
	moved.Scope.ResourceRules, moved.Scope.Controllers = rules, nil
	return moved
}

func isPodPart(e *expr.Expr) bool {
	return e.IsSelect("spec", "metadata") && e.Args[0].IsIdent("object", "oldObject")
}
