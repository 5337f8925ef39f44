package scratch

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// The kinds that are told apart by name.
const (
	nativePolicy  = "ValidatingAdmissionPolicy"
	nativeBinding = "ValidatingAdmissionPolicyBinding"
	template      = "ConstraintTemplate"
	exception     = "PolicyException"
	nativeEngine  = "K8sNativeValidation"
	regoTarget    = "admission.k8s.gatekeeper.sh"
)

func isConstraint(object doc.Object) bool {
	return kube.KindOf(object).Group == "constraints.gatekeeper.sh"
}

func isClassic(object doc.Object) bool {
	return object["kind"] == "ClusterPolicy" || object["kind"] == "Policy"
}

func isKyvernoCEL(object doc.Object) bool {
	return object["kind"] == "ValidatingPolicy" || object["kind"] == "NamespacedValidatingPolicy"
}

// logic is one behaviour, said in each language.
type logic struct {
	cel, rego string
	// denyIf is a Kyverno condition's key.
	denyIf string
}

// Silence returns a policy that sees the same requests, and allows them all.
func Silence(policy doc.Object) doc.Object {
	return logic{cel: "true", rego: `violation[{"msg": "never"}] { false }`, denyIf: "false"}.replace(policy)
}

// Break returns a policy that sees the same requests, and fails on each with an expression error.
func Break(policy doc.Object) doc.Object {
	return logic{
		cel:    "{'': true}['injected fault in ' + request.operation]",
		rego:   "fault = 1 { input.review }\nfault = 2 { input.review }\nviolation[{\"msg\": \"never\"}] { fault == 3 }",
		denyIf: "{{ request.injectedFault.value }}",
	}.replace(policy)
}

// replace leaves alone what holds no validation, such as a binding.
func (l logic) replace(policy doc.Object) doc.Object {
	switch {
	case policy["kind"] == nativePolicy, isKyvernoCEL(policy):
		return doc.Set(doc.Delete(policy, doc.Path{"spec", "auditAnnotations"}), doc.Path{"spec", "validations"}, []any{doc.Object{"expression": l.cel}})
	case policy["kind"] == template:
		return edit(policy, doc.Path{"spec", "targets"}, func(target doc.Object) doc.Object {
			return doc.Set(doc.Delete(doc.Delete(target, doc.Path{"code"}), doc.Path{"libs"}), doc.Path{"rego"}, "package injected\n"+l.rego)
		})
	case isClassic(policy):
		return edit(policy, doc.Path{"spec", "rules"}, func(rule doc.Object) doc.Object {
			if len(doc.Get[doc.Object](rule, "validate")) == 0 {
				return rule
			}
			validate := doc.Object{"deny": doc.Object{"conditions": doc.Object{"all": []any{doc.Object{"key": l.denyIf, "operator": "Equals", "value": "true"}}}}}
			for key, value := range doc.Get[doc.Object](rule, "validate") {
				if slices.Contains([]string{"failureAction", "failureActionOverrides", "allowExistingViolations"}, key) {
					validate[key] = value
				}
			}
			return doc.Set(doc.Delete(rule, doc.Path{"celPreconditions"}), doc.Path{"validate"}, validate)
		})
	default:
		return policy
	}
}

// edit changes each object in the list at path, if there is one.
func edit(object doc.Object, path doc.Path, change func(doc.Object) doc.Object) doc.Object {
	list := slices.Clone(doc.Get[[]any](object, path...))
	if len(list) == 0 {
		return object
	}
	for i, element := range list {
		list[i] = change(doc.Get[doc.Object](element))
	}
	return doc.Set(object, path, list)
}

// audible makes a policy that only observes warn instead, since a dry run shows nothing else. It also keeps
// the engine from generating a native policy, which would be beyond the reach of the clean-up.
func audible(policy doc.Object, regoOnly bool) doc.Object {
	actions := doc.Path{"spec", "validationActions"}
	switch {
	case policy["kind"] == nativeBinding, isKyvernoCEL(policy):
		if written := doc.Get[[]any](policy, actions...); len(written) > 0 && !slices.Contains(written, any("Deny")) {
			policy = doc.Set(policy, actions, []any{"Warn"})
		}
		return doc.Delete(policy, doc.Path{"spec", "autogen", "validatingAdmissionPolicy"})
	case isClassic(policy):
		return edit(doc.Set(policy, doc.Path{"spec", "emitWarning"}, true), doc.Path{"spec", "rules"}, func(rule doc.Object) doc.Object {
			return doc.Delete(rule, doc.Path{"validate", "cel", "generate"})
		})
	case isConstraint(policy):
		return warnInstead(policy, "dryrun")
	case policy["kind"] == template:
		return edit(policy, doc.Path{"spec", "targets"}, func(target doc.Object) doc.Object {
			isNative := func(code any) bool { return doc.Get[string](code, "engine") == nativeEngine }
			if code := doc.Get[[]any](target, "code"); regoOnly && len(code) > 0 {
				return doc.Set(target, doc.Path{"code"}, slices.DeleteFunc(slices.Clone(code), isNative))
			}
			return edit(target, doc.Path{"code"}, func(code doc.Object) doc.Object {
				if isNative(code) {
					return doc.Set(code, doc.Path{"source", "generateVAP"}, false)
				}
				return code
			})
		})
	default:
		return policy
	}
}

// warnInstead makes a constraint warn where it has one of some actions.
func warnInstead(constraint doc.Object, actions ...string) doc.Object {
	warn := func(holder doc.Object, path ...string) doc.Object {
		if slices.Contains(actions, doc.Get[string](holder, path...)) {
			return doc.Set(holder, path, "warn")
		}
		return holder
	}
	return edit(warn(constraint, "spec", "enforcementAction"), doc.Path{"spec", "scopedEnforcementActions"}, func(scoped doc.Object) doc.Object { return warn(scoped, "action") })
}

const witnessSuffix = "-witness"

// witnesses returns twins that warn wherever policies object, since another policy's denial may be the one
// that is named. A classic policy gets none: Kyverno would not run it beside a denial.
func witnesses(policies []doc.Object) (twins []doc.Object) {
	for _, policy := range policies {
		switch {
		case policy["kind"] == nativeBinding, isKyvernoCEL(policy):
			policy = doc.Set(policy, doc.Path{"spec", "validationActions"}, []any{"Warn"})
		case isConstraint(policy):
			policy = warnInstead(policy, "deny", "")
		case policy["kind"] == exception && doc.Get[any](policy, "spec", "policyRefs") != nil:
			policy = edit(policy, doc.Path{"spec", "policyRefs"}, func(reference doc.Object) doc.Object {
				return doc.Set(reference, doc.Path{"name"}, doc.Get[string](reference, "name")+witnessSuffix)
			})
		default:
			continue
		}
		twins = append(twins, doc.Set(policy, doc.Path{"metadata", "name"}, kube.Name(policy)+witnessSuffix))
	}
	return twins
}
