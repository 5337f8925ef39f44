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
	// existing matches a trigger that is already stored, for which no request was made.
	existing *matcher
	// ownTargets says that the policy has no constraints for targets, which are thus its triggers.
	ownTargets bool
}

func (u *unit) targetMutator(compiler *validation.Compiler, m *mutator, spec api.MutatingSpec) *targetMutator {
	t := &targetMutator{mutator: m, accepted: compiler.Conditions(specPath("targetMatchConditions"), spec.TargetMatchConditions)}
	path, constraints := specPath("targetMatchConstraints"), &spec.TargetMatchConstraints.MatchResources
	t.rules = constraints.ResourceRules
	// The same constraints have reported their faults.
	quiet := *u
	quiet.build = &policy.Build{}
	t.existing = quiet.existingMatcher(specPath("matchConstraints"), spec.MatchConstraints)
	if expression := spec.TargetMatchConstraints.Expression; expression != "" {
		t.expression = compiler.Expression(path.Child("expression"), expression, celgo.MapType(celgo.StringType, celgo.AnyType))
		return t
	}
	if len(constraints.ResourceRules) == 0 && spec.MatchConstraints != nil {
		path, constraints, t.ownTargets = specPath("matchConstraints"), spec.MatchConstraints, true
	}
	t.rules, t.selected = constraints.ResourceRules, u.existingMatcher(path, constraints)
	return t
}

// Evaluate takes a request without an object to mean all targets, whatever would trigger the policy.
func (t *targetMutator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	offline := request.Origin == policy.KyvernoCLI
	if !offline && (request.Duty == policy.Preview && !t.onAdmission || request.DryRun) {
		return unmatched(nil)
	}
	if request.Duty == policy.CarryOut && request.Subject() == nil {
		targets, err := t.list(ctx, request)
		return t.mutateAll(ctx, request, targets, err)
	}
	selects := t.matcher
	if request.Duty != policy.Preview && request.UID == "" {
		selects = t.existing
	}
	matched, err := selects.match(request)
	if matched == nil {
		return unmatched(err)
	}
	activation := t.start(ctx, matched)
	defer activation.Release()
	// Exceptions are about the targets, not the trigger. Kyverno's CLI passes over the conditions too.
	if !offline {
		gate := trigger{filter: t.filter, conditions: t.conditions, errorPrefix: evaluationFailed}
		if outcome, heldBack := gate.endsDuty(ctx, activation); heldBack {
			return outcome
		}
	}
	targets, err := t.find(ctx, activation)
	return t.mutateAll(ctx, matched, targets, err)
}

// mutateAll takes the targets that were found, or why none were.
func (t *targetMutator) mutateAll(ctx context.Context, request *policy.Request, targets []policy.Target, err error) policy.Outcome {
	offline := request.Origin == policy.KyvernoCLI
	if err != nil {
		return failed("failed to fetch targets", err)
	}
	if len(targets) == 0 && offline {
		return unmatched(nil)
	}
	outcome := policy.Outcome{Decision: policy.Skip, Message: "no target"}
	var changed []policy.Target
	for _, next := range targets {
		var held policy.Outcome
		switch next.After, held = t.mutate(ctx, request, next.Before); {
		case next.After != nil && (offline || !doc.Equal(next.Before, next.After)):
			changed = append(changed, next)
		case outcome.Decision == policy.Error:
		case held.Decision == policy.Error:
			held.Message = fmt.Sprintf("%s %s: %s", kube.KindOf(next.Before).Kind, kube.Name(next.Before), held.Message)
			if outcome = held; request.Duty == policy.Preview {
				return outcome
			}
		default:
			outcome = held
		}
	}
	if len(changed) > 0 && outcome.Decision != policy.Error {
		outcome = mutated(request, true)
	}
	outcome.Targets = changed
	return outcome
}

// mutate returns what becomes of a target, and what to report if that is nothing new.
func (t *targetMutator) mutate(ctx context.Context, request *policy.Request, target doc.Object) (doc.Object, policy.Outcome) {
	gate := trigger{exceptions: t.exceptions, conditions: t.accepted, errorPrefix: evaluationFailed}
	input := cel.Input{Request: request, Object: target, WholeRequest: true, Extra: &t.extras}
	if request.Subject() == nil {
		if input = newInput(policy.NewRequest(request.World, policy.Update, target), &t.extras); t.ownTargets {
			gate.conditions = slices.Concat(t.conditions, t.accepted)
		}
	}
	activation := cel.Start(ctx, input, cel.Unlimited)
	defer activation.Release()
	if outcome, heldBack := gate.holdsBack(ctx, activation); heldBack {
		return nil, outcome
	}
	after, _, err := t.apply(activation, target)
	if err != nil {
		return nil, failed(evaluationFailed, err)
	}
	return after, mutated(request, false)
}

func (t *targetMutator) find(ctx context.Context, activation *cel.Activation) ([]policy.Target, error) {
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
	kinds := targetKinds(t.rules, request.World.Cluster.Types())
	var targets []policy.Target
	for _, object := range objects {
		if home := t.extras.namespace; home != "" && kube.Namespace(object) != home {
			return nil, fmt.Errorf("a policy in namespace %q cannot mutate a %s outside it", home, kube.KindOf(object).Kind)
		}
		// The rules beside an expression say only which subresource is written.
		var through targetKind
		if i := slices.IndexFunc(kinds, func(k targetKind) bool { return k.kind == kube.KindOf(object) }); i >= 0 {
			through = kinds[i]
		}
		targets = append(targets, through.target(object))
	}
	return targets, err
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

func (t *targetMutator) list(ctx context.Context, trigger *policy.Request) ([]policy.Target, error) {
	var selected []policy.Target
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
				selected = append(selected, target.target(matched.Object))
			}
		}
	}
	return selected, ctx.Err()
}

type targetKind struct {
	kind        schema.GroupVersionKind
	subresource string
}

func (k targetKind) target(object doc.Object) policy.Target {
	if k.subresource == "" {
		return policy.Target{Before: object}
	}
	return policy.Target{Before: object, Subresource: k.subresource, Parent: k.kind}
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
