package images

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

var (
	// belowRegistry is a pattern that fits an image however that is written.
	belowRegistry = lazyregexp.New(`^(\*|[\w-]+([.:][\w-]+)+/[\w./-]*\*)$`)
	// byRepository is a pattern that does not tell one tag from another.
	byRepository = lazyregexp.New(`^(.*/[\w.-]*:?)?\*$`)
)

// references returns globs where those will do. A classic rule sees an image with its registry and tag
// filled in, and an ImageValidatingPolicy as it is written, so otherwise an expression fills them in.
func references(env *query.Env, path doc.Path, written *spec.ImageVerification) (matches []api.ImageMatch) {
	wanted, skipped := written.References(), written.SkipImageReferences
	if len(skipped) == 0 && !slices.ContainsFunc(wanted, func(pattern string) bool {
		return !belowRegistry().MatchString(pattern) || strings.HasPrefix(pattern, "docker.io/")
	}) {
		for _, pattern := range wanted {
			matches = append(matches, api.ImageMatch{Glob: pattern})
		}
		return matches
	}
	if at := env.Location(path.Child("skipImageReferences")); len(skipped) > 0 {
		env.In.Note(form.Note{
			Kind: form.Loss, Name: "skipped-digests", At: at, Text: "a skipped image is no longer pinned, and needs no digest",
			Explains: func(w form.Witness) bool {
				return w.New.Decision == policy.Allow && (strings.Contains(w.Old.Message, " digest") || !w.Old.Objected())
			},
		})
		if slices.ContainsFunc(skipped, func(pattern string) bool { return !byRepository().MatchString(pattern) }) {
			env.In.Refuse("skipped-tags", at, "an image that is skipped by its tag would be skipped with any digest after that tag")
		}
	}
	text := func(e *expr.Expr) *expr.Expr { return e.AsForm(schema.String) }
	reference := text(expr.Ident("ref"))
	withRegistry := expr.If(query.NamesRegistry(reference), reference, expr.Add(expr.Lit("docker.io/"), reference))
	complete := expr.Collect(expr.List(withRegistry), "name", func(name *expr.Expr) *expr.Expr {
		return expr.If(text(name).Call("matches", expr.Lit(`:[^/]*$`)), name, expr.Add(name, expr.Lit(":latest")))
	})
	fits := func(name *expr.Expr, patterns []string) *expr.Expr {
		terms := []*expr.Expr{compare.Wildcards(text(name), patterns)}
		if slices.ContainsFunc(patterns, func(pattern string) bool { return !strings.HasSuffix(pattern, "*") }) {
			terms = append(terms, compare.Wildcards(text(name.Call("split", expr.Lit("@")).At(expr.Lit(0)).Value()), patterns))
		}
		if slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(pattern, "@") }) {
			terms = append(terms, compare.Wildcards(text(expr.Call("regex.replace", name, expr.Lit(`:[^:/@]*@`), expr.Lit("@"))), patterns))
		}
		return expr.Or(terms...)
	}
	covered := expr.Exists(complete, "name", func(name *expr.Expr) *expr.Expr {
		if len(skipped) == 0 {
			return fits(name, wanted)
		}
		return expr.And(fits(name, wanted), expr.Not(fits(name, skipped)))
	})
	return []api.ImageMatch{{Expression: covered.String()}}
}

// NoteLosses lists what no ImageValidatingPolicy does that verifyImages did.
func NoteLosses(in *form.Input, at policy.Location) {
	beside := func(patch []doc.Object) []any {
		return doc.List(slices.DeleteFunc(slices.Clone(patch), func(operation doc.Object) bool {
			return strings.HasPrefix(doc.Get[string](operation, "path"), "/metadata/annotations")
		}))
	}
	in.Note(form.Note{
		Kind: form.Loss, Name: "verified-annotation", At: at, Text: "the annotation kyverno.io/verify-images is no longer written",
		Explains: func(w form.Witness) bool {
			return len(w.Old.Patch) > 0 && doc.Equal(beside(w.Old.Patch), beside(w.New.Patch)) && (w.Old.Decision == w.New.Decision || !w.Old.Objected() && !w.Stricter)
		},
	})
	in.Note(form.Note{Kind: form.Loss, Name: "pod-pull-secrets", At: at, Text: "a Pod's own imagePullSecrets are no longer used; name a Secret under credentials"})
	in.Note(form.Note{Kind: form.Loss, Name: "signature-formats", At: at, Text: "cosign's signatures count in either format, and an image's bundles hide those under tags"})
	in.Note(form.Note{
		Kind: form.Quirk, Name: "invalid-image", At: at, Text: "an image whose name does not parse is an error only if the policy covers it",
		Explains: func(w form.Witness) bool { return strings.Contains(w.Old.Message, "invalid image '") },
	})
}
