package library

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// certificateFields are the fields of Go's x509.Certificate that Kyverno shows. Subject is not one.
const certificateFields = `Raw RawTBSCertificate RawSubjectPublicKeyInfo RawSubject RawIssuer Signature
	PublicKeyAlgorithm PublicKey SerialNumber Issuer NotBefore NotAfter KeyUsage ExtKeyUsage Extensions ExtraExtensions
	BasicConstraintsValid IsCA MaxPathLen MaxPathLenZero AuthorityKeyId OCSPServer IssuingCertificateURL
	DNSNames EmailAddresses IPAddresses CRLDistributionPoints PolicyIdentifiers PermittedDNSDomainsCritical
	PermittedDNSDomains ExcludedDNSDomains PermittedIPRanges ExcludedIPRanges
	PermittedEmailAddresses ExcludedEmailAddresses PermittedURIDomains ExcludedURIDomains`

// decodeX509 returns the first PEM block, a certificate or a request for one, as Go encodes it in JSON.
func decodeX509(content string) (doc.Object, error) {
	block, _ := pem.Decode([]byte(content))
	switch {
	case block == nil:
		return nil, errors.New("failed to decode PEM block")
	case block.Type == "CERTIFICATE":
		return decodeCertificate(block.Bytes)
	case block.Type == "CERTIFICATE REQUEST":
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return nil, err
		}
		return withReadableKey(request, &request.PublicKey)
	default:
		return nil, errors.New("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST")
	}
}

func decodeCertificate(der []byte) (doc.Object, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	all, err := withReadableKey(certificate, &certificate.PublicKey)
	if err != nil {
		return nil, err
	}
	shown := doc.Object{}
	for field := range strings.FieldsSeq(certificateFields) {
		shown[field] = all[field]
	}
	shown["SerialNumber"] = float64(certificate.SerialNumber.Int64())
	return shown, nil
}

// withReadableKey encodes holder after turning the modulus of its key into text, as no double holds it.
func withReadableKey(holder any, key *any) (doc.Object, error) {
	public, ok := (*key).(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("certificate should use rsa algorithm")
	}
	*key = doc.Object{"N": public.N.String(), "E": public.E}
	encoded, err := json.Marshal(holder)
	if err != nil {
		return nil, err
	}
	var object doc.Object
	err = json.Unmarshal(encoded, &object)
	return object, err
}
