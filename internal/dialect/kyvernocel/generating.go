package kyvernocel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	celgo "github.com/google/cel-go/cel"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

type generator struct {
	trigger
	policy      *policy.Policy
	generations []generation
	annotations annotations
	onAdmission bool
}

// generation has either an expression or a template.
type generation struct {
	expression *cel.Program
	template   template.Template
}

func (u *unit) generatingRules() []*policy.Rule {
	spec, ok := decodeSpec[api.GeneratingSpec](u.build, u.source)
	if !ok {
		return nil
	}
	u.requireRules(spec.MatchConstraints)
	u.policy.Scans = spec.Evaluation.GenerateExisting.Or(false)
	compiler := u.newCompiler(api.GeneratingKind)
	g := &generator{trigger: u.trigger(compiler, spec.Trigger, false), policy: u.policy, onAdmission: spec.Evaluation.Admission.Or(true)}
	for i, entry := range spec.Generate {
		g.generations = append(g.generations, u.generation(compiler, specPath("generate").Index(i), entry))
	}
	g.annotations = compileAnnotations(compiler, spec.AuditAnnotations)
	rule := u.newRule(policy.Generate, compiler, g.matcher, g)
	rule.Reads.Inventory = true
	return []*policy.Rule{rule}
}

func (u *unit) generation(compiler *validation.Compiler, path doc.Path, spec api.Generation) generation {
	if (spec.Expression == "") == (spec.Template == nil) {
		u.build.Errorf(u.source, path, "exactly one of expression or template must be set")
		return generation{}
	}
	if spec.Template == nil {
		return generation{expression: compiler.Expression(path.Child("expression"), spec.Expression, celgo.BoolType)}
	}
	u.build.OneOf(u.source, path.Child("template", "interpolate"), spec.Template.Interpolate, "none", "cel")
	var placeholders *cel.Compiler
	if spec.Template.Interpolate == "cel" {
		placeholders = compiler.Compiler
	}
	compiled, err := template.Compile(spec.Template.Value, placeholders)
	if err != nil {
		u.build.Errorf(u.source, path.Child("template", "value"), "%v", err)
	}
	return generation{template: compiled}
}

func (g *generator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	offline, preview := request.Origin == policy.KyvernoCLI, request.Duty == policy.Preview
	if !offline && (preview && !g.onAdmission || request.DryRun) {
		return unmatched(nil)
	}
	matched, err := g.matcher.match(request)
	if matched == nil {
		return unmatched(err)
	}
	made, own := &output{policy: g.policy, trigger: matched}, g.extras
	own.generate = made.add
	activation := cel.Start(ctx, newInput(matched, &own), cel.Unlimited)
	defer activation.Release()
	if outcome, heldBack := g.endsDuty(ctx, activation); heldBack {
		// Kyverno's CLI has no result for a trigger that fails a condition.
		if offline && outcome.Decision == policy.Skip && outcome.Reason != policy.Excepted {
			return unmatched(nil)
		}
		return outcome
	}
	for _, step := range g.generations {
		if step.expression != nil {
			_, err = activation.Eval(step.expression)
		} else {
			err = made.render(step.template, activation)
		}
		if err != nil {
			outcome := failed(evaluationFailed, err)
			if !preview {
				outcome.Generated = made.objects
			}
			return outcome
		}
	}
	if preview && !offline {
		if made.objects, err = pending(ctx, request, made.objects); err != nil {
			return failed(evaluationFailed, err)
		}
	}
	audit, err := g.annotations.evaluate(activation)
	if err != nil {
		return failed(evaluationFailed, err)
	}
	return policy.Outcome{Decision: policy.Allow, Message: "policy evaluated successfully", Generated: made.objects, AuditAnnotations: audit}
}

// endsDuty is [trigger.holdsBack] for a policy that acts on other objects, as far as the request's duty goes.
func (t *trigger) endsDuty(ctx context.Context, activation *cel.Activation) (policy.Outcome, bool) {
	duty, gate := activation.Input.Request.Duty, *t
	switch duty {
	case policy.Select:
		return policy.Outcome{Decision: policy.Allow}, true
	case policy.Resume:
		gate.conditions, gate.filter = nil, webhookFilter{}
	}
	if outcome, heldBack := gate.holdsBack(ctx, activation); heldBack {
		return outcome, true
	}
	return policy.Outcome{Decision: policy.Allow}, duty == policy.Decide
}

// pending leaves out the objects that exist, unless the policy made them for the same trigger.
func pending(ctx context.Context, request *policy.Request, objects []doc.Object) ([]doc.Object, error) {
	ownership := []string{"app.kubernetes.io/managed-by", "generate.kyverno.io/policy-name", "generate.kyverno.io/trigger-uid"}
	var left []doc.Object
	for _, object := range objects {
		existing, err := request.World.Cluster.Get(ctx, kube.KindOf(object), kube.Namespace(object), kube.Name(object))
		if err != nil {
			return nil, err
		}
		if existing == nil || !slices.ContainsFunc(ownership, func(key string) bool {
			return kube.Labels(existing).Get(key) != kube.Labels(object).Get(key)
		}) {
			left = append(left, object)
		}
	}
	return left, nil
}

// output collects what one evaluation generates.
type output struct {
	policy  *policy.Policy
	trigger *policy.Request
	objects []doc.Object
}

func (o *output) render(source template.Template, activation *cel.Activation) error {
	objects, err := source.Render(activation)
	if err != nil {
		return fmt.Errorf("failed to render generation template: %w", err)
	}
	for _, object := range objects {
		home, namespace := o.policy.Namespace, cmp.Or(kube.Namespace(object), o.policy.Namespace)
		if home != "" && namespace != home {
			return fmt.Errorf("cross-namespace generation denied: a policy in namespace %q cannot generate resources into namespace %q", home, namespace)
		}
		if err := o.add(namespace, []doc.Object{object}); err != nil {
			return fmt.Errorf("failed to generate resources: %w", err)
		}
	}
	return nil
}

// add puts objects into namespace. A list, such as resource.List returns, stands for its items.
func (o *output) add(namespace string, objects []doc.Object) error {
	for _, object := range objects {
		items, err := itemsOf(object)
		if err != nil {
			return err
		}
		for _, item := range items {
			finished, err := o.finish(namespace, item)
			if err != nil {
				return err
			}
			o.objects = append(o.objects, finished)
		}
	}
	return nil
}

// finish returns object as Kyverno would create it. Its CLI only sets the namespace.
func (o *output) finish(namespace string, object doc.Object) (doc.Object, error) {
	metadata := doc.Object{}
	maps.Copy(metadata, doc.Get[doc.Object](object, "metadata"))
	if o.trigger.Origin != policy.KyvernoCLI {
		kind := kube.KindOf(object)
		if kind.Kind == "" || kind.Version == "" {
			return nil, errors.New("an object has no apiVersion or no kind")
		}
		if !o.trigger.World.Cluster.Types().ForKind(kind.GroupKind()).Namespaced {
			if o.policy.Namespace != "" {
				return nil, fmt.Errorf("cross-scope generation denied: a policy scoped to namespace %q cannot generate cluster-scoped resource %s/%s",
					o.policy.Namespace, kind.GroupVersion(), kind.Kind)
			}
			namespace = ""
		}
		// An owner in another namespace counts as gone, and the copy would be collected at once.
		if origin := kube.Namespace(object); origin != "" && origin != namespace {
			delete(metadata, "ownerReferences")
		}
		for _, field := range []string{"uid", "selfLink", "creationTimestamp", "managedFields", "resourceVersion"} {
			delete(metadata, field)
		}
		metadata["labels"] = o.labels(object)
	}
	if metadata["namespace"] = namespace; namespace == "" {
		delete(metadata, "namespace")
	}
	return doc.Set(object, doc.Path{"metadata"}, metadata), nil
}

// labels adds those by which Kyverno finds an object's policy, trigger and source again.
func (o *output) labels(object doc.Object) doc.Object {
	const prefix = "generate.kyverno.io/"
	trigger, labels := o.trigger, doc.Object{}
	maps.Copy(labels, kube.Labels(object))
	maps.Copy(labels, doc.Object{
		"app.kubernetes.io/managed-by": "kyverno",
		prefix + "policy-name":         o.policy.Name,
		prefix + "trigger-name":        trigger.Name,
		prefix + "trigger-namespace":   kube.Namespace(placed(trigger, trigger.Subject())),
		prefix + "trigger-uid":         doc.Get[string](trigger.Subject(), "metadata", "uid"),
		prefix + "trigger-kind":        trigger.Kind.Kind,
		prefix + "trigger-group":       trigger.Kind.Group,
		prefix + "trigger-version":     trigger.Kind.Version,
	})
	if doc.Get[string](object, "metadata", "resourceVersion") != "" {
		labels[prefix+"source-uid"] = doc.Get[string](object, "metadata", "uid")
	}
	return labels
}
