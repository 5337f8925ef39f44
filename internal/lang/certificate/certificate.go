// Package certificate reads PEM for the X.509 functions of the policy languages.
package certificate

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

// Parse returns the first PEM block as an *x509.Certificate or an *x509.CertificateRequest,
// ready to be encoded as JSON: the modulus of its key is text, since no double holds it.
func Parse(text string) (any, error) {
	block, _ := pem.Decode([]byte(text))
	switch {
	case block == nil:
		return nil, errors.New("failed to decode PEM block")
	case block.Type == "CERTIFICATE":
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate, makeReadable(&certificate.PublicKey)
	case block.Type == "CERTIFICATE REQUEST":
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return nil, err
		}
		return request, makeReadable(&request.PublicKey)
	default:
		return nil, errors.New("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST")
	}
}

func makeReadable(key *any) error {
	public, ok := (*key).(*rsa.PublicKey)
	if !ok {
		return errors.New("certificate should use rsa algorithm")
	}
	*key = map[string]any{"N": public.N.String(), "E": public.E}
	return nil
}
