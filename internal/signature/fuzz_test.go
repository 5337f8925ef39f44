package signature

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/sigstore/sigstore-go/pkg/bundle"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

const (
	fuzzedHex    = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
	fuzzedDigest = "sha256:" + fuzzedHex
)

// checkOffline holds s to attestor, with no trusted root to fall back on.
func checkOffline(t *testing.T, attestor policy.Attestor, s *signed) error {
	c, err := new(service).newChecker(&attestor)
	if err == nil {
		_, err = c.checkClaim(t.Context(), s, fuzzedDigest)
	}
	return err
}

// specimen is a sound signature, and the attestor for whom it counts.
type specimen struct {
	signaturetest.Layer
	attestor policy.Attestor
	read     func(content []byte, annotations map[string]string) *signed
}

func specimens(f *testing.F) (all []specimen) {
	authority, key := signaturetest.NewAuthority(f), signaturetest.NewKey(f)
	identity := policy.Identity{Subject: "https://ci.test/release", Issuer: "https://issuer.test"}
	subject := signaturetest.Image{Repository: "registry.test/web", Descriptor: v1.Descriptor{Digest: v1.Hash{Algorithm: "sha256", Hex: fuzzedHex}}}
	add := func(signing signaturetest.Signing, attestor policy.Attestor) {
		const kind = "https://kind.test"
		all = append(all,
			specimen{signing.Signature(subject), attestor, func(c []byte, a map[string]string) *signed { return readLayer(c, a, false) }},
			specimen{signing.Attestation(subject, kind, doc.Object{}), attestor, func(c []byte, a map[string]string) *signed { return readLayer(c, a, true) }},
			specimen{signaturetest.Layer{Content: signing.BundleContent(subject, kind, doc.Object{})}, attestor, func(c []byte, _ map[string]string) *signed { return readBundle(c) }})
	}
	add(signaturetest.Signing{Key: key}, policy.Attestor{Key: key.PublicKey(), IgnoreLog: true})
	add(signaturetest.Signing{Key: authority.Keyless(identity.Subject, identity.Issuer), LoggedBy: authority, StampedBy: authority}, policy.Attestor{
		Identities: []policy.Identity{identity}, Roots: authority.Root.Certificate(),
		LogKey: authority.Log.PublicKey(), CTLogKey: authority.CTLog.PublicKey(), TimestampChain: authority.TimestampChain(),
	})
	return all
}

// FuzzEditedSignatures edits one part of a sound signature, or of its attestor. The input
// is the edit and not its result, because each process has keys of its own.
func FuzzEditedSignatures(f *testing.F) {
	all := specimens(f)
	names := []string{signatureAnnotation, certificateAnnotation, chainAnnotation, logAnnotation, timestampAnnotation}
	for which := range uint8(len(all)) {
		f.Add(which, uint8(0), uint16(0), uint16(0), "")
		for part := range uint8(11) {
			f.Add(which, part, uint16(70), uint16(1), "A")
			f.Add(which, part, uint16(0), uint16(1<<15), "null")
		}
	}
	f.Fuzz(func(t *testing.T, which, part uint8, at, cut uint16, insert string) {
		sound := all[int(which)%len(all)]
		content, attestor, values := string(sound.Content), sound.attestor, make([]string, len(names))
		parts := []*string{&content}
		for i, name := range names {
			values[i], parts = sound.Annotations[name], append(parts, &values[i])
		}
		ofSignature := len(parts)
		parts = append(parts, &attestor.Key, &attestor.Roots, &attestor.LogKey, &attestor.CTLogKey, &attestor.TimestampChain)
		chosen := int(part) % len(parts)
		before := *parts[chosen]
		from := int(at) % (len(before) + 1)
		*parts[chosen] = before[:from] + insert + before[min(from+int(cut), len(before)):]

		annotations := map[string]string{}
		for i, name := range names {
			annotations[name] = values[i]
		}
		edited, genuine := sound.read([]byte(content), annotations), sound.read(sound.Content, sound.Annotations)
		switch err := checkOffline(t, attestor, edited); {
		case err != nil && *parts[chosen] == before:
			t.Errorf("a sound signature does not count: %v", err)
		case image.Unavailable(err) && chosen < ofSignature:
			t.Errorf("a forgery passes for an outage: %v", err)
		case err != nil:
		case !bytes.Equal(edited.payload, genuine.payload):
			t.Errorf("nobody signed %q", edited.payload)
		case attestor.Key == "" && !bytes.Equal(edited.certificate.RawTBSCertificate, genuine.certificate.RawTBSCertificate):
			t.Error("nobody issued the certificate")
		}
	})
}

// FuzzClaims has the attestor sign any payload. It counts exactly if encoding/json finds the digest and the annotation in it.
func FuzzClaims(f *testing.F) {
	for _, digest := range []string{fuzzedHex, strings.ToUpper(fuzzedHex), ""} {
		f.Add(fmt.Sprintf(`{"critical":{"image":{"docker-manifest-digest":"sha256:%s"}},"optional":{"team":"shop"}}`, digest), false)
		f.Add(fmt.Sprintf(`{"subject":[1,{"annotations":{"team":"shop"}},{"digest":{"sha256":%q},"annotations":{"team":"shop"}}]}`, digest), true)
	}
	f.Add(`{"critical":{"image":{"docker-manifest-digest":"`+fuzzedDigest+`"}},"optional":{"team":["shop"]}}`, false)
	f.Add(`{"subject":[{"digest":{"sha256":"`+fuzzedHex+`"},"annotations":{"team":"shop"}}],"subject":null}`, true)
	f.Fuzz(func(t *testing.T, payload string, isStatement bool) {
		key := signaturetest.NewKey(t)
		content, annotations := []byte(payload), map[string]string{}
		if isStatement {
			signatures := []any{doc.Object{"sig": key.Sign(dsse.PAE(bundle.IntotoMediaType, content))}}
			content, _ = json.Marshal(doc.Object{"payloadType": bundle.IntotoMediaType, "payload": content, "signatures": signatures})
		} else {
			annotations[signatureAnnotation] = base64.StdEncoding.EncodeToString(key.Sign(content))
		}
		attestor := policy.Attestor{Key: key.PublicKey(), IgnoreLog: true, Annotations: map[string]string{"team": "shop"}}
		err := checkOffline(t, attestor, readLayer(content, annotations, isStatement))

		var claim any
		if json.Unmarshal([]byte(payload), &claim) != nil {
			claim = nil
		}
		says := doc.Get[string](claim, "critical", "image", "docker-manifest-digest") == fuzzedDigest && doc.Get[string](claim, "optional", "team") == "shop"
		if isStatement {
			subjects := doc.Get[[]any](claim, "subject")
			i := slices.IndexFunc(subjects, func(subject any) bool { return doc.Get[string](subject, "digest", "sha256") == fuzzedHex })
			says = i >= 0 && doc.Get[string](subjects[i], "annotations", "team") == "shop"
		}
		if says != (err == nil) {
			t.Errorf("the payload names the image and the team: %v, but the check gave %v", says, err)
		}
	})
}
