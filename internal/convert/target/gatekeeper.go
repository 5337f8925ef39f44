package target

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	point "sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// writeGatekeeper writes a constraint for each policy. Those with the same code share a template.
func writeGatekeeper(in *form.Input, policies []*form.Policy) []doc.Object {
	if kube.KindOf(in.Main.Object).Group == gatekeeper.TemplateGroup {
		return withCELHalf(in, policies[0])
	}
	var templates, constraints []doc.Object
	for _, p := range policies {
		if p = plainValidation(in, p); p == nil {
			continue
		}
		match := constraintMatch(in, p)
		targets := []any{doc.Object{"target": gatekeeper.TargetName, "code": []any{celCode(in, p)}}}
		i := slices.IndexFunc(templates, func(template doc.Object) bool { return doc.Equal(doc.Get[any](template, "spec", "targets"), targets) })
		if i < 0 {
			name := p.Name
			if len(templates) == 0 && p.Rule == "" && p.Namespace == "" {
				name = kube.Name(in.Main.Object)
			}
			isTaken := func(other doc.Object) bool { return kube.Name(other) == strings.ToLower(kindName(name)) }
			for n := 2; slices.ContainsFunc(templates, isTaken); n++ {
				name = p.Name + "-" + strconv.Itoa(n)
			}
			i, templates = len(templates), append(templates, template(p, kindName(name), targets))
		}
		spec := enforcement(p)
		if spec["match"] = match; p.Parameters != nil {
			spec["parameters"] = p.Parameters.Values
		}
		kind := doc.Get[string](templates[i], "spec", "crd", "spec", "names", "kind")
		constraints = append(constraints, document(gatekeeper.ConstraintGroup+"/v1beta1", kind, metadata(p, ""), spec))
	}
	return append(templates, constraints...)
}

// kindName leaves room in the 63 characters of a kind for what a shadow and a list add to it.
func kindName(name string) string {
	kind := expr.Identifier(cut(name, 52))
	return strings.ToUpper(kind[:1]) + kind[1:]
}

func template(p *form.Policy, kind string, targets []any) doc.Object {
	crd := doc.Object{"names": doc.Object{"kind": kind}}
	if p.Parameters != nil {
		crd["validation"] = doc.Object{"openAPIV3Schema": doc.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
	}
	named := identity(p)
	named["name"] = strings.ToLower(kind)
	return document(gatekeeper.TemplateGroup+"/v1", "ConstraintTemplate", named, doc.Object{"crd": doc.Object{"spec": crd}, "targets": targets})
}

// withCELHalf returns the source's template with p as its CEL, and its constraints as they are.
func withCELHalf(in *form.Input, p *form.Policy) []doc.Object {
	// Gatekeeper runs only the CEL of a template that has both, so an empty half would switch the Rego off.
	if p = withoutUnmetNeeds(in, p); len(p.Validations) == 0 {
		return nil
	}
	path := doc.Path{"spec", "targets", "0", "code"}
	code := slices.Insert(slices.Clone(doc.Get[[]any](in.Main.Object, path...)), 0, any(celCode(in, p)))
	rewritten := func(source *policy.Source, object doc.Object) doc.Object {
		own := &form.Policy{Identity: in.Identity(source, "")}
		named := metadata(own, "")
		named["name"] = own.Name
		return doc.Set(doc.Delete(object, doc.Path{"status"}), doc.Path{"metadata"}, named)
	}
	documents := []doc.Object{rewritten(in.Main, doc.Set(in.Main.Object, path, code))}
	for _, constraint := range in.Related {
		documents = append(documents, rewritten(constraint, constraint.Object))
	}
	return documents
}

func celCode(in *form.Input, p *form.Policy) doc.Object {
	p = p.Edit(func(e *expr.Expr) *expr.Expr {
		return expr.Replace(e, expr.Params(nil), expr.Verbatim("variables.params"))
	})
	p = guarded(p, func(e *expr.Expr) bool { return e.IsIdent("namespaceObject", "variables") })
	if len(p.AuditAnnotations) > 0 {
		in.Note(form.Note{Kind: form.Loss, Name: "audit-annotations", At: p.At, KeptBy: form.KyvernoCEL, Text: "audit annotations are no longer written"})
	}
	v := &variables{reserved: []string{"params", "anyObject"}}
	source := struct {
		// Gatekeeper reads this field in the singular.
		Conditions    []admissionv1.MatchCondition `json:"matchCondition,omitempty"`
		Variables     []admissionv1.Variable       `json:"variables,omitempty"`
		Validations   []admissionv1.Validation     `json:"validations"`
		FailurePolicy policy.FailurePolicy         `json:"failurePolicy,omitempty"`
		// Left out, Gatekeeper would put a native policy beside the constraint.
		GenerateVAP bool `json:"generateVAP"`
	}{Conditions: matchConditions(p.Scope.Conditions), Validations: v.validations(p.Validations), FailurePolicy: p.FailurePolicy}
	source.Variables = v.list()
	given := []admissionv1.Variable{{Name: "params", Expression: "object"}, {Name: "anyObject", Expression: "object"}}
	checkCEL(in, p, form.Clauses{MatchConditions: source.Conditions, Variables: append(given, source.Variables...), Validations: source.Validations})
	return doc.Object{"engine": "K8sNativeValidation", "source": tree(source)}
}

// constraintMatch returns spec.match, and adds to p's conditions what that cannot say.
func constraintMatch(in *form.Input, p *form.Policy) doc.Object {
	exact := p.Scope.MatchPolicy != nil && *p.Scope.MatchPolicy == admissionv1.Exact
	rules := scope.Read(in.Types, p.Scope.ResourceRules, exact)
	p.Scope.Conditions = slices.Concat([]form.Named{
		{Name: "requests", Value: rules.Residue()},
		{Name: "exclusions", Value: expr.Not(scope.Read(in.Types, p.Scope.ExcludeResourceRules, exact).Matches())},
	}, p.Scope.Conditions)
	if p.Scope.Sees(admissionv1.Delete) || p.Scope.Sees(admissionv1.Connect) {
		in.Note(form.Note{
			Kind: form.Loss, Name: form.UnregisteredRequests, At: p.At,
			Text: "Gatekeeper sees DELETE and CONNECT only if its chart sets enableDeleteOperations and enableConnectOperations",
		})
	}
	if unseen := unregistered(p.Scope.ResourceRules); len(unseen) > 0 {
		in.Note(form.Note{
			Kind: form.Loss, Name: form.UnregisteredRequests, At: p.At,
			Text: "Gatekeeper sees " + strings.Join(unseen, ", ") + " only if the rules of its webhook are widened",
		})
	}
	if !exact {
		noteOtherVersions(in, p)
	}
	var kinds []point.Kinds
	for _, kind := range rules.Kinds() {
		if len(kinds) == 0 || kinds[len(kinds)-1].APIGroups[0] != kind.Group {
			kinds = append(kinds, point.Kinds{APIGroups: []string{kind.Group}})
		}
		kinds[len(kinds)-1].Kinds = append(kinds[len(kinds)-1].Kinds, cmp.Or(kind.Kind, "*"))
	}
	return tree(struct {
		Kinds             []point.Kinds         `json:"kinds"`
		LabelSelector     *metav1.LabelSelector `json:"labelSelector,omitempty"`
		NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	}{kinds, scope.Both(p.Scope.ObjectSelector, nil), scope.Both(p.Scope.NamespaceSelector, nil)})
}

// noteOtherVersions notes the resources whose requests kube-apiserver converted for the source, and does not for Gatekeeper.
func noteOtherVersions(in *form.Input, p *form.Policy) {
	for _, rule := range p.Scope.ResourceRules {
		for known := range in.Types.All() {
			if slices.Contains(rule.APIGroups, known.Group) && slices.Contains(rule.Resources, known.Resource) && !slices.Contains(rule.APIVersions, "*") &&
				slices.ContainsFunc(known.Versions, func(version string) bool { return !slices.Contains(rule.APIVersions, version) }) {
				in.Note(form.Note{
					Kind: form.Loss, Name: "api-versions", At: p.At,
					Text: "a " + known.Kind + " of another version is no longer converted to " + strings.Join(rule.APIVersions, " or ") + " before it is checked",
				})
			}
		}
	}
}

// unregistered lists the subresources that Gatekeeper's chart keeps from its webhook.
func unregistered(rules []admissionv1.NamedRuleWithOperations) []string {
	var unseen []string
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			if strings.Contains(resource, "/") && !scope.GatekeeperSees(resource) && !slices.Contains(unseen, resource) {
				unseen = append(unseen, resource)
			}
		}
	}
	return unseen
}

func enforcement(p *form.Policy) doc.Object {
	action := "dryrun"
	switch {
	case p.NoAdmission:
	case slices.Contains(p.Actions, admissionv1.Deny):
		action = "deny"
	case slices.Contains(p.Actions, admissionv1.Warn):
		action = "warn"
	}
	return doc.Object{"enforcementAction": action}
}
