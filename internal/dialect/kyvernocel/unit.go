package kyvernocel

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// unit is one policy while it is being compiled.
type unit struct {
	build        *policy.Build
	source       *policy.Source
	exceptions   []*policy.Source
	policy       *policy.Policy
	environments environments
}

func newUnit(build *policy.Build, source *policy.Source, exceptions []*policy.Source, all environments) *unit {
	identity := policy.NewPolicy(source)
	_, namespaced := api.Family(kube.KindOf(source.Object).Kind)
	switch {
	case !namespaced:
		identity.Namespace = ""
	// Kyverno's CLI takes a namespaced policy that names no namespace for a cluster-wide one.
	case identity.Namespace == "" && !build.Lenient:
		identity.Namespace = metav1.NamespaceDefault
	}
	return &unit{build, source, exceptions, identity, all}
}

func specPath(keys ...string) doc.Path { return doc.Path{"spec"}.Child(keys...) }

// decodeSpec checks the whole document, so that a field which is indented too little is noticed.
func decodeSpec[Spec any](build *policy.Build, source *policy.Source) (Spec, bool) {
	var document struct {
		metav1.TypeMeta
		Metadata doc.Object `json:"metadata"`
		Spec     Spec       `json:"spec"`
		Status   doc.Object `json:"status"`
	}
	ok := build.Decode(source, nil, &document)
	return document.Spec, ok
}

// refuse reports what a cluster refuses to store but Kyverno's CLI runs.
func (u *unit) refuse(path doc.Path, message string) {
	if u.build.Lenient {
		u.build.Warnf(u.source, path, "%s", message)
	} else {
		u.build.Errorf(u.source, path, "%s", message)
	}
}

func (u *unit) requireRules(constraints *admissionv1.MatchResources) {
	if constraints == nil || len(constraints.ResourceRules) == 0 {
		u.refuse(specPath("matchConstraints"), "a matchConstraints with at least one resource rule is required")
	}
}

// warnOfIdleRules finds the resource rules that Kyverno stores, but that no request can match.
func (u *unit) warnOfIdleRules(constraints *admissionv1.MatchResources) {
	if constraints == nil || u.build.Lenient {
		return
	}
	known := []string{"CREATE", "UPDATE", "DELETE", "CONNECT", "*"}
	for i, rule := range constraints.ResourceRules {
		path := specPath("matchConstraints", "resourceRules").Index(i)
		if min(len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources), len(rule.Operations)) == 0 {
			u.build.Warnf(u.source, path, "this matches nothing unless apiGroups, apiVersions, resources and operations are all given")
		}
		for j, operation := range rule.Operations {
			if !slices.Contains(known, string(operation)) {
				u.build.Warnf(u.source, path.Child("operations").Index(j), "%q is no operation, so it matches nothing%s", operation, policy.Suggest(string(operation), known))
			}
		}
	}
}

func (u *unit) failurePolicy(value string) policy.FailurePolicy {
	u.build.OneOf(u.source, specPath("failurePolicy"), value, string(policy.Fail), string(policy.Ignore))
	return policy.FailurePolicy(value)
}

func checkMode(build *policy.Build, source *policy.Source, path doc.Path, mode string) {
	if mode == api.EnvoyMode || mode == api.HTTPMode {
		build.Errorf(source, path, "the %s mode is not supported: Sanmon does not authorize Envoy or HTTP requests", mode)
		return
	}
	build.OneOf(source, path, mode, api.KubernetesMode, api.JSONMode)
}

// workloads returns where autogen takes the policy. It is nowhere if the policy
// itself is broken, as each variant would repeat its faults.
func (u *unit) workloads(controllers api.PodControllers, constraints *admissionv1.MatchResources) []api.Workloads {
	for i, name := range controllers.Controllers {
		if name != "none" && !slices.Contains(api.Controllers(), name) {
			u.build.Warnf(u.source, specPath("autogen", "podControllers", "controllers").Index(i),
				"autogen does not know %q and leaves it out%s", name, policy.Suggest(name, api.Controllers()))
		}
	}
	if u.build.Failed() {
		return nil
	}
	return controllers.Workloads(constraints)
}

func (u *unit) newCompiler(family string) *validation.Compiler {
	return validation.NewCompiler(u.build, u.source, u.environments[environmentKey{family, u.policy.Namespace != ""}])
}

// newRule returns a rule whose expressions have all been through compiler.
func (u *unit) newRule(stage policy.Stage, compiler *validation.Compiler, selected *matcher, evaluator policy.Evaluator) *policy.Rule {
	if u.policy.Namespace != "" && compiler.Mentions(library.HTTP) {
		u.refuse(specPath(), "http.* is not allowed in namespaced policies")
	}
	scope := selected.resources.Scope()
	if u.policy.Namespace != "" && !u.build.Lenient {
		scope.Namespaces = []string{u.policy.Namespace}
	}
	return &policy.Rule{
		Policy: u.policy, Executor: policy.KyvernoCEL, Stage: stage, Action: policy.ActionMutate,
		Location: u.source.Location, Scope: scope, Reads: u.reads(compiler, selected), Evaluator: evaluator,
	}
}
