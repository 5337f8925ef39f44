package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far an API server's clock may be behind ours.
const clockSkew = time.Hour

type certificate = x509.Certificate

// authorities is a CA bundle.
type authorities []*certificate

// parseAuthorities takes a bundle that cannot be read for one that trusts nothing.
func parseAuthorities(text []byte) authorities {
	parsed, err := cert.ParseCertsPEM(text)
	if err != nil {
		return nil
	}
	return parsed
}

func (a authorities) encode() (text []byte) {
	for _, authority := range a {
		text = append(text, encodeCertificate(authority.Raw)...)
	}
	return text
}

func (a authorities) with(more authorities) authorities {
	all := slices.Clone(a)
	for _, authority := range more {
		if !slices.ContainsFunc(all, authority.Equal) {
			all = append(all, authority)
		}
	}
	return all
}

func (a authorities) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range a {
		pool.AddCert(authority)
	}
	return pool
}

// pair is a serving certificate with its chain and key.
type pair struct {
	tls.Certificate
	certPEM, keyPEM []byte
	chain           authorities
}

func parsePair(certPEM, keyPEM []byte) (*pair, error) {
	parsed, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	chain, err := cert.ParseCertsPEM(certPEM)
	if err != nil {
		return nil, err
	}
	return &pair{Certificate: parsed, certPEM: certPEM, keyPEM: keyPEM, chain: chain}, nil
}

func (p *pair) equal(other *pair) bool { return p.Leaf.Equal(other.Leaf) }

// validFor says why a client with bundle would refuse the certificate now, for one of hosts.
func (p *pair) validFor(bundle authorities, hosts []string) error {
	_, err := p.Leaf.Verify(x509.VerifyOptions{Roots: bundle.pool(), Intermediates: p.chain.pool()})
	for _, host := range hosts {
		err = errors.Join(err, p.Leaf.VerifyHostname(host))
	}
	return err
}

func (p *pair) trustedBy(bundles []authorities) bool {
	return !slices.ContainsFunc(bundles, func(bundle authorities) bool { return p.validFor(bundle, nil) != nil })
}

// issue makes an authority that signs one certificate. Its key is thrown away, so that
// nothing which is stored can sign another.
func issue(hosts []string, validity time.Duration) (*pair, authorities, error) {
	authorityKey, authorityErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(authorityErr, keyErr); err != nil {
		return nil, nil, err
	}
	from, until := time.Now().Add(-clockSkew), time.Now().Add(validity)
	template := &certificate{
		Subject: pkix.Name{CommonName: "sanmon-ca-" + rand.Text()[:8]}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, authorityKey.Public(), authorityKey)
	if err != nil {
		return nil, nil, err
	}
	authority, err := x509.ParseCertificate(signed)
	if err != nil {
		return nil, nil, err
	}
	template = &certificate{
		Subject: pkix.Name{CommonName: "sanmon"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	signed, err = x509.CreateCertificate(rand.Reader, template, authority, key.Public(), authorityKey)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(err, keyErr); err != nil {
		return nil, nil, err
	}
	issued, err := parsePair(encodeCertificate(signed), keyPEM)
	return issued, authorities{authority}, err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}
