package vetting

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/podsecurity"
)

func (v *vetter) rule(path doc.Path, rule *spec.Rule, background bool) {
	var kinds []string
	for at, filter := range filtersOf(path, rule) {
		v.filter(at, filter)
		v.kinds(at.Child("resources", "kinds"), filter.Resources.Kinds, background && rule.Validate != nil)
		kinds = append(kinds, filter.Resources.Kinds...)
		if slices.Contains(filter.Resources.Kinds, "*") {
			v.everyKind(at.Child("resources", "kinds"), filter, rule, background)
		}
	}
	if excludesAll(rule) {
		v.refuse(path.Child("exclude"), "takes back all that match says")
	}
	for i, entry := range rule.Context {
		v.entry(path.Child("context").Index(i), entry)
	}
	if rule.Validate != nil {
		v.validation(path, rule)
		v.subresourceFields(path.Child("validate"), kinds)
	}
	if rule.Mutate != nil {
		v.mutation(path.Child("mutate"), &rule.Mutate.Edit)
		v.subresourceFields(path.Child("mutate"), kinds)
	}
	v.elementInMessage(path.Child("validate", "message"))
}

func (v *vetter) entry(path doc.Path, entry spec.ContextEntry) {
	switch variable := entry.Variable; {
	case entry.ConfigMap != nil && entry.ConfigMap.Namespace == "":
		v.refuse(path.Child("configMap"), "namespace is required")
	case entry.GlobalReference != nil && entry.GlobalReference.Name == "":
		v.refuse(path.Child("globalReference"), "name is required")
	case variable != nil && variable.JMESPath == "" && (variable.Value == nil || variable.Default != nil):
		v.refuse(path.Child("variable"), "needs a jmesPath, or else a value and no default")
	}
}

// everyKind checks a rule for the kind "*", of which only the metadata is known.
func (v *vetter) everyKind(path doc.Path, filter *spec.Filter, rule *spec.Rule, background bool) {
	switch {
	case background:
		v.refuse(path, `"*" cannot be scanned; set spec.background: false`)
	case len(filter.Resources.Kinds) > 1:
		v.refuse(path, `"*" cannot stand beside other kinds`)
	case rule.Generate != nil || len(rule.VerifyImages) > 0 || rule.Validate != nil && rule.Validate.ForEach != nil:
		v.refuse(path, `"*" cannot be used with generate, verifyImages or validate.foreach`)
	case slices.ContainsFunc(overlaysOf(rule), beyondMetadata):
		v.refuse(path, `with "*" a pattern or a patch can name only metadata`)
	}
}

// overlaysOf returns the trees that a rule lays over the whole object.
func overlaysOf(rule *spec.Rule) []any {
	switch {
	case rule.Validate != nil:
		return append([]any{rule.Validate.Pattern}, doc.Get[[]any](rule.Validate.AnyPattern)...)
	case rule.Mutate != nil:
		return []any{rule.Mutate.PatchStrategicMerge}
	default:
		return nil
	}
}

func beyondMetadata(overlay any) bool {
	for key := range doc.Get[doc.Object](overlay) {
		if key != "metadata" {
			return true
		}
	}
	return false
}

func (v *vetter) validation(rulePath doc.Path, rule *spec.Rule) {
	path, written := rulePath.Child("validate"), rule.Validate
	v.overrides(path.Child("failureActionOverrides"), written.FailureActionOverrides)
	v.labels(path.Child("pattern"))
	for i := range doc.Get[[]any](written.AnyPattern) {
		v.labels(path.Child("anyPattern").Index(i))
	}
	if standard := written.PodSecurity; standard != nil {
		v.exclusions(path.Child("podSecurity", "exclude"), standard.Exclude, standard.Level)
	}
	if written.CEL == nil {
		return
	}
	if len(rule.Context) > 0 {
		v.refuse(rulePath.Child("context"), "validate.cel cannot read context entries; use cel.variables or parameters")
	}
	for i, check := range written.CEL.Expressions {
		if check.Expression == "" {
			v.refuse(path.Child("cel", "expressions").Index(i), "expression is required")
		}
	}
	if kind := written.CEL.ParamKind; kind != nil && (kind.APIVersion == "" || kind.Kind == "") {
		v.refuse(path.Child("cel", "paramKind"), "apiVersion and kind are required")
	}
	if reference := written.CEL.ParamRef; reference != nil && reference.ParameterNotFoundAction == nil {
		v.refuse(path.Child("cel", "paramRef"), "parameterNotFoundAction is required")
	}
}

func (v *vetter) mutation(path doc.Path, edit *spec.Edit) {
	if edit.PatchStrategicMerge != nil && edit.PatchesJSON6902 != "" {
		v.refuse(path, "only one of patchStrategicMerge and patchesJson6902 can be used")
	}
	v.labels(path.Child("patchStrategicMerge"))
	v.patchPaths(path.Child("patchesJson6902"), edit.PatchesJSON6902)
	for i, loop := range edit.ForEach {
		if loop.PatchStrategicMerge != nil && loop.PatchesJSON6902 != "" {
			v.refuse(path.Child("foreach").Index(i), "only one of patchStrategicMerge and patchesJson6902 can be used")
		}
	}
}

// labels refuses, in the pattern or patch at path, a label or an annotation that is not a string.
func (v *vetter) labels(path doc.Path) {
	for _, metadata := range []doc.Path{path.Child("metadata"), path.Child("spec", "template", "metadata")} {
		for _, at := range []doc.Path{metadata.Child("labels"), metadata.Child("annotations")} {
			for _, value := range doc.Get[doc.Object](v.source.Object, at...) {
				if _, isText := value.(string); !isText {
					v.refuse(at, "values must be strings; quote them")
					break
				}
			}
		}
	}
}

func (v *vetter) exclusions(path doc.Path, written []podsecurity.Exclusion, level string) {
	onlyRestricted := []string{"Volume Types", "Privilege Escalation", "Running as Non-root", "Running as Non-root user"}
	for i, exclusion := range written {
		if err := exclusion.Validate(); err != nil {
			v.refuse(path.Index(i), "%v", err)
		} else if level == "baseline" && slices.Contains(onlyRestricted, exclusion.ControlName) {
			v.refuse(path.Index(i), "%s is not a control of the level baseline", exclusion.ControlName)
		}
	}
}

func (v *vetter) action(path doc.Path, action string) {
	if action == "audit" || action == "enforce" {
		v.warn(path, "the lower-case actions are deprecated; write Audit or Enforce")
	}
}

// overrides refuses a namespace that is named both for Audit and for Enforce.
func (v *vetter) overrides(path doc.Path, written []spec.ActionOverride) {
	for i, override := range written {
		v.action(path.Index(i).Child("action"), override.Action)
		if override.Action == "" {
			v.refuse(path.Index(i), "action is required")
		}
		v.selector(path.Index(i).Child("namespaceSelector"), override.NamespaceSelector)
		for _, earlier := range written[:i] {
			for _, name := range override.Namespaces {
				overlaps := func(other string) bool { return glob.Match(other, name) || glob.Match(name, other) }
				if !v.namespaced && !strings.EqualFold(earlier.Action, override.Action) && slices.ContainsFunc(earlier.Namespaces, overlaps) {
					v.refuse(path.Index(i).Child("namespaces"), "an earlier override has the other action for %s", name)
				}
			}
		}
	}
}

// subresourceFields warns of a pattern or patch about a field that is also written through a subresource.
func (v *vetter) subresourceFields(path doc.Path, kinds []string) {
	for _, pair := range [][2]string{{"replicas", "scale"}, {"status", "status"}} {
		field, subresource, named := pair[0], pair[1], false
		v.texts(path, func(_ doc.Path, text string) { named = named || strings.Trim(text, "=<^+()") == field })
		if named && !strings.Contains(strings.ToLower(strings.Join(kinds, " ")), subresource) {
			v.warn(path, "%s can also be changed through the subresource %s, which the rule does not match", field, subresource)
		}
	}
}
