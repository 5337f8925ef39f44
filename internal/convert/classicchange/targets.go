package classicchange

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

// targetName stands for the target until [besideTarget] makes it the object.
const targetName = "target"

type targetKind struct {
	kube.Type
	version runtimeschema.GroupVersion
}

// targets returns a policy for each entry of mutate.targets.
func (r rule) targets() []*form.Policy {
	var policies []*form.Policy
	for i := range r.Mutate.Targets {
		if p := r.target(r.at.Child("mutate", "targets").Index(i), &r.Mutate.Targets[i]); p != nil {
			if len(r.Mutate.Targets) > 1 {
				p.Name += "-" + strconv.Itoa(i+1)
			}
			policies = append(policies, p)
		}
	}
	return policies
}

func (r rule) target(at doc.Path, written *spec.Target) *form.Policy {
	found, kind, known := r.typeOf(at, written.APIVersion, written.Kind)
	if !known {
		return nil
	}
	p, env := r.begin()
	if len(p.Exceptions) > 0 {
		r.refuse("target-exception", at, "an exception to a classic rule picks triggers, and one to a MutatingPolicy picks targets")
		p.Exceptions = nil
	}
	p.Scope.Conditions = append(p.Scope.Conditions, r.preconditions(env)...)
	object := expr.Ident(targetName).AsObject(schema.Of(kind, r.in.Types))
	stored := r.hasStoredTriggers(p.Scope)
	existing := r.existing(env, at, &written.Selection, targetKind{found, kind.GroupVersion()}, object, stored)
	r.noteInvalidTarget(at)

	env = env.With(targetName, query.Of(object)).WithContext(at.Child("context"), written.Context)
	existing.Conditions = append(existing.Conditions, condition.Named(env, at.Child("preconditions"), written.Preconditions)...)
	e := editor{rule: r, env: env, object: object, kinds: []runtimeschema.GroupVersionKind{kind}}
	steps := e.steps(r.at.Child("mutate"), &r.Mutate.Edit)
	if len(steps) == 1 {
		existing.Conditions = append(existing.Conditions, conditionsOf(steps[0].when)...)
		steps[0].when = expr.Lit(true)
	}
	for i := range steps {
		steps[i] = steps[i].edited(besideTarget)
	}
	existing.Conditions = form.EditAll(existing.Conditions, besideTarget)
	p.Mutation = mutationOf(steps)
	p.Mutation.Existing = existing
	r.tieToTrigger(p, stored)
	return p
}

// besideTarget spells e as a MutatingPolicy does while it changes a target: that is the object, and the trigger is in the request.
func besideTarget(e *expr.Expr) *expr.Expr {
	return expr.Rewrite(e, func(node *expr.Expr) *expr.Expr {
		switch {
		case node.Op != expr.OpIdent:
		case node.Name == targetName:
			return expr.Ident("object").As(node.Schemas()...)
		case node.Name == "object", node.Name == "oldObject":
			return expr.Request().Field(node.Name).Value().As(node.Schemas()...)
		}
		return nil
	})
}

// existing picks the targets. Where their namespace is known, Kyverno need not list the whole cluster.
func (r rule) existing(env *query.Env, at doc.Path, written *spec.Selection, target targetKind, object *expr.Expr, mayLookUp bool) *form.Existing {
	resource := target.Resource
	if subresource := spec.ParseKind(written.Kind).Subresource; subresource != "" {
		resource += "/" + subresource
	}
	existing := &form.Existing{}
	existing.ResourceRules = append(existing.ResourceRules, form.ResourceRule(
		[]admissionv1.OperationType{admissionv1.Create, admissionv1.Update}, []string{target.version.Group}, []string{target.version.Version}, resource))
	writtenNamespace := cmp.Or(r.in.Namespace(), written.Namespace)
	name, namespace := env.Text(at.Child("name"), written.Name), env.Text(at.Child("namespace"), writtenNamespace)
	// Kyverno then asks for this one object, whatever the selector says.
	single := isExact(written.Name) && isExact(writtenNamespace)
	if single {
		r.note(form.Quirk, "missing-target", at, "Kyverno reports an error if the target does not exist; now there is nothing to change", lacksTarget(target.Kind))
	}
	if !target.Namespaced && (single || writtenNamespace == "") {
		namespace = expr.Lit("")
	}
	need := expr.Need{Name: "inventory", Construct: "a target", At: r.in.Main.At(at)}
	collection := []*expr.Expr{expr.Lit(target.version.String()), expr.Lit(target.Resource), expr.Lit("")}
	if single && mayLookUp {
		existing.Expression = expr.Get(need, collection[0], collection[1], namespace, name)
		return existing
	}
	test := func(field, written string, wanted *expr.Expr) {
		actual := object.Field("metadata", field).Or(expr.Lit(""))
		holds := expr.Eq(actual, wanted)
		if !isExact(written) {
			holds = compare.Wildcard(actual, wanted)
		}
		if written != "" {
			existing.Conditions = append(existing.Conditions, form.Named{Name: "target " + field, Value: holds})
		}
	}
	switch {
	case r.in.Namespace() != "":
		collection = collection[:2]
	case mayLookUp && target.Namespaced && isExact(writtenNamespace):
		collection[2] = namespace
	default:
		test("namespace", writtenNamespace, namespace)
	}
	if mayLookUp {
		existing.Expression = expr.Needing(need, expr.Ident("resource").Call("List", collection...))
	}
	test("name", written.Name, name)
	if written.Selector != nil && !single {
		existing.Conditions = append(existing.Conditions, form.Named{Name: "target labels", Value: selected(env, at.Child("selector"), object, written.Selector)})
	}
	return existing
}

// isExact takes a variable for one name, since no name can hold a wildcard.
func isExact(written string) bool {
	if template.HasVariable(written) {
		return !glob.HasWildcard(outsideVariables(written))
	}
	return written != "" && !glob.HasWildcard(written)
}

// typeOf finds the kind that a reference names. Without an apiVersion it must be the only one of its name.
func (r rule) typeOf(at doc.Path, apiVersion, written string) (kube.Type, runtimeschema.GroupVersionKind, bool) {
	kind := runtimeschema.FromAPIVersionAndKind(apiVersion, spec.ParseKind(written).Kind)
	if template.HasVariable(apiVersion+written) || glob.HasWildcard(apiVersion+kind.Kind) {
		r.refuse("computed-kind", at, "the kind %s %s is a variable or a wildcard, so its resource is not known", apiVersion, written)
		return kube.Type{}, kind, false
	}
	if apiVersion != "" {
		return r.in.Types.ForKind(kind.GroupKind()), kind, true
	}
	namesakes := slices.DeleteFunc(slices.Collect(r.in.Types.All()), func(t kube.Type) bool { return t.Kind != kind.Kind || len(t.Versions) == 0 })
	if len(namesakes) != 1 {
		r.refuse("computed-kind", at, "the group of %s is not known: add apiVersion", written)
		return kube.Type{}, kind, false
	}
	kind.Group, kind.Version = namesakes[0].Group, namesakes[0].Versions[0]
	return namesakes[0], kind, true
}

func outsideVariables(written string) string {
	before, _, _ := strings.Cut(written, "{{")
	return before + written[strings.LastIndex(written, "}}")+1:]
}

// selected tests an object's labels against a selector whose values may hold variables.
func selected(env *query.Env, at doc.Path, object *expr.Expr, selector *metav1.LabelSelector) *expr.Expr {
	var terms []*expr.Expr
	for _, requirement := range selection.Requirements(selector) {
		terms = append(terms, selection.Meets(object.Field("metadata", "labels"), requirement, func(text string) *expr.Expr { return env.Text(at, text) }))
	}
	return expr.And(terms...)
}
