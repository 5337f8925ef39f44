package migrate

import (
	"context"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/cel/environment"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
)

// firstNativeRelease made ValidatingAdmissionPolicy stable.
const firstNativeRelease = 30

// warnOfOlderReaders names what is stored now that an older controller or control plane could not read.
func (r *run) warnOfOlderReaders(ctx context.Context, updated census.Side) {
	definitions, err := r.definitions(ctx)
	if err != nil {
		r.tell("WARNING", "the definitions cannot be compared with the freeze: %v", err)
	}
	for _, now := range definitions {
		for _, then := range r.baseline.Definitions {
			newer := slices.DeleteFunc(slices.Clone(now.Stored), func(name string) bool { return slices.Contains(then.Served, name) })
			if then.Name == now.Name && len(newer) > 0 {
				r.tell("WARNING", "%s are now stored as %s, which the definition of the freeze does not serve (%s). "+
					"A controller or chart of that time cannot read them", now.Name, strings.Join(newer, ", "), strings.Join(then.Served, ", "))
			}
		}
	}
	for _, i := range updated.Where((*census.Implementation).IsNative) {
		if minor := firstReleaseFor(i.Main["spec"]); minor > firstNativeRelease {
			r.tell("WARNING", "%s stays in the cluster, and uses CEL that a kube-apiserver before 1.%d cannot compile", i, minor)
		}
	}
}

// definitions returns the versions of the engines' kinds.
func (r *run) definitions(ctx context.Context) (all []state.Definition, err error) {
	objects, err := r.cluster.API.All(ctx, schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"})
	for _, object := range objects {
		group := doc.Get[string](object, "spec", "group")
		if !slices.ContainsFunc([]string{"kyverno.io", "gatekeeper.sh", "wgpolicyk8s.io", "openreports.io"}, func(domain string) bool { return strings.HasSuffix(group, domain) }) {
			continue
		}
		definition := state.Definition{Name: kube.Name(object)}
		for _, entry := range doc.Get[[]any](object, "spec", "versions") {
			if doc.Get[bool](entry, "served") {
				definition.Served = append(definition.Served, doc.Get[string](entry, "name"))
			}
			if doc.Get[bool](entry, "storage") {
				definition.Storage = doc.Get[string](entry, "name")
			}
		}
		for _, name := range doc.Get[[]any](object, "status", "storedVersions") {
			definition.Stored = append(definition.Stored, doc.Get[string](name))
		}
		all = append(all, definition)
	}
	return all, err
}

// firstReleaseFor returns the minor version of Kubernetes whose CEL first has all that a native policy's spec uses.
func firstReleaseFor(spec any) uint {
	var texts []string
	for _, list := range []string{"matchConditions", "variables", "validations", "auditAnnotations"} {
		for _, entry := range doc.Get[[]any](spec, list) {
			for _, key := range []string{"expression", "messageExpression", "valueExpression"} {
				if text := doc.Get[string](entry, key); text != "" {
					texts = append(texts, text)
				}
			}
		}
	}
	var variables []celgo.EnvOption
	for _, name := range []string{"object", "oldObject", "params", "request", "namespaceObject", "authorizer", "variables"} {
		variables = append(variables, celgo.Variable(name, celgo.DynType))
	}
	needed := uint(firstNativeRelease)
	for minor := needed; minor <= environment.DefaultCompatibilityVersion().Minor()+1 && len(texts) > 0; minor++ {
		env, err := environment.MustBaseEnvSet(version.MajorMinor(1, minor)).NewExpressionsEnv().Extend(variables...)
		texts = slices.DeleteFunc(texts, func(text string) bool {
			if err != nil {
				return false
			}
			_, issues := env.Compile(text)
			if issues.Err() == nil {
				needed = minor
			}
			return issues.Err() == nil
		})
	}
	return needed
}
