package signature

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/notaryproject/notation-core-go/revocation"
	"github.com/notaryproject/notation-core-go/revocation/crl"
	"github.com/notaryproject/notation-core-go/revocation/purpose"
	_ "github.com/notaryproject/notation-core-go/signature/cose" // Each envelope format registers itself.
	_ "github.com/notaryproject/notation-core-go/signature/jws"
	"github.com/notaryproject/notation-go"
	"github.com/notaryproject/notation-go/verifier"
	"github.com/notaryproject/notation-go/verifier/trustpolicy"
	"github.com/notaryproject/notation-go/verifier/truststore"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

const notationArtifact = "application/vnd.cncf.notary.signature"

func (o *opened) verifyNotation(ctx context.Context, attestor *policy.Attestor) error {
	notary, err := o.newNotary(attestor)
	if err != nil {
		return err
	}
	holder, err := o.holding(attestor)
	if err != nil {
		return err
	}
	subject, err := visiting(ctx, o.repository, func(v *visit) (*v1.Descriptor, error) { return v.head(v.name.Digest(o.digest)) })
	if err != nil {
		return err
	}
	if _, err = visiting(ctx, holder, func(v *visit) (any, error) { return nil, v.checkNotation(ctx, notary, *subject) }); err != nil {
		return fmt.Errorf("failed to verify %s: %w", o.name.Digest(o.digest), err)
	}
	return nil
}

// artifacts returns, as statements, the image's referrers of a type. Unless the format is
// [policy.Unsigned] they are those that the attestor signed.
func (o *opened) artifacts(ctx context.Context, attestor *policy.Attestor, artifactType string) ([][]byte, error) {
	holder, err := o.holding(attestor)
	if err != nil {
		return nil, err
	}
	var notary notation.Verifier
	if attestor.Format == policy.Notation {
		if notary, err = o.newNotary(attestor); err != nil {
			return nil, err
		}
	}
	return visiting(ctx, holder, func(v *visit) (statements [][]byte, err error) {
		referrers, err := v.referrers(o.digest, func(candidate string) bool { return candidate == artifactType })
		if err != nil {
			return nil, err
		}
		fault := fmt.Errorf("no matching attestations found for image %s with type %s", o.name.Digest(o.digest), artifactType)
		for _, referrer := range referrers {
			if notary != nil {
				if err := classify(v.checkNotation(ctx, notary, referrer.source.Descriptor)); image.Unavailable(err) {
					return nil, err
				} else if err != nil {
					fault = err
					continue
				}
			}
			statement, err := v.statement(referrer, artifactType)
			if err != nil {
				return nil, err
			}
			statements = append(statements, statement)
		}
		if len(statements) == 0 {
			return nil, fault
		}
		return statements, nil
	})
}

func (v *visit) statement(artifact attachment, artifactType string) ([]byte, error) {
	if len(artifact.Layers) > 1 {
		return nil, fmt.Errorf("multiple layers in predicate not supported: %s", artifact.source.Digest)
	}
	predicate, err := v.blob(artifact.Layers[0])
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Type      string          `json:"predicateType"`
		Predicate json.RawMessage `json:"predicate"`
	}{artifactType, predicate})
}

func (v *visit) checkNotation(ctx context.Context, notary notation.Verifier, subject v1.Descriptor) error {
	reference := v.name.Digest(subject.Digest.String()).Name()
	signatures, err := v.referrers(subject.Digest.String(), func(artifactType string) bool { return artifactType == notationArtifact })
	if err != nil {
		return err
	}
	if len(signatures) == 0 {
		return fmt.Errorf("no signature is associated with %q, make sure the artifact was signed successfully", reference)
	}
	signedAs := ocispec.Descriptor{MediaType: string(subject.MediaType), Digest: digest.Digest(subject.Digest.String()), Size: subject.Size}
	faults := []error{errors.New("signature verification failed")}
	for _, signature := range signatures {
		envelope, err := v.blob(signature.Layers[0])
		if err != nil {
			return err
		}
		outcome, err := notary.Verify(ctx, signedAs, envelope, notation.VerifierVerifyOptions{ArtifactReference: reference, SignatureMediaType: string(signature.Layers[0].MediaType)})
		if err == nil {
			return nil
		}
		if revocationUnknown(outcome, err) {
			err = unavailable(err)
		}
		faults = append(faults, fmt.Errorf("failed to verify signature with digest %s, %w", signature.source.Digest, err))
	}
	return errors.Join(faults...)
}

// revocationUnknown reports whether an OCSP or CRL server did not answer. The library has only words
// for that, and they count only once the signer is trusted, as earlier errors can quote the envelope.
func revocationUnknown(outcome *notation.VerificationOutcome, err error) bool {
	return outcome != nil && strings.HasSuffix(err.Error(), `" revocation status is unknown`) &&
		slices.ContainsFunc(outcome.VerificationResults, func(step *notation.ValidationResult) bool {
			return step.Type == trustpolicy.TypeAuthenticity && step.Error == nil
		})
}

// newNotary returns Notation's strict verifier for any identity below the attestor's certificates.
func (s *service) newNotary(attestor *policy.Attestor) (_ notation.Verifier, err error) {
	store, names := trustStore{}, []string{"ca:policy"}
	if store[truststore.TypeCA], err = image.Certificates(attestor.Certificate + "\n" + attestor.Roots); err != nil {
		return nil, err
	}
	if attestor.TimestampChain != "" {
		if store[truststore.TypeTSA], err = image.Certificates(attestor.TimestampChain); err != nil {
			return nil, err
		}
		names = append(names, "tsa:policy")
	}
	lists, err := crl.NewHTTPFetcher(s.client)
	if err != nil {
		return nil, err
	}
	signing, signingErr := revocation.NewWithOptions(revocation.Options{OCSPHTTPClient: s.client, CRLFetcher: lists, CertChainPurpose: purpose.CodeSigning})
	stamping, stampingErr := revocation.NewWithOptions(revocation.Options{OCSPHTTPClient: s.client, CRLFetcher: lists, CertChainPurpose: purpose.Timestamping})
	if err := errors.Join(signingErr, stampingErr); err != nil {
		return nil, err
	}
	document := &trustpolicy.Document{Version: "1.0", TrustPolicies: []trustpolicy.TrustPolicy{{
		Name: "policy", RegistryScopes: []string{"*"}, TrustStores: names, TrustedIdentities: []string{"*"},
		SignatureVerification: trustpolicy.SignatureVerification{VerificationLevel: trustpolicy.LevelStrict.Name},
	}}}
	return verifier.NewWithOptions(document, store, nil, verifier.VerifierOptions{RevocationCodeSigningValidator: signing, RevocationTimestampingValidator: stamping})
}

type trustStore map[truststore.Type][]*x509.Certificate

func (t trustStore) GetCertificates(_ context.Context, kind truststore.Type, _ string) ([]*x509.Certificate, error) {
	return t[kind], nil
}
