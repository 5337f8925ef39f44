// Package kyvernocel reads Kyverno's ValidatingPolicy with its exceptions.
package kyvernocel

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// Read is a [form.FrontEnd].
func Read(in *form.Input) []*form.Policy {
	var spec api.ValidatingSpec
	var clauses form.Clauses
	if !in.Decode(in.Main, &spec, "spec") || !in.Decode(in.Main, &clauses, "spec") {
		return nil
	}
	if mode := spec.Evaluation.Mode; mode != "" && mode != api.KubernetesMode {
		in.Refuse("kind", in.Main.At(doc.Path{"spec", "evaluation", "mode"}), "a policy in %s mode is not about admission requests", mode)
		return nil
	}
	p := &form.Policy{
		Identity: in.Identity(in.Main, ""), Scope: form.Scope{MatchResources: *spec.MatchConstraints},
		Actions: spec.ValidationActions, FailurePolicy: policy.FailurePolicy(spec.FailurePolicy),
		Scans: spec.Evaluation.Background.Or(true), NoAdmission: !spec.Evaluation.Admission.Or(true),
	}
	if len(p.Actions) == 0 {
		p.Actions = []admissionv1.ValidationAction{admissionv1.Deny}
	}
	for _, workloads := range spec.Autogen.PodControllers.Workloads(spec.MatchConstraints) {
		for _, rule := range workloads.Match.ResourceRules {
			p.Scope.Controllers = append(p.Scope.Controllers, rule.Resources...)
		}
	}
	p.AddClauses(clauses, doc.Path{"spec"}, func(text string, path doc.Path) *expr.Expr { return read(in, p, text, in.Main.At(path)) })
	for _, source := range in.Related {
		addException(in, p, source)
	}
	in.NoteEngineGaps(p)
	return []*form.Policy{p}
}

func addException(in *form.Input, p *form.Policy, source *policy.Source) {
	var spec api.ExceptionSpec
	switch {
	case !in.Decode(source, &spec, "spec"):
	case len(spec.Images)+len(spec.AllowedValues) > 0, spec.ExpiresAt != nil:
		in.Note(form.Note{
			Kind: form.Refusal, Name: "exceptions", At: source.Location, KeptBy: form.KyvernoCEL,
			Text: "an exception that expires, or that allows only some images or values, has no counterpart",
		})
	default:
		exception := form.Exception{Name: kube.Name(source.Object), Namespace: kube.Namespace(source.Object)}
		for i, condition := range spec.MatchConditions {
			at := source.At(doc.Path{"spec", "matchConditions"}.Index(i))
			exception.Conditions = append(exception.Conditions, form.Named{Name: condition.Name, Value: read(in, p, condition.Expression, at)})
		}
		p.Exceptions = append(p.Exceptions, exception)
	}
}

// libraryCall matches a call of one of Kyverno's own functions. The second group is set for those that reach outside the request.
var libraryCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[^.\w])((resource|http|globalContext|image)\s*\.\s*(?i:get|list|post|client|getMetadata)|` +
		`(?:(?:hash|random|transform|user)\.)?(?:md5|sha1|sha256|random|listObjToMap|parseServiceAccount)|image|parseImageReference|isImage|` +
		`(?:json|yaml|time|gzip|x509)\.(?:marshal|unmarshal|parse|now|truncate|toCron|compress|decompress|decode))\(`)
})

// plainOrValue matches orValue on a field that is not optional, which only Kyverno allows.
var plainOrValue = lazyregexp.New(`(^|[^.?\w])((?:\w+\.)+)(\w+\.orValue\()`)

// withOptionals writes a.b.orValue(c) as a.?b.orValue(c).
func withOptionals(in *form.Input, text string, at policy.Location) string {
	return plainOrValue().ReplaceAllStringFunc(text, func(call string) string {
		parts := plainOrValue().FindStringSubmatch(call)
		if parts[2] == "variables." {
			return call
		}
		in.Note(form.Note{
			Kind: form.Quirk, Name: "plain-or-value", At: at, Text: "orValue on a field without ? fails in Kyverno if the field is absent, and now gives the fallback",
			Explains: func(w form.Witness) bool {
				return w.Old.Decision == policy.Error && strings.HasSuffix(w.Old.Message, "no such key: "+strings.TrimSuffix(parts[3], ".orValue("))
			},
		})
		return parts[1] + parts[2] + "?" + parts[3]
	})
}

// read returns an expression that means in kube-apiserver what text means in Kyverno.
func read(in *form.Input, p *form.Policy, text string, at policy.Location) *expr.Expr {
	e := expr.Verbatim(withOptionals(in, text, at))
	if e.Op == expr.OpVerbatim {
		args := slices.Clone(e.Args)
		for i, arg := range args {
			// An absent object is an empty map in Kyverno, which makes a difference unless a field is demanded of it.
			if arg.Op == expr.OpIdent && (arg.Name == "object" && p.Scope.Sees(admissionv1.Delete) || arg.Name == "oldObject") {
				args[i] = expr.Named(arg.Name+"OrEmpty", expr.If(expr.Eq(arg, expr.Lit(nil)), expr.Dyn(expr.Map()), arg))
			}
		}
		e = e.With(args...)
	}
	nothingAllowed := expr.Dyn(expr.Lit(doc.Object{"allowedImages": []any{}, "allowedValues": []any{}}))
	e = expr.Replace(e, expr.Ident("exceptions"), expr.Named("exceptions", nothingAllowed))
	for _, call := range libraryCall().FindAllStringSubmatch(text, -1) {
		name := map[string]string{"": "kyverno-library", "resource": "inventory", "http": "external-data", "globalContext": "external-data", "image": "image-data"}[call[2]]
		e = expr.Needing(expr.Need{Name: name, Construct: strings.Join(strings.Fields(call[1]), ""), At: at}, e)
	}
	return e
}
