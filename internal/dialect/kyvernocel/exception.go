package kyvernocel

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

const priorityLabel = "polex.kyverno.io/priority"

type exception struct {
	key            string
	conditions     validation.Conditions
	images, values []string
	priority       int
	reportsPass    bool
	// expires is zero if the exception never does.
	expires time.Time
}

func decodeException(build *policy.Build, source *policy.Source) api.ExceptionSpec {
	spec, ok := decodeSpec[api.ExceptionSpec](build, source)
	if !ok {
		return spec
	}
	checkMode(build, source, specPath("evaluationMode"), spec.EvaluationMode)
	build.OneOf(source, specPath("reportResult"), spec.ReportResult, "skip", "pass")
	if len(spec.PolicyRefs) == 0 {
		build.Errorf(source, specPath("policyRefs"), "must specify at least one policy ref")
	}
	for i, reference := range spec.PolicyRefs {
		family, _ := api.Family(reference.Kind)
		if path := specPath("policyRefs").Index(i); reference.Name == "" || reference.Kind == "" {
			build.Errorf(source, path, "must specify the policy's name and kind")
		} else if !slices.Contains(policyKinds(), family) {
			build.Warnf(source, path.Child("kind"), "this exception does not apply to a %s%s", reference.Kind, policy.Suggest(family, policyKinds()))
		}
	}
	return spec
}

type exceptions []exception

// compileExceptions compiles the policy's exceptions as they are written. Autogen does not rewrite them.
func (u *unit) compileExceptions(compiler *validation.Compiler) exceptions {
	var compiled exceptions
	for _, source := range u.exceptions {
		spec, own := decodeException(u.build, source), *compiler
		own.Source = source
		priority, _ := strconv.Atoi(kube.Labels(source.Object).Get(priorityLabel))
		next := exception{
			key:        strings.TrimPrefix(kube.Namespace(source.Object)+"/"+kube.Name(source.Object), "/"),
			conditions: own.Conditions(specPath("matchConditions"), spec.MatchConditions),
			images:     spec.Images, values: spec.AllowedValues, priority: max(priority, 0), reportsPass: spec.ReportResult == "pass",
		}
		if spec.ExpiresAt != nil {
			next.expires = spec.ExpiresAt.Time
		}
		compiled = append(compiled, next)
	}
	return compiled
}

// matching returns the exceptions that apply. Its error is that of the first one that
// could not be evaluated, unless an earlier one exempts the request anyway.
func (all exceptions) matching(activation *cel.Activation, ignoreErrors bool) (exceptions, error) {
	var matched exceptions
	request := activation.Input.Request
	for _, candidate := range all {
		// Kyverno's CLI does not look at the date, so test files do not go stale.
		if !candidate.expires.IsZero() && request.Origin != policy.KyvernoCLI && request.World.Now().After(candidate.expires) {
			continue
		}
		holds, err := allHold(activation, candidate.conditions)
		if holds {
			matched = append(matched, candidate)
		} else if err != nil && !ignoreErrors && !matched.exempt() {
			return nil, err
		}
	}
	return matched, nil
}

// exempt reports whether one of the exceptions lifts the policy, and does not merely allow some values.
func (all exceptions) exempt() bool {
	return slices.ContainsFunc(all, func(e exception) bool { return len(e.images)+len(e.values) == 0 })
}

// show lets the policy's expressions read what the exceptions allow.
func (all exceptions) show(input *cel.Input) {
	if len(all) == 0 {
		return
	}
	var images, values []string
	for _, e := range all {
		images, values = append(images, e.images...), append(values, e.values...)
	}
	own := extrasOf(input)
	own.allowed = library.Allowed(images, values)
	input.Extra = &own
}

// outcome is that of an exempt request. The first exception of the highest priority says how it is reported.
func (all exceptions) outcome() policy.Outcome {
	keys := make([]string, len(all))
	for i, e := range all {
		keys[i] = e.key
	}
	decision, verb := policy.Skip, "skipped"
	if slices.MaxFunc(all, func(a, b exception) int { return cmp.Compare(a.priority, b.priority) }).reportsPass {
		decision, verb = policy.Allow, "passed"
	}
	return policy.Outcome{Decision: decision, Reason: policy.Excepted, Exceptions: keys, Message: "rule is " + verb + " due to policy exception: " + strings.Join(keys, ", ")}
}
