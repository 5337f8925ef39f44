package gatekeeper

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/parameters"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// NativePoint is the enforcement point of a generated ValidatingAdmissionPolicy.
const NativePoint = "vap.k8s.io"

// CELOf returns the source of a template's CEL half, or nil.
func CELOf(template doc.Object) doc.Object {
	for _, code := range doc.Get[[]any](template, targetPath("code")...) {
		if doc.Get[string](code, "engine") == celEngine {
			return doc.Get[doc.Object](code, "source")
		}
	}
	return nil
}

// NativeLogic returns a template's CEL half as that of a native policy whose parameter is the constraint.
func NativeLogic(template doc.Object) (spec admissionv1.ValidatingAdmissionPolicySpec, err error) {
	var code celSource
	err = doc.Into(CELOf(template), &code)
	spec.Variables, spec.MatchConditions, spec.Validations = slices.Concat(givenVariables(), code.Variables), code.MatchConditions, code.Validations
	if code.FailurePolicy != "" {
		spec.FailurePolicy = new(admissionv1.FailurePolicyType(code.FailurePolicy))
	}
	return spec, err
}

// LacksDefaults reports whether a template's schema gives a constraint parameters that it is not stored with.
func LacksDefaults(template, constraint doc.Object) bool {
	var build policy.Build // The faults are reported when they compile.
	validation, path := doc.Path{"spec", "crd", "spec", "validation"}, doc.Path{"spec", "parameters"}
	legacy := doc.Get[bool](template, validation.Child("legacySchema")...)
	schema := parameters.Compile(&build, &policy.Source{Object: template}, validation.Child("openAPIV3Schema"), legacy)
	return schema != nil && !doc.Equal(doc.Get[any](schema.Apply(&build, &policy.Source{Object: constraint}), path...), doc.Get[any](constraint, path...))
}
