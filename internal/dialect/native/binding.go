package native

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// binding is a compiled binding of either kind. The zero value binds to everything, and denies.
type binding struct {
	source    *policy.Source
	name      string
	resources *match.Resources
	paramRef  *paramRef
	actions   []admissionv1.ValidationAction
}

func decodeBinding(build *policy.Build, source *policy.Source) (_ binding, sound bool) {
	check := checker{build, source}
	var spec admissionv1.ValidatingAdmissionPolicyBindingSpec
	if kube.KindOf(source.Object).Kind == validatingKind+bindingSuffix {
		var decoded admissionv1.ValidatingAdmissionPolicyBinding
		if !check.decode(&decoded) {
			return binding{}, false
		}
		spec = decoded.Spec
		check.actions(spec.ValidationActions)
	} else {
		var decoded admissionv1.MutatingAdmissionPolicyBinding
		if !check.decode(&decoded) {
			return binding{}, false
		}
		spec.PolicyName, spec.ParamRef, spec.MatchResources = decoded.Spec.PolicyName, decoded.Spec.ParamRef, decoded.Spec.MatchResources
		check.noDelete(specPath("matchResources"), spec.MatchResources)
	}
	check.objectName(specPath("policyName"), spec.PolicyName)
	check.resources(specPath("matchResources"), spec.MatchResources)
	return binding{
		source:    source,
		name:      kube.Name(source.Object),
		resources: match.Compile(build, source, specPath("matchResources"), spec.MatchResources),
		paramRef:  compileParamRef(check, spec.ParamRef),
		actions:   spec.ValidationActions,
	}, true
}

// action is the strongest of the binding's actions.
func (b *binding) action() policy.Action {
	switch {
	case len(b.actions) == 0, slices.Contains(b.actions, admissionv1.Deny):
		return policy.ActionDeny
	case slices.Contains(b.actions, admissionv1.Warn):
		return policy.ActionWarn
	default:
		return policy.ActionObserve
	}
}
