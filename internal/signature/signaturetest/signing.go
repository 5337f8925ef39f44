package signaturetest

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"time"

	notation "github.com/notaryproject/notation-core-go/signature"
	"github.com/notaryproject/notation-core-go/signature/jws"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"sanmon.dev/sanmon/internal/doc"
)

// BundleType is the media type of a Sigstore bundle.
const BundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

const statementType = "application/vnd.in-toto+json"

// Signing makes the signatures that cosign makes only with services at hand.
type Signing struct {
	Key *Key
	// LoggedBy and StampedBy, if set, witness the signature.
	LoggedBy, StampedBy *Authority
	// Late has them do so only after a keyless certificate has expired.
	Late bool
}

func (s Signing) time() time.Time {
	if s.Late || s.Key.certificate == nil {
		return time.Now().Add(-time.Minute)
	}
	return s.Key.certificate.NotBefore.Add(time.Minute)
}

func (s Signing) verifier() []byte {
	if s.Key.certificate == nil {
		return []byte(s.Key.PublicKey())
	}
	return []byte(s.Key.Certificate())
}

func hashOf(content []byte) doc.Object {
	digest := sha256.Sum256(content)
	return doc.Object{"algorithm": "sha256", "value": hex.EncodeToString(digest[:])}
}

// record returns the log's entry and its signed promise. Maps encode with sorted keys, which is the canonical form.
func (s Signing) record(kind string, spec doc.Object) (entry doc.Object, body, promise []byte) {
	tb, id := s.Key.tb, s.LoggedBy.Log.id()
	body = encode(tb, doc.Object{"apiVersion": "0.0.1", "kind": kind, "spec": spec})
	entry = doc.Object{"body": body, "integratedTime": s.time().Unix(), "logIndex": 0, "logID": hex.EncodeToString(id[:])}
	return entry, body, s.LoggedBy.Log.Sign(encode(tb, entry))
}

func (s Signing) layer(content, signature, stamped []byte, kind string, spec doc.Object) Layer {
	tb, annotations := s.Key.tb, map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(signature)}
	if s.Key.certificate != nil {
		annotations["dev.sigstore.cosign/certificate"] = s.Key.Certificate()
	}
	if s.LoggedBy != nil {
		entry, _, promise := s.record(kind, spec)
		annotations["dev.sigstore.cosign/bundle"] = string(encode(tb, doc.Object{"SignedEntryTimestamp": promise, "Payload": entry}))
	}
	if s.StampedBy != nil {
		annotations["dev.sigstore.cosign/rfc3161timestamp"] = string(encode(tb, doc.Object{"SignedRFC3161Timestamp": s.StampedBy.stamp(stamped, s.time())}))
	}
	return Layer{content, annotations}
}

// Signature returns a layer for the image's .sig tag.
func (s Signing) Signature(image Image) Layer {
	payload := encode(s.Key.tb, doc.Object{"critical": doc.Object{
		"identity": doc.Object{"docker-reference": image.Repository}, "image": doc.Object{"docker-manifest-digest": image.Digest}, "type": "cosign container image signature",
	}})
	signature := s.Key.Sign(payload)
	return s.layer(payload, signature, signature, "hashedrekord", doc.Object{
		"data": doc.Object{"hash": hashOf(payload)}, "signature": doc.Object{"content": signature, "publicKey": doc.Object{"content": s.verifier()}},
	})
}

// envelope returns a signed statement, and what a log keeps of it.
func (s Signing) envelope(image Image, predicateType string, predicate doc.Object) (envelope doc.Object, signature []byte, logged doc.Object) {
	statement := encode(s.Key.tb, doc.Object{
		"_type": "https://in-toto.io/Statement/v1", "predicateType": predicateType, "predicate": predicate,
		"subject": []any{doc.Object{"name": image.Repository, "digest": doc.Object{"sha256": image.Digest.Hex}}},
	})
	signature = s.Key.Sign(dsse.PAE(statementType, statement))
	envelope = doc.Object{"payloadType": statementType, "payload": statement, "signatures": []any{doc.Object{"sig": signature}}}
	return envelope, signature, doc.Object{
		"envelopeHash": hashOf(encode(s.Key.tb, envelope)), "payloadHash": hashOf(statement), "signatures": []any{doc.Object{"signature": signature, "verifier": s.verifier()}},
	}
}

// Attestation returns a layer for the image's .att tag.
func (s Signing) Attestation(image Image, predicateType string, predicate doc.Object) Layer {
	envelope, _, logged := s.envelope(image, predicateType, predicate)
	content := encode(s.Key.tb, envelope)
	return s.layer(content, nil, content, "dsse", logged)
}

// Bundle attaches a statement to the image.
func (s Signing) Bundle(image Image, predicateType string, predicate doc.Object) {
	image.Attach(BundleType, BundleType, s.BundleContent(image, predicateType, predicate))
}

// BundleContent returns what [Signing.Bundle] attaches. The log proves it to be the only entry of its tree.
func (s Signing) BundleContent(image Image, predicateType string, predicate doc.Object) []byte {
	envelope, signature, logged := s.envelope(image, predicateType, predicate)
	material := doc.Object{"publicKey": doc.Object{"hint": "test"}}
	if s.Key.certificate != nil {
		material = doc.Object{"certificate": doc.Object{"rawBytes": s.Key.certificate.Raw}}
	}
	if s.LoggedBy != nil {
		_, body, promise := s.record("dsse", logged)
		id, top := s.LoggedBy.Log.id(), sha256.Sum256(append([]byte{0}, body...))
		note := fmt.Sprintf("log.test - 1\n1\n%s\n", base64.StdEncoding.EncodeToString(top[:]))
		checkpoint := fmt.Sprintf("%s\n— log.test %s\n", note, base64.StdEncoding.EncodeToString(append(id[:4:4], s.LoggedBy.Log.Sign([]byte(note))...)))
		material["tlogEntries"] = []any{doc.Object{
			"logId": doc.Object{"keyId": id[:]}, "kindVersion": doc.Object{"kind": "dsse", "version": "0.0.1"}, "integratedTime": s.time().Unix(), "canonicalizedBody": body,
			"inclusionPromise": doc.Object{"signedEntryTimestamp": promise}, "inclusionProof": doc.Object{"rootHash": top[:], "treeSize": 1, "checkpoint": doc.Object{"envelope": checkpoint}},
		}}
	}
	if s.StampedBy != nil {
		material["timestampVerificationData"] = doc.Object{"rfc3161Timestamps": []any{doc.Object{"signedTimestamp": s.StampedBy.stamp(signature, s.time())}}}
	}
	return encode(s.Key.tb, doc.Object{"mediaType": BundleType, "verificationMaterial": material, "dsseEnvelope": envelope})
}

// Notarize attaches to holder a Notation signature, by a key that the authority certifies, of subject.
func (a *Authority) Notarize(subject, holder Image) {
	tb, key := a.Root.tb, a.Issue("notation signer")
	envelope := value(jws.NewEnvelope().Sign(&notation.SignRequest{
		Payload:     notation.Payload{ContentType: "application/vnd.cncf.notary.payload.v1+json", Content: encode(tb, doc.Object{"targetArtifact": subject.Descriptor})},
		Signer:      value(notation.NewLocalSigner([]*x509.Certificate{key.certificate, a.Root.certificate}, key.private))(tb),
		SigningTime: time.Now(), SigningScheme: notation.SigningSchemeX509,
	}))(tb)
	holder.Attach("application/vnd.cncf.notary.signature", jws.MediaTypeEnvelope, envelope)
}
