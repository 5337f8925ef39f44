package classicchange

import (
	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
)

func readCleanup(in *form.Input) []*form.Policy {
	var written spec.Cleanup
	if !in.Decode(in.Main, &written, "spec") {
		return nil
	}
	at := doc.Path{"spec"}
	scope, env := selection.Cleanup(in, at, &written.Match, written.Exclude)
	env = env.With("target", query.Of(env.Object())).WithContext(at.Child("context"), written.Context)
	scope.Conditions = append(scope.Conditions, conditionsOf(condition.Standalone(env, at.Child("conditions"), written.Conditions).Expr())...)
	return []*form.Policy{{
		Identity: in.Identity(in.Main, ""), Scope: scope,
		Deletion: &form.Deletion{Schedule: written.Schedule, Propagation: written.DeletionPropagationPolicy},
	}}
}
