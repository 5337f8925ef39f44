package signaturetest

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"math/big"
	"net/url"
	"testing"
	"time"

	"github.com/digitorus/timestamp"
	ct "github.com/google/certificate-transparency-go"
	"github.com/google/certificate-transparency-go/tls"
	ctx509 "github.com/google/certificate-transparency-go/x509"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

// Key is a key pair, with a certificate if someone has issued one.
type Key struct {
	tb          testing.TB
	private     *ecdsa.PrivateKey
	certificate *x509.Certificate
}

// NewKey makes one without a certificate.
func NewKey(tb testing.TB) *Key {
	return &Key{tb: tb, private: value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(tb)}
}

// PublicKey returns it in PEM.
func (k *Key) PublicKey() string {
	return string(value(cryptoutils.MarshalPublicKeyToPEM(k.private.Public()))(k.tb))
}

// Certificate returns it in PEM.
func (k *Key) Certificate() string {
	return string(value(cryptoutils.MarshalCertificateToPEM(k.certificate))(k.tb))
}

// Sign returns the signature of message's SHA-256.
func (k *Key) Sign(message []byte) []byte {
	digest := sha256.Sum256(message)
	return value(ecdsa.SignASN1(rand.Reader, k.private, digest[:]))(k.tb)
}

func (k *Key) id() [sha256.Size]byte {
	return sha256.Sum256(value(x509.MarshalPKIXPublicKey(k.private.Public()))(k.tb))
}

// certify gives subject a certificate. It is valid for a day on either side, unless the template says otherwise.
func (k *Key) certify(subject *Key, template x509.Certificate) *Key {
	template.SerialNumber, template.BasicConstraintsValid = big.NewInt(1), true
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().Add(24*time.Hour)
	}
	encoded := value(x509.CreateCertificate(rand.Reader, &template, cmp.Or(k.certificate, &template), subject.private.Public(), k.private))(k.tb)
	subject.certificate = value(x509.ParseCertificate(encoded))(k.tb)
	return subject
}

// Authority is a whole Sigstore in memory: a certificate authority, its log, a log of signatures and a timestamp authority.
type Authority struct {
	Root, CTLog, Log *Key
	stamper          *Key
}

// NewAuthority makes one that nobody else trusts.
func NewAuthority(tb testing.TB) *Authority {
	a := &Authority{Root: NewKey(tb), CTLog: NewKey(tb), Log: NewKey(tb)}
	a.Root.certify(a.Root, x509.Certificate{Subject: pkix.Name{CommonName: "test root"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign})
	// RFC 3161 wants this use alone, and marked as critical.
	timestamping := value(asn1.Marshal([]asn1.ObjectIdentifier{{1, 3, 6, 1, 5, 5, 7, 3, 8}}))(tb)
	a.stamper = a.Root.certify(NewKey(tb), x509.Certificate{
		Subject: pkix.Name{CommonName: "test timestamps"}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 37}, Critical: true, Value: timestamping}},
	})
	return a
}

// TimestampChain returns the timestamp authority's certificates in PEM.
func (a *Authority) TimestampChain() string { return a.stamper.Certificate() + a.Root.Certificate() }

// TrustedRoot returns the authority's trusted_root.json.
func (a *Authority) TrustedRoot() string {
	tb, since := a.Root.tb, a.Root.certificate.NotBefore
	logOf := func(k *Key) map[string]*root.TransparencyLog {
		id := k.id()
		return map[string]*root.TransparencyLog{hex.EncodeToString(id[:]): {
			BaseURL: "https://log.test", ID: id[:], PublicKey: k.private.Public(), HashFunc: crypto.SHA256, SignatureHashFunc: crypto.SHA256, ValidityPeriodStart: since,
		}}
	}
	trusted := value(root.NewTrustedRoot(root.TrustedRootMediaType01,
		[]root.CertificateAuthority{&root.FulcioCertificateAuthority{Root: a.Root.certificate, ValidityPeriodStart: since}}, logOf(a.CTLog),
		[]root.TimestampingAuthority{&root.SigstoreTimestampingAuthority{Root: a.Root.certificate, Leaf: a.stamper.certificate, ValidityPeriodStart: since}}, logOf(a.Log)))(tb)
	return string(value(trusted.MarshalJSON())(tb))
}

func signerTemplate() x509.Certificate {
	return x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}}
}

// Issue returns a key with a lasting certificate, which no log knows.
func (a *Authority) Issue(commonName string) *Key {
	template := signerTemplate()
	template.Subject = pkix.Name{CommonName: commonName}
	return a.Root.certify(NewKey(a.Root.tb), template)
}

// Keyless returns a key that was certified an hour ago, for ten minutes, as Fulcio does for a workflow of shop/web.
func (a *Authority) Keyless(subject, issuer string) *Key {
	tb, template := a.Root.tb, signerTemplate()
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter, template.URIs = template.NotBefore.Add(10*time.Minute), []*url.URL{value(url.Parse(subject))(tb)}
	template.ExtraExtensions = []pkix.Extension{
		{Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 1}, Value: []byte(issuer)}, {Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 1, 5}, Value: []byte("shop/web")},
	}
	// The log signs the certificate as it is without the log's signature.
	key := a.Root.certify(NewKey(tb), template)
	sct := ct.SignedCertificateTimestamp{SCTVersion: ct.V1, LogID: ct.LogID{KeyID: a.CTLog.id()}, Timestamp: uint64(template.NotBefore.UnixMilli())}
	entry := &ct.TimestampedEntry{
		Timestamp: sct.Timestamp, EntryType: ct.PrecertLogEntryType, PrecertEntry: &ct.PreCert{IssuerKeyHash: a.Root.id(), TBSCertificate: key.certificate.RawTBSCertificate},
	}
	sct.Signature = ct.DigitallySigned{
		Algorithm: tls.SignatureAndHashAlgorithm{Hash: tls.SHA256, Signature: tls.ECDSA},
		Signature: a.CTLog.Sign(value(ct.SerializeSCTSignatureInput(sct, ct.LogEntry{Leaf: ct.MerkleTreeLeaf{TimestampedEntry: entry}}))(tb)),
	}
	list := value(tls.Marshal(ctx509.SignedCertificateTimestampList{SCTList: []ctx509.SerializedSCT{{Val: value(tls.Marshal(sct))(tb)}}}))(tb)
	template.ExtraExtensions = append(template.ExtraExtensions, pkix.Extension{Id: asn1.ObjectIdentifier(ctx509.OIDExtensionCTSCT), Value: value(asn1.Marshal(list))(tb)})
	return a.Root.certify(key, template)
}

// stamp returns an RFC 3161 response.
func (a *Authority) stamp(message []byte, at time.Time) []byte {
	digest := sha256.Sum256(message)
	token := timestamp.Timestamp{HashAlgorithm: crypto.SHA256, HashedMessage: digest[:], Time: at, Policy: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57264, 2}}
	return value(token.CreateResponseWithOpts(a.stamper.certificate, a.stamper.private, crypto.SHA256))(a.Root.tb)
}
