package signature

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/tlog"
	"github.com/sigstore/sigstore-go/pkg/verify"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// checker holds signatures to one attestor. Each step is sigstore-go's. Its own verifier, which
// joins them, knows neither cosign's tags nor a certificate that names nobody.
type checker struct {
	trust
	// key is nil if the signature's own certificate supplies it.
	key signature.Verifier
	// certificate is the attestor's, if it has one.
	certificate *x509.Certificate
}

func (s *service) newChecker(attestor *policy.Attestor) (*checker, error) {
	if err := image.Check(attestor); err != nil {
		return nil, err
	}
	c := &checker{trust: trust{service: s, attestor: attestor}}
	var key crypto.PublicKey
	// Check has read each of these.
	switch {
	case attestor.Key != "":
		key, _ = image.PublicKey(attestor.Key)
	case attestor.Certificate != "":
		certificates, _ := image.Certificates(attestor.Certificate)
		c.certificate, key = certificates[0], certificates[0].PublicKey
	default:
		return c, nil
	}
	hash, _ := image.Hash(attestor.Hash)
	var err error
	c.key, err = signature.LoadVerifier(key, hash)
	return c, err
}

// check reports whether s is the attestor's signature of its payload. It starts with what needs no trusted root.
func (c *checker) check(ctx context.Context, s *signed) error {
	var signer verify.VerificationContent = keySigner{&bundle.PublicKey{}}
	keys := &material{key: c.key}
	if c.key == nil {
		if s.certificate == nil {
			return errors.New("no certificate found on signature")
		}
		signer = bundle.NewCertificate(s.certificate)
	}
	if err := checkSignature(s, signer, keys); err != nil {
		return err
	}
	times, err := c.signingTimes(ctx, s, signer, keys)
	if err != nil {
		return err
	}
	if c.key != nil {
		return c.checkKeyHolder(ctx, s, times)
	}
	return c.checkHolder(ctx, s, times)
}

// checkHolder checks the certificate that came with the signature.
func (c *checker) checkHolder(ctx context.Context, s *signed, times []time.Time) error {
	if err := c.checkChain(ctx, s.certificate, s.chain, times); err != nil {
		return err
	}
	if err := checkIdentity(c.attestor, s.certificate); err != nil {
		return unmet{err}
	}
	return nil
}

func checkSignature(s *signed, signer verify.VerificationContent, keys *material) (err error) {
	if s.content.EnvelopeContent() != nil {
		err = verify.VerifySignature(s.content, signer, keys)
	} else {
		err = verify.VerifySignatureWithArtifacts(s.content, signer, keys, []io.Reader{bytes.NewReader(s.payload)})
	}
	// The cause alone is what cosign prints.
	return cmp.Or(errors.Unwrap(err), err)
}

// signingTimes returns when the log and timestamp authorities saw the signature, or else the present.
func (c *checker) signingTimes(ctx context.Context, s *signed, signer verify.VerificationContent, keys *material) ([]time.Time, error) {
	var times []time.Time
	if !c.attestor.IgnoreLog {
		logged, err := c.checkLog(ctx, s, signer, keys)
		if err != nil {
			return nil, err
		}
		for _, timestamp := range logged {
			times = append(times, timestamp.Time)
		}
	}
	required := c.attestor.TimestampChain != ""
	mayHelp := len(s.timestamps) > 0 && len(times) == 0 && c.key == nil && time.Now().After(s.certificate.NotAfter)
	if mayHelp && !required {
		// Else any forgery with a timestamp could turn a missing trusted root into an error.
		if err := c.checkHolder(ctx, s, []time.Time{s.certificate.NotBefore}); err != nil {
			return nil, err
		}
	}
	if mayHelp || required && (s.isBundle || len(s.timestamps) > 0) {
		stamped, err := c.checkTimestamps(ctx, s)
		if err != nil && (required || image.Unavailable(err)) {
			return nil, fmt.Errorf("unable to verify RFC3161 timestamp bundle: %w", err)
		}
		times = append(times, stamped...)
	}
	if len(times) == 0 {
		return []time.Time{time.Now()}, nil
	}
	return times, nil
}

func (c *checker) checkLog(ctx context.Context, s *signed, signer verify.VerificationContent, keys *material) (_ []root.Timestamp, err error) {
	if len(s.entries) == 0 {
		return nil, errors.New("the signature has no transparency log entry")
	}
	logged := &loggedSignature{signed: s, signer: signer}
	for _, written := range s.entries {
		entry, err := tlog.ParseTransparencyLogEntry(written)
		if err != nil {
			return nil, fmt.Errorf("error verifying bundle: an entry of the kind %s %s: %w", written.GetKindVersion().GetKind(), written.GetKindVersion().GetVersion(), err)
		}
		logged.parsed = append(logged.parsed, entry)
	}
	if keys.logs, err = c.logs(ctx, c.attestor.LogKey, (*root.TrustedRoot).RekorLogs); err != nil {
		return nil, err
	}
	times, err := verify.VerifyTlogEntry(logged, keys, 1, true)
	if err != nil {
		return nil, fmt.Errorf("error verifying bundle: %w", err)
	}
	return times, nil
}

func (c *checker) checkTimestamps(ctx context.Context, s *signed) ([]time.Time, error) {
	authorities, err := c.timestampAuthorities(ctx)
	if err != nil {
		return nil, err
	}
	err = errors.New("the signature has no timestamp of a trusted authority")
	for _, response := range s.timestamps[:min(len(s.timestamps), maxAttachments)] {
		for _, authority := range authorities {
			var timestamp *root.Timestamp
			if timestamp, err = authority.Verify(response, s.stamped); err == nil {
				return []time.Time{timestamp.Time}, nil
			}
		}
	}
	return nil, err
}

// checkKeyHolder follows cosign: the policy's certificate must chain to the policy's roots,
// but only a certificate that came with the signature can have expired.
func (c *checker) checkKeyHolder(ctx context.Context, s *signed, times []time.Time) error {
	if c.certificate != nil && c.attestor.Roots != "" {
		if err := c.checkChain(ctx, c.certificate, nil, []time.Time{c.certificate.NotBefore}); err != nil {
			return fmt.Errorf("failed to load validate certificate chain: %w", err)
		}
	}
	for _, at := range times {
		if s.certificate != nil && !bundle.NewCertificate(s.certificate).ValidAtTime(at, nil) {
			return fmt.Errorf("the signature's certificate was not valid at %s", at.UTC().Format(time.RFC3339))
		}
	}
	return nil
}

func (c *checker) checkChain(ctx context.Context, certificate *x509.Certificate, intermediates []*x509.Certificate, times []time.Time) error {
	authorities, err := c.certificateAuthorities(ctx, intermediates)
	if err != nil {
		return err
	}
	// Fulcio marks as critical a kind of name that crypto/x509 does not read.
	leaf := *certificate
	leaf.UnhandledCriticalExtensions = slices.DeleteFunc(slices.Clone(leaf.UnhandledCriticalExtensions), func(id asn1.ObjectIdentifier) bool { return id.Equal(cryptoutils.SANOID) })
	trusted := &material{authorities: authorities}
	var chains [][]*x509.Certificate
	for _, at := range times {
		if chains, err = verify.VerifyLeafCertificate(at, &leaf, trusted); err != nil {
			return fmt.Errorf("cert verification failed: no trusted authority vouched for it at %s: %w", at.UTC().Format(time.RFC3339), err)
		}
	}
	if c.attestor.IgnoreSCT {
		return nil
	}
	if trusted.ctLogs, err = c.logs(ctx, c.attestor.CTLogKey, (*root.TrustedRoot).CTLogs); err != nil {
		return err
	}
	return verify.VerifySignedCertificateTimestamp(chains, 1, trusted)
}

// loggedSignature shows a signature to [verify.VerifyTlogEntry].
type loggedSignature struct {
	verify.BaseSignedEntity
	signed *signed
	signer verify.VerificationContent
	parsed []*tlog.Entry
}

func (l *loggedSignature) TlogEntries() ([]*tlog.Entry, error) { return l.parsed, nil }

func (l *loggedSignature) SignatureContent() (verify.SignatureContent, error) {
	return l.signed.content, nil
}

func (l *loggedSignature) VerificationContent() (verify.VerificationContent, error) {
	return l.signer, nil
}

// keySigner is the attestor's key. The log may know it by a certificate.
type keySigner struct{ verify.VerificationContent }

func (k keySigner) CompareKey(logged any, keys root.TrustedMaterial) bool {
	if certificate, ok := logged.(*x509.Certificate); ok {
		logged = certificate.PublicKey
	}
	return k.VerificationContent.CompareKey(logged, keys)
}
