package match

import (
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Validate reports the resource rules in spec that kube-apiserver would refuse to store.
func Validate(build *policy.Build, source *policy.Source, path doc.Path, spec *admissionregistrationv1.MatchResources) {
	if spec == nil {
		return
	}
	check := ruleCheck{build, source}
	for i, rule := range spec.ResourceRules {
		check.rule(path.Child("resourceRules").Index(i), rule)
	}
	for i, rule := range spec.ExcludeResourceRules {
		check.rule(path.Child("excludeResourceRules").Index(i), rule)
	}
}

type ruleCheck struct {
	build  *policy.Build
	source *policy.Source
}

func (c ruleCheck) rule(path doc.Path, rule admissionregistrationv1.NamedRuleWithOperations) {
	operations := make([]string, len(rule.Operations))
	for i, operation := range rule.Operations {
		operations[i] = string(operation)
		c.build.OneOf(c.source, path.Child("operations").Index(i), operations[i], wildcard, "CREATE", "UPDATE", "DELETE", "CONNECT")
	}
	c.list(path.Child("operations"), operations)
	c.noneEmpty(path.Child("operations"), operations)
	c.list(path.Child("apiGroups"), rule.APIGroups)
	c.list(path.Child("apiVersions"), rule.APIVersions)
	c.noneEmpty(path.Child("apiVersions"), rule.APIVersions)
	c.resources(path.Child("resources"), rule.Resources)
	if rule.Scope != nil {
		c.build.OneOf(c.source, path.Child("scope"), string(*rule.Scope), wildcard, "Cluster", "Namespaced")
	}
	for i, name := range rule.ResourceNames {
		if faults := content.IsPathSegmentName(name); len(faults) > 0 {
			c.build.Errorf(c.source, path.Child("resourceNames").Index(i), "%q %s", name, faults[0])
		} else if slices.Contains(rule.ResourceNames[:i], name) {
			c.build.Errorf(c.source, path.Child("resourceNames").Index(i), "%q is listed twice", name)
		}
	}
}

func (c ruleCheck) list(path doc.Path, entries []string) {
	if len(entries) == 0 {
		c.build.Errorf(c.source, path, "is required")
	} else if len(entries) > 1 && slices.Contains(entries, wildcard) {
		c.build.Errorf(c.source, path, `"*" must stand alone`)
	}
}

func (c ruleCheck) noneEmpty(path doc.Path, entries []string) {
	if i := slices.Index(entries, ""); i >= 0 {
		c.build.Errorf(c.source, path.Index(i), "must not be empty")
	}
}

func (c ruleCheck) resources(path doc.Path, resources []string) {
	if len(resources) == 0 {
		c.build.Errorf(c.source, path, "is required")
	}
	c.noneEmpty(path, resources)
	if len(resources) > 1 && slices.Contains(resources, "*/*") {
		c.build.Errorf(c.source, path, `"*/*" must stand alone`)
	}
	// kube-apiserver notices an overlap only in this order, and stores the other.
	lastPlain := ""
	for i, text := range resources {
		resource, subResource, ok := strings.Cut(text, "/")
		if !ok {
			lastPlain = text
			continue
		}
		for _, wider := range []string{resource + "/*", "*/" + subResource} {
			if slices.Contains(resources[:i], wider) {
				c.build.Errorf(c.source, path.Index(i), "%q is already covered by %q", text, wider)
			}
		}
	}
	if lastPlain != wildcard && slices.Contains(resources, wildcard) {
		c.build.Errorf(c.source, path, `%q is already covered by "*"`, lastPlain)
	}
}
