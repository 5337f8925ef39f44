package classic

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// noteLosses notes what a rule has beside its checks, and the output lacks.
func (r rule) noteLosses(env *query.Env, p *form.Policy) {
	validation := r.written.Validate
	if len(r.written.ReportProperties) > 0 {
		r.in.Note(form.Note{Kind: form.Loss, Name: "report-properties", At: env.Location(r.path.Child("reportProperties")), Text: "reportProperties are left out"})
	}
	// Kyverno cannot evaluate preconditions on the old object, so a rule that has any forgives nothing.
	if r.usuallyEnforces() && isOn(validation.AllowExistingViolations) && validation.CEL == nil && r.written.Preconditions == nil && p.Scope.Sees(admissionv1.Update) {
		r.in.Note(form.Note{
			Kind: form.Loss, Name: "allow-existing-violations", At: r.in.Main.Location,
			Text: "an object that already violates the policy can no longer be updated without being mended (allowExistingViolations)",
			Explains: func(w form.Witness) bool {
				return w.Request.Operation == policy.Update && w.Stricter && forgives(r.in, w.Request)
			},
		})
	}
}

// forgives reports whether more rules of the source would object to a request if none allowed existing violations.
func forgives(in *form.Input, request *policy.Request) bool {
	objections := func(source doc.Object) int {
		set, err := load.New(kyverno.New()).Load(append([]*policy.Source{{Object: source}}, in.Related...))
		if err != nil {
			return 0
		}
		return len(slices.DeleteFunc(engine.New(set.Rules).Run(context.Background(), request).Results, func(result policy.Result) bool {
			return !form.Side{Decision: result.Decision}.Objected()
		}))
	}
	rules := slices.Clone(doc.Get[[]any](in.Main.Object, "spec", "rules"))
	for i, written := range rules {
		if len(doc.Get[doc.Object](written, "validate")) > 0 {
			rules[i] = doc.Set(doc.Get[doc.Object](written), doc.Path{"validate", "allowExistingViolations"}, false)
		}
	}
	return objections(doc.Set(in.Main.Object, doc.Path{"spec", "rules"}, rules)) > objections(in.Main.Object)
}

// wrote reports whether a message of Kyverno's can be this rule's.
func (r rule) wrote(message string) bool {
	openings := []string{r.written.Name, r.written.Validate.Message}
	if cel := r.written.Validate.CEL; cel != nil {
		for _, validation := range cel.Expressions {
			openings = append(openings, validation.Message, validation.Expression)
			if validation.MessageExpression != "" {
				return true
			}
		}
	}
	return slices.ContainsFunc(openings, func(opening string) bool {
		opening, _, _ = strings.Cut(strings.TrimSpace(opening), "{{")
		return opening != "" && strings.Contains(message, opening[:min(len(opening), 20)])
	})
}

// noteQuirks notes what may set any converted rule apart from its source.
func (r rule) noteQuirks(env *query.Env, p *form.Policy) {
	if !p.Contains((*expr.Expr).HasNeed) &&
		slices.ContainsFunc(r.written.Context, func(entry spec.ContextEntry) bool { return entry.Variable == nil }) {
		r.in.Note(form.Note{Kind: form.Loss, Name: "inventory", At: env.Location(r.path.Child("context")), Text: "look-ups on which no decision depends are left out"})
	}
	env.Quirk("error-or-violation", r.path, "a request that both violates the rule and makes it fail may be reported as the other of the two",
		func(w form.Witness) bool {
			return p.FailurePolicy != policy.Ignore && w.Old.Decision != w.New.Decision && w.Old.Objected() && w.New.Objected()
		})
	if r.written.Validate.CEL != nil {
		return
	}
	if slices.Contains(env.Kinds, nil) {
		assumed := assumedForms(p)
		env.Quirk("unknown-schema", r.path, "without the kind's definition, each field is taken to have the type that the rule implies", func(w form.Witness) bool {
			return misfits(w.Request.Object, assumed) || misfits(w.Request.OldObject, assumed) ||
				w.Old.Decision == policy.Error && regexp.MustCompile(`Invalid type for: [^<]`).MatchString(w.Old.Message) ||
				w.New.FailedOnType()
		})
	}
	env.Quirk("needless-error", r.path, "an operation on which the rule could only fail is left out, and a malformed value or a registry on which no outcome depends is no error",
		func(w form.Witness) bool {
			return w.Old.Decision == policy.Error && !w.New.Objected() && (!p.Scope.Sees(admissionv1.OperationType(w.Request.Operation)) ||
				w.Old.FailedWith("needs an image registry", "invalid image", "bad image", "cannot parse", "illegal base64", "is not a semantic version"))
		})
	env.Quirk("slash-in-name", r.path, "looking up a name that holds a slash is an error, where Kyverno made it part of the path", func(w form.Witness) bool {
		return w.New.Decision == policy.Error && regexp.MustCompile(`failed to (get|list) resource: invalid name "[^"]*/`).MatchString(w.New.Message)
	})
	env.Quirk("substituted-twice", r.path, "braces and quotes in a substituted value stand for themselves, where Kyverno read them as part of the policy",
		func(w form.Witness) bool {
			request := fmt.Sprint(w.Request.Object, w.Request.OldObject, w.Request.User)
			return w.Old.FailedWith("SyntaxError") || template.HasVariable(request)
		})
}

// assumedForms tells, by the names of fields, what p takes them for. A name with [] is a list's element.
func assumedForms(p *form.Policy) map[string]schema.Form {
	assumed := map[string]schema.Form{}
	nameOf := func(e *expr.Expr) string {
		if e.Op == expr.OpOrValue {
			e = e.Args[0]
		}
		if e.Op != expr.OpSelect {
			return ""
		}
		return e.Name
	}
	p.Contains(func(e *expr.Expr) bool {
		if nameOf(e) != "" && e.Form() != schema.Any {
			assumed[nameOf(e)] = e.Form()
		}
		if e.Op == expr.OpSelect {
			assumed[nameOf(e.Args[0])] = schema.Object
		}
		if e.Op == expr.OpLoop && e.Contains(func(use *expr.Expr) bool { return use.Op == expr.OpSelect && expr.Equal(use.Args[0], e.Args[1]) }) {
			assumed[nameOf(e.Args[0])+"[]"] = schema.Object
		}
		return false
	})
	return assumed
}

// misfits reports whether a field of tree has another form than is assumed.
func misfits(tree any, assumed map[string]schema.Form) bool {
	fields, _ := tree.(doc.Object)
	for name, value := range fields {
		isOdd := func(name string, value any) bool {
			return (&schema.Node{Form: assumed[name]}).Check(value) != nil || misfits(value, assumed)
		}
		elements, _ := value.([]any)
		if isOdd(name, value) || slices.ContainsFunc(elements, func(element any) bool { return isOdd(name+"[]", element) }) {
			return true
		}
	}
	return false
}
