package classic

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/condition"
	"sanmon.dev/sanmon/internal/convert/classic/images"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/attest"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/schema"
)

// imagePolicies returns one policy for each entry of verifyImages. Each goes the way of a validating rule.
func (r rule) imagePolicies() (policies []*form.Policy) {
	at := r.in.Main.At(r.path.Child("verifyImages"))
	switch {
	case r.in.Target != form.KyvernoCEL:
		r.in.Note(form.Note{Kind: form.Refusal, Name: "verify-images", At: at, KeptBy: form.KyvernoCEL, Text: "verifyImages reads a registry and checks signatures, which " + string(r.in.Target) + " cannot"})
		return nil
	case len(r.written.ImageExtractors) > 0:
		r.in.Refuse("image-extractors", r.in.Main.At(r.path.Child("imageExtractors")), "imageExtractors cannot be converted; list the images under spec.images, where no digest is pinned")
		return nil
	}
	images.NoteLosses(r.in, at)
	whole := *r.written
	for i, entry := range whole.VerifyImages {
		entry.MutateDigest = new(whole.PinsImages())
		single := whole
		single.VerifyImages = []spec.ImageVerification{entry}
		single.Validate = &spec.Validation{FailureAction: whole.ImageFailureAction(), AllowExistingViolations: new(false)}
		r.written, r.entry = &single, r.path.Child("verifyImages").Index(i)
		policies = append(policies, r.withVariants()...)
	}
	return policies
}

// addImages fills in what an ImageValidatingPolicy has.
func (r rule) addImages(env *query.Env, p *form.Policy) {
	written := &r.written.VerifyImages[0]
	var builder attest.Builder
	plan := builder.Plan(written) // The policy has loaded.
	w := images.NewWriter(env, r.entry, written)
	p.Images = w.Images
	p.Images.Checks = api.ImageChecks{MutateDigest: unlessOn(written.MutateDigest), VerifyDigest: unlessOn(written.VerifyDigest), Required: unlessOn(written.Required)}
	if i := slices.Index(p.Scope.Controllers, "replicationcontrollers"); i >= 0 {
		p.Scope.Controllers = slices.Delete(slices.Clone(p.Scope.Controllers), i, i+1)
		r.in.NoteLostReplicationControllers("Kyverno finds no images in a ReplicationController, so those are no longer covered, though their Pods still are")
	}
	add := func(message string, holds expr.Body) {
		lists := expr.Ident("images")
		p.Validations = append(p.Validations, form.Validation{Message: message, Allow: expr.All(lists, "list", func(list *expr.Expr) *expr.Expr {
			return expr.All(lists.At(list).Value().AsForm(schema.List), "image", holds)
		})})
	}
	for _, set := range plan.Signatures {
		add("failed to verify image signatures", func(image *expr.Expr) *expr.Expr { return w.Signed(image, set) })
	}
	for i, attestation := range plan.Attestations {
		for _, set := range attestation.Sets {
			add("image attestations verification failed for the predicate type "+attestation.Type, func(image *expr.Expr) *expr.Expr {
				return w.Attested(image, attestation, set, r.attestationConditions(env, i, attestation.Name, w.Predicate(image, attestation)))
			})
		}
	}
	if deny := written.Validate.Deny; deny != nil {
		r.in.Note(form.Note{
			Kind: form.Loss, Name: "every-statement", At: r.in.Main.At(r.entry.Child("validate")),
			Text: "of several attestations of one type, the conditions now read the last, not the first",
		})
		add(cmp.Or(written.Validate.Message, "validation in verifyImages failed"), func(image *expr.Expr) *expr.Expr {
			named := env
			for _, attestation := range plan.Attestations {
				named = named.With(attestation.Name, query.Of(w.Predicate(image, attestation)))
			}
			denied := r.imageCondition(named, r.entry.Child("validate", "deny", "conditions"), deny.Conditions)
			return expr.And(expr.Not(denied.Fails()), expr.Not(denied.Expr()))
		})
	}
	if len(p.Validations) == 0 {
		// The kind needs one, though only digests are asked for.
		p.Validations = []form.Validation{{Allow: expr.Lit(true)}}
	}
}

func unlessOn(setting *bool) *bool {
	if isOn(setting) {
		return nil
	}
	return setting
}

var (
	identifier    = lazyregexp.New(`[A-Za-z_]\w*`)
	imageVariable = lazyregexp.New(`\{\{[^}]*[^.\w]image\.`)
)

// attestationConditions returns nil if there are none. Any name in them that is no other variable is a field of the predicate.
func (r rule) attestationConditions(env *query.Env, index int, name string, predicate *expr.Expr) *expr.Expr {
	blocks := r.written.VerifyImages[0].Attestations[index].Conditions
	if len(blocks) == 0 {
		return nil
	}
	r.in.Note(form.Note{
		Kind: form.Loss, Name: "every-statement", At: r.in.Main.At(r.entry.Child("attestations").Index(index)),
		Text: "of several attestations of one type by one attestor, only the last must meet the conditions",
	})
	text, _ := json.Marshal(blocks) // They were decoded from a tree.
	for _, word := range identifier().FindAllString(string(text), -1) {
		taken := slices.Contains([]string{"request", "images", "serviceAccountName", "serviceAccountNamespace"}, word)
		if !taken && !slices.ContainsFunc(r.written.Context, func(entry spec.ContextEntry) bool { return entry.Name == word }) {
			env = env.With(word, query.Of(predicate.Field(word)))
		}
	}
	env = env.With(name, query.Of(predicate))
	var terms []*expr.Expr
	for i, block := range blocks {
		holds := r.imageCondition(env, r.entry.Child("attestations").Index(index).Child("conditions").Index(i), block)
		terms = append(terms, expr.Not(holds.Fails()), holds.Expr())
	}
	return expr.And(terms...)
}

func (r rule) imageCondition(env *query.Env, path doc.Path, written any) query.Value {
	if text, _ := json.Marshal(written); imageVariable().Match([]byte(strings.ReplaceAll(string(text), "{{", "{{ "))) {
		env.Refuse("image-variable", path, "the variable image has no counterpart in CEL")
	}
	return condition.Block(env, path, written)
}
