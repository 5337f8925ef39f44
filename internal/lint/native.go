package lint

import (
	"fmt"
	"slices"
	"strings"

	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	celmutation "sanmon.dev/sanmon/internal/lang/cel/mutation"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

const (
	nativeGroup   = "admissionregistration.k8s.io"
	bindingSuffix = "Binding"
)

func (d *document) inspectNative() {
	switch d.kind {
	case "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy":
		d.inspectAdmissionPolicy()
	case "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding":
		d.inspectBinding()
	case "ValidatingWebhookConfiguration":
		for _, webhook := range d.entries(doc.Path{"webhooks"}) {
			d.checkFailOpen(webhook.Child("failurePolicy"))
		}
	}
}

func (d *document) inspectAdmissionPolicy() {
	bindings := d.find(nativeGroup, func(other *document) bool {
		return other.kind == d.kind+bindingSuffix && other.text(spec("policyName")) == d.name
	})
	if len(bindings) == 0 {
		d.report(Unbound, nil, "no "+d.kind+bindingSuffix+" names this policy, so it does nothing", "Add one with policyName: "+d.name+".")
	}
	if d.kind == "ValidatingAdmissionPolicy" && (len(bindings) == 0 || slices.ContainsFunc(bindings, (*document).denies)) {
		d.checkFailOpen(spec("failurePolicy"))
	}
	s := d.checkResources(spec("matchConstraints"))
	if !slices.ContainsFunc(bindings, func(binding *document) bool { return binding.get(spec("matchResources", "resourceRules")) != nil }) {
		d.checkWildcard(s)
	}
	d.inspectBody(s, s)
	for _, e := range d.expressions(spec()) {
		switch {
		case !e.names("namespaceObject"):
		case e.at[1] == "matchConditions":
			d.report(CELQuirk, e.at, "namespaceObject is always null in a match condition", "Use a namespaceSelector, or move the test into a validation.")
		case s.only(func(known kube.Type) bool { return !known.Namespaced }):
			d.report(CELQuirk, e.at, "namespaceObject is always null for a "+s.kinds()[0]+", which is in no namespace", "Read object.")
		}
	}
	for _, entry := range d.resourceSelectors(spec("matchConstraints", "resourceRules")) {
		if exemptResource().MatchString(entry.name) {
			d.report(NeverMatches, entry.at, "kube-apiserver runs no admission policy on "+entry.name, "Guard them with RBAC.")
		}
	}
}

// exemptResource matches what a broken policy must not be able to block.
var exemptResource = lazyregexp.New(`^((validating|mutating)admissionpolic(ies|ybindings)|(token|selfsubject|selfsubjectrules|(self|local)?subjectaccess)reviews)$`)

// inspectBody looks at the expressions of a native policy or of one of Kyverno's CEL kinds.
func (d *document) inspectBody(matched, edited subject) {
	mentions := d.inspectCEL(spec("variables"), spec("matchConditions"), spec("validations"), spec("mutations"), spec("generate"), spec("conditions"), spec("auditAnnotations"))
	matched.add(edited)
	d.checkFields(matched, mentions)
	if strings.Contains(d.kind, "Mutating") {
		d.checkWrites(spec("mutations"), edited, mentions)
		d.checkAtomics(edited)
	} else if d.get(spec("validations")) != nil {
		d.checkInitContainers(spec(), mentions)
		d.checkScale(matched, mentions, d)
		d.checkEphemeralContainers(spec("matchConstraints", "resourceRules"))
	}
}

// checkAtomics finds an apply configuration that sets what no kind of s lets it set.
func (d *document) checkAtomics(s subject) {
	for _, e := range d.expressions(spec("mutations")) {
		if !slices.Contains(e.at, "applyConfiguration") || d.get(spec("evaluation", "useServerSideApply")) == true {
			continue
		}
		for _, m := range e.writes(d.At(e.at)) {
			if s.only(func(known kube.Type) bool { return isAtomic(known, m.paths[0]) }) {
				d.report(MutationQuirk, e.at, m.paths[0].String()+" can only be replaced whole, which is an error in an apply configuration", "Use a JSON patch.")
			}
		}
	}
}

func isAtomic(known kube.Type, path doc.Path) bool {
	return slices.ContainsFunc(known.Versions, func(version string) bool {
		shape, _ := celmutation.ShapeAt(kubeschema.GroupVersionKind{Group: known.Group, Version: version, Kind: known.Kind}, path)
		return shape.Atomic
	})
}

func (d *document) denies() bool { return slices.Contains(d.texts(spec("validationActions")), "Deny") }

func (d *document) inspectBinding() {
	kind, name := strings.TrimSuffix(d.kind, bindingSuffix), d.text(spec("policyName"))
	resources, notFound := spec("matchResources"), spec("paramRef", "parameterNotFoundAction")
	narrowed := d.checkResources(resources)
	if d.denies() && d.text(notFound) == "Allow" {
		d.report(FailOpen, notFound, "with parameterNotFoundAction: Allow, deleting the parameter turns the policy off", "Write Deny.")
	}
	var names []string
	bound := d.find(nativeGroup, func(other *document) bool {
		if other.kind == kind {
			names = append(names, other.name)
		}
		return other.kind == kind && other.name == name
	})
	if len(bound) == 0 {
		d.report(Unbound, spec("policyName"), fmt.Sprintf("there is no %s %q, so this binding does nothing", kind, name), suggest(name, names, "Add the policy, or lint it together with its binding."))
		return
	}
	p := bound[0]
	s := d.resolve(p.resourceSelectors(spec("matchConstraints", "resourceRules")))
	if s.everything != nil {
		d.checkWildcard(narrowed)
	}
	if own := d.entries(resources.Child("resourceRules")); len(own) > 0 && !slices.ContainsFunc(own, func(rule doc.Path) bool { return d.meets(rule, p) }) {
		d.report(NeverMatches, resources.Child("resourceRules"), "a request must match both the binding and the policy, and their rules have nothing in common",
			"Name resources and operations that the policy's matchConstraints has.")
	}
	d.checkParameters(p, s)
	if actions := spec("validationActions"); d.get(actions) != nil && !d.denies() && p.text(spec("failurePolicy")) != "Ignore" {
		const shadow = "the binding only warns or audits, but under failurePolicy: Fail "
		if d.get(spec("paramRef")) != nil && p.get(spec("paramKind")) != nil && d.text(notFound) != "Allow" {
			d.report(ShadowDenies, notFound, shadow+"it denies every request while its parameter is missing", "Write parameterNotFoundAction: Allow, or give the policy failurePolicy: Ignore.")
		} else if p.get(spec("auditAnnotations")) != nil {
			d.report(ShadowDenies, actions, shadow+"an error in an audit annotation denies the request", "Give the policy failurePolicy: Ignore while it is a shadow.")
		}
	}
}

// checkParameters holds a binding's paramRef to its policy p, which is about s.
func (d *document) checkParameters(p *document, s subject) {
	kind, reference := kube.KindOf(doc.Get[doc.Object](p.get(spec("paramKind")))), spec("paramRef")
	if kind.Kind == "" {
		return
	}
	switch known := d.types.ForKind(kind.GroupKind()); {
	case d.get(reference) == nil && !p.says(spec(), "params == null") && !p.says(spec(), "params != null"):
		d.report(CELQuirk, spec("policyName"), "the policy has a paramKind and this binding no paramRef, so params is null", "Add a paramRef.")
	case d.get(reference) == nil, known.Versions == nil:
	case !known.Namespaced && d.text(reference.Child("namespace")) != "":
		d.report(MatchQuirk, reference.Child("namespace"), kind.Kind+" is in no namespace, so naming one is an error on every request", "Remove it.")
	case known.Namespaced && d.text(reference.Child("namespace")) == "" && slices.ContainsFunc(s.types, isClusterWide):
		d.report(MatchQuirk, reference, "the parameter is looked for in the request's namespace, which is an error for a cluster-wide kind", "Name the parameter's namespace.")
	}
}

func (d *document) resourceSelectors(rules doc.Path) (selectors []selector) {
	for _, rule := range d.entries(rules) {
		for _, entry := range d.entries(rule.Child("resources")) {
			name, subresource, _ := strings.Cut(d.text(entry), "/")
			selectors = append(selectors, selector{
				at: entry, groups: d.texts(rule.Child("apiGroups")), versions: d.texts(rule.Child("apiVersions")), name: name, subresource: subresource, isResource: true,
			})
		}
	}
	return selectors
}

// checkResources looks at a block of match constraints, and returns what it is about.
func (d *document) checkResources(path doc.Path) subject {
	rules, exclusions := d.entries(path.Child("resourceRules")), d.entries(path.Child("excludeResourceRules"))
	d.checkLabelSelectors(path, "objectSelector", "namespaceSelector")
	d.checkSelectors(d.resourceSelectors(path.Child("excludeResourceRules")))
	for _, rule := range rules {
		selectors := slices.DeleteFunc(d.resourceSelectors(path.Child("resourceRules")), func(s selector) bool { return !slices.Equal(s.at[:len(rule)], rule) })
		d.checkConnect(rule.Child("operations"), selectors)
		own, scope := d.resolve(selectors), d.text(rule.Child("scope"))
		if (scope == "Cluster" || scope == "Namespaced") && own.only(func(known kube.Type) bool { return known.Namespaced == (scope == "Cluster") }) {
			d.report(NeverMatches, rule.Child("scope"), "none of these resources has the scope "+scope, "Remove scope.")
		}
		if d.get(rule.Child("operations")) == nil && d.group != nativeGroup && !strings.Contains(d.kind, "Deleting") && path[1] == "matchConstraints" {
			d.report(NeverMatches, rule, "a rule without operations matches no request", "Add operations: [CREATE, UPDATE].")
		}
		for _, exclusion := range exclusions {
			if d.text(exclusion.Child("scope")) == "" && !slices.ContainsFunc([]string{"apiGroups", "apiVersions", "operations", "resources", "resourceNames"}, func(field string) bool {
				return !covers(d.texts(exclusion.Child(field)), d.texts(rule.Child(field))) || field == "resources" && d.says(rule.Child(field), "/")
			}) {
				d.report(NeverMatches, exclusion, "this excludes all that a rule matches, and exclusions win", "Narrow it, as with resourceNames.")
			}
		}
	}
	s := d.checkSelectors(d.resourceSelectors(path.Child("resourceRules")))
	if selector := path.Child("namespaceSelector"); len(doc.Get[doc.Object](d.get(selector))) > 0 && s.only(isClusterWide) {
		d.report(MatchQuirk, selector, "a namespaceSelector passes every object that is in no namespace, as these kinds are", "Use an objectSelector.")
	}
	return s
}

// meets reports whether a request may match both the binding's rule and the policy p.
func (d *document) meets(rule doc.Path, p *document) bool {
	parents := func(names []string) []string {
		for i := range names {
			names[i], _, _ = strings.Cut(names[i], "/")
		}
		return names
	}
	return slices.ContainsFunc(p.entries(spec("matchConstraints", "resourceRules")), func(theirs doc.Path) bool {
		return !slices.ContainsFunc([]string{"apiGroups", "operations", "resources", "resourceNames"}, func(field string) bool {
			return !overlap(parents(d.texts(rule.Child(field))), parents(p.texts(theirs.Child(field))))
		})
	})
}
