package selection

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Controllers returns the variants that autogen derives from a rule. If they are just
// the rule moved into a Pod template, it also returns their resources, for [form.Scope].
func Controllers(in *form.Input, shared *spec.Policy, written *spec.Rule) (resources []string, variants []spec.Rule) {
	if !shared.CanAutogen() {
		return nil, nil
	}
	kinds := spec.PodControllers()
	// Kyverno understands "all" when it mutates, but not when it validates.
	if annotation, isSet := kube.Annotations(in.Main.Object).Lookup(spec.ControllersAnnotation); isSet && (annotation != "all" || written.Validate != nil) {
		kinds = strings.Split(annotation, ",")
	}
	// The policy has loaded, so its variants can be derived.
	variants, _ = written.Autogen(kinds)
	if !movesPlainly(written) {
		return nil, variants
	}
	for _, variant := range variants {
		for _, r := range resolve(in.Types, Kinds(&variant.Match)) {
			resources = append(resources, r.Resource)
		}
	}
	slices.Sort(resources)
	return slices.Compact(resources), variants
}

// Suffix ends the name of the policy that one of autogen's variants becomes.
func Suffix(variant *spec.Rule) string {
	if strings.HasPrefix(variant.Name, spec.AutogenPrefix+"cronjob-") {
		return "-cronjobs"
	}
	return "-controllers"
}

// movesPlainly reports whether Kyverno, which replaces text, moves all that a rule reads
// of a Pod's spec and metadata but for its namespace, and nothing else.
func movesPlainly(written *spec.Rule) bool {
	if slices.ContainsFunc(slices.Concat(Kinds(&written.Match), Kinds(written.Exclude)), func(kind string) bool {
		return spec.ParseKind(kind).Kind != "Pod" || spec.ParseKind(kind).Subresource != ""
	}) {
		return false
	}
	rule := *written
	if rule.Validate != nil {
		rule.Validate = new(*rule.Validate)
		rule.Validate.Message = ""
		alternatives, _ := rule.Validate.AnyPattern.([]any)
		if slices.ContainsFunc(slices.Concat(alternatives, []any{rule.Validate.Pattern}), leavesTemplate) || slices.ContainsFunc(rule.Validate.ForEach, func(loop spec.ValidationLoop) bool {
			return loop.ElementScope != nil && !*loop.ElementScope
		}) {
			return false
		}
	}
	text, _ := json.Marshal(rule)
	return !regexp.MustCompile(`request\.\\"|request\.(object|oldObject)([^.]|\.[^a-z])|bject\.metadata\.namespace`).Match(text)
}

// leavesTemplate reports whether a pattern asks for what only a whole Pod has.
func leavesTemplate(pattern any) bool {
	fields, _ := pattern.(doc.Object)
	for written, value := range fields {
		_, key := anchor.Parse(written)
		metadata, _ := value.(doc.Object)
		if key != "spec" && key != "metadata" {
			return true
		}
		for written := range metadata {
			if _, inner := anchor.Parse(written); key == "metadata" && inner == "namespace" {
				return true
			}
		}
	}
	return false
}
