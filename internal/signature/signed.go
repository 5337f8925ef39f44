package signature

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	protocommon "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	protorekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// The annotations of a layer below one of cosign's tags.
const (
	signatureAnnotation   = "dev.cosignproject.cosign/signature"
	certificateAnnotation = "dev.sigstore.cosign/certificate"
	chainAnnotation       = "dev.sigstore.cosign/chain"
	logAnnotation         = "dev.sigstore.cosign/bundle"
	timestampAnnotation   = "dev.sigstore.cosign/rfc3161timestamp"
)

// signed is one of cosign's signatures, in either format. Nothing in it has been checked.
type signed struct {
	// downloaded keeps its bytes counted for as long as their copies below are in use.
	downloaded []byte
	content    verify.SignatureContent
	// payload is the message, or the statement inside an envelope.
	payload     []byte
	certificate *x509.Certificate
	chain       []*x509.Certificate
	entries     []*protorekor.TransparencyLogEntry
	// timestamps are RFC 3161 responses about stamped.
	timestamps [][]byte
	stamped    []byte
	isBundle   bool
	// err says why it cannot be read. That does not keep the image's other signatures from counting.
	err error
}

// readLayer reads a signature or, if the layer holds an envelope, an attestation.
func readLayer(content []byte, annotations map[string]string, isEnvelope bool) *signed {
	s := &signed{downloaded: content, payload: content}
	blob := policy.SignedBlob{
		Signature: []byte(annotations[signatureAnnotation]), Certificate: []byte(annotations[certificateAnnotation]), LogEntry: []byte(annotations[logAnnotation]),
	}
	errs := []error{s.readDetached(blob)}
	if isEnvelope {
		envelope := &bundle.Envelope{Envelope: new(dsse.Envelope)}
		errs = append(errs, json.Unmarshal(content, envelope.Envelope), s.setEnvelope(envelope))
		s.stamped = content
	}
	if text := annotations[chainAnnotation]; text != "" {
		var err error
		s.chain, err = image.Certificates(text)
		errs = append(errs, err)
	}
	if text := annotations[timestampAnnotation]; text != "" {
		var stamp struct{ SignedRFC3161Timestamp []byte }
		errs = append(errs, json.Unmarshal([]byte(text), &stamp))
		s.timestamps = [][]byte{stamp.SignedRFC3161Timestamp}
	}
	s.err = errors.Join(errs...)
	return s
}

func (s *signed) readDetached(blob policy.SignedBlob) error {
	raw, err := base64.StdEncoding.DecodeString(string(blob.Signature))
	if err != nil {
		return fmt.Errorf("the signature is not base64: %w", err)
	}
	digest := sha256.Sum256(s.payload)
	s.content, s.stamped = bundle.NewMessageSignature(digest[:], "sha256", raw), raw
	if len(blob.Certificate) > 0 {
		certificates, err := image.Certificates(string(blob.Certificate))
		if err != nil {
			return err
		}
		s.certificate = certificates[0]
	}
	if len(blob.LogEntry) == 0 {
		return nil
	}
	var promise struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	var body struct{ Kind, APIVersion string }
	err = errors.Join(json.Unmarshal(blob.LogEntry, &promise), json.Unmarshal(promise.Payload.Body, &body))
	id, idErr := hex.DecodeString(promise.Payload.LogID)
	if err = errors.Join(err, idErr); err != nil {
		return fmt.Errorf("the transparency log entry cannot be read: %w", err)
	}
	s.entries = []*protorekor.TransparencyLogEntry{{
		LogIndex: promise.Payload.LogIndex, LogId: &protocommon.LogId{KeyId: id}, IntegratedTime: promise.Payload.IntegratedTime,
		KindVersion: &protorekor.KindVersion{Kind: body.Kind, Version: body.APIVersion}, CanonicalizedBody: promise.Payload.Body,
		InclusionPromise: &protorekor.InclusionPromise{SignedEntryTimestamp: promise.SignedEntryTimestamp},
	}}
	return nil
}

func (s *signed) setEnvelope(envelope *bundle.Envelope) (err error) {
	if envelope.PayloadType != bundle.IntotoMediaType {
		return fmt.Errorf("invalid payloadType %s on envelope. Expected %s", envelope.PayloadType, bundle.IntotoMediaType)
	}
	s.content = envelope
	s.payload, err = envelope.DecodeB64Payload()
	return err
}

func readBundle(content []byte) *signed {
	s := &signed{downloaded: content, isBundle: true}
	s.err = s.fillFromBundle(content)
	return s
}

func (s *signed) fillFromBundle(content []byte) error {
	var read bundle.Bundle
	if err := read.UnmarshalJSON(content); err != nil {
		return fmt.Errorf("failed to unmarshal bundle: %w", err)
	}
	envelope, err := read.Envelope()
	if err != nil {
		return fmt.Errorf("the bundle holds no statement: %w", err)
	}
	signer, err := read.VerificationContent()
	if err != nil {
		return err
	}
	if s.timestamps, err = read.Timestamps(); err != nil {
		return err
	}
	s.certificate, s.entries, s.stamped = signer.Certificate(), read.GetVerificationMaterial().GetTlogEntries(), envelope.Signature()
	return s.setEnvelope(envelope)
}
