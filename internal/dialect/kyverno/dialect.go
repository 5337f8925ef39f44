// Package kyverno compiles the policies of the kyverno.io group: ClusterPolicy,
// Policy, their exceptions, and the cleanup policies.
package kyverno

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

const group = "kyverno.io"

// What a caller supplies in place of a cluster.
type (
	// Inputs is the values and roles that Kyverno's CLI reads from files. Under
	// [policy.KyvernoCLI], a context entry that fails with [policy.ErrUnavailable] defines nothing.
	Inputs = scope.Inputs
	// PolicyValues is an entry of a values file's policies.
	PolicyValues = scope.PolicyValues
)

// WithInputs returns a context in which rules see inputs. A request keeps the inputs that it first met.
func WithInputs(ctx context.Context, inputs *Inputs) context.Context {
	return scope.WithInputs(ctx, inputs)
}

type dialect struct {
	queries      *template.Cache
	environments map[cel.Declarations]*cel.Environment
}

// New returns the dialect.
func New() policy.Dialect {
	return &dialect{queries: template.NewCache(), environments: newEnvironments()}
}

func versionsOf(kind string) []string {
	switch kind {
	case "ClusterPolicy", "Policy":
		return []string{"v1", "v2beta1"}
	case "PolicyException", "CleanupPolicy", "ClusterCleanupPolicy":
		return []string{"v2", "v2beta1", "v2alpha1"}
	default:
		return nil
	}
}

func (*dialect) Claims(kind schema.GroupVersionKind) bool {
	return kind.Group == group && versionsOf(kind.Kind) != nil
}

func (d *dialect) Units(sources []*policy.Source, build *policy.Build) []policy.Unit {
	var policies, exceptions []*policy.Source
	var units []policy.Unit
	for _, source := range sources {
		kind := kube.KindOf(source.Object)
		if !build.OneOf(source, doc.Path{"apiVersion"}, kind.Version, versionsOf(kind.Kind)...) {
			continue
		}
		switch kind.Kind {
		case "ClusterPolicy", "Policy":
			policies = append(policies, source)
		case "PolicyException":
			exceptions = append(exceptions, source)
		default:
			units = append(units, policy.Unit{Sources: []*policy.Source{source}, Compile: func(build *policy.Build) []*policy.Rule {
				return compileCleanup(d.compiler(build, source))
			}})
		}
	}
	excepting := map[string][]*policy.Source{}
	for _, exception := range exceptions {
		for _, entry := range doc.Get[[]any](exception.Object, "spec", "exceptions") {
			if key := doc.Get[string](entry, "policyName"); !slices.Contains(excepting[key], exception) {
				excepting[key] = append(excepting[key], exception)
			}
		}
	}
	used := map[*policy.Source]bool{}
	for _, source := range policies {
		own := excepting[keyOf(namespaceOf(source), kube.Name(source.Object))]
		for _, exception := range own {
			used[exception] = true
		}
		units = append(units, policy.Unit{Sources: append([]*policy.Source{source}, own...), Compile: func(build *policy.Build) []*policy.Rule {
			return d.compilePolicy(build, source, own)
		}})
	}
	for _, exception := range exceptions {
		if !used[exception] {
			units = append(units, policy.Unit{Sources: []*policy.Source{exception}, Compile: func(build *policy.Build) []*policy.Rule {
				compileException(d.compiler(build, exception))
				build.Warnf(exception, doc.Path{"spec", "exceptions"}, "none of these policies is loaded")
				return nil
			}})
		}
	}
	return units
}

func (d *dialect) compiler(build *policy.Build, source *policy.Source) *scope.Compiler {
	return &scope.Compiler{Compiler: &template.Compiler{Build: build, Source: source, Cache: d.queries}, Namespace: namespaceOf(source)}
}

// namespaceOf returns the namespace to which a policy is confined, or "".
func namespaceOf(source *policy.Source) string {
	if kind := kube.KindOf(source.Object).Kind; kind == "Policy" || kind == "CleanupPolicy" {
		return cmp.Or(kube.Namespace(source.Object), "default")
	}
	return ""
}

func keyOf(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
