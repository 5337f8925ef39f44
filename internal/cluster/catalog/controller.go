package catalog

import (
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/names"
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
