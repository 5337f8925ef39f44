package library

import (
	"crypto/x509"
	"encoding/json"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/certificate"
)

// certificateFields are the fields of Go's x509.Certificate that Kyverno shows. Subject is not one.
const certificateFields = `Raw RawTBSCertificate RawSubjectPublicKeyInfo RawSubject RawIssuer Signature
	PublicKeyAlgorithm PublicKey SerialNumber Issuer NotBefore NotAfter KeyUsage ExtKeyUsage Extensions ExtraExtensions
	BasicConstraintsValid IsCA MaxPathLen MaxPathLenZero AuthorityKeyId OCSPServer IssuingCertificateURL
	DNSNames EmailAddresses IPAddresses CRLDistributionPoints PolicyIdentifiers PermittedDNSDomainsCritical
	PermittedDNSDomains ExcludedDNSDomains PermittedIPRanges ExcludedIPRanges
	PermittedEmailAddresses ExcludedEmailAddresses PermittedURIDomains ExcludedURIDomains`

// decodeX509 returns a certificate, or a request for one, as Go encodes it in JSON.
func decodeX509(content string) (doc.Object, error) {
	parsed, err := certificate.Parse(content)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(parsed)
	if err != nil {
		return nil, err
	}
	var all doc.Object
	err = json.Unmarshal(encoded, &all)
	issued, isCertificate := parsed.(*x509.Certificate)
	if err != nil || !isCertificate {
		return all, err
	}
	shown := doc.Object{}
	for field := range strings.FieldsSeq(certificateFields) {
		shown[field] = all[field]
	}
	shown["SerialNumber"] = float64(issued.SerialNumber.Int64())
	return shown, nil
}
