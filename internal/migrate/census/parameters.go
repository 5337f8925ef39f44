package census

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Reference is a paramKind with a paramRef: that of a native binding, or of a classic rule in CEL.
type Reference struct {
	Kind schema.GroupKind
	// Namespace is empty for that of the request, and for a kind that has none.
	Namespace, Name string
	// Optional says that a request is admitted if there is no such object.
	Optional bool
	selector labels.Selector
}

// References returns those of an implementation.
func (i *Implementation) References() (references []Reference) {
	add := func(kind, ref doc.Object) {
		if kind == nil || ref == nil {
			return
		}
		reference := Reference{Kind: kube.KindOf(kind).GroupKind(), Namespace: doc.Get[string](ref, "namespace"), Name: doc.Get[string](ref, "name")}
		reference.Optional = ref["parameterNotFoundAction"] == "Allow"
		var selector metav1.LabelSelector
		if ref["selector"] != nil && doc.Into(ref["selector"], &selector) == nil {
			reference.selector, _ = metav1.LabelSelectorAsSelector(&selector) // A broken one selects nothing.
		}
		references = append(references, reference)
	}
	for _, binding := range i.Bindings {
		add(doc.Get[doc.Object](i.Main, "spec", "paramKind"), doc.Get[doc.Object](binding, "spec", "paramRef"))
	}
	for _, rule := range doc.Get[[]any](i.Main, "spec", "rules") {
		add(doc.Get[doc.Object](rule, "validate", "cel", "paramKind"), doc.Get[doc.Object](rule, "validate", "cel", "paramRef"))
	}
	return references
}

// Finds reports whether object is a parameter by this reference.
func (r Reference) Finds(object doc.Object) bool {
	return kube.KindOf(object).GroupKind() == r.Kind && (r.Namespace == "" || r.Namespace == kube.Namespace(object)) &&
		(r.Name == kube.Name(object) || r.selector != nil && r.selector.Matches(kube.Labels(object)))
}

// ParametersIn returns the objects that a side's policies refer to. Kyverno's may look one up
// in any expression, so there a ConfigMap or a GlobalContextEntry counts if the policy spells its name.
func (s Side) ParametersIn(objects []doc.Object) (parameters []doc.Object) {
	for _, i := range s {
		references, spells := i.References(), i.speller()
		for _, object := range objects {
			if slices.ContainsFunc(references, func(r Reference) bool { return r.Finds(object) }) || spells(object) {
				parameters = append(parameters, object)
			}
		}
	}
	return Distinct(parameters)
}

func lookedUpKinds() []schema.GroupKind {
	return []schema.GroupKind{{Kind: "ConfigMap"}, {Group: "kyverno.io", Kind: "GlobalContextEntry"}}
}

func (i *Implementation) speller() func(doc.Object) bool {
	if i.Family() != policy.KyvernoFamily {
		return func(doc.Object) bool { return false }
	}
	text, _ := json.Marshal(i.Main["spec"]) // A tree always encodes.
	words := strings.FieldsFunc(string(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.' })
	anyNamespace := slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix(word, ".namespace") })
	return func(object doc.Object) bool {
		namespace := kube.Namespace(object)
		return slices.Contains(lookedUpKinds(), kube.KindOf(object).GroupKind()) && slices.Contains(words, kube.Name(object)) &&
			(anyNamespace || slices.Contains([]string{"", "default", kube.Namespace(i.Main)}, namespace) || slices.Contains(words, namespace))
	}
}

// Parameters returns the stored objects that a side refers to.
func (c *Census) Parameters(ctx context.Context, side Side) ([]doc.Object, error) {
	var kinds []schema.GroupKind
	for _, i := range side {
		if i.Family() == policy.KyvernoFamily {
			kinds = append(kinds, lookedUpKinds()...)
		}
		for _, reference := range i.References() {
			kinds = append(kinds, reference.Kind)
		}
	}
	var parameters []doc.Object
	for _, kind := range kinds {
		candidates, listed := c.candidates[kind.String()]
		if !listed {
			var err error
			if candidates, err = c.API.All(ctx, kind); err != nil {
				return nil, err
			}
			c.candidates[kind.String()] = candidates
		}
		parameters = append(parameters, side.ParametersIn(candidates)...)
	}
	return Distinct(parameters), nil
}
