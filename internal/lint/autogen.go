package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
)

// checkAutogen finds a rule for Pods that another keeps from the controllers, and one that autogen bends.
func (d *document) checkAutogen() {
	var written classic.Policy
	setting, isSet := doc.Lookup(d.Object, "metadata", "annotations", classic.ControllersAnnotation)
	if doc.Into(d.get(spec()), &written) != nil || setting == "none" {
		return
	}
	written.DropEmptyActions()
	alone := func(rules ...classic.Rule) bool { return (&classic.Policy{Rules: rules}).CanAutogen() }
	movedField := regexp.MustCompile(`\b(?:object|oldObject)\.metadata\.(namespace|name|ownerReferences)\b`)
	for i, rule := range written.Rules {
		path := spec("rules").Index(i)
		if variants, _ := rule.Autogen(classic.PodControllers()); len(variants) == 0 || !alone(rule) {
			continue
		}
		if j := slices.IndexFunc(written.Rules, func(other classic.Rule) bool { return !alone(rule, other) }); j >= 0 {
			if rule.Validate != nil && !isSet {
				d.report(AutogenQuirk, path, fmt.Sprintf("the rule %s turns autogen off for the whole policy, so %s does not see Deployments or other controllers", written.Rules[j].Name, rule.Name),
					"Move "+written.Rules[j].Name+" to a policy of its own.")
			}
			continue
		}
		told := false
		d.eachText(path, func(at doc.Path, text string) {
			if found := movedField.FindStringSubmatch(text); found != nil && !told && !strings.HasPrefix(at[len(at)-1], "message") {
				told = true
				d.report(AutogenQuirk, at, "autogen turns metadata."+found[1]+" into that of the Pod template, which has none",
					"Use request.namespace or request.name, or set the annotation "+classic.ControllersAnnotation+" to none.")
			}
		})
	}
}
