package native

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// commonSpec is the fields that both kinds of policy have.
type commonSpec struct {
	paramKind        *admissionv1.ParamKind
	matchConstraints *admissionv1.MatchResources
	failurePolicy    *admissionv1.FailurePolicyType
	matchConditions  []admissionv1.MatchCondition
	variables        []admissionv1.Variable
}

// definition is a compiled policy, which its bindings share.
type definition struct {
	// template is the rule but for what a binding adds.
	template    policy.Rule
	constraints *match.Resources
	// paramKind is empty if the policy takes no parameters.
	paramKind  schema.GroupVersionKind
	conditions validation.Conditions
	body       body
}

// body is the validations or the mutations of a policy.
type body interface {
	// decide is given a request that matched, and at least one parameter, which may be null.
	decide(ctx context.Context, rule *boundPolicy, request *policy.Request, params parameters) policy.Outcome
}

// compileCommon also returns the compiler, with the variables declared, for the policy's body.
func compileCommon(check checker, spec commonSpec) (*definition, *validation.Compiler) {
	check.common(spec)
	if spec.matchConstraints != nil {
		// A rule without operations loads only for Kyverno's CLI, whose tests expect it to match.
		for i, rule := range spec.matchConstraints.ResourceRules {
			if len(rule.Operations) == 0 {
				spec.matchConstraints.ResourceRules[i].Operations = []admissionv1.OperationType{admissionv1.OperationAll}
			}
		}
	}
	d := &definition{
		template:    policy.Rule{FailurePolicy: policy.Fail, Location: check.source.Location},
		constraints: match.Compile(check.build, check.source, specPath("matchConstraints"), spec.matchConstraints),
	}
	if spec.failurePolicy != nil {
		d.template.FailurePolicy = policy.FailurePolicy(*spec.failurePolicy)
	}
	if spec.paramKind != nil {
		d.paramKind = schema.FromAPIVersionAndKind(spec.paramKind.APIVersion, spec.paramKind.Kind)
	}
	compiler := validation.NewCompiler(check.build, check.source, cel.Kubernetes(cel.Declarations{Params: spec.paramKind != nil, Authorizer: true}))
	// kube-apiserver stores no policy whose conditions use variables. Kyverno's CLI runs one.
	if check.build.Lenient {
		compiler.Variables(specPath("variables"), spec.variables)
	}
	d.conditions = compiler.Conditions(specPath("matchConditions"), spec.matchConditions)
	if !check.build.Lenient {
		compiler.Variables(specPath("variables"), spec.variables)
	}
	return d, compiler
}

// finish records what the policy reads, once all its expressions are compiled.
func (d *definition) finish(compiler *validation.Compiler) *definition {
	d.template.Reads.Fields, d.template.Reads.User = d.constraints.Fields(compiler.Fields()), compiler.ReadsUser()
	if compiler.Mentions("namespaceObject") || d.constraints.ReadsNamespace() {
		d.template.Reads.Kinds = []schema.GroupKind{{Kind: "Namespace"}}
	}
	return d
}

func (d *definition) bind(identity *policy.Policy, to *binding) *policy.Rule {
	rule := d.template
	rule.Policy, rule.Name, rule.Scope = identity, to.name, d.constraints.Scope(to.resources)
	rule.Evaluator = &boundPolicy{definition: d, binding: to}
	if rule.Stage == policy.Validate {
		rule.Action = to.action()
	}
	if len(rule.Reads.Kinds) == 0 && to.resources.ReadsNamespace() {
		rule.Reads.Kinds = []schema.GroupKind{{Kind: "Namespace"}}
	}
	if !d.paramKind.Empty() && to.paramRef != nil {
		rule.Reads.Kinds = append(slices.Clip(rule.Reads.Kinds), d.paramKind.GroupKind())
	}
	return &rule
}

// boundPolicy is the [policy.Evaluator] of a policy with one of its bindings.
type boundPolicy struct {
	*definition
	binding *binding
}

func (b *boundPolicy) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	resource, matched := b.constraints.Match(request)
	if !matched || !b.binding.resources.Matches(request) || exempt(request.Resource) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	params, err := b.binding.paramRef.collect(ctx, b.paramKind, request)
	if err != nil {
		return b.misconfigured(err)
	}
	if params.len() == 0 {
		return policy.Outcome{Decision: policy.Skip, Reason: policy.ParameterMissing, Message: "no params found for policy binding with `Allow` parameterNotFoundAction"}
	}
	converted, err := match.Convert(request, resource)
	if err != nil {
		return b.misconfigured(fmt.Errorf("failed to convert object version: %w", err))
	}
	outcome := b.body.decide(ctx, b, converted, params)
	if outcome.Patched != nil && converted != request {
		if outcome.Patched, err = match.Revert(request, converted, outcome.Patched); err != nil {
			return b.misconfigured(err)
		}
	}
	return outcome
}

// misconfigured is an error that denies under failurePolicy Fail, whatever the binding's actions.
func (b *boundPolicy) misconfigured(err error) policy.Outcome {
	outcome := policy.Failed(fmt.Errorf("failed to configure binding: %w", err))
	if outcome.Reason == policy.ExpressionError {
		outcome.Reason = policy.ParameterMissing
	}
	if b.template.Stage == policy.Validate && !b.ignoresErrors() {
		outcome.Action = policy.ActionDeny
	}
	return outcome
}

func (d *definition) ignoresErrors() bool { return d.template.FailurePolicy == policy.Ignore }

// exempt is true of what a broken policy must not be able to block: reviews and the policies themselves.
func exempt(resource schema.GroupVersionResource) bool {
	switch resource.Group {
	case "authentication.k8s.io", "authorization.k8s.io":
		return strings.HasSuffix(resource.Resource, "reviews")
	case admissionv1.GroupName:
		return strings.Contains(resource.Resource, "admissionpolic")
	default:
		return false
	}
}

func newInput(request *policy.Request) cel.Input {
	input := cel.NewInput(request)
	input.Namespace = namespaceOf
	return input
}

// namespaceOf makes up for a Namespace that was not supplied, or not as a cluster stores it.
func namespaceOf(request *policy.Request) doc.Object {
	if request.Namespace == "" || kube.IsNamespace(request.Kind) {
		return nil
	}
	namespace := request.World.Cluster.Namespace(request.Namespace)
	if namespace == nil {
		namespace = doc.Object{
			"metadata": doc.Object{"name": request.Namespace},
			"spec":     doc.Object{"finalizers": []any{string(corev1.FinalizerKubernetes)}},
			"status":   doc.Object{"phase": string(corev1.NamespaceActive)},
		}
	}
	if kube.Labels(namespace).Has(corev1.LabelMetadataName) {
		return namespace
	}
	return doc.Set(namespace, doc.Path{"metadata", "labels", corev1.LabelMetadataName}, request.Namespace)
}

func unmetConditions() policy.Outcome {
	return policy.Outcome{Decision: policy.Skip, Message: "match conditions aren't met"}
}

func specPath(keys ...string) doc.Path { return doc.Path{"spec"}.Child(keys...) }
