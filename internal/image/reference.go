package image

import (
	_ "crypto/sha256" // A digest parses only if its algorithm is linked in.
	_ "crypto/sha512"
	"fmt"
	"path"
	"strings"

	"github.com/distribution/reference"

	"sanmon.dev/sanmon/internal/doc"
)

const defaultRegistry = "docker.io"

// Reference is an image's name as Kyverno reads it. It has a tag, a digest or both.
type Reference struct{ Registry, Path, Tag, Digest string }

// Parse adds the default registry, but unlike Docker no library/.
func Parse(image string) (Reference, error) {
	first, _, hasSlash := strings.Cut(image, "/")
	if !hasSlash || !strings.ContainsAny(first, ".:") && first != "localhost" && first == strings.ToLower(first) {
		image = defaultRegistry + "/" + image
	}
	parsed, err := reference.Parse(image)
	if err != nil {
		return Reference{}, fmt.Errorf("bad image: %s: %w", image, err)
	}
	named, isNamed := parsed.(reference.Named)
	if !isNamed {
		return Reference{}, fmt.Errorf("bad image: %s: it has no name", image)
	}
	r := Reference{Registry: reference.Domain(named), Path: reference.Path(named)}
	if digested, hasDigest := parsed.(reference.Digested); hasDigest {
		r.Digest = digested.Digest().String()
	}
	if tagged, hasTag := parsed.(reference.Tagged); hasTag {
		r.Tag = tagged.Tag()
	} else if r.Digest == "" {
		r.Tag = "latest"
	}
	return r, nil
}

func (r Reference) repository() string { return strings.TrimPrefix(r.Registry+"/"+r.Path, "/") }

// Tagged leaves out the digest.
func (r Reference) Tagged() string { return r.repository() + ":" + r.Tag }

// String leaves out the tag if there is a digest.
func (r Reference) String() string {
	if r.Digest == "" {
		return r.Tagged()
	}
	return r.repository() + "@" + r.Digest
}

// Variable returns the fields that a classic policy sees.
func (r Reference) Variable() doc.Object {
	described := doc.Object{"registry": r.Registry, "path": r.Path, "name": path.Base(r.Path), "reference": r.String(), "referenceWithTag": r.Tagged()}
	if r.Tag != "" {
		described["tag"] = r.Tag
	}
	if r.Digest != "" {
		described["digest"] = r.Digest
	}
	return described
}
