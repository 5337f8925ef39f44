// Package native compiles Kubernetes' own ValidatingAdmissionPolicy and
// MutatingAdmissionPolicy, to one rule for each binding, and decides as kube-apiserver does.
package native

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	validatingKind = "ValidatingAdmissionPolicy"
	mutatingKind   = "MutatingAdmissionPolicy"
	bindingSuffix  = "Binding"
)

// Dialect is the [policy.Dialect] of admissionregistration.k8s.io.
type Dialect struct {
	// Unbound runs a policy that has no binding, as Kyverno's CLI does. Otherwise such
	// a policy does nothing, as in a cluster, and gets a warning.
	Unbound bool
}

// New returns the dialect as kube-apiserver has it.
func New() *Dialect { return &Dialect{} }

// Claims implements [policy.Dialect].
func (*Dialect) Claims(kind schema.GroupVersionKind) bool {
	name := strings.TrimSuffix(kind.Kind, bindingSuffix)
	return kind.Group == admissionv1.GroupName && (name == validatingKind || name == mutatingKind)
}

// Units implements [policy.Dialect]. A unit is a policy and its bindings.
func (d *Dialect) Units(sources []*policy.Source, build *policy.Build) []policy.Unit {
	type identity struct{ kind, name string }
	var policies, bindings []*policy.Source
	defined, names := map[identity]bool{}, map[string][]string{}
	for _, source := range sources {
		kind, name := kube.KindOf(source.Object).Kind, kube.Name(source.Object)
		if strings.HasSuffix(kind, bindingSuffix) {
			bindings = append(bindings, source)
			continue
		}
		policies, names[kind] = append(policies, source), append(names[kind], name)
		defined[identity{kind, name}] = true
	}

	bound := map[identity][]*policy.Source{}
	for _, source := range bindings {
		target := identity{strings.TrimSuffix(kube.KindOf(source.Object).Kind, bindingSuffix), doc.Get[string](source.Object, "spec", "policyName")}
		if defined[target] {
			bound[target] = append(bound[target], source)
		} else if _, sound := decodeBinding(build, source); sound {
			build.Warnf(source, doc.Path{"spec", "policyName"}, "this binding does nothing: there is no %s %q%s",
				target.kind, target.name, policy.Suggest(target.name, names[target.kind]))
		}
	}

	units := make([]policy.Unit, len(policies))
	for i, source := range policies {
		bindings := bound[identity{kube.KindOf(source.Object).Kind, kube.Name(source.Object)}]
		units[i] = policy.Unit{
			Sources: append([]*policy.Source{source}, bindings...),
			Compile: func(build *policy.Build) []*policy.Rule { return d.compile(build, source, bindings) },
		}
	}
	return units
}

func (d *Dialect) compile(build *policy.Build, source *policy.Source, bindingSources []*policy.Source) []*policy.Rule {
	kind, compile := kube.KindOf(source.Object).Kind, compileValidating
	if kind == mutatingKind {
		compile = compileMutating
	}
	definition := compile(build, source)
	var bindings []binding
	for _, source := range bindingSources {
		if decoded, sound := decodeBinding(build, source); sound {
			bindings = append(bindings, decoded)
		}
	}
	switch {
	case definition == nil:
		return nil
	case len(bindingSources) > 0:
	case d.Unbound:
		bindings = []binding{{}}
	default:
		build.Warnf(source, nil, "%s %q does nothing: no %s names it", kind, kube.Name(source.Object), kind+bindingSuffix)
	}
	identity := policy.NewPolicy(source, bindingSources...)
	rules := make([]*policy.Rule, len(bindings))
	for i := range bindings {
		rules[i] = definition.bind(identity, &bindings[i])
	}
	return rules
}
