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
	p.AddClauses(clauses, doc.Path{"spec"}, func(text string, path doc.Path) *expr.Expr { return read(p, text, in.Main.At(path)) })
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
			exception.Conditions = append(exception.Conditions, form.Named{Name: condition.Name, Value: read(p, condition.Expression, at)})
		}
		p.Exceptions = append(p.Exceptions, exception)
	}
}

// libraryCall matches the calls that reach outside the request. The group is the library.
var libraryCall = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[^.\w])((resource|http|globalContext|image)\s*\.\s*(?i:get|list|post|client|getMetadata))\(`)
})

// read returns an expression that means in kube-apiserver what text means in Kyverno.
func read(p *form.Policy, text string, at policy.Location) *expr.Expr {
	e := expr.Verbatim(text)
	if e.Op == expr.OpVerbatim {
		args := slices.Clone(e.Args)
		for i, arg := range args {
			// An absent object is an empty map in Kyverno, which makes a difference unless a field is demanded of it.
			if arg.Op == expr.OpIdent && (arg.Name == "object" && p.Scope.Sees(admissionv1.Delete) || arg.Name == "oldObject") {
				args[i] = expr.Named(arg.Name+"OrEmpty", expr.If(expr.Eq(arg, expr.Lit(nil)), expr.Call("dyn", expr.Map()), arg))
			}
		}
		e = e.With(args...)
	}
	nothingAllowed := expr.Call("dyn", expr.Lit(doc.Object{"allowedImages": []any{}, "allowedValues": []any{}}))
	e = expr.Replace(e, expr.Ident("exceptions"), expr.Named("exceptions", nothingAllowed))
	for _, call := range libraryCall().FindAllStringSubmatch(text, -1) {
		name := map[string]string{"resource": "inventory", "http": "external-data", "globalContext": "external-data", "image": "image-data"}[call[2]]
		e = expr.Needing(expr.Need{Name: name, Construct: strings.Join(strings.Fields(call[1]), ""), At: at}, e)
	}
	return e
}
