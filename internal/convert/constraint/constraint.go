// Package constraint reads a Gatekeeper template with its constraints.
package constraint

import (
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/rego"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/parameters"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type constraintSpec struct {
	Match             target.Match `json:"match"`
	EnforcementAction string       `json:"enforcementAction"`
	ScopedActions     []struct {
		Action string `json:"action"`
		Points []struct {
			Name string `json:"name"`
		} `json:"enforcementPoints"`
	} `json:"scopedEnforcementActions"`
}

func schemaPath() doc.Path { return doc.Path{"spec", "crd", "spec", "validation", "openAPIV3Schema"} }

// Read is a [form.FrontEnd] for a template and, first among the related documents, one constraint.
func Read(in *form.Input) []*form.Policy {
	if len(in.Related) == 0 || kube.KindOf(in.Related[0].Object).Group != gatekeeper.ConstraintGroup {
		in.Refuse("unbound", in.Main.Location, "the template has no constraint, so it checks nothing; convert it together with its constraints")
		return nil
	}
	source := in.Related[0]
	var spec constraintSpec
	if !in.Decode(AsEnforced(in.Main, source), &spec, "spec") {
		return nil
	}
	p := &form.Policy{Identity: in.Identity(source, ""), Scope: scopeOf(in, source, spec.Match), Parameters: parametersOf(in.Main, source)}
	for _, key := range []string{"description", "metadata.gatekeeper.sh/title"} {
		if text := kube.Annotations(in.Main.Object).Get(key); text != "" && p.Annotations[key] == "" {
			p.Annotations[key] = text
		}
	}
	p.Actions, p.Scans = spec.actionsAt(target.Webhook), len(spec.actionsAt(target.Audit)) > 0
	if len(p.Actions) == 0 {
		p.Actions, p.NoAdmission = []admissionv1.ValidationAction{admissionv1.Audit}, true
	}

	subject := expr.Ident("object")
	if p.Scope.Sees(admissionv1.Delete) {
		subject = expr.Named("anyObject", expr.If(expr.Eq(expr.Request().Field("operation"), expr.Lit("DELETE")), expr.Ident("oldObject"), subject))
	}
	if path := codePath(in.Main, celEngine); path != nil && (in.Engine != gatekeeper.Rego || !hasRego(in.Main)) {
		p = withCEL(in, p, path, subject)
	} else {
		rego.Translate(in, p)
		p = about(p, subject)
	}
	if spec.Match.Name != "" {
		name := subject.AsObject().Field("metadata", "name").Or(expr.Lit(""))
		p.Scope.Conditions = slices.Insert(p.Scope.Conditions, 0, form.Named{Name: "name", Value: matchesAny(name, spec.Match.Name)})
	}
	return []*form.Policy{p}
}

// AsEnforced returns a constraint that does at the webhook what it has the native policy do which Gatekeeper generates.
// Any other document is returned as it is.
func AsEnforced(template, constraint *policy.Source) *policy.Source {
	code := codePath(template, celEngine)
	if !gatekeeper.IsConstraint(constraint) || code == nil || doc.Get[any](template.Object, code.Child("generateVAP")...) == false {
		return constraint
	}
	enforced, scoped := *constraint, doc.Path{"spec", "scopedEnforcementActions"}
	for i, action := range doc.Get[[]any](constraint.Object, scoped...) {
		for j, point := range doc.Get[[]any](action, "enforcementPoints") {
			if doc.Get[string](point, "name") == "vap.k8s.io" {
				enforced.Object = doc.Set(enforced.Object, scoped.Index(i).Child("enforcementPoints").Index(j).Child("name"), target.Webhook.Name())
			}
		}
	}
	return &enforced
}

// ReadHalf is a [form.FrontEnd] that returns, for a template in Rego, the body of its CEL half.
func ReadHalf(in *form.Input) []*form.Policy {
	p := &form.Policy{Identity: in.Identity(in.Main, ""), Parameters: &form.Parameters{Schema: doc.Get[doc.Object](in.Main.Object, schemaPath()...)}}
	rego.Translate(in, p)
	given := expr.Verbatim("variables.params")
	values := expr.Named("parameters", expr.If(expr.Eq(given, expr.Lit(nil)), expr.Dyn(expr.Map()), given))
	return []*form.Policy{about(p, expr.Verbatim("variables.anyObject")).Rewrite(func(e *expr.Expr) *expr.Expr {
		if e.Op == expr.OpParams {
			return values.As(e.Schemas()...)
		}
		return nil
	})}
}

// about puts subject in place of the object, which for Rego is the old one on DELETE.
func about(p *form.Policy, subject *expr.Expr) *form.Policy {
	return p.Rewrite(func(e *expr.Expr) *expr.Expr {
		if e.IsIdent("object") {
			return subject.As(e.Schemas()...)
		}
		return nil
	})
}

func (s constraintSpec) actionsAt(point target.Point) []admissionv1.ValidationAction {
	names := []string{s.EnforcementAction}
	if s.EnforcementAction == "scoped" {
		names = nil
		for _, scoped := range s.ScopedActions {
			for _, listed := range scoped.Points {
				if listed.Name == "*" || listed.Name == point.Name() {
					names = append(names, scoped.Action)
				}
			}
		}
	}
	actions := map[admissionv1.ValidationAction]bool{}
	for _, name := range names {
		switch name {
		case "", "deny":
			actions[admissionv1.Deny] = true
		case "warn":
			actions[admissionv1.Warn] = true
		default:
			actions[admissionv1.Audit] = true
		}
	}
	return slices.Sorted(maps.Keys(actions))
}

// parametersOf returns a constraint's parameters as a cluster would store them.
func parametersOf(template, constraint *policy.Source) *form.Parameters {
	legacy := kube.KindOf(template.Object).Version != "v1"
	if set, ok := doc.Get[any](template.Object, "spec", "crd", "spec", "validation", "legacySchema").(bool); ok {
		legacy = set
	}
	// Both are known to load.
	var build policy.Build
	stored := parameters.Compile(&build, template, schemaPath(), legacy).Apply(&build, constraint)
	return &form.Parameters{Values: doc.Get[doc.Object](stored, "spec", "parameters"), Schema: doc.Get[doc.Object](template.Object, schemaPath()...)}
}
