package kyvernocel

import (
	"context"
	"fmt"
	"slices"
	"strings"

	celgo "github.com/google/cel-go/cel"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// targetMutator changes objects that already exist, whenever a request triggers the policy.
// While it mutates one, `object` is that target and `request` is still the trigger.
type targetMutator struct {
	*mutator
	// expression yields the targets. Without one they are what rules list and selected matches.
	expression *cel.Program
	rules      []admissionv1.NamedRuleWithOperations
	selected   *matcher
	accepted   validation.Conditions
}

func (u *unit) targetMutator(compiler *validation.Compiler, m *mutator, spec api.MutatingSpec) *targetMutator {
	t := &targetMutator{mutator: m, accepted: compiler.Conditions(specPath("targetMatchConditions"), spec.TargetMatchConditions)}
	path, constraints := specPath("targetMatchConstraints"), &spec.TargetMatchConstraints.MatchResources
	if expression := spec.TargetMatchConstraints.Expression; expression != "" {
		t.expression = compiler.Expression(path.Child("expression"), expression, celgo.MapType(celgo.StringType, celgo.AnyType))
		return t
	}
	if len(constraints.ResourceRules) == 0 && spec.MatchConstraints != nil {
		path, constraints = specPath("matchConstraints"), spec.MatchConstraints
	}
	t.rules, t.selected = constraints.ResourceRules, u.existingMatcher(path, constraints)
	return t
}

func (t *targetMutator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	offline := request.Origin == policy.KyvernoCLI
	if !offline && (!t.onAdmission || request.DryRun) {
		return unmatched(nil)
	}
	matched, err := t.matcher.match(request)
	if matched == nil {
		return unmatched(err)
	}
	activation := t.start(ctx, matched)
	defer activation.Release()
	// Exceptions are about the targets, not the trigger. Kyverno's CLI passes over the conditions too.
	if !offline {
		gate := trigger{filter: t.filter, conditions: t.conditions, errorPrefix: evaluationFailed}
		if outcome, heldBack := gate.holdsBack(ctx, activation); heldBack {
			return outcome
		}
	}
	objects, err := t.find(ctx, activation)
	if err != nil {
		return failed("failed to fetch targets", err)
	}
	if len(objects) == 0 && offline {
		return unmatched(nil)
	}
	outcome := policy.Outcome{Decision: policy.Skip, Message: "no target"}
	var targets []policy.Target
	for _, before := range objects {
		after, held := t.mutate(ctx, matched, before)
		switch {
		case held.Decision == policy.Error:
			held.Message = fmt.Sprintf("%s %s: %s", kube.KindOf(before).Kind, kube.Name(before), held.Message)
			return held
		case after != nil && (offline || !doc.Equal(before, after)):
			targets = append(targets, policy.Target{Before: before, After: after})
		default:
			outcome = held
		}
	}
	if len(targets) > 0 {
		outcome = mutated(request, true)
		outcome.Targets = targets
	}
	return outcome
}

// mutate returns what becomes of a target, and what to report if that is nothing new.
func (t *targetMutator) mutate(ctx context.Context, request *policy.Request, target doc.Object) (doc.Object, policy.Outcome) {
	input := cel.Input{Request: request, Object: target, WholeRequest: true, Extra: &t.extras}
	activation := cel.Start(ctx, input, cel.Unlimited)
	defer activation.Release()
	gate := trigger{exceptions: t.exceptions, conditions: t.accepted, errorPrefix: evaluationFailed}
	if outcome, heldBack := gate.holdsBack(ctx, activation); heldBack {
		return nil, outcome
	}
	after, _, err := t.apply(activation, target)
	if err != nil {
		return nil, failed(evaluationFailed, err)
	}
	return after, mutated(request, false)
}

func (t *targetMutator) find(ctx context.Context, activation *cel.Activation) ([]doc.Object, error) {
	request := activation.Input.Request
	if t.expression == nil {
		return t.list(ctx, request)
	}
	activation.Input.Object = placed(request, request.Subject())
	value, err := activation.Eval(t.expression)
	if err != nil || value.IsNull() {
		return nil, err
	}
	found, err := value.Document()
	if err != nil {
		return nil, err
	}
	objects, err := itemsOf(found)
	for _, object := range objects {
		if home := t.extras.namespace; home != "" && kube.Namespace(object) != home {
			return nil, fmt.Errorf("a policy in namespace %q cannot mutate a %s outside it", home, kube.KindOf(object).Kind)
		}
	}
	return objects, err
}

// itemsOf returns the items of a list, such as resource.List returns, or else the one object.
func itemsOf(value any) ([]doc.Object, error) {
	items := doc.Get[[]any](value, "items")
	if items == nil {
		items = []any{value}
	}
	objects := make([]doc.Object, len(items))
	for i, item := range items {
		var ok bool
		if objects[i], ok = item.(doc.Object); !ok {
			return nil, fmt.Errorf("expected an object, found %s", doc.TypeName(item))
		}
	}
	return objects, nil
}

func (t *targetMutator) list(ctx context.Context, trigger *policy.Request) ([]doc.Object, error) {
	var selected []doc.Object
	for _, target := range targetKinds(t.rules, trigger.World.Cluster.Types()) {
		objects, err := trigger.World.Cluster.List(ctx, target.kind, t.extras.namespace)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			request := policy.NewRequest(trigger.World, policy.Update, object)
			request.SubResource = target.subresource
			if matched, err := t.selected.match(request); err != nil {
				return nil, err
			} else if matched != nil {
				selected = append(selected, matched.Object)
			}
		}
	}
	return selected, ctx.Err()
}

type targetKind struct {
	kind        schema.GroupVersionKind
	subresource string
}

// targetKinds returns, in order, each known kind that rules name.
func targetKinds(rules []admissionv1.NamedRuleWithOperations, types *kube.Types) []targetKind {
	var kinds []targetKind
	for known := range types.All() {
		for _, rule := range rules {
			if len(rule.APIVersions) == 0 || !slices.Contains(rule.APIGroups, known.Group) && !slices.Contains(rule.APIGroups, "*") {
				continue
			}
			version := rule.APIVersions[0]
			if version == "*" && len(known.Versions) > 0 {
				version = known.Versions[0]
			}
			for _, pattern := range rule.Resources {
				if resource, subresource, _ := strings.Cut(pattern, "/"); resource == known.Resource || resource == "*" {
					kinds = append(kinds, targetKind{schema.GroupVersionKind{Group: known.Group, Version: version, Kind: known.Kind}, subresource})
				}
			}
		}
	}
	slices.SortFunc(kinds, func(a, b targetKind) int {
		return strings.Compare(a.kind.String()+a.subresource, b.kind.String()+b.subresource)
	})
	return slices.Compact(kinds)
}
