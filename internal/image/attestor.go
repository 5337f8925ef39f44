package image

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// maxCertificates bounds the work of building a chain.
const maxCertificates = 32

// SecretName reads "name" or "namespace/name".
func SecretName(written string) types.NamespacedName {
	namespace, name, qualified := strings.Cut(strings.TrimPrefix(written, "/"), "/")
	if !qualified {
		return types.NamespacedName{Name: namespace}
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Credentials is how both of Kyverno's families say which ones to use.
type Credentials struct {
	AllowInsecureRegistry bool     `json:"allowInsecureRegistry,omitempty"`
	Providers             []string `json:"providers,omitempty"`
	Secrets               []string `json:"secrets,omitempty"`
}

// Check reports the faults of the credentials at path. They may be nil.
func (c *Credentials) Check(build *policy.Build, source *policy.Source, path doc.Path) {
	if c == nil {
		return
	}
	for i, provider := range c.Providers {
		at := path.Child("providers").Index(i)
		if build.OneOf(source, at, provider, "default", "github", "amazon", "azure", "google") && provider != "default" && provider != "github" {
			build.Warnf(source, at, "the provider %s is not built in; use a pull secret, or name its credential helper in the Docker configuration", provider)
		}
	}
}

// Access returns what the credentials ask for. They may be nil.
func (c *Credentials) Access() (access policy.Access) {
	if c == nil {
		return access
	}
	access.Insecure, access.GitHub = c.AllowInsecureRegistry, slices.Contains(c.Providers, "github")
	for _, secret := range c.Secrets {
		access.PullSecrets = append(access.PullSecrets, SecretName(secret))
	}
	return access
}

// SetKey gives attestor a key in PEM, or the Secret behind k8s://namespace/name.
func SetKey(attestor *policy.Attestor, key string) error {
	key = strings.TrimSpace(key)
	scheme, rest, isAddress := strings.Cut(key, "://")
	switch {
	case key == "":
		return errors.New("the public key is empty")
	case !isAddress || strings.HasPrefix(key, "-----"):
		attestor.Key = key
	case scheme == "k8s" && SecretName(rest).Name != "":
		attestor.KeySecret = SecretName(rest)
	default:
		return fmt.Errorf("the key %s is not supported: Sanmon reaches no %s:// keys; export it with cosign public-key, and put it in the policy or a Secret", key, scheme)
	}
	return nil
}

// PublicKey reads a key in PEM.
func PublicKey(text string) (crypto.PublicKey, error) {
	block, _ := pem.Decode([]byte(strings.TrimSpace(text)))
	switch {
	case block == nil:
		return nil, errors.New("failed to load public key from PEM: there is no PEM block")
	case block.Type == "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("failed to load public key from PEM: %w", err)
	}
	return key, nil
}

// Certificates reads at least one certificate from PEM, which may itself be in base64.
func Certificates(text string) ([]*x509.Certificate, error) {
	rest, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		rest = []byte(strings.TrimSpace(text))
	}
	var all []*x509.Certificate
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("failed to load certificates: %w", err)
		}
		if all = append(all, certificate); len(all) > maxCertificates {
			return nil, fmt.Errorf("failed to load certificates: there are more than %d", maxCertificates)
		}
	}
	if len(all) == 0 {
		return nil, errors.New("failed to load certificates: there is no PEM block")
	}
	return all, nil
}

// Hash returns the algorithm of [policy.Attestor.Hash].
func Hash(name string) (crypto.Hash, error) {
	hash, known := map[string]crypto.Hash{"sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512}[cmp.Or(name, "sha256")]
	if !known {
		return 0, fmt.Errorf("invalid signature algorithm provided %s", name)
	}
	return hash, nil
}

// Check finds what would keep every signature from counting for attestor.
func Check(attestor *policy.Attestor) error {
	_, err := Hash(attestor.Hash)
	errs := []error{err}
	for _, key := range []string{attestor.Key, attestor.LogKey, attestor.CTLogKey} {
		if key != "" {
			_, err := PublicKey(key)
			errs = append(errs, err)
		}
	}
	for _, certificates := range []string{attestor.Certificate, attestor.Roots, attestor.TimestampChain} {
		if certificates != "" {
			_, err := Certificates(certificates)
			errs = append(errs, err)
		}
	}
	for _, identity := range attestor.Identities {
		_, subjectErr := regexp.Compile(identity.SubjectRegExp)
		_, issuerErr := regexp.Compile(identity.IssuerRegExp)
		errs = append(errs, subjectErr, issuerErr)
	}
	return errors.Join(errs...)
}
