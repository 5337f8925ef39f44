package signature_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/converttest"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

// scenario is one image under a policy of each family. Either policy may be empty.
type scenario struct {
	name            string
	image           signaturetest.Image
	classic, modern string
	want            policy.Decision
	// message is part of the classic rule's.
	message string
	// trustedRoot is the server's.
	trustedRoot string
}

const (
	provenance = "https://slsa.dev/provenance/v1"
	sbom       = "https://cyclonedx.org/bom"
	workflow   = "https://github.com/shop/web/.github/workflows/release.yaml@refs/tags/v1"
	issuer     = "https://token.actions.githubusercontent.com"
)

func attestation(kind, entry, condition string) string {
	return fmt.Sprintf(`attestations: [{type: %q, %s, conditions: [{all: [%s]}]}]`, kind, by(entry), condition)
}

func inToto(kind string) string {
	return fmt.Sprintf(`attestations: [{name: s, intoto: {type: %q}}]`, kind)
}

// cosignScenarios has every signature made by the real cosign.
func cosignScenarios(t *testing.T, registry *signaturetest.Registry) []scenario {
	cosign, stranger := signaturetest.NewCosign(t, registry), signaturetest.NewKey(t).PublicKey()
	tagged, bundled, unsigned := registry.Push("shop/tagged:1"), registry.Push("shop/bundled:1"), registry.Push("shop/unsigned:1")
	index, attestedOnly := registry.Push("shop/multi:amd64").PushIndex("1"), registry.Push("shop/attested:1")
	tags := []string{signaturetest.UnderTags}
	cosign.Sign([]string{signaturetest.UnderTags, "--annotations=team=shop"}, tagged, index)
	cosign.Sign(nil, bundled)
	cosign.Attest(tags, "cyclonedx", `{"bomFormat": "CycloneDX", "components": [{"name": "openssl"}]}`, tagged)
	cosign.Attest(nil, "slsaprovenance1", `{"buildDefinition": {"buildType": "make"}, "runDetails": {"builder": {"id": "ci"}}}`, attestedOnly)

	// Each forgery takes a real signature to another image, as it is or with the digest in it replaced.
	forge := func(from, to signaturetest.Image, content []byte) []byte {
		return bytes.ReplaceAll(content, []byte(from.Digest.Hex), []byte(to.Digest.Hex))
	}
	copied, edited := registry.Push("shop/tagged:copied"), registry.Push("shop/tagged:edited")
	copied.SetLayers(".sig", tagged.Layers(".sig")...)
	copied.SetLayers(".att", tagged.Layers(".att")...)
	layer := tagged.Layers(".sig")[0]
	edited.SetLayers(".sig", signaturetest.Layer{Content: forge(tagged, edited, layer.Content), Annotations: layer.Annotations})
	copiedBundle, editedBundle := registry.Push("shop/bundled:copied"), registry.Push("shop/bundled:edited")
	genuine := bundled.Referrer()
	copiedBundle.Attach(signaturetest.BundleType, signaturetest.BundleType, genuine)
	tree, _ := doc.Decode(string(genuine))
	payload := doc.Get[string](tree, "dsseEnvelope", "payload")
	statement, _ := base64.StdEncoding.DecodeString(payload)
	editedBundle.Attach(signaturetest.BundleType, signaturetest.BundleType,
		bytes.Replace(genuine, []byte(payload), []byte(base64.StdEncoding.EncodeToString(forge(bundled, editedBundle, statement))), 1))
	crowded, elsewhere := registry.Push("shop/tagged:1-too"), registry.Push("mirror/tagged:1")
	other := signaturetest.NewKey(t)
	crowded.SetLayers(".sig", signaturetest.Layer{Content: []byte("junk")}, layer, signaturetest.Signing{Key: other}.Signature(crowded))
	vault := elsewhere
	vault.Repository = registry.Host + "/signatures"
	vault.SetLayers(".sig", signaturetest.Signing{Key: other}.Signature(elsewhere))

	own, foreign := classicKey(cosign.PublicKey), classicKey(stranger)
	underTags, inBundle, signedByKey := classic(by(own)), classic("type: SigstoreBundle, "+by(own)), modern(modernKey(cosign.PublicKey), isSigned)
	counted := func(count int) string {
		return classic(fmt.Sprintf("attestors: [{count: %d, entries: [%s, %s]}]", count, foreign, own))
	}
	annotated := func(team string) (string, string) {
		annotations := "annotations: {team: " + team + "}, "
		return classic(by("{" + annotations + own[1:])), modern(strings.Replace(modernKey(cosign.PublicKey), "{", "{"+annotations, 1), isSigned)
	}
	withSBOM := func(component string) (string, string) {
		return classic(attestation(sbom, own, `{key: "{{ components[0].name }}", operator: Equals, value: `+component+`, message: wrong parts}`)),
			modern(modernKey(cosign.PublicKey), isAttested+" && extractPayload(image, attestations.s).predicate.components[0].name == '"+component+"'", inToto("cyclonedx"))
	}
	builtBy := func(builder string) (string, string) {
		return classic("type: SigstoreBundle, " + attestation(provenance, own, `{key: "{{ runDetails.builder.id }}", operator: Equals, value: `+builder+`}`)),
			modern(modernKey(cosign.PublicKey), isAttested+" && extractPayload(image, attestations.s).predicate.runDetails.builder.id == '"+builder+"'", inToto(provenance))
	}
	denying := func(format string) string {
		return classic(fmt.Sprintf(`attestations: [{name: bom, type: %q, %s}], validate: {message: wrong format, deny: {conditions: {any: [{key: "{{ bom.bomFormat }}", operator: NotEquals, value: %s}]}}}`, sbom, by(own), format))
	}
	const noBundle = "sigstore bundle verification failed: no matching signatures found"
	return []scenario{
		{name: "signed", image: tagged, classic: underTags, modern: signedByKey, want: allow, message: "image verified"},
		{name: "signed index", image: index, classic: underTags, modern: signedByKey, want: allow},
		{name: "signed bundle", image: bundled, classic: inBundle, modern: signedByKey, want: allow},
		{name: "unsigned", image: unsigned, classic: underTags, modern: signedByKey, want: violation, message: "failed to verify image " + unsigned.Tagged() + ": .attestors[0].entries[0].keys: no signatures found"},
		{name: "no bundle", image: unsigned, classic: inBundle, want: violation, message: noBundle},
		{name: "a bundle where tags are asked for", image: bundled, classic: underTags, want: violation, message: "no signatures found"},
		{name: "wrong key", image: tagged, classic: classic(by(foreign)), modern: modern(modernKey(stranger), isSigned), want: violation, message: "no matching signatures: invalid signature when validating ASN.1 encoded signature"},
		{name: "wrong key in a bundle", image: bundled, classic: classic("type: SigstoreBundle, " + by(foreign)), modern: modern(modernKey(stranger), isSigned), want: violation, message: noBundle},
		{name: "copied signature", image: copied, classic: underTags, modern: signedByKey, want: violation, message: "invalid or missing digest in claim: " + tagged.Digest.String()},
		{name: "edited payload", image: edited, classic: underTags, modern: signedByKey, want: violation, message: "invalid signature"},
		{name: "copied bundle", image: copiedBundle, classic: inBundle, modern: signedByKey, want: violation},
		{name: "edited bundle", image: editedBundle, classic: inBundle, modern: signedByKey, want: violation},
		{name: "among junk", image: crowded, classic: classic(by(classicKey(other.PublicKey()))), modern: modern(modernKey(other.PublicKey()), isSigned), want: allow},
		{name: "not in the log", image: tagged, classic: classic(by(`{keys: {publicKeys: ` + quoted(cosign.PublicKey) + `}}`)), modern: modern(`cosign: {key: {data: `+quoted(cosign.PublicKey)+`}}`, isSigned), want: violation, message: "no transparency log entry"},
		{
			name: "in another repository", image: elsewhere, want: allow, classic: classic("repository: " + quoted(vault.Repository) + ", " + by(classicKey(other.PublicKey()))),
			modern: modern(strings.Replace(modernKey(other.PublicKey()), "{", "{source: {repository: "+quoted(vault.Repository)+"}, ", 1), isSigned),
		},
		{name: "one of two", image: tagged, classic: counted(1), want: allow},
		{name: "two of two", image: tagged, classic: counted(2), want: violation, message: ".attestors[0].entries[0].keys: no matching signatures"},
		{name: "both keys of an entry", image: tagged, classic: classic(by(classicKey(cosign.PublicKey + stranger))), want: violation, message: ".attestors[0].entries[1].keys"},
		{name: "nested", image: tagged, classic: classic(by(own, "{attestor: {count: 1, entries: ["+foreign+", "+own+"]}}")), want: allow},
		{name: "nested and unmet", image: tagged, classic: classic(by(own, "{attestor: {entries: ["+foreign+"]}}")), want: violation, message: ".attestors[0].entries[1].attestor.entries[0].keys"},
		both("annotated", tagged, allow, "")(annotated("shop")),
		both("wrongly annotated", tagged, violation, "no signature matched the required annotations")(annotated("bank")),
		both("SBOM", tagged, allow, "")(withSBOM("openssl")),
		both("SBOM that fails", tagged, violation, "attestation checks failed for "+tagged.Tagged()+" and predicate "+sbom+": wrong parts")(withSBOM("zlib")),
		both("no SBOM", unsigned, violation, "image attestations verification failed, verifiedCount: 0, requiredCount: 1, error: no matching attestations")(withSBOM("openssl")),
		both("copied SBOM", copied, violation, "no matching subject digest found")(withSBOM("openssl")),
		both("provenance", attestedOnly, allow, "")(builtBy("ci")),
		both("provenance that fails", attestedOnly, violation, "attestation checks failed")(builtBy("laptop")),
		both("a signature is no provenance", bundled, violation, noBundle)(builtBy("ci")),
		{name: "another type", image: tagged, classic: classic(attestation(provenance, own, "")), modern: modern(modernKey(cosign.PublicKey), isAttested, inToto(provenance)), want: violation, message: "not found for predicate type " + provenance},
		{name: "attested by another", image: tagged, classic: classic(attestation(sbom, foreign, "")), modern: modern(modernKey(stranger), isAttested, inToto(sbom)), want: violation, message: "no matching attestations"},
		{name: "not denied", image: tagged, classic: denying("CycloneDX"), want: allow},
		{name: "denied", image: tagged, classic: denying("SPDX"), want: violation, message: "validation in verifyImages failed: wrong format"},
	}
}

func both(name string, image signaturetest.Image, want policy.Decision, message string) func(classic, modern string) scenario {
	return func(classic, modern string) scenario {
		return scenario{name: name, image: image, classic: classic, modern: modern, want: want, message: message}
	}
}

// keylessScenarios has the certificates and log entries of an authority that the test makes.
func keylessScenarios(t *testing.T, registry *signaturetest.Registry) (all []scenario) {
	ours, theirs := signaturetest.NewAuthority(t), signaturetest.NewAuthority(t)
	key := ours.Keyless(workflow, issuer)
	unlogged := *ours
	unlogged.CTLog = theirs.CTLog
	mirror, rootJSON := ours.ServeTUF()
	type demand struct {
		subject, issuer, extensions string
		timestamps                  bool
	}
	usual := demand{subject: workflow, issuer: issuer}
	for i, c := range []struct {
		name    string
		signing signaturetest.Signing
		demand
		want    policy.Decision
		message string
	}{
		{"keyless", signaturetest.Signing{Key: key, LoggedBy: ours}, demand{workflow, issuer, "githubWorkflowRepository: shop/web", false}, allow, ""},
		{"another subject", signaturetest.Signing{Key: key, LoggedBy: ours}, demand{subject: workflow + "0", issuer: issuer}, violation, "subject mismatch: expected " + workflow + "0, received " + workflow},
		{"another issuer", signaturetest.Signing{Key: key, LoggedBy: ours}, demand{subject: workflow, issuer: "https://gitlab.com"}, violation, "issuer mismatch: expected https://gitlab.com, received " + issuer},
		{"another extension", signaturetest.Signing{Key: key, LoggedBy: ours}, demand{workflow, issuer, "githubWorkflowRepository: bank/*", false}, violation, "extension mismatch: expected bank/* for key githubWorkflowRepository, received shop/web"},
		{"another authority", signaturetest.Signing{Key: theirs.Keyless(workflow, issuer), LoggedBy: ours}, usual, violation, "cert verification failed"},
		{"another log", signaturetest.Signing{Key: key, LoggedBy: theirs}, usual, violation, "not enough verified log entries"},
		{"another certificate log", signaturetest.Signing{Key: unlogged.Keyless(workflow, issuer), LoggedBy: ours}, usual, violation, "SCT"},
		{"never logged", signaturetest.Signing{Key: key}, usual, violation, "no transparency log entry"},
		{"logged too late", signaturetest.Signing{Key: key, LoggedBy: ours, Late: true}, usual, violation, "outside certificate validity"},
		{"without a certificate", signaturetest.Signing{Key: signaturetest.NewKey(t), LoggedBy: ours}, usual, violation, "no certificate found on signature"},
		{"timestamped", signaturetest.Signing{Key: key, StampedBy: ours}, demand{workflow, issuer, "", true}, allow, ""},
		{"timestamped by another", signaturetest.Signing{Key: key, StampedBy: theirs}, demand{workflow, issuer, "", true}, violation, "unable to verify RFC3161 timestamp"},
		{"timestamped too late", signaturetest.Signing{Key: key, StampedBy: ours, Late: true}, demand{workflow, issuer, "", true}, violation, "cert verification failed"},
		{"expired without a timestamp", signaturetest.Signing{Key: key}, demand{workflow, issuer, "", true}, violation, "cert verification failed"},
	} {
		tagged, bundled := registry.Push(fmt.Sprint("keyless/tagged:", i)), registry.Push(fmt.Sprint("keyless/bundled:", i))
		tagged.SetLayers(".sig", c.signing.Signature(tagged))
		c.signing.Bundle(bundled, "https://sigstore.dev/cosign/sign/v1", doc.Object{})
		identity, extensions, chain := fmt.Sprintf("subject: %q, issuer: %q", c.subject, c.issuer), "additionalExtensions: {"+c.extensions+"}", `""`
		if c.timestamps {
			chain = quoted(ours.TimestampChain())
		}
		inline := by(fmt.Sprintf(`{keyless: {%s, %s, roots: %s, rekor: {url: "https://log.test", pubkey: %s, ignoreTlog: %t}, ctlog: {pubkey: %s, tsaCertChain: %s}}}`,
			identity, extensions, quoted(ours.Root.Certificate()), quoted(ours.Log.PublicKey()), c.timestamps, quoted(ours.CTLog.PublicKey()), chain))
		trusting := func(source string) string {
			return modern(fmt.Sprintf(`cosign: {keyless: {identities: [{subject: nobody, issuer: nobody}, {%s}], %s}, ctlog: {url: "https://log.test", insecureIgnoreTlog: %t}, %s}`, identity, extensions, c.timestamps, source), isSigned)
		}
		all = append(all,
			scenario{name: c.name, image: tagged, classic: classic(inline), modern: trusting("trustedRoot: {value: " + quoted(ours.TrustedRoot()) + "}"), want: c.want, message: c.message},
			scenario{
				name: c.name + " in a bundle", image: bundled, classic: classic("type: SigstoreBundle, " + inline), want: c.want,
				modern: trusting(fmt.Sprintf("tuf: {mirror: %q, root: {data: %q}}", mirror, base64.StdEncoding.EncodeToString(rootJSON))),
			})
	}

	attested, borrowed, byKey := registry.Push("keyless/attested:1"), registry.Push("keyless/borrowed:1"), registry.Push("keyless/key:1")
	logged := signaturetest.Signing{Key: key, LoggedBy: ours}
	attested.SetLayers(".sig", logged.Signature(attested))
	attested.SetLayers(".att", logged.Attestation(attested, provenance, doc.Object{"builder": "ci"}))
	layer := signaturetest.Signing{Key: key}.Signature(borrowed)
	layer.Annotations["dev.sigstore.cosign/bundle"] = attested.Layers(".sig")[0].Annotations["dev.sigstore.cosign/bundle"]
	borrowed.SetLayers(".sig", layer)
	plain := signaturetest.NewKey(t)
	byKey.SetLayers(".sig", signaturetest.Signing{Key: plain, LoggedBy: ours}.Signature(byKey))
	const anyRelease = `{keyless: {subject: "https://github.com/shop/*", issuerRegExp: githubusercontent, rekor: {url: "https://log.test"}}}`
	computed := func(owner string) string {
		return modern(`cosign: {keyless: {identities: [{issuer: "`+issuer+`", subjectExpression: "'^https://github.com/' + `+owner+` + '/'"}]}}`, isSigned)
	}
	for _, s := range []scenario{
		{name: "the server's root", image: attested, classic: classic(by(anyRelease)), modern: computed("object.metadata.namespace"), want: allow},
		{name: "a computed subject", image: attested, modern: computed("object.metadata.name"), want: violation},
		{name: "keyless attestation", image: attested, classic: classic(attestation(provenance, anyRelease, `{key: "{{ builder }}", operator: Equals, value: ci}`)), want: allow},
		{name: "another signature's log entry", image: borrowed, classic: classic(by(anyRelease)), want: violation, message: "transparency log signature does not match"},
		{name: "a key in the log", image: byKey, classic: classic(by(`{keys: {publicKeys: ` + quoted(plain.PublicKey()) + `}}`)), modern: modern(`cosign: {key: {data: `+quoted(plain.PublicKey())+`}}`, isSigned), want: allow},
	} {
		s.trustedRoot = ours.TrustedRoot()
		all = append(all, s)
	}
	return all
}

func certificateScenarios(t *testing.T, registry *signaturetest.Registry) []scenario {
	ours, theirs := signaturetest.NewAuthority(t), signaturetest.NewAuthority(t)
	key, image := ours.Issue("release"), registry.Push("certified/web:1")
	image.SetLayers(".sig", signaturetest.Signing{Key: key}.Signature(image))
	forged := registry.Push("certified/web:forged")
	forged.SetLayers(".sig", signaturetest.Signing{Key: theirs.Keyless(workflow, issuer), StampedBy: theirs}.Signature(forged))
	certified := func(certificate, chain string) (string, string) {
		return classic(by(fmt.Sprintf(`{certificates: {cert: %s, certChain: %s, rekor: {ignoreTlog: true}, ctlog: {ignoreSCT: true}}}`, quoted(certificate), quoted(chain)))),
			modern(fmt.Sprintf(`cosign: {certificate: {cert: {value: %s}, certChain: {value: %s}}, ctlog: {insecureIgnoreTlog: true, insecureIgnoreSCT: true}}`, quoted(certificate), quoted(chain)), isSigned)
	}

	notarized, copied, unsigned := registry.Push("notary/web:1"), registry.Push("notary/web:copied"), registry.Push("notary/web:unsigned")
	ours.Notarize(notarized, notarized)
	ours.Notarize(notarized, copied)
	const scan = "application/vnd.test.scan"
	report := notarized.Attach(scan, "application/json", []byte(`{"critical": 0}`))
	ours.Notarize(report, report)
	unsigned.Attach(scan, "application/json", []byte(`{"critical": 0}`))
	entry := func(a *signaturetest.Authority) string {
		return `{certificates: {cert: ` + quoted(a.Root.Certificate()) + `}}`
	}
	attestor := func(a *signaturetest.Authority) string {
		return `notary: {certs: {value: ` + quoted(a.Root.Certificate()) + `}}`
	}
	notary := func(a *signaturetest.Authority) (string, string) {
		return classic("type: Notary, " + by(entry(a))), modern(attestor(a), isSigned)
	}
	scanned := func(critical string) (string, string) {
		return classic("type: Notary, " + attestation(scan, entry(ours), `{key: "{{ critical }}", operator: Equals, value: `+critical+`}`)),
			modern(attestor(ours), isAttested+" && extractPayload(image, attestations.s).critical == "+critical, `attestations: [{name: s, referrer: {type: `+scan+`}}]`)
	}
	return []scenario{
		both("certificate", image, allow, "")(certified(key.Certificate(), "")),
		both("certificate and chain", image, allow, "")(certified(key.Certificate(), ours.Root.Certificate())),
		both("chain", image, allow, "")(certified("", ours.Root.Certificate())),
		both("another certificate", image, violation, "invalid signature")(certified(ours.Issue("other").Certificate(), "")),
		both("certificate of another chain", image, violation, "failed to load validate certificate chain")(certified(key.Certificate(), theirs.Root.Certificate())),
		both("another chain", image, violation, "cert verification failed")(certified("", theirs.Root.Certificate())),
		both("a timestamp that needs no looking into", forged, violation, "cert verification failed")(certified("", ours.Root.Certificate())),
		both("notarized", notarized, allow, "")(notary(ours)),
		both("notarized by another", notarized, violation, "signature verification failed")(notary(theirs)),
		both("not notarized", unsigned, violation, "no signature is associated with")(notary(ours)),
		both("copied notarization", copied, violation, "content descriptor mismatch")(notary(ours)),
		both("notarized scan", notarized, allow, "")(scanned("0")),
		both("notarized scan that fails", notarized, violation, "attestation checks failed")(scanned("1")),
		both("scan that is not notarized", unsigned, violation, "no signature is associated with")(scanned("0")),
	}
}

func TestVerdicts(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]struct {
		scenarios func(*testing.T, *signaturetest.Registry) []scenario
		referrers bool
	}{"cosign": {cosignScenarios, false}, "keyless": {keylessScenarios, true}, "certificates": {certificateScenarios, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, s := range group.scenarios(t, signaturetest.NewRegistry(t, group.referrers)) {
				t.Run(s.name, s.check)
			}
		})
	}
}

// check holds each family to the scenario, and what convert makes of the classic policy too.
func (s scenario) check(t *testing.T) {
	decide := func(text string, fragments ...string) {
		t.Helper()
		g := newGate(t, signature.Options{Online: true, TrustedRoot: []byte(s.trustedRoot)}, text)
		verdict := g.admit(pod(s.image.Tagged()))
		g.expect(verdict, s.want, fragments...)
		if admitted := firstImage(verdict.Object); verdict.Denied() != (s.want != allow) || !verdict.Denied() && admitted != s.image.Pinned() {
			t.Errorf("denied is %t with the image %s", verdict.Denied(), admitted)
		}
	}
	if s.modern != "" {
		decide(s.modern)
	}
	if s.classic == "" {
		return
	}
	decide(s.classic, s.message)
	converted := converttest.Text(t, form.KyvernoCEL, 0, s.classic)
	switch {
	// The output also accepts bundles, and its extensions count only in Sanmon. It says both.
	case strings.Contains(s.name, "where tags are asked for"), strings.Contains(s.classic, "githubWorkflowRepository") && converted.Status == convert.Refused:
	case converted.Status != convert.Converted:
		t.Error(converttest.Describe(converted))
	default:
		decide(string(converted.YAML))
	}
}
