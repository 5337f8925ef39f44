package lint

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	classic "sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/manifest"
)

func (d *document) inspectClassic() {
	switch d.kind {
	case "ClusterPolicy", "Policy":
		d.result.Classic++
		d.inspectClassicPolicy()
	case "CleanupPolicy", "ClusterCleanupPolicy":
		d.result.Classic++
		d.checkWildcard(d.checkMatch(spec()))
	case "PolicyException":
		d.inspectClassicException()
	case "GlobalContextEntry":
		if path := spec("kubernetesResource", "resource"); d.text(path) == "secrets" || strings.Contains(d.text(spec("apiCall", "urlPath")), "/secrets") {
			d.report(SecretSync, path, "the entry caches Secrets, which every policy can then read and print", "Cache a ConfigMap, or look up the one Secret that a rule needs.")
		}
	}
}

func (d *document) inspectClassicPolicy() {
	enforces := false
	for _, path := range d.entries(spec("rules")) {
		r := &classicRule{document: d, path: path}
		r.inspect()
		enforces = enforces || r.enforces() || d.get(path.Child("verifyImages")) != nil
		d.checkOverrides(path.Child("validate", "failureActionOverrides"))
	}
	if enforces {
		d.checkFailOpen(spec("failurePolicy"))
		d.checkFailOpen(spec("webhookConfiguration", "failurePolicy"))
	}
	d.checkOverrides(spec("validationFailureActionOverrides"))
	written := d.classicPolicy()
	d.checkAutogen(written)
	d.checkImageDefaults(written)
}

// checkOverrides finds an override of the action that an earlier one of the list at path hides.
func (d *document) checkOverrides(path doc.Path) {
	overrides := d.entries(path)
	for i, later := range overrides {
		if slices.ContainsFunc(overrides[:i], func(earlier doc.Path) bool {
			return d.get(earlier.Child("namespaceSelector")) == nil && covers(d.texts(earlier.Child("namespaces")), d.texts(later.Child("namespaces")))
		}) {
			d.report(NeverMatches, later, "the first override that applies wins, and an earlier one has all these namespaces", "Put the narrower one first.")
		}
	}
}

// classicRule is one entry of a Kyverno policy's rules.
type classicRule struct {
	*document
	path       doc.Path
	operations []string
	// reads are about the request's object. Edits are too, unless the rule has targets.
	reads, edits []mention
}

func (r *classicRule) inspect() {
	s := r.checkMatch(r.path)
	r.checkWildcard(s)
	r.operations = r.matchedOperations(r.path)
	r.checkGate(r.path, nil)
	validate, mutate := r.path.Child("validate"), r.path.Child("mutate")
	r.checkValidation(validate, nil)
	r.reads = append(r.reads, r.inspectCEL(validate.Child("cel", "variables"), r.path.Child("celPreconditions"), validate.Child("cel", "expressions"))...)
	r.readEdit(mutate, nil)
	r.readVariables(r.path.Child("generate"), nil)
	r.checkGeneration(r.path.Child("generate"))

	edited := s
	if targets := r.entries(mutate.Child("targets")); len(targets) > 0 {
		edited = r.checkSelectors(r.references(targets...))
		r.checkFields(edited, r.edits)
	} else {
		r.reads = append(r.reads, r.edits...)
	}
	r.checkFields(s, r.reads)
	if r.get(mutate) != nil {
		r.checkWrites(mutate, edited, r.edits)
	}
	if r.get(validate) != nil {
		r.checkInitContainers(spec(), r.reads)
		r.checkScale(s, r.reads, r.document)
	}
	r.checkDelete(validate, mutate)
}

// enforces reports whether the rule does so in any namespace.
func (r *classicRule) enforces() bool {
	actions := []string{cmp.Or(r.text(r.path.Child("validate", "failureAction")), r.text(spec("validationFailureAction")))}
	for _, override := range append(r.entries(r.path.Child("validate", "failureActionOverrides")), r.entries(spec("validationFailureActionOverrides"))...) {
		actions = append(actions, r.text(override.Child("action")))
	}
	return slices.ContainsFunc(actions, func(action string) bool { return strings.EqualFold(action, "Enforce") })
}

// checkDelete finds a rule that is meant for DELETE and does nothing on it, and one that is not and blocks it.
func (r *classicRule) checkDelete(validate, mutate doc.Path) {
	hasNoObject := r.get(validate.Child("pattern")) != nil || r.get(validate.Child("anyPattern")) != nil || r.get(mutate) != nil && r.get(mutate.Child("targets")) == nil
	if hasNoObject && slices.Equal(r.operations, []string{"DELETE"}) {
		r.report(NeverMatches, r.path.Child("match"), "the rule is only for DELETE, on which Kyverno has no object to match a pattern against or to mutate",
			"Use deny conditions on request.oldObject, or match CREATE and UPDATE.")
	}
	deniesObject := r.says(validate.Child("deny"), "request.object.") || r.says(validate.Child("foreach"), "request.object.")
	if deniesObject && r.enforces() && slices.Contains(r.operations, "DELETE") && !r.says(r.path, "operation") && !r.says(r.path, "oldObject") {
		r.report(MatchQuirk, r.path.Child("match"), "the rule also runs on DELETE, where request.object is the stored object, so one that breaks it cannot be deleted",
			"Add operations: [CREATE, UPDATE].")
	}
}

// references reads the apiVersion and kind of the blocks at paths.
func (d *document) references(paths ...doc.Path) (selectors []selector) {
	for _, path := range paths {
		kind, version := d.text(path.Child("kind")), d.text(path.Child("apiVersion"))
		if version != "" && !strings.Contains(version, "/") {
			version = "/" + version
		}
		if template.HasVariable(version) || template.HasVariable(kind) {
			kind, version = "?*", ""
		}
		if kind != "" {
			selectors = append(selectors, kindSelector(path.Child("kind"), strings.TrimPrefix(version+"/"+kind, "/")))
			if strings.HasPrefix(version, "/") {
				selectors[len(selectors)-1].groups = []string{""}
			}
		}
	}
	return selectors
}

// checkGate looks at the context and preconditions of the rule or a loop. Elements are the fields that the loop goes through.
func (r *classicRule) checkGate(path doc.Path, elements []doc.Path) {
	for _, entry := range r.entries(path.Child("context")) {
		if query := entry.Child("variable", "jmesPath"); r.get(entry.Child("variable", "value")) == nil && !template.HasVariable(r.text(query)) {
			r.readQuery(query, r.text(query), elements)
			if key := r.unguardedKey(r.text(query), query); key != "" && r.get(entry.Child("variable", "default")) == nil {
				r.report(ConditionQuirk, query, "a variable without a value is an error, so the rule errs on an object without "+key, "Give the variable a default.")
			}
		}
	}
	r.readVariables(path.Child("context"), elements)
	if preconditions := path.Child("preconditions"); !r.checkConditions(preconditions, elements) {
		r.report(NeverMatches, preconditions, "the preconditions hold for no request that the rule matches", emptyAny)
	}
}

const emptyAny = "Compare them with the rule's operations, and leave out an empty any, which is false."

func (r *classicRule) checkValidation(path doc.Path, elements []doc.Path) {
	bases := elements
	if bases == nil && !slices.Contains(path, "foreach") {
		bases = []doc.Path{{}}
	}
	if r.get(path.Child("elementScope")) == false {
		bases = nil
	}
	for _, pattern := range append(r.entries(path.Child("anyPattern")), path.Child("pattern")) {
		if r.get(pattern) != nil {
			r.checkPattern(pattern)
			r.readVariables(pattern, elements)
			r.reads = append(r.reads, r.keysOf(pattern, bases, false)...)
		}
	}
	if alternatives, isList := r.get(path.Child("anyPattern")).([]any); isList && len(alternatives) == 0 {
		r.report(NeverFails, path.Child("anyPattern"), "an empty anyPattern passes everything", "Add the patterns.")
	}
	if conditions := path.Child("deny", "conditions"); !r.checkConditions(conditions, elements) {
		r.report(NeverFails, conditions, "the conditions hold for no request that the rule matches, so nothing is denied", emptyAny)
	}
	for _, loop := range r.entries(path.Child("foreach")) {
		r.checkValidation(loop, r.enter(loop, elements))
	}
}

// enter returns the fields that the loop at path goes through, as far as they are known.
func (r *classicRule) enter(loop doc.Path, outer []doc.Path) (elements []doc.Path) {
	list := loop.Child("list")
	r.readQuery(list, r.text(list), outer)
	if program, err := jmespath.Compile(r.text(list)); err == nil {
		for _, path := range program.Flow().Yields {
			elements = append(elements, inObject(path, outer)...)
		}
	}
	if regexp.MustCompile(`^images\.containers\b`).MatchString(r.text(list)) {
		r.reads = append(r.reads, mention{at: r.At(list), paths: []doc.Path{{"spec", "containers", "image"}, {"spec", "template", "spec", "containers", "image"}}, inCode: true})
	}
	r.checkGate(loop, elements)
	return elements
}

// inObject turns a path from the variables into the fields of the object that it may mean.
func inObject(path doc.Path, elements []doc.Path) (fields []doc.Path) {
	switch {
	case len(path) > 2 && path[0] == "request" && (path[1] == "object" || path[1] == "oldObject"):
		return []doc.Path{path[2:]}
	case len(path) > 0 && path[0] == "element":
		for _, base := range elements {
			fields = append(fields, base.Child(path[1:]...))
		}
	}
	return fields
}

func (r *classicRule) readQuery(at doc.Path, query string, elements []doc.Path) {
	program, err := jmespath.Compile(strings.TrimSpace(query))
	if err != nil {
		return
	}
	for _, path := range program.Reads() {
		if objects := []string{"object", "oldObject"}; len(path) > 1 && path[0] == "request" && !slices.Contains(objects, path[1]) {
			if fix := suggest(path[1], objects, ""); fix != "" {
				r.report(UnknownField, at, "request has no field "+quote(path[1]), fix)
			}
		}
		if fields := inObject(path, elements); len(fields) > 0 {
			r.reads = append(r.reads, mention{at: r.At(at), paths: fields, inCode: true})
		}
	}
}

// variablesIn returns the queries of the {{ }} in text that hold no others.
func variablesIn(text string) (queries []string) {
	for {
		_, inside, after, found := template.CutVariable(text)
		if !found {
			return queries
		}
		queries, text = append(queries, strings.TrimSpace(strings.TrimPrefix(inside, "-"))), after
	}
}

func (r *classicRule) readVariables(path doc.Path, elements []doc.Path) {
	r.eachText(path, func(at doc.Path, text string) {
		for _, query := range variablesIn(text) {
			// A loop of a generate rule has elements of its own.
			if !slices.Contains(at[len(path):], "foreach") {
				r.readQuery(at, query, elements)
			}
		}
	})
}

// keysOf returns the fields that a pattern, a patch or an object at path names, below any of bases.
func (d *document) keysOf(path doc.Path, bases []doc.Path, writes bool) (mentions []mention) {
	for _, entry := range d.entries(path) {
		mentions = append(mentions, d.keysOf(entry, bases, writes)...)
	}
	for _, written := range sortedKeys(doc.Get[doc.Object](d.get(path))) {
		kind, key := anchor.Parse(written)
		m := mention{at: d.At(path.Child(written)), writes: writes && !kind.Conditional()}
		for _, base := range bases {
			m.paths = append(m.paths, base.Child(key))
		}
		if len(bases) > 0 {
			mentions = append(append(mentions, m), d.keysOf(path.Child(written), m.paths, m.writes)...)
		}
	}
	return mentions
}

func (r *classicRule) readEdit(path doc.Path, elements []doc.Path) {
	merge, patches := path.Child("patchStrategicMerge"), path.Child("patchesJson6902")
	r.checkMerge(merge)
	r.readVariables(merge, elements)
	r.readVariables(patches, elements)
	r.edits = append(r.edits, r.keysOf(merge, []doc.Path{{}}, true)...)
	// A patch with bare variables in it may not be YAML yet.
	documents, _ := manifest.Parse("", []byte(r.text(patches)))
	for _, document := range documents {
		for _, operation := range doc.Get[[]any](document.Value) {
			r.edits = append(r.edits, pointerMentions(r.At(patches), doc.Get[string](operation, "path"))...)
		}
	}
	for _, loop := range r.entries(path.Child("foreach")) {
		r.readEdit(loop, r.enter(loop, elements))
	}
}

// checkMerge finds the lists of a strategic merge patch that do not add to the object's in the way that they seem to.
func (r *classicRule) checkMerge(patch doc.Path) {
	r.eachText(patch, func(at doc.Path, key string) {
		switch entries := r.entries(at); {
		case len(entries) == 0:
		case key == "tolerations", key == "envFrom":
			if !r.says(r.path.Child("preconditions"), key) && !r.says(r.path.Child("context"), key) {
				r.report(MutationQuirk, at, key+" has no merge key, so this replaces the entries that the object has", "Append with patchesJson6902, or write +("+key+").")
			}
		case key == "containers", key == "initContainers":
			for _, entry := range entries {
				name := r.text(entry.Child("name"))
				if name != "" && !template.HasVariable(name) && r.get(entry.Child("image")) == nil && !anchor.Within(r.get(entry), anchor.Condition, anchor.Global) && !r.isAskedFor(name, entry.Child("name")) {
					r.report(MutationQuirk, entry, "an object without the container "+name+" gets one that has no image, and is then refused", "Write (name), which only chooses.")
				}
			}
		}
	})
}

func (r *classicRule) checkGeneration(path doc.Path) {
	for _, blueprint := range append(r.entries(path.Child("foreach")), path) {
		kind := blueprint.Child("kind")
		r.checkFields(r.checkSelectors(r.references(blueprint)), r.keysOf(blueprint.Child("data"), []doc.Path{{}}, true))
		r.checkGenerated(kind, r.text(kind), r.get(blueprint.Child("clone", "name")) != nil)
		for _, entry := range r.entries(blueprint.Child("cloneList", "kinds")) {
			r.checkSelectors([]selector{kindSelector(entry, r.text(entry))})
			r.checkGenerated(entry, classic.ParseKind(r.text(entry)).Kind, true)
		}
	}
}
