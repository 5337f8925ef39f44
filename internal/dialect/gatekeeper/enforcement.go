package gatekeeper

import (
	"slices"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	denyAction   = "deny"
	warnAction   = "warn"
	dryRunAction = "dryrun"
	scopedName   = "scoped"
)

type scopedAction struct {
	Action            string `json:"action"`
	EnforcementPoints []struct {
		Name string `json:"name"`
	} `json:"enforcementPoints"`
}

// enforcement is what a constraint does about a violation at one point.
type enforcement struct {
	// names are the actions as written. With none, the constraint is not evaluated there.
	names     []string
	action    policy.Action
	alsoWarns bool
}

func newEnforcement(names ...string) enforcement {
	e := enforcement{names: names, action: policy.ActionObserve}
	if slices.Contains(names, denyAction) {
		e.action, e.alsoWarns = policy.ActionDeny, slices.Contains(names, warnAction)
	} else if slices.Contains(names, warnAction) {
		e.action = policy.ActionWarn
	}
	return e
}

func (e *enforcement) applies() bool { return len(e.names) > 0 }

func compileEnforcement(build *policy.Build, source *policy.Source, spec constraintSpec) (byPoint [target.Points]enforcement) {
	path := doc.Path{"spec", "scopedEnforcementActions"}
	name := denyAction
	if spec.EnforcementAction != nil {
		name = *spec.EnforcementAction
	}
	if name != scopedName {
		if len(spec.ScopedEnforcementActions) > 0 {
			build.Warnf(source, path, "this has no effect unless enforcementAction is scoped")
		}
		checkAction(build, source, doc.Path{"spec", "enforcementAction"}, name)
		everywhere := newEnforcement(name)
		return [target.Points]enforcement{everywhere, everywhere, everywhere}
	}
	if spec.ScopedEnforcementActions == nil {
		build.Errorf(source, path, "this is required when enforcementAction is scoped")
	}
	var names [target.Points][]string
	known := []string{target.Webhook.Name(), target.Audit.Name(), target.Gator.Name(), NativePoint, "*"}
	for i, entry := range spec.ScopedEnforcementActions {
		checkAction(build, source, path.Index(i).Child("action"), entry.Action)
		for j, listed := range entry.EnforcementPoints {
			if !slices.Contains(known, listed.Name) {
				reportUnknownWord(build, source, path.Index(i).Child("enforcementPoints").Index(j), listed.Name, known, "an enforcement point")
			}
			for point := range target.Points {
				if (listed.Name == "*" || listed.Name == point.Name()) && !slices.Contains(names[point], entry.Action) {
					names[point] = append(names[point], entry.Action)
				}
			}
		}
	}
	if names[target.Webhook] == nil {
		build.Warnf(source, path, "no action is scoped to %s, so no webhook evaluates the constraint", target.Webhook.Name())
	}
	for point := range byPoint {
		byPoint[point] = newEnforcement(names[point]...)
	}
	return byPoint
}

func checkAction(build *policy.Build, source *policy.Source, path doc.Path, name string) {
	if known := []string{denyAction, warnAction, dryRunAction}; !slices.Contains(known, name) {
		reportUnknownWord(build, source, path, name, append(known, scopedName), "one of deny, warn and dryrun, so violations would be admitted")
	}
}

// reportUnknownWord refuses a slip of the pen, which would switch a constraint off and which Gatekeeper's webhook
// refuses too. A word of a team's own gets a warning, since that webhook can be told to accept it, as gator does.
func reportUnknownWord(build *policy.Build, source *policy.Source, path doc.Path, word string, known []string, what string) {
	report, suggestion := build.Warnf, ""
	if !slices.Contains(known, word) {
		suggestion = policy.Suggest(word, known)
	}
	if suggestion != "" && !build.Lenient {
		report = build.Errorf
	}
	report(source, path, "%q is not %s%s", word, what, suggestion)
}
