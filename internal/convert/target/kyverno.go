package target

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
)

const kyvernoVersion = api.Group + "/v1"

// KyvernoKind returns the kind as which p is written for Kyverno.
func KyvernoKind(p *form.Policy) string {
	kind := api.ValidatingKind
	switch {
	case p.Mutation != nil:
		kind = api.MutatingKind
	case p.Generation != nil:
		kind = api.GeneratingKind
	case p.Deletion != nil:
		kind = api.DeletingKind
	case p.Images != nil:
		kind = api.ImageValidatingKind
	}
	if p.Namespace != "" {
		return "Namespaced" + kind
	}
	return kind
}

func writeKyverno(in *form.Input, policies []*form.Policy) []doc.Object {
	var documents []doc.Object
	var exceptions []*kyvernoException
	for _, p := range policies {
		p = withNullObjects(withoutUnmetNeeds(in, withValues(resolved(p))))
		if p.Namespace != "" {
			p = withinNamespace(in, p)
		}
		var spec any
		switch {
		case p.Mutation != nil:
			spec = mutatingSpec(in, p)
		case p.Generation != nil:
			spec = generatingSpec(p)
		case p.Deletion != nil:
			spec = deletingSpec(p)
		case p.Images != nil:
			spec = imageSpec(in, p)
		default:
			spec, _ = validatingSpec(in, p, &variables{})
		}
		documents = append(documents, document(kyvernoVersion, KyvernoKind(p), metadata(p, p.Namespace), spec))
		for _, exception := range p.Exceptions {
			if p.Namespace != "" {
				// A reference also names the policy's namesakes in other namespaces.
				here := expr.Eq(expr.Request().Field("namespace").Value(), expr.Lit(p.Namespace))
				exception.Name += "-" + p.Namespace
				exception.Conditions = slices.Concat([]form.Named{{Name: "policy-namespace", Value: here}}, exception.Conditions)
			}
			exceptions = addException(exceptions, exception, api.PolicyRef{Kind: KyvernoKind(p), Name: Name(p)})
		}
	}
	for _, exception := range exceptions {
		// The source's exception may cover other policies too, and each is converted on its own.
		named := doc.Object{"name": shortened(exception.name + "-" + exception.spec.PolicyRefs[0].Name)}
		if exception.namespace != "" {
			named["namespace"] = exception.namespace
		}
		documents = append(documents, document(kyvernoVersion, api.ExceptionKind, named, exception.spec))
	}
	return documents
}

type kyvernoException struct {
	name, namespace string
	spec            api.ExceptionSpec
}

func addException(all []*kyvernoException, exception form.Exception, to api.PolicyRef) []*kyvernoException {
	conditions := matchConditions(exception.Conditions)
	for _, known := range all {
		if known.name == exception.Name && known.namespace == exception.Namespace && slices.Equal(known.spec.MatchConditions, conditions) {
			known.spec.PolicyRefs = append(known.spec.PolicyRefs, to)
			return all
		}
	}
	return append(all, &kyvernoException{exception.Name, exception.Namespace, api.ExceptionSpec{PolicyRefs: []api.PolicyRef{to}, MatchConditions: conditions}})
}

// withNullObjects lets verbatim text test an absent object for null, where Kyverno has an empty map.
func withNullObjects(p *form.Policy) *form.Policy {
	operation := expr.Request().Field("operation")
	absent := map[string]*expr.Expr{"oldObject": expr.In(operation, expr.Lit([]string{"CREATE", "CONNECT"}))}
	if p.Scope.Sees(admissionv1.Delete) {
		absent["object"] = expr.Eq(operation, expr.Lit("DELETE"))
	}
	return p.Rewrite(func(e *expr.Expr) *expr.Expr {
		if e.Op != expr.OpVerbatim || !strings.Contains(e.Name, "null") {
			return nil
		}
		args := slices.Clone(e.Args)
		for i, arg := range args {
			if arg.Op == expr.OpIdent && absent[arg.Name] != nil {
				args[i] = expr.Named(arg.Name+"OrNull", expr.If(absent[arg.Name], expr.Lit(nil), arg))
			}
		}
		if slices.Equal(args, e.Args) {
			return nil
		}
		return e.With(args...)
	})
}

// withinNamespace drops the namespace from look-ups, since a namespaced policy has only its own.
func withinNamespace(in *form.Input, p *form.Policy) *form.Policy {
	var change func(*expr.Expr) *expr.Expr
	change = func(e *expr.Expr) *expr.Expr {
		if e.Op != expr.OpGet && e.Op != expr.OpListAll {
			return nil
		}
		namespace := e.Args[2]
		if !namespace.Is(p.Namespace) && !namespace.Contains(func(e *expr.Expr) bool { return e.IsSelect("namespace") }) {
			in.Refuse("other-namespace", e.Need.At, "%s reads outside its namespace, which a namespaced policy cannot", e.Need.Construct)
		}
		return e.With(expr.Rewrite(expr.List(slices.Delete(slices.Clone(e.Args), 2, 3)...), change).Args...)
	}
	return p.Rewrite(change)
}

func switched(on, usually bool) api.Switch {
	if on == usually {
		return api.Switch{}
	}
	return api.Switch{Enabled: &on}
}

func trigger(p *form.Policy, v *variables) api.Trigger {
	annotations := v.auditAnnotations(p.AuditAnnotations)
	return api.Trigger{
		MatchConstraints: &p.Scope.MatchResources, MatchConditions: matchConditions(p.Scope.Conditions),
		AuditAnnotations: annotations, Variables: v.list(), Webhook: api.Webhook{TimeoutSeconds: p.TimeoutSeconds},
	}
}

// autogen asks Kyverno for exactly p's controllers.
func autogen(in *form.Input, p *form.Policy) api.PodControllers {
	if !p.Scope.HasAutogen() {
		return api.PodControllers{}
	}
	if slices.Contains(p.Scope.Controllers, "replicationcontrollers") {
		in.NoteLostReplicationControllers("ReplicationControllers are no longer covered by autogen, though their Pods still are")
	}
	wanted := slices.DeleteFunc(api.Controllers(), func(resource string) bool { return !slices.Contains(p.Scope.Controllers, resource) })
	if len(wanted) == len(api.Controllers()) {
		return api.PodControllers{}
	}
	return api.PodControllers{Controllers: wanted}
}

// validatingSpec also returns p as it was written.
func validatingSpec(in *form.Input, p *form.Policy, v *variables) (api.ValidatingSpec, *form.Policy) {
	if p.Scope.HasAutogen() && p.Scope.Sees(admissionv1.Delete) && len(matchConditions(p.Scope.Conditions)) > 0 {
		// In the webhook of a policy that autogen could extend, Kyverno adds object.kind to each condition, which fails on DELETE.
		anyVersion := *p
		anyVersion.Scope.ResourceRules = slices.Clone(p.Scope.ResourceRules)
		anyVersion.Scope.ResourceRules[0].APIVersions = []string{"*"}
		p = &anyVersion
	}
	if !p.Scope.HasAutogen() {
		p = withControllers(p)
	}
	// Under Ignore, Kyverno admits after an error in a match condition but not after one in a validation.
	if p.FailurePolicy == "" {
		p = guarded(p, isUnwieldy)
	}
	validations := v.validations(p.Validations)
	return api.ValidatingSpec{
		Trigger: trigger(p, v), Validations: validations, ValidationActions: p.Actions, FailurePolicy: string(p.FailurePolicy),
		Evaluation: api.Evaluation{Admission: switched(!p.NoAdmission, true), Background: switched(p.Scans, true)},
		Autogen:    api.ValidatingAutogen{PodControllers: autogen(in, p)},
	}, p
}

func mutatingSpec(in *form.Input, p *form.Policy) api.MutatingSpec {
	if len(p.Scope.Controllers) > 0 {
		// Autogen leaves a mutating policy's variables as they are.
		p = p.Edit(func(e *expr.Expr) *expr.Expr {
			return expr.Inline(e, func(variable *expr.Expr) bool { return variable.Contains(isPodPart) })
		})
	}
	v := &variables{}
	spec := api.MutatingSpec{FailurePolicy: string(p.FailurePolicy)}
	spec.Evaluation.Admission, spec.Evaluation.UseServerSideApply = switched(!p.NoAdmission, true), p.Mutation.ReplaceAtomic
	if existing := p.Mutation.Existing; existing != nil {
		spec.Evaluation.MutateExisting = switched(true, false)
		spec.TargetMatchConstraints = api.TargetConstraints{MatchResources: existing.MatchResources, Expression: v.print(existing.Expression)}
		spec.TargetMatchConditions = printConditions(existing.Conditions, v)
	}
	if !spec.TargetMatchConstraints.IsSet() {
		spec.Autogen.PodControllers = autogen(in, p)
	}
	for _, patch := range p.Mutation.Patches {
		mutation := admissionv1.Mutation{PatchType: admissionv1.PatchTypeJSONPatch}
		if patch.Apply != nil {
			mutation.PatchType = admissionv1.PatchTypeApplyConfiguration
			mutation.ApplyConfiguration = &admissionv1.ApplyConfiguration{Expression: v.print(patch.Apply)}
		} else {
			mutation.JSONPatch = &admissionv1.JSONPatch{Expression: v.print(patch.JSON)}
		}
		spec.Mutations = append(spec.Mutations, mutation)
	}
	spec.Trigger = trigger(p, v)
	return spec
}

func generatingSpec(p *form.Policy) api.GeneratingSpec {
	v, generation := &variables{}, p.Generation
	spec := api.GeneratingSpec{UseServerSideApply: generation.ServerSideApply, Evaluation: api.GeneratingEvaluation{
		Admission: switched(!p.NoAdmission, true), GenerateExisting: switched(generation.Existing, false),
		Synchronize: switched(generation.Synchronize, false), OrphanDownstreamOnPolicyDelete: switched(generation.Orphan, false),
	}}
	for _, e := range generation.Expressions {
		spec.Generate = append(spec.Generate, v.generation(e))
	}
	spec.Trigger = trigger(p, v)
	return spec
}

func deletingSpec(p *form.Policy) api.DeletingSpec {
	v := &variables{}
	conditions := printConditions(p.Scope.Conditions, v)
	return api.DeletingSpec{
		MatchConstraints: &p.Scope.MatchResources, Conditions: conditions, Variables: v.list(),
		Schedule: p.Deletion.Schedule, DeletionPropagationPolicy: p.Deletion.Propagation,
	}
}
