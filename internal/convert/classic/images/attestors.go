// Package images writes the attestors and the image patterns of verifyImages as an ImageValidatingPolicy has them.
package images

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/attest"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

// Writer declares in Images each attestor and attestation that its expressions name.
type Writer struct {
	Images *form.Images

	env    *query.Env
	path   doc.Path
	notary bool
	// named has the source of each of Images.Attestors.
	named []*policy.Attestor
}

// NewWriter returns a writer for the entry of verifyImages at path.
func NewWriter(env *query.Env, path doc.Path, written *spec.ImageVerification) *Writer {
	if written.UseCache != nil && !*written.UseCache {
		env.In.Note(form.Note{
			Kind: form.Loss, Name: "use-cache", At: env.Location(path.Child("useCache")),
			Text: "an ImageValidatingPolicy always uses the cache, so a withdrawn signature counts until its entry expires",
		})
	}
	if written.CosignOCI11 {
		env.Refuse("cosign-oci-11", path.Child("cosignOCI11"), "an ImageValidatingPolicy does not look among the referrers for signatures in the older format")
	}
	if template.HasVariable(fmt.Sprint(written.SkipImageReferences, written.ImageRegistryCredentials)) {
		env.Refuse("attestor-variables", path, "only a public key can be computed, not skipImageReferences or credentials")
	}
	return &Writer{
		Images: &form.Images{References: references(env, path, written), Credentials: written.ImageRegistryCredentials},
		env:    env, path: path, notary: written.Type == spec.Notary,
	}
}

// Signed tells whether enough of the set signed image.
func (w *Writer) Signed(image *expr.Expr, set attest.Set) *expr.Expr {
	return w.enough(set, nil, func(attestors *expr.Expr) *expr.Expr { return expr.Call(library.VerifySignatures, image, attestors) })
}

// Attested tells whether enough of the set signed a statement for which also holds, if that is not nil.
func (w *Writer) Attested(image *expr.Expr, attestation attest.Attestation, set attest.Set, also *expr.Expr) *expr.Expr {
	return w.enough(set, also, func(attestors *expr.Expr) *expr.Expr {
		return expr.Call(library.VerifyAttestations, image, w.attestation(attestation), attestors)
	})
}

// Predicate is that of the statement which was verified last.
func (w *Writer) Predicate(image *expr.Expr, attestation attest.Attestation) *expr.Expr {
	payload := expr.Call("extractPayload", image, w.attestation(attestation))
	if w.notary {
		return payload
	}
	return payload.Field("predicate").Value()
}

func (w *Writer) enough(set attest.Set, also *expr.Expr, count func(attestors *expr.Expr) *expr.Expr) *expr.Expr {
	var together, apart []*expr.Expr
	for _, entry := range set.Entries {
		switch {
		case entry.Nested != nil:
			apart = append(apart, w.enough(*entry.Nested, also, count))
		case also != nil:
			// A conditional has the statement verified before it is read, which && does not promise.
			apart = append(apart, expr.If(expr.Binary(count(expr.List(w.attestor(entry))), ">", expr.Lit(0)), also, expr.Lit(false)))
		default:
			together = append(together, w.attestor(entry))
		}
	}
	if len(together) == 0 && set.Required == len(apart) {
		return expr.And(apart...)
	}
	var terms []*expr.Expr
	if len(together) > 0 {
		terms = append(terms, count(expr.List(together...)))
	}
	for _, holds := range apart {
		terms = append(terms, expr.If(holds, expr.Lit(1), expr.Lit(0)))
	}
	return expr.Binary(expr.Add(terms...), ">=", expr.Lit(set.Required))
}

func (w *Writer) attestation(source attest.Attestation) *expr.Expr {
	written := api.Attestation{InToto: &api.TypedByName{Type: source.Type}}
	if w.notary {
		written.InToto, written.Referrer = nil, written.InToto
	}
	if template.HasVariable(source.Type) {
		w.env.Refuse("attestor-variables", w.path, "only a public key can be computed, not an attestation's type")
	}
	i := slices.IndexFunc(w.Images.Attestations, func(known api.Attestation) bool { return cmp.Or(known.InToto, known.Referrer).Type == source.Type })
	if i < 0 {
		i = len(w.Images.Attestations)
		written.Name = "statement" + strconv.Itoa(i+1)
		w.Images.Attestations = append(w.Images.Attestations, written)
	}
	return expr.Ident(library.Attestations).Field(w.Images.Attestations[i].Name).Value()
}

func (w *Writer) attestor(entry attest.Entry) *expr.Expr {
	i := slices.IndexFunc(w.named, func(known *policy.Attestor) bool { return reflect.DeepEqual(known, entry.Attestor) })
	if i < 0 {
		i, w.named = len(w.named), append(w.named, entry.Attestor)
		w.Images.Attestors = append(w.Images.Attestors, w.declare("signer"+strconv.Itoa(i+1), entry))
	}
	return expr.Ident(library.Attestors).Field(w.Images.Attestors[i].Name).Value()
}

func (w *Writer) declare(name string, entry attest.Entry) api.Attestor {
	a, at := *entry.Attestor, w.path.Child(entry.Path...)
	computesKey := template.HasVariable(a.Key)
	if computesKey {
		w.Images.Keys = append(w.Images.Keys, form.Named{Name: name, Value: w.env.Text(at.Child("publicKeys"), a.Key)})
		w.env.In.Note(form.Note{Kind: form.Loss, Name: "computed-keys", At: w.env.Location(at), Text: "of several keys that one variable yields, only the first counts"})
		a.Key = ""
	}
	if template.HasVariable(fmt.Sprint(a)) {
		w.env.Refuse("attestor-variables", at, "only a public key can be computed")
	}
	if w.notary {
		if a.Repository != "" {
			w.env.Refuse("notary-repository", at, "an ImageValidatingPolicy looks for Notation's signatures only beside the image")
		}
		certificates := strings.TrimSpace(a.Certificate + "\n" + a.Roots)
		return api.Attestor{Name: name, Notary: &api.Notary{Certs: api.Text{Value: certificates}, TSACerts: api.Text{Value: a.TimestampChain}}}
	}
	cosign := &api.Cosign{Annotations: a.Annotations, Source: api.SignatureSource{Repository: a.Repository}, CTLog: api.Logs{
		RekorPubKey: a.LogKey, CTLogPubKey: a.CTLogKey, TSACertChain: a.TimestampChain, InsecureIgnoreTlog: a.IgnoreLog, InsecureIgnoreSCT: a.IgnoreSCT,
	}}
	if !a.IgnoreLog && (cosign.CTLog != api.Logs{} || entry.LogURL != "") {
		// Kyverno wants one beside any other setting.
		cosign.CTLog.URL = cmp.Or(entry.LogURL, "https://rekor.sigstore.dev")
	}
	if len(a.Annotations) > 0 {
		w.env.In.Note(form.Note{Kind: form.Loss, Name: "signature-annotations", At: w.env.Location(at), Text: "Sanmon looks for the annotations in what was signed, but Kyverno 1.19 on the signature's layer"})
	}
	if a.Hash == "sha256" {
		a.Hash = ""
	}
	switch {
	case a.KeySecret.Name != "":
		cosign.Key = &api.Key{KMS: "k8s://" + a.KeySecret.String(), HashAlgorithm: a.Hash}
	case a.Key != "" || computesKey:
		cosign.Key = &api.Key{Data: a.Key, HashAlgorithm: a.Hash}
	case a.Identities == nil:
		cosign.Certificate = &api.Certificate{Cert: api.Text{Value: a.Certificate}, CertChain: api.Text{Value: a.Roots}}
	default:
		cosign.Keyless = w.keyless(at, &a)
	}
	return api.Attestor{Name: name, Cosign: cosign}
}

func (w *Writer) keyless(at doc.Path, a *policy.Attestor) *api.Keyless {
	if len(a.Extensions) > 0 {
		w.env.In.Refuse("additional-extensions", w.env.Location(at), "Sanmon checks additionalExtensions in an ImageValidatingPolicy, but Kyverno 1.19 ignores them there")
	}
	split := func(text, expression string) (string, string) {
		switch {
		case text != "" && expression != "":
			w.env.Refuse("identity", at, "an identity has either a name or a regular expression for it")
		case a.Wildcards && glob.HasWildcard(text):
			return "", "^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(text)) + "$"
		case text == "" && expression == "":
			return "", ".*"
		}
		return text, expression
	}
	var identity api.Identity
	source := a.Identities[0]
	identity.Subject, identity.SubjectRegExp = split(source.Subject, source.SubjectRegExp)
	identity.Issuer, identity.IssuerRegExp = split(source.Issuer, source.IssuerRegExp)
	return &api.Keyless{Identities: []api.Identity{identity}, Roots: a.Roots, AdditionalExtensions: a.Extensions}
}
