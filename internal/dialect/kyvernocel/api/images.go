package api

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/image"
)

// ImageValidatingSpec is the spec of an ImageValidatingPolicy.
type ImageValidatingSpec struct {
	ValidatingSpec
	MatchImageReferences []ImageMatch           `json:"matchImageReferences,omitempty"`
	Images               []admissionv1.Variable `json:"images,omitempty"`
	Credentials          *image.Credentials     `json:"credentials,omitempty"`
	Attestors            []Attestor             `json:"attestors,omitempty"`
	Attestations         []Attestation          `json:"attestations,omitempty"`
	Checks               ImageChecks            `json:"validationConfigurations,omitzero"`
}

// ImageMatch has a glob, or an expression about ref.
type ImageMatch struct {
	Glob       string `json:"glob,omitempty"`
	Expression string `json:"expression,omitempty"`
}

// ImageChecks are all on unless they are turned off.
type ImageChecks struct {
	MutateDigest *bool `json:"mutateDigest,omitempty"`
	VerifyDigest *bool `json:"verifyDigest,omitempty"`
	Required     *bool `json:"required,omitempty"`
}

// Attestation names a type of in-toto statement or of referrer.
type Attestation struct {
	Name     string       `json:"name"`
	InToto   *TypedByName `json:"intoto,omitempty"`
	Referrer *TypedByName `json:"referrer,omitempty"`
}

// TypedByName holds a predicate type or an artifact type.
type TypedByName struct {
	Type string `json:"type"`
}

// Attestor has one of Cosign and Notary.
type Attestor struct {
	Name   string  `json:"name"`
	Cosign *Cosign `json:"cosign,omitempty"`
	Notary *Notary `json:"notary,omitempty"`
}

// Text is given, or computed for each request.
type Text struct {
	Value      string `json:"value,omitempty"`
	Expression string `json:"expression,omitempty"`
}

// Notary holds the authorities of signers and of timestamps.
type Notary struct {
	Certs    Text `json:"certs,omitzero"`
	TSACerts Text `json:"tsaCerts,omitzero"`
}

// Cosign has one of Key, Certificate and Keyless.
type Cosign struct {
	Key         *Key              `json:"key,omitempty"`
	Certificate *Certificate      `json:"certificate,omitempty"`
	Keyless     *Keyless          `json:"keyless,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Source      SignatureSource   `json:"source,omitzero"`
	CTLog       Logs              `json:"ctlog,omitzero"`
	TrustedRoot Text              `json:"trustedRoot,omitzero"`
	TUF         TUF               `json:"tuf,omitzero"`
}

// Key is a public key.
type Key struct {
	Data          string `json:"data,omitempty"`
	Expression    string `json:"expression,omitempty"`
	KMS           string `json:"kms,omitempty"`
	HashAlgorithm string `json:"hashAlgorithm,omitempty"`
}

// Certificate is the signer's, the authorities above it, or both.
type Certificate struct {
	Cert      Text `json:"cert,omitzero"`
	CertChain Text `json:"certChain,omitzero"`
}

// Keyless is met by a certificate for any of its identities.
type Keyless struct {
	Identities           []Identity        `json:"identities"`
	Roots                string            `json:"roots,omitempty"`
	AdditionalExtensions map[string]string `json:"additionalExtensions,omitempty"`
}

// Identity is whom a certificate names. SubjectExpression computes a SubjectRegExp.
type Identity struct {
	Subject           string `json:"subject,omitempty"`
	SubjectRegExp     string `json:"subjectRegExp,omitempty"`
	SubjectExpression string `json:"subjectExpression,omitempty"`
	Issuer            string `json:"issuer,omitempty"`
	IssuerRegExp      string `json:"issuerRegExp,omitempty"`
}

// SignatureSource says where signatures are, if not beside the image.
type SignatureSource struct {
	Repository  string      `json:"repository,omitempty"`
	TagPrefix   string      `json:"tagPrefix,omitempty"`
	PullSecrets []SecretRef `json:"PullSecrets,omitempty"`
}

// SecretRef names a Secret of the engine's.
type SecretRef struct {
	Name string `json:"name"`
}

// Logs says which transparency logs must know a signature and its certificate.
type Logs struct {
	URL                string `json:"url,omitempty"`
	RekorPubKey        string `json:"rekorPubKey,omitempty"`
	CTLogPubKey        string `json:"ctLogPubKey,omitempty"`
	TSACertChain       string `json:"tsaCertChain,omitempty"`
	InsecureIgnoreTlog bool   `json:"insecureIgnoreTlog,omitempty"`
	InsecureIgnoreSCT  bool   `json:"insecureIgnoreSCT,omitempty"`
}

// TUF is a repository that serves a trusted root.
type TUF struct {
	Mirror string `json:"mirror,omitempty"`
	Root   struct {
		// Data is in base64.
		Data string `json:"data,omitempty"`
		Path string `json:"path,omitempty"`
	} `json:"root,omitzero"`
}
