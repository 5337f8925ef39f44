package kyverno

import (
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func checkPolicy(build *policy.Build, source *policy.Source, written *spec.Policy) {
	path := doc.Path{"spec"}
	build.OneOf(source, path.Child("applyRules"), written.ApplyRules, "All", "One")
	build.OneOf(source, path.Child("failurePolicy"), written.FailurePolicy, "Fail", "Ignore")
	if webhook := written.WebhookConfiguration; webhook != nil {
		build.OneOf(source, path.Child("webhookConfiguration", "failurePolicy"), webhook.FailurePolicy, "Fail", "Ignore")
	}
	checkAction(build, source, path.Child("validationFailureAction"), written.ValidationFailureAction)
	if !isOn(written.Admission) && !isOn(written.Background) {
		build.Errorf(source, path.Child("admission"), "with both admission and background off the policy would never run")
	}
	if len(written.Rules) == 0 {
		build.Warnf(source, path, "the policy has no rules")
	}
	seen := map[string]bool{}
	for i, rule := range written.Rules {
		if rule.Name == "" {
			build.Errorf(source, rulePath(i), "name is required")
		} else if seen[rule.Name] {
			build.Errorf(source, rulePath(i).Child("name"), "another rule is also named %q", rule.Name)
		}
		seen[rule.Name] = true
		if !isOn(written.Admission) && rule.Validate == nil {
			build.Errorf(source, rulePath(i), "with admission off a policy can only validate")
		}
	}
}

func checkAction(build *policy.Build, source *policy.Source, path doc.Path, action string) {
	if action != "audit" && action != "enforce" {
		build.OneOf(source, path, action, "Audit", "Enforce")
	}
}

func count(present ...bool) int {
	return len(slices.DeleteFunc(present, func(isPresent bool) bool { return !isPresent }))
}

// checkRule reports whether the rule has exactly one action, and one that is supported.
func (c *ruleCompiler) checkRule(path doc.Path) bool {
	written := c.written
	for i, entry := range written.Context {
		if root, _, _ := strings.Cut(entry.Name, "."); slices.Contains(builtinVariables(), root) {
			c.Errorf(path.Child("context").Index(i).Child("name"), "%s is a built-in variable", root)
		}
	}
	switch {
	case written.Validate != nil && written.Validate.Assert != nil:
		c.Errorf(path.Child("validate", "assert"), "assertion trees are not supported; Kyverno 1.19 no longer evaluates them either, so use pattern, deny or cel")
	case written.ImageExtractors != nil && len(written.VerifyImages) == 0:
		c.Errorf(path.Child("imageExtractors"), "can be used only with verifyImages")
	case count(written.Validate != nil, written.Mutate != nil, written.Generate != nil, len(written.VerifyImages) > 0) != 1:
		c.Errorf(path, "exactly one of validate, mutate, generate and verifyImages is required")
	case len(written.CELPreconditions) > 0 && (written.Validate == nil || written.Validate.CEL == nil):
		c.Errorf(path.Child("celPreconditions"), "can be used only with validate.cel")
	default:
		return true
	}
	return false
}

func builtinVariables() []string {
	return []string{"request", "images", "element", "elementIndex", "serviceAccountName", "serviceAccountNamespace"}
}

// checkVariables finds misspelt variables. It is as lax as Kyverno, which is content if
// a built-in name occurs anywhere in a variable, or an entry's name at its start.
func (c *ruleCompiler) checkVariables() {
	known := append(builtinVariables(), c.Names...)
	if c.written.Mutate != nil && c.written.Mutate.Targets != nil {
		known = append(known, "target")
	}
	for _, root := range c.Usage.Roots {
		if strings.HasPrefix(root.Name, "element") && !slices.Contains(root.At, "foreach") && !slices.Contains(c.Names, root.Name) && !slices.Contains(root.At, "message") {
			c.Errorf(root.At, "variable %s can be used only in a foreach", root.Name)
		}
		if root.Name == "target" && !slices.Contains(root.At, "mutate") && !slices.Contains(c.Names, root.Name) {
			c.Errorf(root.At, "variable target can be used only below mutate")
			continue
		}
		if n := len(root.At); root.Name == "target" && n > 3 && root.At[n-3] == "targets" && root.At[n-4] == "mutate" && root.At[n-1] != "preconditions" && !slices.Contains(c.Names, root.Name) {
			c.Errorf(root.At, "variable target has no value before the target is found")
			continue
		}
		query := strings.ReplaceAll(root.Query, `"`, "")
		if !strings.Contains(query, "image") && !slices.ContainsFunc(known, func(name string) bool { return strings.Contains(query, name) }) {
			c.Errorf(root.At, "variable %s is not defined%s", root.Name, policy.Suggest(root.Name, known))
		}
	}
}

// checkPattern finds the parts of a pattern that could never do what they say.
func (c *ruleCompiler) checkPattern(path doc.Path, tree any) {
	switch tree := tree.(type) {
	case []any:
		for i, element := range tree {
			c.checkPattern(path.Index(i), element)
		}
	case doc.Object:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			list, _ := tree[key].([]any)
			switch kind, _ := anchor.Parse(key); {
			case kind == anchor.AddIfAbsent:
				c.Errorf(path.Child(key), "the +() anchor can be used only in a mutation")
			case isLabels(path) && doc.TypeName(tree[key]) != "string":
				c.Build.Warnf(c.Source, path.Child(key), "is never checked, because it is not a string; quote it")
			case kind == anchor.Existence && len(list) == 0:
				c.Errorf(path.Child(key), "the ^() anchor needs a list with at least one element")
			}
			c.checkPattern(path.Child(key), tree[key])
		}
	}
}

func isLabels(path doc.Path) bool {
	_, parent := anchor.Parse(path[len(path)-2])
	_, key := anchor.Parse(path[len(path)-1])
	return parent == "metadata" && (key == "labels" || key == "annotations")
}
