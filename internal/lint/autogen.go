package lint

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

// movedField finds the metadata that a Pod has and a Pod template lacks.
var movedField = lazyregexp.New(`\b(?:object|oldObject)\.metadata\.(namespace|name|ownerReferences)\b`)

// classicPolicy returns a policy without rules if the spec does not decode, which the compiler reports.
func (d *document) classicPolicy() *classic.Policy {
	var written classic.Policy
	if doc.Into(d.get(spec()), &written) != nil {
		return &classic.Policy{}
	}
	written.DropEmptyActions()
	return &written
}

// autogenControllers returns the kinds for which a classic policy wants rules derived, and whether it names them.
func (d *document) autogenControllers() (kinds []string, named bool) {
	setting := d.text(doc.Path{"metadata", "annotations", classic.ControllersAnnotation})
	if setting == "" || setting == "all" {
		return classic.PodControllers(), setting != ""
	}
	return strings.Split(setting, ","), true
}

// checkAutogen finds a rule for Pods that another keeps from the controllers, and one that autogen bends.
func (d *document) checkAutogen(written *classic.Policy) {
	controllers, named := d.autogenControllers()
	alone := func(rules ...classic.Rule) bool { return (&classic.Policy{Rules: rules}).CanAutogen() }
	for i, rule := range written.Rules {
		if variants, _ := rule.Autogen(controllers); len(variants) == 0 || !alone(rule) {
			continue
		}
		path := spec("rules").Index(i)
		if j := slices.IndexFunc(written.Rules, func(other classic.Rule) bool { return !alone(rule, other) }); j < 0 {
			d.checkMovedFields(path)
		} else if (rule.Validate != nil || rule.VerifyImages != nil) && !named {
			d.report(AutogenQuirk, path, fmt.Sprintf("the rule %s turns autogen off for the whole policy, so %s does not see Deployments or other controllers", written.Rules[j].Name, rule.Name),
				"Move "+written.Rules[j].Name+" to a policy of its own.")
		}
	}
}

func (d *document) checkMovedFields(rule doc.Path) {
	told := false
	d.eachText(rule, func(at doc.Path, text string) {
		if below := at[len(rule):]; len(below) == 4 && below[1] == "pattern" && below[2] == "metadata" {
			text = "object.metadata." + below[3]
		}
		if found := movedField().FindStringSubmatch(text); found != nil && !told && !strings.HasPrefix(at[len(at)-1], "message") {
			told = true
			d.report(AutogenQuirk, at, "autogen turns metadata."+found[1]+" into that of the Pod template, which has none",
				"Use request.namespace or request.name, or set the annotation "+classic.ControllersAnnotation+" to none.")
		}
	})
}

// checkCELAutogen is checkAutogen for Kyverno's CEL kinds, whose autogen goes by other rules.
func (d *document) checkCELAutogen() {
	var written struct {
		MatchConstraints *admissionv1.MatchResources `json:"matchConstraints"`
		Autogen          api.ValidatingAutogen       `json:"autogen"`
	}
	if doc.Into(d.get(spec()), &written) != nil || d.get(spec("targetMatchConstraints")) != nil {
		return
	}
	const turnOff = "set autogen.podControllers.controllers to []."
	switch controllers := written.Autogen.PodControllers; {
	case controllers.Workloads(written.MatchConstraints) == nil:
		if slices.ContainsFunc(controllers.Controllers, func(name string) bool { return slices.Contains(api.Controllers(), name) }) {
			d.report(AutogenQuirk, spec("autogen", "podControllers"), "autogen does nothing unless the policy has one rule, for all v1 pods and nothing else",
				"Narrow the policy by matchConditions, or match the controllers yourself.")
		}
	case strings.HasSuffix(d.kind, "ValidatingPolicy"):
		for _, e := range d.expressions(spec()) {
			for _, found := range movedField().FindAllStringSubmatch(d.text(e.at), -1) {
				if found[1] == "name" && e.at[len(e.at)-1] == "expression" && !slices.Contains(e.at, "variables") {
					d.report(AutogenQuirk, e.at, "autogen turns metadata.name into that of the Pod template, which has none", "Use request.name, or "+turnOff)
				}
			}
		}
	case strings.HasSuffix(d.kind, "MutatingPolicy"):
		unmoved := slices.DeleteFunc(d.expressions(spec()), func(e expression) bool {
			text := d.text(e.at)
			return !slices.Contains(e.at, "variables") && !slices.Contains(e.at, "jsonPatch") || !strings.Contains(text, "object.spec") && !strings.Contains(text, "/spec/")
		})
		if len(unmoved) > 0 && !d.says(spec("matchConditions"), "kind") {
			d.report(AutogenQuirk, unmoved[0].at, "autogen runs the policy on Deployments and other controllers too, but leaves its variables and JSON patches written for a Pod",
				"Use an apply configuration without variables, or "+turnOff)
		}
	}
}
