package native

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// withParameters returns p once for each parameter object, with that object's values. Where
// the objects are not at hand, or depend on the request, p looks its own up instead.
func withParameters(in *form.Input, p *form.Policy, paramKind *admissionv1.ParamKind, ref *admissionv1.ParamRef, binding *policy.Source) []*form.Policy {
	if paramKind == nil || ref == nil {
		return []*form.Policy{withParams(p, expr.Dyn(expr.Lit(nil)))}
	}
	kind, at := schema.FromAPIVersionAndKind(paramKind.APIVersion, paramKind.Kind), binding.At(doc.Path{"spec", "paramRef"})
	objects := supplied(in, kind, ref)
	known := in.Types.ForKind(kind.GroupKind())
	perNamespace := ref.Namespace == "" && known.Namespaced &&
		(len(known.Versions) > 0 || slices.ContainsFunc(objects, func(object *policy.Source) bool { return kube.Namespace(object.Object) != "" }))
	if len(objects) == 0 || perNamespace {
		return lookingUp(in, p, kind, ref, perNamespace, at)
	}
	var policies []*form.Policy
	for _, object := range objects {
		in.Used = append(in.Used, object)
		in.Note(form.Note{
			Kind: form.Loss, Name: "parameter-object", At: at,
			Text: "the values of " + kind.Kind + " " + kube.Name(object.Object) + " are now part of the output, which will not follow edits to that object",
			Explains: func(w form.Witness) bool {
				edited := slices.ContainsFunc(w.Inventory, func(other doc.Object) bool { return kube.KindOf(other).GroupKind() == kind.GroupKind() })
				return edited || w.ParametersMissing || w.Old.FailedWith("policy binding")
			},
		})
		own := *p
		if own.Parameters = (&form.Parameters{Values: valuesRead(p, object.Object)}); len(objects) > 1 {
			own.Name += "-" + kube.Name(object.Object)
		}
		policies = append(policies, &own)
	}
	return policies
}

func withParams(p *form.Policy, value *expr.Expr) *form.Policy {
	return p.Edit(func(e *expr.Expr) *expr.Expr { return expr.Replace(e, expr.Params(nil), expr.Named("params", value)) })
}

// supplied returns the objects among the input that ref picks, the nearest of each name.
func supplied(in *form.Input, kind schema.GroupVersionKind, ref *admissionv1.ParamRef) []*policy.Source {
	selector, err := metav1.LabelSelectorAsSelector(ref.Selector)
	if err != nil || ref.Name != "" {
		selector = labels.Nothing()
	}
	var found []*policy.Source
	for _, source := range in.Inventory {
		object := source.Object
		if kube.KindOf(object).GroupKind() == kind.GroupKind() && (ref.Namespace == "" || cmp.Or(kube.Namespace(object), metav1.NamespaceDefault) == ref.Namespace) &&
			(kube.Name(object) == ref.Name || selector.Matches(kube.Labels(object))) &&
			!slices.ContainsFunc(found, func(other *policy.Source) bool {
				return kube.Name(other.Object) == kube.Name(object) && kube.Namespace(other.Object) == kube.Namespace(object)
			}) {
			found = append(found, source)
		}
	}
	return found
}

func lookingUp(in *form.Input, p *form.Policy, kind schema.GroupVersionKind, ref *admissionv1.ParamRef, perNamespace bool, at policy.Location) []*form.Policy {
	known := in.Types.ForKind(kind.GroupKind())
	if ref.Name == "" || len(known.Versions) == 0 && known.Definition == nil {
		in.Refuse("parameters", at, "the %s that the binding refers to is not among the input; name it, or its CustomResourceDefinition, with --inventory", kind.Kind)
		return nil
	}
	namespace := expr.Lit(ref.Namespace)
	if perNamespace {
		namespace = expr.Request().Field("namespace").Value()
	}
	need := expr.Need{Name: "parameters", Construct: "the look-up of " + kind.Kind + " " + ref.Name, At: at}
	params := expr.Dyn(expr.Get(need, expr.Lit(kind.GroupVersion().String()), expr.Lit(known.Resource), namespace, expr.Lit(ref.Name)))
	p = withParams(p, params)
	found := expr.Ne(expr.Named("params", params), expr.Lit(nil))
	if ref.ParameterNotFoundAction != nil && *ref.ParameterNotFoundAction == admissionv1.AllowAction {
		p.Scope.Conditions = slices.Insert(p.Scope.Conditions, 0, form.Named{Name: "has-parameters", Value: found})
		return []*form.Policy{p}
	}
	missing := kind.Kind + " " + ref.Name + " was not found"
	p.Validations = slices.Insert(p.Validations, 0, form.Validation{Allow: found, Message: missing})
	in.Note(form.Note{
		Kind: form.Quirk, Name: "missing-parameters", At: at, Text: "missing parameters are a violation now, where they were a fault of the configuration",
		Explains: func(w form.Witness) bool {
			return w.Old.FailedWith("policy binding")
		},
	})
	return []*form.Policy{p}
}

var parameterUse = lazyregexp.New(`\bparams((?:\.\??\w+)*)(\(|\s*[!=]=\s*null)?`)

// valuesRead returns the parts of a parameter object that p can read. One object often serves many policies.
func valuesRead(p *form.Policy, object doc.Object) doc.Object {
	values, whole := doc.Object{}, false
	p.Edit(func(e *expr.Expr) *expr.Expr {
		for _, use := range parameterUse().FindAllStringSubmatch(e.String(), -1) {
			path := strings.FieldsFunc(use[1], func(r rune) bool { return r == '.' || r == '?' })
			if use[2] == "(" && len(path) > 0 {
				path = path[:len(path)-1]
			}
			whole = whole || len(path) == 0 && !strings.HasSuffix(use[2], "null")
			for i := range path {
				value, exists := doc.Lookup(object, path[:i+1]...)
				_, isObject := value.(doc.Object)
				if _, kept := doc.Lookup(values, path[:i+1]...); exists && (i == len(path)-1 || !isObject) {
					values = doc.Set(values, path[:i+1], value)
				} else if exists && !kept {
					values = doc.Set(values, path[:i+1], doc.Object{})
				}
			}
		}
		return e
	})
	if whole {
		return object
	}
	return values
}
