package vetting

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
)

// variables calls visit with the inside of each {{ }} below path.
func (v *vetter) variables(path doc.Path, visit func(at doc.Path, variable string)) {
	v.texts(path, func(at doc.Path, text string) {
		for _, inside, rest, found := template.CutVariable(text); found; _, inside, rest, found = template.CutVariable(rest) {
			visit(at, strings.TrimSpace(inside))
		}
	})
}

// withoutUser refuses a policy that asks for the requesting user, but also runs where there is no request.
func (v *vetter) withoutUser(written *spec.Policy) {
	remedy := "spec.background: false"
	if !isOn(written.Background) {
		remedy = "mutateExistingOnPolicyUpdate: false"
		if !slices.ContainsFunc(written.Rules, func(rule spec.Rule) bool { return mutatesOnUpdate(written, &rule) }) {
			return
		}
	}
	path := doc.Path{"spec", "rules"}
	for i := range written.Rules {
		for at, filter := range filtersOf(path.Index(i), &written.Rules[i]) {
			if filter.NamesUsers() {
				v.refuse(at, "an existing object has no user, so roles, clusterRoles and subjects need %s", remedy)
			}
		}
	}
	// Other objects are mutated with the user of the request that led to it.
	if slices.ContainsFunc(written.Rules, func(rule spec.Rule) bool { return rule.Mutate != nil && rule.Mutate.Targets != nil }) {
		return
	}
	aboutUser := regexp.MustCompile(`(?:^|[^.])(serviceAccountName(?:space)?|request\.(?:userInfo|roles|clusterRoles))\b`)
	v.variables(path, func(at doc.Path, variable string) {
		if found := aboutUser.FindStringSubmatch(variable); found != nil {
			v.refuse(at, "an existing object has no user, so the variable %s needs %s", found[1], remedy)
		}
	})
}

func mutatesOnUpdate(written *spec.Policy, rule *spec.Rule) bool {
	return rule.Mutate != nil && ptr.Deref(rule.Mutate.MutateExistingOnPolicyUpdate, written.MutateExistingOnPolicyUpdate)
}

func (v *vetter) elementInMessage(path doc.Path) {
	v.variables(path, func(at doc.Path, variable string) {
		if root, _, _ := strings.Cut(variable, "."); root == "element" || root == "elementIndex" {
			v.refuse(at, "variable %s can be used only in a foreach; give the condition a message of its own", root)
		}
	})
}

// patchPaths refuses a variable in a path of a JSON patch outside a foreach.
func (v *vetter) patchPaths(path doc.Path, patch string) {
	var operations []struct {
		Path string `json:"path"`
	}
	// Unquoted variables can keep a patch from being YAML until they are substituted.
	if yaml.Unmarshal([]byte(patch), &operations) != nil {
		return
	}
	for _, operation := range operations {
		if template.HasVariable(operation.Path) {
			v.refuse(path, "the path %s has a variable, which only a patch in a foreach may", operation.Path)
		}
	}
}
