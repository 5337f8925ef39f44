package constraint

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// scopeOf returns what a constraint sees under the webhook that Gatekeeper's chart registers.
func scopeOf(in *form.Input, constraint *policy.Source, match target.Match) form.Scope {
	var s form.Scope
	s.ObjectSelector, s.NamespaceSelector = scope.Both(match.LabelSelector, nil), scope.Both(match.NamespaceSelector, nil)
	entries := match.Kinds
	if len(entries) == 0 {
		entries = []target.Kinds{{}}
	}
	rules := ruleSet{types: in.Types, operations: operationsOf(in.Main, constraint), namespaced: true}
	if match.Scope == string(admissionv1.ClusterScope) || match.Scope == string(admissionv1.NamespacedScope) {
		rules.scope = new(admissionv1.ScopeType(match.Scope))
	}
	var kindTests []*expr.Expr
	for _, entry := range entries {
		groups, kinds := orAll(entry.APIGroups), orAll(entry.Kinds)
		rules.add(groups, kinds)
		kind := expr.Request().Field("kind")
		kindTests = append(kindTests, expr.And(matchesAny(kind.Field("group"), groups...), matchesAny(kind.Field("kind"), kinds...)))
	}
	if s.ResourceRules = rules.rules; rules.tooWide {
		s.Conditions = append(s.Conditions, form.Named{Name: "kinds", Value: expr.Or(kindTests...)})
	}

	// Objects that are in no namespace are never filtered by it.
	namespace := expr.Request().Field("namespace").Or(expr.Lit(""))
	elsewhere := expr.And(expr.Lit(!rules.namespaced), expr.Eq(namespace, expr.Lit("")))
	if len(match.Namespaces) > 0 {
		s.Conditions = append(s.Conditions, form.Named{Name: "namespaces", Value: expr.Or(elsewhere, matchesAny(namespace, match.Namespaces...))})
	}
	if excluded := slices.Concat(match.ExcludedNamespaces, excludedByConfig(in)); len(excluded) > 0 {
		outside := expr.Not(matchesAny(namespace, excluded...))
		if slices.Contains(excluded, "*") {
			outside = elsewhere
		}
		s.Conditions = append(s.Conditions, form.Named{Name: "excluded-namespaces", Value: outside})
	}
	noteWhatIsNotSeen(in, constraint, s)
	refuseExpansion(in, constraint, match, entries)
	return s
}

// operationsOf has DELETE and CONNECT only for a template that was written with them in mind.
func operationsOf(template, constraint *policy.Source) []admissionv1.OperationType {
	var listed []admissionv1.OperationType
	for _, operation := range doc.Get[[]any](template.Object, targetPath().Child("operations")...) {
		listed = append(listed, admissionv1.OperationType(doc.Get[string](operation)))
	}
	if slices.Contains(listed, admissionv1.OperationAll) {
		return []admissionv1.OperationType{admissionv1.OperationAll}
	} else if len(listed) > 0 {
		return listed
	}
	code := fmt.Sprint(doc.Get[any](template.Object, targetPath()...))
	if strings.Contains(code, "operation") {
		settings, _ := json.Marshal(doc.Get[any](constraint.Object, "spec", "parameters")) // Documents always encode.
		code += string(settings)
	}
	if regexp.MustCompile(`lower\([\w.]*operation\)|operation\.lowerAscii`).MatchString(code) {
		code = strings.ToUpper(code)
	}
	listed = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	for _, operation := range []admissionv1.OperationType{admissionv1.Delete, admissionv1.Connect} {
		if strings.Contains(code, `"`+string(operation)+`"`) || strings.Contains(code, `'`+string(operation)+`'`) {
			listed = append(listed, operation)
		}
	}
	return listed
}

func orAll(names []string) []string {
	if len(names) == 0 || slices.Contains(names, "*") {
		return []string{"*"}
	}
	return names
}

// ruleSet turns kinds into resource rules.
type ruleSet struct {
	types      *kube.Types
	operations []admissionv1.OperationType
	scope      *admissionv1.ScopeType

	rules []admissionv1.NamedRuleWithOperations
	// tooWide says that the rules match other kinds too, and namespaced that all that they match is.
	tooWide, namespaced bool
}

func (r *ruleSet) add(groups, kinds []string) {
	var resources []string
	for _, kind := range kinds {
		found, known := r.typeOf(groups, kind)
		if !known && slices.ContainsFunc(scope.GatekeeperSubresources(), func(s scope.Subresource) bool { return s.Kind == kind }) {
			continue
		}
		// A namesake in another group may have another scope.
		r.namespaced = r.namespaced && found.Namespaced && slices.Contains(groups, found.Group)
		if !known {
			// A guess at the plural that was wrong would match nothing.
			resources, r.tooWide, r.namespaced = []string{"*"}, r.tooWide || kind != "*", false
			break
		}
		resources = append(resources, found.Resource)
	}
	first := len(r.rules)
	if len(resources) > 0 {
		r.addRule(groups, resources, r.operations)
	}
	for _, s := range scope.GatekeeperSubresources() {
		named, connects := slices.Contains(kinds, s.Kind), strings.HasSuffix(s.Kind, "Options")
		switch {
		case groups[0] != "*" && !slices.Contains(groups, s.KindGroup), !named && kinds[0] != "*":
		case connects && named && !form.HasOperation(r.operations, admissionv1.Connect):
			r.addRule([]string{s.Group}, []string{s.Name}, []admissionv1.OperationType{admissionv1.Connect})
		case connects && !form.HasOperation(r.operations, admissionv1.Connect):
		case len(resources) > 0 && (groups[0] == "*" || slices.Contains(groups, s.Group)):
			r.rules[first].Resources = append(r.rules[first].Resources, s.Name)
		default:
			r.addRule([]string{s.Group}, []string{s.Name}, r.operations)
		}
	}
}

func (r *ruleSet) addRule(groups, resources []string, operations []admissionv1.OperationType) {
	rule := form.ResourceRule(operations, groups, []string{"*"}, resources...)
	rule.Scope = r.scope
	r.rules = append(r.rules, rule)
}

// typeOf finds a kind whose resource is known: in one of the groups or, failing that, in another.
func (r *ruleSet) typeOf(groups []string, kind string) (found kube.Type, known bool) {
	for candidate := range r.types.All() {
		if candidate.Kind == kind && len(candidate.Versions) > 0 && (!known || slices.Contains(groups, candidate.Group)) {
			found, known = candidate, true
		}
	}
	return found, known
}

// matchesAny tests a name against patterns that may have a * at either end.
func matchesAny(name *expr.Expr, patterns ...string) *expr.Expr {
	var exact []string
	var tests []*expr.Expr
	for _, pattern := range patterns {
		text, anyPrefix := strings.CutPrefix(pattern, "*")
		text, anySuffix := strings.CutSuffix(text, "*")
		switch {
		case text == "" && anyPrefix:
			return expr.Lit(true)
		case anyPrefix && anySuffix:
			tests = append(tests, name.Call("contains", expr.Lit(text)))
		case anyPrefix:
			tests = append(tests, name.Call("endsWith", expr.Lit(text)))
		case anySuffix:
			tests = append(tests, name.Call("startsWith", expr.Lit(text)))
		default:
			exact = append(exact, text)
		}
	}
	return expr.Or(expr.In(name, expr.Lit(exact)), expr.Or(tests...))
}

// excludedByConfig returns the namespaces that Gatekeeper's Config keeps from the webhook.
func excludedByConfig(in *form.Input) []string {
	var excluded []string
	for _, source := range in.Related {
		var config struct {
			Match []struct {
				Processes  []string `json:"processes"`
				Namespaces []string `json:"excludedNamespaces"`
			} `json:"match"`
		}
		if kube.KindOf(source.Object).Group != gatekeeper.ConfigGroup || !in.Decode(source, &config, "spec") {
			continue
		}
		for _, entry := range config.Match {
			if slices.Contains(entry.Processes, "webhook") || slices.Contains(entry.Processes, "*") {
				excluded = append(excluded, entry.Namespaces...)
			}
		}
	}
	return excluded
}

func noteWhatIsNotSeen(in *form.Input, constraint *policy.Source, s form.Scope) {
	in.Note(form.Note{
		Kind: form.Loss, Name: "exempt-namespaces", At: constraint.Location,
		Text: "the label admission.gatekeeper.sh/ignore no longer exempts a namespace, since only Gatekeeper guards who may set it",
		Explains: func(w form.Witness) bool {
			return w.Old.Decision == policy.Skip && (w.Request.Namespace == target.SystemNamespace || strings.Contains(w.Request.User.Username, target.SystemNamespace))
		},
	})
	in.Note(form.Note{
		Kind: form.Quirk, Name: form.UnregisteredRequests, At: constraint.Location,
		Text: "DELETE, CONNECT and most subresources are left out, as Gatekeeper's chart leaves them out of its webhook",
		Explains: func(w form.Witness) bool {
			registered := w.Request.SubResource == "" || scope.GatekeeperSees(w.Request.Resource.Resource+"/"+w.Request.SubResource)
			return w.New.Decision == policy.Skip && (!s.Sees(admissionv1.OperationType(w.Request.Operation)) || !registered)
		},
	})
}

// refuseExpansion refuses a constraint that checks what a workload would create.
func refuseExpansion(in *form.Input, constraint *policy.Source, match target.Match, entries []target.Kinds) {
	if match.Source == "Generated" {
		in.Refuse("expansion", constraint.At(doc.Path{"spec", "match", "source"}), "the constraint sees only expanded objects, which the target does not have")
	}
	for _, source := range in.Related {
		generated := doc.Get[string](source.Object, "spec", "generatedGVK", "kind")
		if generated != "" && match.Source != "Original" && slices.ContainsFunc(entries, func(entry target.Kinds) bool {
			return orAll(entry.Kinds)[0] == "*" || slices.Contains(entry.Kinds, generated)
		}) {
			in.Refuse("expansion", source.Location, "ExpansionTemplate %s lets the constraint check the %s of a workload before it exists", kube.Name(source.Object), generated)
		}
	}
}
