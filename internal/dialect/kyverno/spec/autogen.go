package spec

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

const (
	// ControllersAnnotation lists the kinds for which rules about Pods are rewritten.
	ControllersAnnotation = "pod-policies.kyverno.io/autogen-controllers"
	// AutogenPrefix starts the name of a derived rule.
	AutogenPrefix = "autogen-"

	cronJob = "CronJob"
	// MaxRuleNameLength is where the name of a derived rule is cut.
	MaxRuleNameLength = 63
)

// PodControllers are the kinds that hold a Pod template.
func PodControllers() []string {
	return []string{cronJob, "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"}
}

func qualified(controller string) string {
	switch controller {
	case cronJob, "Job":
		return "batch/v1/" + controller
	case "ReplicationController":
		return "v1/" + controller
	default:
		return "apps/v1/" + controller
	}
}

// CanAutogen reports whether rules are derived from the policy at all. One rule
// that would mean something else for a controller turns it off for all of them.
func (p *Policy) CanAutogen() bool {
	needed := false
	for i := range p.Rules {
		rule := &p.Rules[i]
		if rule.Generate != nil || rule.Mutate != nil && rule.Mutate.hasJSONPatch(1) {
			return false
		}
		for _, filter := range slices.Concat(rule.Match.Filters(), rule.Exclude.Filters()) {
			r := filter.Resources
			if r.Name != "" || len(r.Names) > 0 || r.Selector != nil || r.Annotations != nil || len(r.Kinds) > 1 && namesPod(r.Kinds) {
				return false
			}
			needed = needed || slices.ContainsFunc(r.Kinds, func(kind string) bool { return kind == "Pod" || slices.Contains(PodControllers(), kind) })
		}
	}
	return needed
}

// hasJSONPatch looks through as many levels of foreach as depth says; through all if it is negative.
func (e *Edit) hasJSONPatch(depth int) bool {
	return e.PatchesJSON6902 != "" || depth != 0 && slices.ContainsFunc(e.ForEach, func(loop MutationLoop) bool { return loop.hasJSONPatch(depth - 1) })
}

func namesPod(kinds []string) bool {
	return slices.ContainsFunc(kinds, func(kind string) bool { return ParseKind(kind).Kind == "Pod" })
}

func kindsOf(match *Match) []string {
	var kinds []string
	for _, filter := range match.Filters() {
		kinds = append(kinds, filter.Resources.Kinds...)
	}
	return kinds
}

// Autogen returns the rule's variants for controllers: one for those that hold
// the template directly, and one for CronJob.
func (r *Rule) Autogen(controllers []string) ([]Rule, error) {
	excluded := kindsOf(r.Exclude)
	if strings.HasPrefix(r.Name, AutogenPrefix) || !namesPod(kindsOf(&r.Match)) || len(excluded) > 0 && !namesPod(excluded) {
		return nil, nil
	}
	// Targets are other objects, and a JSON patch's paths cannot be moved.
	if r.Mutate != nil && (r.Mutate.Targets != nil || r.Mutate.hasJSONPatch(-1)) {
		return nil, nil
	}
	direct := variant{prefix: AutogenPrefix, template: doc.Path{"spec", "template"}}
	scheduled := variant{prefix: AutogenPrefix + "cronjob-", template: doc.Path{"spec", "jobTemplate", "spec", "template"}, everyFilter: true}
	for _, controller := range PodControllers() {
		switch {
		case !slices.Contains(controllers, controller):
		case controller == cronJob:
			scheduled.kinds = []string{qualified(controller)}
		default:
			direct.kinds = append(direct.kinds, qualified(controller))
		}
	}
	var rules []Rule
	for _, v := range []variant{direct, scheduled} {
		if len(v.kinds) == 0 {
			continue
		}
		derived, err := v.derive(r)
		if err != nil {
			return nil, err
		}
		rules = append(rules, derived)
	}
	return rules, nil
}

type variant struct {
	prefix   string
	template doc.Path
	kinds    []string
	// everyFilter also replaces the kinds of filters that are not about Pods.
	everyFilter bool
}

func (v variant) derive(original *Rule) (Rule, error) {
	var rule Rule
	tree, err := doc.From(original)
	if err != nil {
		return rule, err
	}
	if err := doc.Into(replaceText(tree, v.replacer(original)), &rule); err != nil {
		return rule, err
	}
	rule.Name = v.prefix + original.Name
	rule.Name = rule.Name[:min(len(rule.Name), MaxRuleNameLength)]
	v.retarget(&rule.Match)
	v.retarget(rule.Exclude)
	if rule.Mutate != nil {
		v.movePatches(&rule.Mutate.Edit)
	}
	if validation := rule.Validate; validation != nil {
		validation.Pattern = v.move(validation.Pattern)
		alternatives, _ := validation.AnyPattern.([]any)
		for i := range alternatives {
			alternatives[i] = v.move(alternatives[i])
		}
	}
	return rule, nil
}

// replacer moves references to the Pod into the template. As in Kyverno it works
// on text, so it also rewrites messages, and metadata that a template does not have.
func (v variant) replacer(rule *Rule) *strings.Replacer {
	root := "request."
	if rule.Validate != nil && rule.Validate.CEL != nil {
		root = ""
	}
	var pairs []string
	for _, object := range []string{"object.", "oldObject."} {
		for _, part := range []string{"spec", "metadata"} {
			pairs = append(pairs, root+object+part, root+object+v.template.Child(part).String())
		}
	}
	return strings.NewReplacer(pairs...)
}

func (v variant) retarget(match *Match) {
	if match == nil {
		return
	}
	if len(match.Any)+len(match.All) == 0 {
		if len(match.Resources.Kinds) > 0 {
			match.Resources.Kinds = v.kinds
		}
		return
	}
	filters := match.Filters()
	for i := range filters {
		if v.everyFilter || namesPod(filters[i].Resources.Kinds) {
			filters[i].Resources.Kinds = v.kinds
		}
	}
}

func (v variant) movePatches(edit *Edit) {
	edit.PatchStrategicMerge = v.move(edit.PatchStrategicMerge)
	for i := range edit.ForEach {
		edit.ForEach[i].Order = ""
		v.movePatches(&edit.ForEach[i].Edit)
	}
}

func (v variant) move(overlay any) any {
	if overlay == nil {
		return nil
	}
	return doc.Set(nil, v.template, overlay)
}

func replaceText(tree any, replacer *strings.Replacer) any {
	switch tree := tree.(type) {
	case string:
		return replacer.Replace(tree)
	case []any:
		replaced := make([]any, len(tree))
		for i, element := range tree {
			replaced[i] = replaceText(element, replacer)
		}
		return replaced
	case doc.Object:
		replaced := make(doc.Object, len(tree))
		for key, value := range tree {
			replaced[replacer.Replace(key)] = replaceText(value, replacer)
		}
		return replaced
	default:
		return tree
	}
}
