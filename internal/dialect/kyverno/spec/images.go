package spec

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/image"
)

// The values of an [ImageVerification]'s type.
const (
	Cosign         = "Cosign"
	SigstoreBundle = "SigstoreBundle"
	Notary         = "Notary"
)

// ImageVerification is an entry of verifyImages.
type ImageVerification struct {
	Type                     string             `json:"type"`
	FailureAction            string             `json:"failureAction"`
	ImageReferences          []string           `json:"imageReferences"`
	SkipImageReferences      []string           `json:"skipImageReferences"`
	Attestors                []AttestorSet      `json:"attestors"`
	Attestations             []Attestation      `json:"attestations"`
	Validate                 ImageValidation    `json:"validate"`
	Annotations              map[string]string  `json:"annotations"`
	Repository               string             `json:"repository"`
	CosignOCI11              bool               `json:"cosignOCI11"`
	MutateDigest             *bool              `json:"mutateDigest"`
	VerifyDigest             *bool              `json:"verifyDigest"`
	Required                 *bool              `json:"required"`
	UseCache                 *bool              `json:"useCache"`
	ImageRegistryCredentials *image.Credentials `json:"imageRegistryCredentials"`

	// These are from before there were attestors.
	Image                string            `json:"image"`
	Key                  string            `json:"key"`
	Roots                string            `json:"roots"`
	Subject              string            `json:"subject"`
	Issuer               string            `json:"issuer"`
	AdditionalExtensions map[string]string `json:"additionalExtensions"`
}

// References returns the patterns of the images that v is about.
func (v *ImageVerification) References() []string {
	if v.Image == "" {
		return v.ImageReferences
	}
	return slices.Concat(v.ImageReferences, []string{v.Image})
}

// PinsImages reports whether any entry has mutateDigest, which Kyverno applies to all of the rule's images.
func (r *Rule) PinsImages() bool {
	return slices.ContainsFunc(r.VerifyImages, func(v ImageVerification) bool { return v.MutateDigest == nil || *v.MutateDigest })
}

// ImageFailureAction is Enforce if any entry's is, and else the first that is set.
func (r *Rule) ImageFailureAction() (action string) {
	for _, entry := range r.VerifyImages {
		if action == "" || strings.EqualFold(entry.FailureAction, "Enforce") {
			action = entry.FailureAction
		}
	}
	return action
}

// ImageValidation denies an image by what its named attestations say.
type ImageValidation struct {
	Message string `json:"message"`
	Deny    *Deny  `json:"deny"`
}

// AttestorSet is met by Count of its entries, or by all.
type AttestorSet struct {
	Count   int        `json:"count"`
	Entries []Attestor `json:"entries"`
}

// Attestor has one of Keys, Certificates, Keyless and Attestor.
type Attestor struct {
	Keys               *Keys             `json:"keys"`
	Certificates       *Certificates     `json:"certificates"`
	Keyless            *Keyless          `json:"keyless"`
	Attestor           *AttestorSet      `json:"attestor"`
	Annotations        map[string]string `json:"annotations"`
	Repository         string            `json:"repository"`
	SignatureAlgorithm string            `json:"signatureAlgorithm"`
}

// Logs says which transparency logs must know a signature and its certificate.
type Logs struct {
	Rekor struct {
		URL        string `json:"url"`
		PublicKey  string `json:"pubkey"`
		IgnoreTlog bool   `json:"ignoreTlog"`
	} `json:"rekor"`
	CTLog struct {
		PublicKey    string `json:"pubkey"`
		IgnoreSCT    bool   `json:"ignoreSCT"`
		TSACertChain string `json:"tsaCertChain"`
	} `json:"ctlog"`
}

// Keys is one or more public keys.
type Keys struct {
	Logs
	PublicKeys         string      `json:"publicKeys"`
	Secret             *ObjectName `json:"secret"`
	KMS                string      `json:"kms"`
	SignatureAlgorithm string      `json:"signatureAlgorithm"`
}

// Certificates is the signer's certificate, the authorities above it, or both.
type Certificates struct {
	Logs
	Cert      string `json:"cert"`
	CertChain string `json:"certChain"`
}

// Keyless is an identity that an authority certified for one signature.
type Keyless struct {
	Logs
	Subject              string            `json:"subject"`
	SubjectRegExp        string            `json:"subjectRegExp"`
	Issuer               string            `json:"issuer"`
	IssuerRegExp         string            `json:"issuerRegExp"`
	Roots                string            `json:"roots"`
	AdditionalExtensions map[string]string `json:"additionalExtensions"`
}

// Attestation is a signed statement that must exist. Each of Conditions has any and all.
type Attestation struct {
	Name          string        `json:"name"`
	Type          string        `json:"type"`
	PredicateType string        `json:"predicateType"`
	Attestors     []AttestorSet `json:"attestors"`
	Conditions    []any         `json:"conditions"`
}

// ImageExtractor says where a custom kind keeps images.
type ImageExtractor struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	Value    string `json:"value"`
	Key      string `json:"key"`
	JMESPath string `json:"jmesPath"`
}

// Steps returns the way to the image's field, or nothing if the extractor names none.
func (e ImageExtractor) Steps() (steps []string) {
	for step := range strings.SplitSeq(e.Path, "/") {
		if step = strings.TrimSpace(step); step != "" {
			steps = append(steps, step)
		}
	}
	if e.Value != "" {
		steps = append(steps, e.Value)
	}
	return steps
}

// Manifests is validate.manifests.
type Manifests struct {
	Attestors        []AttestorSet   `json:"attestors"`
	AnnotationDomain string          `json:"annotationDomain"`
	IgnoreFields     []IgnoredFields `json:"ignoreFields"`
	Repository       string          `json:"repository"`
	DryRun           struct {
		Enable    bool   `json:"enable"`
		Namespace string `json:"namespace"`
	} `json:"dryRun"`
}

// IgnoredFields may differ from the signed manifest in the objects that one of Objects describes, or in all.
type IgnoredFields struct {
	Fields  []string        `json:"fields"`
	Objects []ObjectPattern `json:"objects"`
}

// ObjectPattern describes objects with wildcards. An empty field stands for all.
type ObjectPattern struct {
	Group     string `json:"group"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}
