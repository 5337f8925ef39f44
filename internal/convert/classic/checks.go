package classic

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/pattern"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/classic/selection"
	"sanmon.dev/sanmon/internal/convert/classic/standards"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// validations translates pattern, anyPattern, deny and foreach.
func (r rule) validations(env *query.Env) []form.Validation {
	path, written := r.path.Child("validate"), r.written.Validate
	switch {
	case written.Deny != nil:
		return r.denials(env, path, written.Deny)
	case written.ForEach == nil:
		return []form.Validation{r.worded(env, r.allows(env, path, &written.Check, nil), written.Message)}
	}
	var validations []form.Validation
	for _, l := range loops(env, path.Child("foreach"), written.ForEach) {
		allows := func(element *expr.Expr) *expr.Expr { return r.allowsElement(env, l, element, nil) }
		inner, message := r.atOffender(env, l, nil)
		validations = append(validations, r.worded(inner, r.all(l, allows), message))
	}
	return validations
}

// atOffender returns the variables of the first element that fails, of which the message may speak.
func (r rule) atOffender(env *query.Env, l loop, outer *expr.Expr) (inner *query.Env, message string) {
	offender := expr.Named("offender", expr.Filter(l.list, query.ElementName(l.list), func(element *expr.Expr) *expr.Expr {
		return expr.Not(r.allowsElement(env, l, compare.ElementOf(l.list, element), outer))
	}).At(expr.Lit(0)).Value())
	inner = l.enter(env, offender)
	if l.Deny != nil {
		return inner, withDetails(r.written.Validate.Message, l.Deny)
	}
	if nested := loops(inner, l.path.Child("foreach"), l.ForEach); len(nested) == 1 {
		return r.atOffender(inner, nested[0], l.subject(offender, outer))
	}
	return inner, r.written.Validate.Message
}

func (r rule) worded(env *query.Env, allow *expr.Expr, message string) form.Validation {
	message = cmp.Or(strings.Join(strings.Fields(message), " "), "validation error: rule "+r.written.Name+" failed")
	computed, whole := env.Message(message)
	if !whole {
		r.in.Note(form.Note{Kind: form.Loss, Name: "message", At: env.Location(r.path.Child("validate", "message")), Text: "a variable of this message is left as it is written"})
	}
	return form.Validation{Allow: allow, MessageExpression: computed}
}

// denials makes a validation of each alternative, if they have messages of their own.
func (r rule) denials(env *query.Env, path doc.Path, deny *spec.Deny) []form.Validation {
	message := r.written.Validate.Message
	lists, _ := condition.Parse(deny.Conditions)
	if len(lists.All) > 0 || !slices.ContainsFunc(lists.Any, func(c spec.Condition) bool { return c.Message != "" }) {
		return []form.Validation{r.worded(env, r.allows(env, path, &spec.Check{Deny: deny}, nil), withDetails(message, deny))}
	}
	var validations []form.Validation
	for i, alternative := range lists.Any {
		denies := condition.One(env, path.Child("deny", "conditions", "any").Index(i), alternative)
		validations = append(validations, r.worded(env, r.unless(denies), joinMessages(message, alternative.Message)))
	}
	return validations
}

// withDetails adds the messages of the conditions that hold whenever deny does.
func withDetails(message string, deny *spec.Deny) string {
	lists, _ := condition.Parse(deny.Conditions)
	if len(lists.Any) != 1 {
		lists.Any = nil
	}
	for _, c := range slices.Concat(lists.Any, lists.All) {
		message = joinMessages(message, c.Message)
	}
	return message
}

func joinMessages(messages ...string) string {
	return strings.Join(slices.DeleteFunc(messages, func(message string) bool { return message == "" }), "; ")
}

// unless allows what is not denied. Kyverno's CEL kinds deny on an error whatever the failure policy, so Ignore is spelt out.
func (r rule) unless(denies query.Value) *expr.Expr {
	if r.ignoresErrors() {
		return expr.Or(denies.Fails(), expr.Not(denies.Expr()))
	}
	return expr.Not(denies.TrueOrFails())
}

// substituted is allows, for a pattern all of whose variables Kyverno resolves before it looks at the object.
func (r rule) substituted(env *query.Env, path doc.Path, tree any, allows *expr.Expr) *expr.Expr {
	if variables := env.Scratch().Tree(path, tree); !variables.Fails().Is(false) {
		return r.unless(query.Of(expr.Not(allows)).After(variables))
	}
	return allows
}

// all tells whether every element of a loop's list is allowed.
func (r rule) all(l loop, allows expr.Body) *expr.Expr {
	every := query.Every(l.list, allows)
	if l.fails.Is(false) || r.ignoresErrors() {
		return every
	}
	return expr.And(expr.Not(l.fails), expr.Replace(expr.Replace(every, l.fails, expr.Lit(false)), expr.Not(l.fails), expr.Lit(true)))
}

// allows translates a check. Its patterns are for element, or for the object if that is nil.
func (r rule) allows(env *query.Env, path doc.Path, check *spec.Check, element *expr.Expr) *expr.Expr {
	subject, exempt := element, expr.Lit(false)
	if element == nil {
		subject, exempt = env.Object(), env.OperationIn(admissionv1.Delete)
	}
	switch {
	case check.Deny != nil:
		return r.unless(condition.Block(env, path.Child("deny", "conditions"), check.Deny.Conditions))
	case check.Pattern != nil:
		if fields := doc.Get[doc.Object](check.Pattern); len(fields) == 1 && fields["=(metadata)"] != nil && element == nil && r.controllers != nil && r.in.Target == form.KyvernoCEL {
			// A template that has not been through kube-apiserver may lack metadata. Autogen would not move object.?metadata.
			exempt = expr.Or(exempt, expr.Not(expr.Call("has", env.Object().Field("metadata"))))
		}
		return expr.Or(exempt, r.substituted(env, path, check.Pattern, pattern.Allows(env, path.Child("pattern"), check.Pattern, subject)))
	case check.AnyPattern != nil:
		alternatives, _ := env.Resolve(path.Child("anyPattern"), check.AnyPattern).([]any)
		passes, allSkip := expr.Lit(false), expr.Lit(true)
		for i, alternative := range alternatives {
			outcome := pattern.Translate(env, path.Child("anyPattern").Index(i), alternative, subject)
			passes, allSkip = expr.Or(passes, outcome.Passes()), expr.And(allSkip, outcome.Skips, outcome.Allows)
		}
		return expr.Or(exempt, r.substituted(env, path, check.AnyPattern, expr.Or(passes, allSkip)))
	}
	allowed := expr.Lit(true)
	for _, l := range loops(env, path.Child("foreach"), check.ForEach) {
		allowed = expr.And(allowed, r.all(l, func(inner *expr.Expr) *expr.Expr { return r.allowsElement(env, l, inner, element) }))
	}
	return allowed
}

// loop is an entry of foreach, over the lists of all entries that say the same.
type loop struct {
	spec.ValidationLoop
	path doc.Path
	// fails tells when the list is an error.
	list, fails *expr.Expr
}

func loops(env *query.Env, path doc.Path, written []spec.ValidationLoop) []loop {
	var merged []loop
	var lists [][]*expr.Expr
	for i, entry := range written {
		list := env.List(path.Index(i).Child("list"), entry.List)
		fails := env.ListFails(entry.List)
		entry.List = ""
		at := slices.IndexFunc(merged, func(l loop) bool { return reflect.DeepEqual(l.ValidationLoop, entry) })
		if at < 0 {
			at, merged, lists = len(merged), append(merged, loop{ValidationLoop: entry, path: path.Index(i), fails: expr.Lit(false)}), append(lists, nil)
		}
		lists[at], merged[at].fails = append(lists[at], list), expr.Or(merged[at].fails, fails)
	}
	for i := range merged {
		merged[i].list = query.AsList(query.Concat(lists[i]...))
	}
	return merged
}

func (l loop) enter(env *query.Env, element *expr.Expr) *query.Env {
	return env.WithElement(element, nil).WithContext(l.path.Child("context"), l.Context)
}

// subject returns what the patterns in the loop are for.
func (l loop) subject(element, outer *expr.Expr) *expr.Expr {
	if form := element.Form(); isOn(l.ElementScope) && (form == schema.Any || form == schema.Object || form == schema.Map) {
		return element
	}
	return outer
}

func (r rule) allowsElement(env *query.Env, l loop, element, outer *expr.Expr) *expr.Expr {
	env, outer = l.enter(env, element), l.subject(element, outer)
	// Kyverno passes over an element whose preconditions are in error.
	applies := condition.Block(env, l.path.Child("preconditions"), l.Preconditions)
	if applies.Unsure() {
		env.Quirk("skipped-element", l.path.Child("preconditions"), "preconditions that cannot be evaluated are an error, where Kyverno passed over the element",
			func(w form.Witness) bool { return w.New.Decision == policy.Error && !w.Old.Objected() })
	}
	return expr.Or(applies.Fails(), expr.Not(applies.Expr()), r.allows(env, l.path, &l.Check, outer))
}

func (r rule) addCEL(env *query.Env, p *form.Policy) {
	written, path := r.written.Validate.CEL, r.path.Child("validate", "cel")
	clauses := form.Clauses{MatchConditions: r.written.CELPreconditions, Variables: written.Variables, Validations: slices.Clone(written.Expressions)}
	for i := range clauses.Validations {
		clauses.Validations[i].Message = cmp.Or(clauses.Validations[i].Message, r.written.Validate.Message)
	}
	if len(written.AuditAnnotations) > 0 {
		r.in.Note(form.Note{Kind: form.Loss, Name: "audit-annotations", At: env.Location(path.Child("auditAnnotations")), Text: "auditAnnotations, which Kyverno did not evaluate, are left out"})
	}
	parameter := r.parameter(env, path)
	if parameter != nil {
		missing := written.ParamKind.Kind + " " + written.ParamRef.Name + ", which holds the parameters, does not exist"
		if r.ignoresErrors() {
			p.Scope.Conditions = append(p.Scope.Conditions, form.Named{Name: "parameters exist", Value: expr.Ne(parameter, expr.Lit(nil))})
		} else {
			p.Validations = append(p.Validations, form.Validation{Allow: expr.Ne(parameter, expr.Lit(nil)), Message: missing})
		}
	}
	p.AddClauses(clauses, path, func(text string, _ doc.Path) *expr.Expr {
		return expr.Rewrite(expr.Verbatim(text), func(e *expr.Expr) *expr.Expr {
			if e.Op == expr.OpParams {
				return parameter
			}
			return nil
		})
	})
	r.in.NoteEngineGaps(p)
}

// parameter looks up the object that validate.cel calls params. It returns nil if there is none.
func (r rule) parameter(env *query.Env, path doc.Path) *expr.Expr {
	kind, reference := r.written.Validate.CEL.ParamKind, r.written.Validate.CEL.ParamRef
	if kind == nil || reference == nil {
		return nil
	}
	if reference.Selector != nil {
		env.Refuse("parameter-selector", path.Child("paramRef", "selector"), "a paramRef with a selector runs the rule once for each object, which cannot be converted")
		return nil
	}
	return expr.Named("params", env.Get(path.Child("paramRef"), kind.APIVersion, kind.Kind, reference.Namespace, reference.Name))
}

func (r rule) podSecurity(env *query.Env, waivers []selection.Exception) []form.Validation {
	written := r.written.Validate.PodSecurity
	var exclusions []standards.Exclusion
	for _, exclusion := range written.Exclude {
		exclusions = append(exclusions, standards.Exclusion{Exclusion: exclusion, When: expr.Lit(true)})
	}
	for _, waiver := range waivers {
		when := form.AllOf(waiver.Conditions)
		for _, exclusion := range waiver.Waives {
			exclusions = append(exclusions, standards.Exclusion{Exclusion: exclusion, When: expr.Named(waiver.Name, when)})
		}
	}
	validations := standards.Validations(env, r.path.Child("validate", "podSecurity"), written.Level, written.Version, exclusions)
	for i := range validations {
		validations[i].Allow = expr.Or(env.OperationIn(admissionv1.Delete), validations[i].Allow)
	}
	return validations
}
