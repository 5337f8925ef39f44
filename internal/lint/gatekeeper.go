package lint

import (
	"regexp"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/mutator"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

func (d *document) inspectGatekeeper() {
	switch {
	case d.group == gatekeeper.TemplateGroup:
		d.inspectTemplate()
	case d.group == gatekeeper.ConstraintGroup:
		d.checkWildcard(d.checkGatekeeperMatch())
		if len(d.templates()) == 0 {
			var kinds []string
			for _, template := range d.find(gatekeeper.TemplateGroup, func(*document) bool { return true }) {
				kinds = append(kinds, template.definedKind())
			}
			d.report(Unbound, doc.Path{"kind"}, "no ConstraintTemplate defines the kind "+d.kind, suggest(d.kind, kinds, "Add the template, or lint it together with its constraints."))
		}
	case slices.Contains(mutator.Kinds(), d.kind):
		d.inspectMutator()
	case d.kind == "ExpansionTemplate":
		d.checkSelectors(d.applyTo())
	case d.kind == "Config", d.kind == "SyncSet":
		var synced []selector
		for _, entry := range append(d.entries(spec("sync", "syncOnly")), d.entries(spec("gvks"))...) {
			if d.text(entry.Child("kind")) == "Secret" && d.text(entry.Child("group")) == "" {
				d.report(SecretSync, entry, "every Secret is copied into data.inventory, where any template can read and print it", "Remove the entry.")
			}
			synced = append(synced, selector{at: entry, groups: []string{d.text(entry.Child("group"))}, versions: []string{d.text(entry.Child("version"))}, name: d.text(entry.Child("kind"))})
		}
		d.checkSelectors(synced)
	}
}

func (d *document) definedKind() string { return d.text(spec("crd", "spec", "names", "kind")) }

func (d *document) templates() []*document {
	return d.find(gatekeeper.TemplateGroup, func(template *document) bool { return template.definedKind() == d.kind })
}

// matchedKinds reads spec.match.kinds, in which an empty list means all.
func (d *document) matchedKinds() (selectors []selector) {
	path := spec("match", "kinds")
	for _, entry := range d.entries(path) {
		groups := d.texts(entry.Child("apiGroups"))
		for _, kind := range d.entries(entry.Child("kinds")) {
			selectors = append(selectors, selector{at: kind, groups: groups, name: d.text(kind)})
		}
		if len(d.entries(entry.Child("kinds"))) == 0 {
			selectors = append(selectors, selector{at: entry, groups: groups, name: "*"})
		}
	}
	if len(selectors) == 0 {
		return []selector{{at: path, name: "*"}}
	}
	return selectors
}

func (d *document) applyTo() (selectors []selector) {
	for _, entry := range d.entries(spec("applyTo")) {
		for _, kind := range d.entries(entry.Child("kinds")) {
			selectors = append(selectors, selector{at: kind, groups: d.texts(entry.Child("groups")), versions: d.texts(entry.Child("versions")), name: d.text(kind)})
		}
	}
	return selectors
}

func (d *document) checkGatekeeperMatch() subject {
	match, s := spec("match"), d.checkSelectors(d.matchedKinds())
	namespaces, excluded, scope := d.texts(match.Child("namespaces")), d.texts(match.Child("excludedNamespaces")), d.text(match.Child("scope"))
	d.checkLabelSelectors(match, "labelSelector", "namespaceSelector")
	if d.text(match.Child("source")) == "Generated" && !slices.ContainsFunc(d.documents, func(other *document) bool { return other.kind == "ExpansionTemplate" }) {
		d.report(NeverMatches, match.Child("source"), "only an ExpansionTemplate generates objects, and there is none", "Add one, or write All.")
	}
	switch {
	case (scope == "Cluster" || scope == "Namespaced") && s.only(func(known kube.Type) bool { return known.Namespaced == (scope == "Cluster") }):
		d.report(NeverMatches, match.Child("scope"), "none of these kinds has the scope "+scope, "Remove scope.")
	case len(excluded) > 0 && covers(excluded, namespaces) && !slices.ContainsFunc(s.types, isClusterWide) && (!s.open || len(namespaces) > 0):
		d.report(NeverMatches, match.Child("excludedNamespaces"), "this excludes every namespace that is matched", "Narrow one of the two lists.")
	case scope != "Namespaced" && slices.ContainsFunc(s.types, isClusterWide):
		for _, field := range []string{"namespaces", "namespaceSelector"} {
			if d.get(match.Child(field)) != nil {
				d.report(MatchQuirk, match.Child(field), field+" does not narrow a kind that is in no namespace: all its objects match", "Match that kind in a constraint of its own.")
			}
		}
	}
	return s
}

func (d *document) inspectMutator() {
	s := d.checkGatekeeperMatch()
	if selectors := d.applyTo(); len(selectors) > 0 && d.kind != "AssignMetadata" {
		if !slices.ContainsFunc(selectors, func(applied selector) bool {
			return slices.ContainsFunc(d.matchedKinds(), func(matched selector) bool { return matched.name == "*" || matched.name == applied.name })
		}) {
			d.report(NeverMatches, spec("match", "kinds"), "applyTo and match.kinds have no kind in common", "Name the same kinds in both.")
		}
		s = d.checkSelectors(selectors)
	}
	d.checkWildcard(s)
	var mentions []mention
	for _, path := range mutator.Fields(d.text(spec("location"))) {
		for n := range path {
			mentions = append(mentions, mention{at: d.At(spec("location")), paths: []doc.Path{path[:n+1]}, writes: true})
		}
	}
	if len(mentions) > 0 {
		mentions = append(mentions, d.keysOf(spec("parameters", "assign", "value"), mentions[len(mentions)-1].paths, true)...)
	}
	d.checkFields(s, mentions)
	d.checkWrites(spec("location"), s, mentions)
	if found := namedContainer().FindStringSubmatch(d.text(spec("location"))); found != nil && found[2] != "image" && d.kind == "Assign" && !d.says(spec("parameters", "pathTests"), "MustExist") {
		d.report(MutationQuirk, spec("location"), "an object without the container "+found[1]+" gets one that has no image, and is then refused",
			"Add a path test that the container MustExist.")
	}
}

// namedContainer finds, in a location, the name of one container and its field.
var namedContainer = lazyregexp.New(`[cC]ontainers\[\s*name\s*:\s*([^*\]]+)\]\.(\w+)`)

func (d *document) inspectTemplate() {
	constraints := d.find(gatekeeper.ConstraintGroup, func(constraint *document) bool { return constraint.kind == d.definedKind() })
	if len(constraints) == 0 {
		d.report(Unbound, nil, "the template has no constraint, so it checks nothing", "Add a "+d.definedKind()+", or lint the template together with its constraints.")
	}
	var s subject
	for _, constraint := range constraints {
		s.add(d.resolve(constraint.matchedKinds()))
	}
	check := func(code doc.Path, mentions []mention) {
		d.checkFields(s, mentions)
		d.checkInitContainers(code, mentions)
		d.checkScale(s, mentions, constraints...)
	}
	target := spec("targets", "0")
	if d.text(target.Child("rego")) != "" {
		check(target, d.inspectRego(target, constraints))
	}
	for _, entry := range d.entries(target.Child("code")) {
		switch code := entry.Child("source"); d.text(entry.Child("engine")) {
		case "Rego":
			check(code, d.inspectRego(code, constraints))
		case "K8sNativeValidation":
			check(code, d.inspectCEL(code.Child("variables"), code.Child("matchCondition"), code.Child("validations")))
			d.checkFailOpen(code.Child("failurePolicy"))
			d.checkNullParameters(code, constraints)
			d.checkNullObject(code)
		}
	}
}

// asksFor reports whether a template lists an operation as one that it is to see.
func (d *document) asksFor(operation string) bool {
	listed := d.texts(spec("targets", "0", "operations"))
	return listed != nil && lists(listed, operation)
}

// checkNullObject finds CEL that expects the old object which Rego gets on DELETE.
func (d *document) checkNullObject(code doc.Path) {
	for _, e := range d.expressions(code) {
		if e.names("object") && d.asksFor("DELETE") && !d.says(code, "request.operation") && !d.says(code, "null") {
			d.report(CELQuirk, e.at, "object is null on DELETE, which the template asks for", "Read variables.anyObject.")
		}
	}
}

// checkNullParameters finds CEL that expects the {} which Rego gets for absent parameters.
func (d *document) checkNullParameters(code doc.Path, constraints []*document) {
	i := slices.IndexFunc(constraints, func(constraint *document) bool { return constraint.get(spec("parameters")) == nil })
	guard := regexp.MustCompile(`has\(variables\.params|variables\.params\s*[!=]= null`)
	guarded := false
	d.eachText(code, func(_ doc.Path, text string) { guarded = guarded || guard.MatchString(text) })
	for _, e := range d.expressions(code) {
		if i >= 0 && !guarded && regexp.MustCompile(`variables\.params\.\w`).MatchString(d.text(e.at)) {
			d.report(CELQuirk, e.at, "variables.params is null for the constraint "+constraints[i].name+", which has no parameters, so this is an error", "Guard it with has(), or give the constraint parameters.")
			return
		}
	}
}
