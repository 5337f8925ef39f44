package lint

import (
	"slices"
	"strings"

	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

func (d *document) inspectClassicException() {
	s := d.checkMatch(spec())
	filters, _ := d.filters(spec("match"))
	for _, filter := range filters {
		if path := filter.Child("resources", "operations"); !lists(d.texts(path), "CREATE") || !lists(d.texts(path), "UPDATE") {
			d.report(MatchQuirk, path, "an exception ignores operations, so it exempts every one", "Test request.operation under conditions.")
		}
	}
	for _, entry := range d.entries(spec("exceptions")) {
		for _, p := range d.find(d.group, func(other *document) bool { return other.exceptedAs() == d.text(entry.Child("policyName")) }) {
			d.checkExceptedRules(entry.Child("ruleNames"), p, s)
		}
	}
}

// exceptedAs is the name by which a classic exception knows the document.
func (d *document) exceptedAs() string {
	if d.kind == "ClusterPolicy" {
		return d.name
	}
	return kube.Namespace(d.Object) + "/" + d.name
}

// checkExceptedRules holds the names at path to the rules of p. The exception is about s.
func (d *document) checkExceptedRules(path doc.Path, p *document, s subject) {
	written, excepted := p.classicPolicy(), glob.CompileSet(d.texts(path))
	controllers, _ := p.autogenControllers()
	isExempt := func(f classic.Filter) bool {
		return slices.ContainsFunc(f.Resources.Kinds, func(kind string) bool { return slices.Contains(s.kinds(), classic.ParseKind(kind).Kind) })
	}
	var names []string
	for _, rule := range written.Rules {
		names = append(names, rule.Name)
		variants, _ := rule.Autogen(controllers)
		for _, variant := range variants {
			if written.CanAutogen() && excepted.Match(rule.Name) && !excepted.Match(variant.Name) && slices.ContainsFunc(variant.Match.Filters(), isExempt) {
				d.report(AutogenQuirk, path, "the controllers that this exception matches are decided by "+variant.Name+", which it does not name", "Add that name.")
			}
		}
	}
	for _, entry := range d.entries(path) {
		if name := d.text(entry); names != nil && !strings.HasPrefix(name, classic.AutogenPrefix) && !slices.ContainsFunc(names, glob.Compile(name).Match) {
			d.report(Unbound, entry, p.name+" has no rule "+quote(name), suggest(name, names, "Remove it."))
		}
	}
}

func (d *document) inspectCELException() {
	for _, reference := range d.entries(spec("policyRefs")) {
		kind, name := d.text(reference.Child("kind")), d.text(reference.Child("name"))
		found := d.find(d.group, func(other *document) bool { return other.kind == kind && other.name == name })
		if len(found) == 0 {
			d.report(Unbound, reference, "there is no "+kind+" "+quote(name)+" to make an exception from", "Correct the name, or lint the exception together with its policy.")
			continue
		}
		for field, variable := range map[string]string{"images": "allowedImages", "allowedValues": "allowedValues"} {
			switch {
			case len(d.entries(spec(field))) == 0:
			case strings.HasSuffix(kind, "ImageValidatingPolicy"):
				d.report(CELQuirk, spec(field), "an exception from a "+kind+" ignores "+field+", and lifts the whole policy", "Name the images in matchConditions.")
			case !found[0].says(spec(), variable):
				d.report(CELQuirk, spec(field), "an exception with "+field+" lifts nothing: it only fills exceptions."+variable+", which "+name+" does not read",
					"Read that in the policy, or remove "+field+".")
			}
		}
	}
}
