package policy

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
)

// Registries reads images and checks who signed them. An error wraps [ErrUnavailable] if it
// says nothing about the image. Any other is final: the image is absent, or is not signed as asked.
type Registries interface {
	// Open settles which digest a reference stands for. All that the image then says is about that digest.
	Open(ctx context.Context, reference string, access Access) (Image, error)
	// VerifyBlob checks a signature that needs no registry, and returns the signer's name, if it has one.
	VerifyBlob(ctx context.Context, blob SignedBlob, attestor *Attestor) (signer string, err error)
	// With returns registries that read pull secrets and keys from secrets.
	With(secrets Secrets) Registries
	// Within returns registries for a policy that may name only the Secrets of one namespace.
	Within(namespace string) Registries
}

// Secrets returns a Secret, or nil and no error if there is none. A name without a namespace is the engine's own.
type Secrets func(ctx context.Context, name types.NamespacedName) (doc.Object, error)

// Access is how a policy wants a registry to be read.
type Access struct {
	PullSecrets []types.NamespacedName
	// GitHub offers GITHUB_TOKEN to ghcr.io, Insecure allows plain HTTP, and Fresh goes past the cache.
	GitHub, Insecure, Fresh bool
}

// Image is one digest in one repository. It is safe for concurrent use.
type Image interface {
	Digest() string
	Describe(ctx context.Context) (Description, error)
	// Verify returns nil if attestor signed the image.
	Verify(ctx context.Context, attestor *Attestor) error
	// Statements returns the attestations that attestor signed about the image, oldest first if
	// the registry keeps an order. Each has a predicate. Notation looks only at artifacts of the type.
	Statements(ctx context.Context, attestor *Attestor, predicateType string) ([]doc.Object, error)
}

// Description is an image's JSON documents. Behind an index, the other two are those for linux/amd64.
type Description struct{ Index, Manifest, Config []byte }

// SignedBlob is a message with a detached signature.
type SignedBlob struct {
	Message, Signature []byte
	// Certificate, in PEM, and LogEntry, in cosign's JSON, may be empty.
	Certificate, LogEntry []byte
}

// SignatureFormat says where signatures are kept, and how.
type SignatureFormat uint8

const (
	// CosignTags is cosign's .sig and .att tags.
	CosignTags SignatureFormat = iota
	// CosignReferrers also has the same signatures among the image's referrers.
	CosignReferrers
	// SigstoreBundles is referrers that each hold a bundle.
	SigstoreBundles
	// BundlesOrTags is the bundles if the image has any, and otherwise the tags.
	BundlesOrTags
	// Notation is the Notary Project's signatures.
	Notation
	// Unsigned takes an image's referrers for its statements, and checks nothing.
	Unsigned
)

// Attestor is someone whose signature counts. Keys and certificates are in PEM.
// With neither a key nor a certificate, the signature must bring a certificate.
type Attestor struct {
	Format SignatureFormat

	Key       string
	KeySecret types.NamespacedName
	// Hash is sha224, sha256, sha384 or sha512. Empty means sha256.
	Hash        string
	Certificate string
	// Roots replaces the trusted root's certificate authorities.
	Roots string

	// One of Identities, if there are any, must be the certificate's, and it must have all Extensions.
	Identities []Identity
	Extensions map[string]string
	// Wildcards lets an identity's Subject and Issuer hold * and ?, as extensions always may.
	Wildcards bool
	// Annotations must be among what was signed.
	Annotations map[string]string

	IgnoreLog, IgnoreSCT bool
	// These replace their parts of the trusted root.
	LogKey, CTLogKey, TimestampChain string
	// TrustedRoot is a trusted_root.json. Without it TUF supplies one.
	TrustedRoot string
	TUF         TUF

	// Repository, if set, holds the signatures, and PullSecrets help to read it.
	Repository, TagPrefix string
	PullSecrets           []types.NamespacedName
}

// Identity is whom a certificate names. An empty field asks for nothing.
type Identity struct{ Subject, SubjectRegExp, Issuer, IssuerRegExp string }

// TUF is a repository that serves a trusted root. Root is its root.json, or else RootFile is the path of that.
type TUF struct{ Mirror, Root, RootFile string }
