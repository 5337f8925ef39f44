// Package action reads and sets the fields by which a policy denies, warns or only observes, in every language.
// Each function returns a changed copy, and an object without such fields as it is.
package action

import (
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// The native kinds.
const (
	PolicyKind  = "ValidatingAdmissionPolicy"
	BindingKind = "ValidatingAdmissionPolicyBinding"
)

// ImagePolicyKind ends the kinds of Kyverno's CEL policies for images.
const ImagePolicyKind = "ImageValidatingPolicy"

// dial is one field that has a say in what a policy does.
type dial struct {
	path doc.Path
	// name finds the same field in another revision, whose rules may be in another order.
	name string
	// unset is what the absence of the field means.
	unset any
	// settings is nil for a field that does not choose the action, but can make a policy refuse in spite of it.
	settings *settings
	// harmless is the value of such a field with which it cannot.
	harmless any
}

// settings are the values of a field for each action.
type settings struct{ deny, warn, observe any }

func field(path ...string) dial {
	return dial{path: append(doc.Path{"spec"}, path...), name: strings.Join(path, ".")}
}

func (d dial) chooses(unset any, values settings) dial {
	d.unset, d.settings = unset, &values
	return d
}

func (d dial) guards(unset, harmless any) dial {
	d.unset, d.harmless = unset, harmless
	return d
}

func (d dial) value(object doc.Object) any {
	if value := doc.Get[any](object, d.path...); value != nil {
		return value
	}
	return d.unset
}

func (d dial) pins() bool { return strings.HasSuffix(d.name, "mutateDigest") }

func (d dial) set(object doc.Object, value any) doc.Object {
	if doc.Equal(d.value(object), value) {
		return object
	}
	return doc.Set(object, d.path, value)
}

func dials(object doc.Object) []dial {
	native := settings{deny: []any{"Deny"}, warn: []any{"Warn", "Audit"}, observe: []any{"Audit"}}
	// An error, such as a missing parameter, refuses a request under Fail whatever the action is.
	failurePolicy := field("failurePolicy").guards("Fail", "Ignore")
	switch kind := kube.KindOf(object); {
	case kind.Group == gatekeeper.ConstraintGroup:
		return constraintDials(object)
	case kind.Group == "kyverno.io" && (kind.Kind == "ClusterPolicy" || kind.Kind == "Policy"):
		return classicDials(object)
	case kind.Group == "policies.kyverno.io" && strings.HasSuffix(kind.Kind, ImagePolicyKind):
		return []dial{field("validationActions").chooses(native.deny, native), failurePolicy, field("validationConfigurations", "mutateDigest").guards(true, false)}
	case kind.Group == "policies.kyverno.io" && strings.HasSuffix(kind.Kind, "ValidatingPolicy"):
		return []dial{field("validationActions").chooses(native.deny, native), failurePolicy}
	case kind.Kind == PolicyKind:
		return []dial{failurePolicy}
	case kind.Kind == BindingKind && doc.Get[any](object, "spec", "paramRef") != nil:
		return []dial{field("validationActions").chooses(nil, native), field("paramRef", "parameterNotFoundAction").guards(nil, "Allow")}
	case kind.Kind == BindingKind:
		return []dial{field("validationActions").chooses(nil, native)}
	default:
		return nil
	}
}

func constraintDials(constraint doc.Object) (all []dial) {
	values := settings{deny: "deny", warn: "warn", observe: "dryrun"}
	if doc.Get[string](constraint, "spec", "enforcementAction") != "scoped" {
		return []dial{field("enforcementAction").chooses("deny", values)}
	}
	for i, entry := range doc.Get[[]any](constraint, "spec", "scopedEnforcementActions") {
		// The audit and gator refuse no request.
		if slices.ContainsFunc(doc.Get[[]any](entry, "enforcementPoints"), func(point any) bool {
			return !slices.Contains([]string{"audit.gatekeeper.sh", "gator.gatekeeper.sh"}, doc.Get[string](point, "name"))
		}) {
			all = append(all, field("scopedEnforcementActions", strconv.Itoa(i), "action").chooses(nil, values))
		}
	}
	return all
}

// classicDials sets the policy's action only for the rules that have none, and so adds no field to a rule.
func classicDials(classic doc.Object) (all []dial) {
	values := settings{deny: "Enforce", warn: "Audit", observe: "Audit"}
	validates, changes, inherits := false, false, false
	for i, rule := range doc.Get[[]any](classic, "spec", "rules") {
		inRule := func(path ...string) dial {
			d := field(append([]string{"rules", strconv.Itoa(i)}, path...)...)
			d.name = doc.Get[string](rule, "name") + "/" + strings.Join(path, ".")
			return d
		}
		addAction := func(path ...string) {
			validates = true
			if d := inRule(path...); d.value(classic) != nil {
				all = append(all, d.chooses(nil, values))
			} else {
				inherits = true
			}
		}
		if len(doc.Get[doc.Object](rule, "validate")) > 0 {
			addAction("validate", "failureAction")
		}
		for j := range doc.Get[[]any](rule, "validate", "failureActionOverrides") {
			all = append(all, inRule("validate", "failureActionOverrides", strconv.Itoa(j), "action").chooses(nil, values))
		}
		for j := range doc.Get[[]any](rule, "verifyImages") {
			addAction("verifyImages", strconv.Itoa(j), "failureAction")
			// Kyverno does not store a rule that audits and also rewrites the image.
			all = append(all, inRule("verifyImages", strconv.Itoa(j), "mutateDigest").guards(true, false))
		}
		changes = changes || len(doc.Get[doc.Object](rule, "mutate"))+len(doc.Get[doc.Object](rule, "generate")) > 0
	}
	if !validates {
		return nil
	}
	if inherits {
		all = append(all, field("validationFailureAction").chooses("Audit", values))
	}
	for i := range doc.Get[[]any](classic, "spec", "validationFailureActionOverrides") {
		all = append(all, field("validationFailureActionOverrides", strconv.Itoa(i), "action").chooses(nil, values))
	}
	all = append(all, field("emitWarning").guards(false, false))
	if changes {
		// The failure policy is also that of its other rules, which go on.
		return all
	}
	if inWebhook := field("webhookConfiguration", "failurePolicy"); inWebhook.value(classic) != nil {
		return append(all, inWebhook.guards("Fail", "Ignore"))
	}
	return append(all, field("failurePolicy").guards("Fail", "Ignore"))
}
