package kyverno

import (
	"cmp"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// newEnvironments returns kube-apiserver's CEL environments as Kyverno extends them. They cost nothing until used.
func newEnvironments() map[cel.Declarations]*cel.Environment {
	environments := map[cel.Declarations]*cel.Environment{}
	for _, declarations := range []cel.Declarations{{}, {Params: true}, {Authorizer: true}, {Params: true, Authorizer: true}} {
		environments[declarations] = cel.Kubernetes(declarations).Extend(cel.Extension{Options: cel.LenientOrValue})
	}
	return environments
}

// celCheck is validate.cel.
type celCheck struct {
	passed    string
	validator *validation.Validator
	params    *params
}

func (c *ruleCompiler) celCheck(rulePath doc.Path) check {
	written, path := c.written.Validate.CEL, rulePath.Child("validate", "cel")
	compiled := &celCheck{passed: "Validation rule '" + c.written.Name + "' passed.", params: c.params(path, written)}
	hasParams, environments := compiled.params != nil, c.parent.dialect.environments
	compiler := validation.NewCompiler(c.Build, c.Source, environments[cel.Declarations{Params: hasParams, Authorizer: true}])
	compiler.Tolerant = true
	compiler.Variables(path.Child("variables"), written.Variables)
	expressions := slices.Clone(written.Expressions)
	for i := range expressions {
		expressions[i].Message = cmp.Or(expressions[i].Message, c.written.Validate.Message)
	}
	// Kyverno drops audit annotations; they matter only to a generated ValidatingAdmissionPolicy.
	compiled.validator = compiler.Validator(validation.Spec{
		MatchConditions: c.written.CELPreconditions, MatchConditionsPath: rulePath.Child("celPreconditions"),
		Validations: expressions, ValidationsPath: path.Child("expressions"),
		MessageEnvironment: environments[cel.Declarations{Params: hasParams}],
	})
	c.Reads.Fields, c.Reads.User = c.Reads.Fields.Union(compiler.Fields()), c.Reads.User || compiler.ReadsUser()
	if compiler.Mentions("namespaceObject") {
		c.LooksUp(schema.GroupKind{Kind: "Namespace"})
	}
	return compiled
}

func celInput(s *scope.Scope) cel.Input {
	input := cel.NewInput(s.Request)
	input.Object, input.OldObject, input.Namespace = doc.OrNull(s.Object), doc.OrNull(s.OldObject), namespaceObject
	return input
}

// namespaceObject has only a name where the Namespace is not known, and always in the CLI.
func namespaceObject(request *policy.Request) doc.Object {
	if request.Namespace == "" || kube.IsNamespace(request.Kind) {
		return nil
	}
	if namespace := cel.NamespaceOf(request); namespace != nil && request.Origin != policy.KyvernoCLI {
		return namespace
	}
	return doc.Object{"metadata": doc.Object{"name": request.Namespace}}
}

func (c *celCheck) run(s *scope.Scope, _ doc.Object) policy.Outcome {
	input := celInput(s)
	if c.params == nil {
		return c.decide(s, input)
	}
	found, err := c.params.find(s)
	if err != nil {
		outcome := failed("error in parameterized resource", err)
		if !scope.Fatal(err) {
			outcome.Reason = policy.ParameterMissing
		}
		return outcome
	}
	for _, input.Params = range found {
		if outcome := c.decide(s, input); outcome.Decision != policy.Allow {
			return outcome
		}
	}
	return allowed(c.passed)
}

func (c *celCheck) decide(s *scope.Scope, input cel.Input) policy.Outcome {
	result := c.validator.Validate(s.Context(), input)
	if len(result.Failures) == 0 {
		if result.Unmatched {
			return skipped("cel preconditions not met")
		}
		return allowed(c.passed)
	}
	first := result.Failures[0]
	if first.Err != nil && !s.CLI() {
		// Kyverno counts this as a failure, so the failure policy cannot admit it.
		outcome := policy.Failed(first.Err)
		outcome.Message, outcome.FailurePolicy = first.Message, policy.Fail
		return outcome
	}
	outcome := violated(first.Message)
	for _, failure := range result.Failures {
		if s.Request.Exhaustive && failure.Err == nil && first.Err == nil {
			outcome.Findings = append(outcome.Findings, policy.Finding{Message: failure.Message, Location: failure.Location})
		}
	}
	return outcome
}

// params finds the parameters of validate.cel.
type params struct {
	kind            schema.GroupVersionKind
	namespace, name string
	selector        *filter.Selector
	required        bool
}

func (c *ruleCompiler) params(path doc.Path, written *spec.CEL) *params {
	kind, reference := written.ParamKind, written.ParamRef
	if kind == nil || reference == nil {
		if kind != nil || reference != nil {
			c.Errorf(path, "paramKind and paramRef must be given together")
		}
		return nil
	}
	compiled := &params{
		kind: schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind), namespace: reference.Namespace, name: reference.Name,
		required: reference.ParameterNotFoundAction != nil && *reference.ParameterNotFoundAction == admissionv1.DenyAction,
	}
	if (reference.Name == "") == (reference.Selector == nil) {
		c.Errorf(path.Child("paramRef"), "exactly one of name and selector is required")
	} else if reference.Selector != nil {
		var err error
		if compiled.selector, err = filter.CompileSelector(reference.Selector); err != nil {
			c.Errorf(path.Child("paramRef", "selector"), "%v", err)
		}
	}
	c.LooksUp(compiled.kind.GroupKind())
	return compiled
}

func (p *params) find(s *scope.Scope) ([]doc.Object, error) {
	cluster, namespace := s.Request.World.Cluster, p.namespace
	if cluster.Types().ForKind(p.kind.GroupKind()).Namespaced {
		if namespace = cmp.Or(namespace, kube.Namespace(s.Subject())); namespace == "" {
			return nil, errors.New("can't use namespaced paramRef to match cluster-scoped resources")
		}
	} else if namespace != "" {
		return nil, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	}
	if p.selector == nil {
		// Unlike kube-apiserver, Kyverno needs a named parameter whatever parameterNotFoundAction says.
		object, err := get(s, p.kind, namespace, p.name)
		return []doc.Object{object}, err
	}
	found, err := list(s, p.kind, namespace, p.selector)
	if err == nil && len(found) == 0 && p.required {
		err = errors.New("no params found")
	}
	return found, err
}
