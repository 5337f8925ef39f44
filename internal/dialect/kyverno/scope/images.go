package scope

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// imageCache keeps the variable images for the object that it was last asked about.
type imageCache struct {
	object, images doc.Object
	err            error
}

func (c *imageCache) of(object doc.Object) (any, bool, error) {
	if reflect.ValueOf(object).UnsafePointer() != reflect.ValueOf(c.object).UnsafePointer() {
		var found []image.Found
		found, c.err = image.Containers(kube.KindOf(object).Kind, object)
		c.object, c.images = object, image.Variable(found)
	}
	return doc.OrNull(c.images), len(c.images) > 0, c.err
}

type imageRegistry struct {
	reference *template.Template
	query     *template.Expression
	written   string
	access    policy.Access
}

func (c *Compiler) imageRegistry(path doc.Path, written *spec.ImageRegistry) source {
	if written.Reference == "" {
		c.Errorf(path, "reference is required")
	}
	written.ImageRegistryCredentials.Check(c.Build, c.Source, path.Child("imageRegistryCredentials"))
	c.Reads.Registry = true
	return &imageRegistry{
		reference: c.Tree(path.Child("reference"), written.Reference), query: c.Expression(path.Child("jmesPath"), written.JMESPath, false),
		written: written.JMESPath, access: written.ImageRegistryCredentials.Access(),
	}
}

func (r *imageRegistry) load(s *Scope, entry string) (any, error) {
	reference, err := r.reference.RenderText(s)
	if err != nil {
		return nil, s.unaddressed("context entry "+entry, err)
	}
	data, err := r.describe(s, reference)
	if s.CLI() && image.Unavailable(err) && !errors.Is(err, image.ErrNoRegistry) {
		// Kyverno's CLI passes over the entry if it has no registry, but not if the registry fails.
		err = errors.New(err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("failed to fetch image descriptor: %s, error: %w", reference, err)
	}
	value, err := s.Apply(r.query, data)
	if err != nil {
		return nil, fmt.Errorf("failed to apply JMESPath (%s) results to context entry %s, error: %w", r.written, entry, err)
	}
	return value, nil
}

func (r *imageRegistry) describe(s *Scope, reference string) (doc.Object, error) {
	lookup := image.Lookup{Session: image.For(s.Request), Reference: reference, Access: r.access}
	description, err := lookup.Describe(s.Context())
	if err != nil {
		return nil, err
	}
	// Describe has done both of these.
	digest, _ := lookup.Digest(s.Context())
	parsed, _ := name.ParseReference(reference)
	identifier := parsed.Identifier()
	if named, _, pinned := strings.Cut(reference, "@"); pinned {
		if _, tag, tagged := strings.Cut(named[strings.LastIndex(named, "/")+1:], ":"); tagged {
			identifier = tag + "@" + identifier
		}
	}
	data := doc.Object{
		"image": reference, "resolvedImage": parsed.Context().Name() + "@" + digest, "identifier": identifier,
		"registry": parsed.Context().RegistryStr(), "repository": parsed.Context().RepositoryStr(),
	}
	for key, text := range map[string][]byte{"manifestList": description.Index, "manifest": description.Manifest, "configData": description.Config} {
		if data[key] = nil; text != nil {
			if data[key], err = doc.Decode(string(text)); err != nil {
				return nil, fmt.Errorf("failed to decode %s: %w", key, err)
			}
		}
	}
	return data, nil
}
