package native

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// The limits of kube-apiserver.
const (
	maxMatchConditions       = 64
	maxAuditAnnotations      = 20
	maxValueExpressionLength = 5 << 10
)

// checker reports what kube-apiserver would refuse to store.
type checker struct {
	build  *policy.Build
	source *policy.Source
}

// refusef reports a fault in a document that still has a meaning. Kyverno's CLI runs
// such documents, so for the commands that stand in for it this is only a warning.
func (c checker) refusef(path doc.Path, format string, args ...any) {
	if c.build.Lenient {
		c.build.Warnf(c.source, path, format+" (kube-apiserver would refuse this)", args...)
	} else {
		c.build.Errorf(c.source, path, format, args...)
	}
}

// decode fills a v1 type. The older versions have the same fields.
func (c checker) decode(target any) bool {
	if !c.build.OneOf(c.source, doc.Path{"apiVersion"}, kube.KindOf(c.source.Object).Version, "v1", "v1beta1", "v1alpha1") ||
		!c.build.Decode(c.source, nil, target) {
		return false
	}
	if name := kube.Name(c.source.Object); name != "" || doc.Get[string](c.source.Object, "metadata", "generateName") == "" {
		c.objectName(doc.Path{"metadata", "name"}, name)
	}
	return true
}

// text checks that a required text is given, and that rule finds no fault with it.
func (c checker) text(path doc.Path, text string, rule func(string) []string) {
	if text == "" {
		c.refusef(path, "is required")
	} else if faults := rule(text); len(faults) > 0 {
		c.refusef(path, "%q is not valid: %s", text, faults[0])
	}
}

func (c checker) objectName(path doc.Path, name string) {
	c.text(path, name, validation.IsDNS1123Subdomain)
}

func (c checker) unique(path doc.Path, name string, seen map[string]bool) {
	if seen[name] {
		c.refusef(path, "%q is used twice", name)
	}
	seen[name] = true
}

func (c checker) resources(path doc.Path, spec *admissionv1.MatchResources) {
	var strict policy.Build
	match.Validate(&strict, c.source, path, spec)
	for _, diagnostic := range strict.Diagnostics {
		diagnostic.Warning = c.build.Lenient
		c.build.Diagnostics = append(c.build.Diagnostics, diagnostic)
	}
}

func (c checker) common(spec commonSpec) {
	if spec.matchConstraints == nil || len(spec.matchConstraints.ResourceRules) == 0 {
		c.refusef(specPath("matchConstraints", "resourceRules"), "is required")
	}
	c.resources(specPath("matchConstraints"), spec.matchConstraints)
	if spec.failurePolicy != nil {
		c.build.OneOf(c.source, specPath("failurePolicy"), string(*spec.failurePolicy), "Fail", "Ignore")
	}
	if spec.paramKind != nil {
		c.text(specPath("paramKind", "apiVersion"), spec.paramKind.APIVersion, isAPIVersion)
		c.text(specPath("paramKind", "kind"), spec.paramKind.Kind, func(kind string) []string { return validation.IsDNS1035Label(strings.ToLower(kind)) })
	}
	if len(spec.matchConditions) > maxMatchConditions {
		c.refusef(specPath("matchConditions"), "may have at most %d entries", maxMatchConditions)
	}
	seen := map[string]bool{}
	for i, condition := range spec.matchConditions {
		path := specPath("matchConditions").Index(i).Child("name")
		c.text(path, condition.Name, content.IsLabelKey)
		c.unique(path, condition.Name, seen)
	}
	for i, variable := range spec.variables {
		c.text(specPath("variables").Index(i).Child("name"), variable.Name, isIdentifier)
	}
}

func isAPIVersion(text string) []string {
	parsed, err := schema.ParseGroupVersion(text)
	if err != nil {
		return []string{err.Error()}
	}
	if parsed.Group != "" {
		return append(validation.IsDNS1123Subdomain(parsed.Group), validation.IsDNS1035Label(parsed.Version)...)
	}
	return validation.IsDNS1035Label(parsed.Version)
}

func isIdentifier(name string) []string {
	const reserved = "true false null in as break const continue else for function if import let loop package namespace return var void while"
	if slices.Contains(strings.Fields(reserved), name) {
		return []string{"it is a reserved word of CEL"}
	}
	return content.IsCIdentifier(name)
}

func (c checker) validations(validations []admissionv1.Validation, annotations []admissionv1.AuditAnnotation) {
	if len(validations)+len(annotations) == 0 {
		c.refusef(specPath("validations"), "validations or auditAnnotations must have an entry")
	}
	for i, entry := range validations {
		path, message := specPath("validations").Index(i), strings.TrimSpace(entry.Message)
		if entry.Message != "" && message == "" || strings.ContainsAny(message, "\r\n") {
			c.refusef(path.Child("message"), "must be one line of text")
		}
		if entry.Reason != nil {
			c.build.OneOf(c.source, path.Child("reason"), string(*entry.Reason), "Forbidden", "Invalid", "RequestEntityTooLarge")
		}
	}
	if len(annotations) > maxAuditAnnotations {
		c.refusef(specPath("auditAnnotations"), "may have at most %d entries", maxAuditAnnotations)
	}
	seen := map[string]bool{}
	for i, annotation := range annotations {
		path := specPath("auditAnnotations").Index(i)
		c.text(path.Child("key"), annotation.Key, func(key string) []string { return content.IsLabelKey(kube.Name(c.source.Object) + "/" + key) })
		c.unique(path.Child("key"), annotation.Key, seen)
		if len(strings.TrimSpace(annotation.ValueExpression)) > maxValueExpressionLength {
			c.refusef(path.Child("valueExpression"), "may have at most %d bytes", maxValueExpressionLength)
		}
	}
}

func (c checker) mutations(spec admissionv1.MutatingAdmissionPolicySpec) {
	c.noDelete(specPath("matchConstraints"), spec.MatchConstraints)
	if spec.ReinvocationPolicy == "" {
		c.refusef(specPath("reinvocationPolicy"), "is required: Never or IfNeeded")
	}
	c.build.OneOf(c.source, specPath("reinvocationPolicy"), string(spec.ReinvocationPolicy), "Never", "IfNeeded")
	if len(spec.Mutations) == 0 {
		c.refusef(specPath("mutations"), "must have an entry")
	}
	for i, entry := range spec.Mutations {
		if (entry.JSONPatch != nil) != (entry.PatchType == admissionv1.PatchTypeJSONPatch) ||
			(entry.ApplyConfiguration != nil) != (entry.PatchType == admissionv1.PatchTypeApplyConfiguration) || entry.PatchType == "" {
			c.refusef(specPath("mutations").Index(i), "needs patchType JSONPatch with only jsonPatch, or ApplyConfiguration with only applyConfiguration")
		}
	}
}

func (c checker) noDelete(path doc.Path, spec *admissionv1.MatchResources) {
	if spec == nil {
		return
	}
	for i, rule := range spec.ResourceRules {
		if j := slices.Index(rule.Operations, admissionv1.Delete); j >= 0 {
			c.refusef(path.Child("resourceRules").Index(i).Child("operations").Index(j), "a DELETE cannot be mutated")
		}
	}
}

func (c checker) actions(actions []admissionv1.ValidationAction) {
	path, seen := specPath("validationActions"), map[string]bool{}
	for i, action := range actions {
		if action == "" {
			c.build.Errorf(c.source, path.Index(i), "must not be empty")
		}
		c.build.OneOf(c.source, path.Index(i), string(action), "Deny", "Warn", "Audit")
		c.unique(path.Index(i), string(action), seen)
	}
	if len(actions) == 0 {
		c.refusef(path, "is required: Deny, Warn or Audit")
	} else if seen["Deny"] && seen["Warn"] {
		c.refusef(path, "may not have both Deny and Warn")
	}
}

func (c checker) paramRef(spec *admissionv1.ParamRef) {
	path := specPath("paramRef")
	if (spec.Name == "") == (spec.Selector == nil) {
		c.build.Errorf(c.source, path, "needs either a name or a selector")
	} else if spec.Name != "" {
		c.text(path.Child("name"), spec.Name, content.IsPathSegmentName)
	}
	action := path.Child("parameterNotFoundAction")
	if spec.ParameterNotFoundAction != nil {
		c.build.OneOf(c.source, action, string(*spec.ParameterNotFoundAction), "Deny", "Allow")
	} else if defaulted := kube.KindOf(c.source.Object).Version == "v1alpha1"; !defaulted {
		c.refusef(action, "is required: Deny or Allow")
	}
}
