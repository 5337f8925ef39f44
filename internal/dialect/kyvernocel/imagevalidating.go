package kyvernocel

import (
	"context"
	"strings"

	"github.com/gobwas/glob"
	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// referenceFamily names the environment of matchImageReferences.
const referenceFamily = "matchImageReferences"

// imageValidator is an ImageValidatingPolicy. Its mutating half, [imagePinner], only pins digests.
type imageValidator struct {
	*validator
	references   []imageMatch
	extractors   []annotation
	attestors    []attestor
	attestations map[string]attestation
	// attestorsValue and attestationsValue are the variables of those names.
	attestorsValue, attestationsValue doc.Object
	access                            policy.Access
	pins, verifyDigest, required      bool
	// These say which functions the policy calls.
	checksSignatures, checksAttestations bool
}

// imageMatch has one of the two.
type imageMatch struct {
	glob       func(string) bool
	expression *cel.Program
}

func addImageEnvironments(all environments) {
	of := func(value func(*imageRun) any) cel.Global {
		return func(_ context.Context, input *cel.Input) any {
			if run := extrasOf(input).images; run != nil && run.byList != nil {
				return value(run)
			}
			return types.NewErr("images, attestors and attestations are known only to validations")
		}
	}
	verifying := cel.Extension{Options: library.VerifyingOptions, Effects: library.VerifyingEffects(), Globals: map[string]cel.Global{
		library.VerifierVariable: of(func(run *imageRun) any { return library.VerifierValue(run) }),
		library.Images:           of(func(run *imageRun) any { return run.byList }),
		library.Attestors:        of(func(run *imageRun) any { return run.attestorsValue }),
		library.Attestations:     of(func(run *imageRun) any { return run.attestationsValue }),
	}}
	reference := cel.Extension{
		Options: func() []celgo.EnvOption { return []celgo.EnvOption{celgo.Variable("ref", celgo.StringType)} },
		Globals: map[string]cel.Global{"ref": func(_ context.Context, input *cel.Input) any { return input.Extra }},
	}
	for _, namespaced := range []bool{false, true} {
		key := environmentKey{api.ImageValidatingKind, namespaced}
		all[environmentKey{referenceFamily, namespaced}] = all[key].Extend(reference)
		all[key] = all[key].Extend(verifying)
	}
}

func (u *unit) imageRules() []*policy.Rule {
	spec, ok := decodeSpec[api.ImageValidatingSpec](u.build, u.source)
	if !ok || !u.checkValidating(&spec.ValidatingSpec) {
		return nil
	}
	spec.Credentials.Check(u.build, u.source, specPath("credentials"))
	rules := u.imageRule(spec, api.Workloads{})
	for _, workloads := range u.workloads(spec.Autogen.PodControllers, spec.MatchConstraints) {
		moved := spec
		moved.ValidatingSpec = spec.For(workloads)
		rules = append(rules, u.imageRule(moved, workloads)...)
	}
	return rules
}

func isOn(setting *bool) bool { return setting == nil || *setting }

func (u *unit) imageRule(spec api.ImageValidatingSpec, workloads api.Workloads) []*policy.Rule {
	compiler := u.newCompiler(api.ImageValidatingKind)
	v := &imageValidator{
		validator: u.validator(compiler, spec.ValidatingSpec), references: u.imageMatches(spec.MatchImageReferences),
		attestors: u.attestors(compiler, spec.Attestors, workloads), attestations: u.attestations(spec.Attestations),
		attestorsValue: doc.Object{}, attestationsValue: doc.Object{}, access: spec.Credentials.Access(),
		verifyDigest: isOn(spec.Checks.VerifyDigest), required: isOn(spec.Checks.Required),
	}
	v.pins = isOn(spec.Checks.MutateDigest) && spec.Evaluation.Admission.Or(true) && !v.jsonMode
	v.errorPrefix, v.checkPrefix = evaluationFailed, evaluationFailed
	for i, list := range spec.Images {
		path := specPath("images").Index(i).Child("expression")
		v.extractors = append(v.extractors, annotation{list.Name, compiler.Expression(path, workloads.Move(list.Expression), celgo.ListType(celgo.StringType), celgo.ListType(celgo.DynType), celgo.DynType)})
	}
	for _, written := range spec.Attestors {
		v.attestorsValue[written.Name], _ = doc.From(written) // It was decoded from a tree.
	}
	for name := range v.attestations {
		v.attestationsValue[name] = name
	}
	v.checksSignatures, v.checksAttestations = compiler.Mentions(library.VerifySignatures), compiler.Mentions(library.VerifyAttestations)

	rule := u.newRule(policy.Validate, compiler, v.matcher, v)
	rule.Action, rule.FailurePolicy, rule.Reads.Registry = actionOf(spec.ValidatingSpec), policy.FailurePolicy(spec.FailurePolicy), true
	if !v.checksSignatures && !v.checksAttestations {
		// It is there to require that the other policies have verified its images.
		rule.Repeat = policy.Last
	}
	if !v.pins {
		return []*policy.Rule{rule}
	}
	half := *rule
	half.Stage, half.Action, half.Repeat, half.Evaluator = policy.Mutate, policy.ActionMutate, policy.Last, imagePinner{v, rule.Action == policy.ActionDeny}
	return []*policy.Rule{rule, &half}
}

func (u *unit) imageMatches(written []api.ImageMatch) []imageMatch {
	matches := make([]imageMatch, len(written))
	for i, each := range written {
		switch path := specPath("matchImageReferences").Index(i); {
		case each.Glob != "":
			if compiled, err := glob.Compile(each.Glob); err != nil {
				u.build.Errorf(u.source, path.Child("glob"), "%v", err)
			} else {
				matches[i].glob = compiled.Match
			}
		case each.Expression != "":
			compiler := u.newCompiler(referenceFamily)
			matches[i].expression = compiler.Expression(path.Child("expression"), each.Expression, celgo.BoolType)
			// These are declared for the rest of the policy. Here the objects would be null, and a look-up not confined to a namespace.
			if compiler.Mentions("object", "oldObject", "namespaceObject", library.Resource, library.HTTP, library.GlobalContext, "GetMetadata", "getMetadata") {
				u.build.Errorf(u.source, path.Child("expression"), "can read only ref")
			}
		default:
			u.build.Errorf(u.source, path, "either glob or expression must be set")
		}
	}
	return matches
}

// covers also tries an image without its digest. Kyverno does not, so that pinning takes "app:1" out of a policy for "app:1".
func (v *imageValidator) covers(ctx context.Context, request *policy.Request, reference string) (bool, error) {
	covered, err := v.matchesImage(ctx, request, reference)
	if named, _, pinned := strings.Cut(reference, "@"); pinned && !covered && err == nil && request.Origin != policy.KyvernoCLI {
		return v.matchesImage(ctx, request, named)
	}
	return covered, err
}

func (v *imageValidator) matchesImage(ctx context.Context, request *policy.Request, reference string) (matches bool, err error) {
	for _, match := range v.references {
		if match.glob != nil {
			matches = match.glob(reference)
		} else {
			activation := cel.Start(ctx, cel.Input{Request: request, Extra: reference}, cel.Unlimited)
			matches, err = evalBool(activation, match.expression)
			activation.Release()
		}
		if matches || err != nil {
			return matches, err
		}
	}
	return len(v.references) == 0, nil
}

// heldBack returns the outcome if a condition or an exception ends the evaluation.
// Unlike in the other kinds, every exception exempts, and a false condition leaves no record.
func (v *imageValidator) heldBack(ctx context.Context, activation *cel.Activation) (policy.Outcome, bool) {
	if v.filter.drops(ctx, activation.Input.Request) {
		return unmatched(nil), true
	}
	holds, err := allHold(activation, v.conditions)
	if outcome, counts := v.conditionError(ctx, activation.Input.Request, err); counts {
		return outcome, true
	} else if !holds {
		return unmatched(nil), true
	}
	matched, err := v.exceptions.matching(activation, v.ignoreErrors)
	if err != nil {
		return failed(evaluationFailed, err), true
	} else if len(matched) > 0 {
		return matched.outcome(), true
	}
	return policy.Outcome{}, false
}

func (v *imageValidator) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	activation, err := v.begin(ctx, request)
	if activation == nil {
		return unmatched(err)
	}
	defer activation.Release()
	run := v.newRun(ctx, request, activation)
	outcome, heldBack := v.heldBack(ctx, activation)
	if !heldBack {
		outcome = run.decide(activation)
	}
	outcome = failingClosed(ctx, outcome)
	outcome.Warn = v.alsoWarns && (outcome.Decision == policy.Violation || outcome.Decision == policy.Error)
	return outcome
}

// failingClosed leaves only outages to the failure policy. Kyverno answers any error with a denial.
func failingClosed(ctx context.Context, outcome policy.Outcome) policy.Outcome {
	if outcome.Decision == policy.Error && outcome.Reason != policy.DependencyUnavailable && ctx.Err() == nil {
		outcome.FailurePolicy = policy.Fail
	}
	return outcome
}
