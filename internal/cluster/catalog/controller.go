package catalog

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// ControllerOf returns the controller that carries out rule, or "" if the webhook does.
func ControllerOf(rule *policy.Rule) names.Controller {
	switch {
	case rule.Stage == policy.Cleanup:
		return names.Cleanup
	case rule.HasTargets:
		return names.MutateExisting
	case rule.Stage == policy.Generate:
		return names.Generate
	default:
		return ""
	}
}

// switchedOff says why nothing carries out rule, or returns "".
func (o Options) switchedOff(rule *policy.Rule) string {
	if controller := ControllerOf(rule); controller != "" && !slices.Contains(o.Controllers, controller) {
		return fmt.Sprintf("it has rules for the controller %s, which is not among --controller", controller)
	}
	return ""
}

// MayExcept reports whether the spec of a PolicyException, in either family's words, names rule's policy.
func MayExcept(spec doc.Object, rule *policy.Rule) bool {
	return slices.ContainsFunc(slices.Concat(doc.Get[[]any](spec, "exceptions"), doc.Get[[]any](spec, "policyRefs")), func(entry any) bool {
		name := doc.Get[string](entry, "name") + doc.Get[string](entry, "policyName")
		return name == rule.Policy.Name || name == rule.Policy.Namespace+"/"+rule.Policy.Name
	})
}

// noteLostExceptions gives a fault to each policy that would delete what a broken exception was to protect.
func (c *Catalog) noteLostExceptions(sources []*policy.Source) {
	for _, source := range sources {
		if kube.KindOf(source.Object).Kind != "PolicyException" || c.Faults[source.Location.File] == nil {
			continue
		}
		for _, rule := range c.Background {
			if rule.Stage == policy.Cleanup && MayExcept(doc.Get[doc.Object](source.Object, "spec"), rule) {
				c.Faults[KeyOf(rule)] = append(c.Faults[KeyOf(rule)], "its exception "+source.Location.File+" is broken")
			}
		}
	}
}
