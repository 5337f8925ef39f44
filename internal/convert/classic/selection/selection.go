// Package selection translates Kyverno's match and exclude blocks to resource rules and conditions.
package selection

import (
	"cmp"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// use is what a block is for. Kyverno reads the same fields a little differently in each.
type use uint8

const (
	rule use = iota
	exception
	cleanup
)

type translator struct {
	env *query.Env
	use use
	// resources are those that the resource rules let through.
	resources []resource
}

// Operations returns all operations.
func Operations() []admissionv1.OperationType {
	return []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete, admissionv1.Connect}
}

// Rule returns the scope of the rule at path, and its variables. Operations are those on which it can act.
func Rule(in *form.Input, path doc.Path, shared *spec.Policy, written *spec.Rule, operations ...admissionv1.OperationType) (form.Scope, *query.Env) {
	t := &translator{use: rule}
	scope := t.scope(in, path, &written.Match, written.Exclude, operations)
	if shared.WebhookConfiguration != nil {
		for _, condition := range shared.WebhookConfiguration.MatchConditions {
			scope.Conditions = append(scope.Conditions, form.Named{Name: condition.Name, Value: expr.Verbatim(condition.Expression)})
		}
	}
	return scope, t.env
}

// Settings returns what becomes of a request on which the policy fails, and how long it may take. Either may be unset.
func Settings(shared *spec.Policy) (failurePolicy policy.FailurePolicy, timeoutSeconds *int32) {
	written, timeoutSeconds := shared.FailurePolicy, shared.WebhookTimeoutSeconds
	if webhook := shared.WebhookConfiguration; webhook != nil {
		written, timeoutSeconds = cmp.Or(webhook.FailurePolicy, written), cmp.Or(webhook.TimeoutSeconds, timeoutSeconds)
	}
	if policy.FailurePolicy(written) == policy.Ignore {
		failurePolicy = policy.Ignore
	}
	return failurePolicy, timeoutSeconds
}

// Cleanup returns the scope of a cleanup policy, and its variables.
func Cleanup(in *form.Input, path doc.Path, match, exclude *spec.Match) (form.Scope, *query.Env) {
	t := &translator{use: cleanup}
	return t.scope(in, path, match, exclude, nil), t.env
}

// forException returns a translator for an exception to rules about kinds.
func forException(in *form.Input, source *policy.Source, kinds []string) *translator {
	t := &translator{use: exception, resources: resolve(in.Types, kinds)}
	requests := query.Requests{Namespaced: t.all(resource.isNamespaced)}
	for _, operation := range Operations() {
		if !t.all(func(r resource) bool { return !r.takes(operation) }) {
			requests.Operations = append(requests.Operations, operation)
		}
	}
	t.env = query.New(in, source, requests)
	return t
}

// Kinds returns the kinds that a block names.
func Kinds(match *spec.Match) []string {
	var kinds []string
	for _, filter := range match.Filters() {
		kinds = append(kinds, filter.Resources.Kinds...)
	}
	return kinds
}

func (t *translator) all(test func(resource) bool) bool {
	return !slices.ContainsFunc(t.resources, func(r resource) bool { return !test(r) })
}

func (t *translator) scope(in *form.Input, path doc.Path, match, exclude *spec.Match, operations []admissionv1.OperationType) form.Scope {
	var scope form.Scope
	filters := slices.Clone(match.Filters())
	// Of filters that must all hold, one is enough to bound the resources.
	bounding := filters
	if len(match.Any) == 0 {
		bounding = filters[:1]
	}
	t.addRules(in, path, &scope, bounding, operations)
	// The resource rules have dealt with kinds and operations, unless the filters differ in more.
	if rest := withoutKinds(filters[0]); t.all(func(r resource) bool { return !r.isWider() }) &&
		!slices.ContainsFunc(bounding, func(f spec.Filter) bool { return !reflect.DeepEqual(withoutKinds(f), rest) }) {
		if t.takesSelector(rest.Resources.NamespaceSelector) {
			scope.NamespaceSelector, rest.Resources.NamespaceSelector = rest.Resources.NamespaceSelector, nil
		}
		scope.Conditions = append(t.filter(path.Child("match"), &rest), t.others(path, filters[len(bounding):])...)
	} else {
		scope.Conditions = []form.Named{{Name: "match", Value: t.block(path.Child("match"), match)}}
	}
	t.exclude(path.Child("exclude"), &scope, exclude)
	scope.Conditions = slices.DeleteFunc(scope.Conditions, func(c form.Named) bool { return c.Value.Is(true) })
	return scope
}

func (t *translator) others(path doc.Path, filters []spec.Filter) []form.Named {
	var conditions []form.Named
	for i := range filters {
		conditions = append(conditions, t.filter(path.Child("match"), &filters[i])...)
	}
	return conditions
}

func withoutKinds(f spec.Filter) spec.Filter {
	f.Resources.Kinds, f.Resources.Operations = nil, nil
	return f
}

func (t *translator) addRules(in *form.Input, path doc.Path, scope *form.Scope, filters []spec.Filter, operations []admissionv1.OperationType) {
	var requests query.Requests
	for _, f := range filters {
		for _, r := range resolve(in.Types, f.Resources.Kinds) {
			taken := slices.DeleteFunc(slices.Clone(operations), func(operation admissionv1.OperationType) bool {
				return !r.takes(operation) || len(f.Resources.Operations) > 0 && !slices.Contains(f.Resources.Operations, string(operation))
			})
			if len(taken) == 0 && t.use != cleanup {
				continue
			}
			scope.ResourceRules, t.resources = addRule(scope.ResourceRules, r, taken), append(t.resources, r)
			requests.Operations = append(requests.Operations, taken...)
			if node := r.schema(in); !slices.Contains(requests.Kinds, node) {
				requests.Kinds = append(requests.Kinds, node)
			}
			if r.guessed {
				in.Note(form.Note{
					Kind: form.Loss, Name: "guessed-resource", At: in.Main.At(path.Child("match")),
					Text: "the kind " + r.Kind + " is taken to be served as " + r.Resource + "; supply its definition with --inventory to be sure",
					// The search has to guess the kind back from the resource.
					Explains: func(w form.Witness) bool {
						return w.Request.Kind.Kind != r.Kind && w.Request.Resource.Resource == r.Resource
					},
				})
			}
		}
	}
	if t.use == cleanup {
		LeaveOutDebugging(scope)
	}
	requests.Operations = slices.DeleteFunc(Operations(), func(o admissionv1.OperationType) bool { return !slices.Contains(requests.Operations, o) })
	requests.Namespaced = t.all(resource.isNamespaced)
	t.env = query.New(in, in.Main, requests)
}

// schema returns that of the objects in requests for r, or nil.
func (r resource) schema(in *form.Input) *schema.Node {
	group, version, kind := r.Group, r.version, r.Kind
	if version == "*" && len(r.Versions) > 0 {
		version = r.Versions[0]
	}
	switch r.subresource {
	case "", "status", "ephemeralcontainers":
	case "scale":
		group, version, kind = "autoscaling", "v1", "Scale"
	default:
		kind = map[string]string{"exec": "PodExecOptions", "attach": "PodAttachOptions", "portforward": "PodPortForwardOptions"}[r.subresource]
	}
	return schemaOf(in, group, version, kind)
}

// takesSelector reports whether a native selector means the same. That passes every cluster-scoped object.
func (t *translator) takesSelector(selector *metav1.LabelSelector) bool {
	if selector == nil || !t.all(resource.isNamespaced) {
		return false
	}
	for key, value := range selector.MatchLabels {
		if glob.HasWildcard(key + value) {
			return false
		}
	}
	_, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil
}

func (t *translator) exclude(path doc.Path, scope *form.Scope, exclude *spec.Match) {
	if exclude == nil {
		return
	}
	if len(exclude.All) > 1 {
		scope.Conditions = append(scope.Conditions, form.Named{Name: "exclude", Value: expr.Not(t.block(path, exclude))})
		return
	}
	for _, f := range exclude.Filters() {
		if f.Resources.Empty() && !f.NamesUsers() {
			continue
		}
		tests := slices.DeleteFunc(t.filter(path, &f), func(test form.Named) bool { return test.Value.Is(true) })
		name := "exclude"
		if len(tests) == 1 {
			name += " " + tests[0].Name
		}
		if selector := f.Resources.NamespaceSelector; len(tests) == 1 && t.takesSelector(selector) && len(Requirements(selector)) == 1 {
			scope.NamespaceSelector = withOpposite(scope.NamespaceSelector, Requirements(selector)[0])
			continue
		}
		scope.Conditions = append(scope.Conditions, form.Named{Name: name, Value: expr.Not(form.AllOf(tests))})
	}
}

func (t *translator) block(path doc.Path, match *spec.Match) *expr.Expr {
	var tests []*expr.Expr
	for _, f := range match.Filters() {
		tests = append(tests, expr.And(expr.Lit(!f.Resources.Empty() || f.NamesUsers()), form.AllOf(t.filter(path, &f))))
	}
	if len(match.Any) > 0 {
		return expr.Or(tests...)
	}
	return expr.And(tests...)
}
