package library

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
)

type imageDataKey struct{}

// WithImageData supplies what image.GetMetadata answers, by the reference as the policy spells it.
func WithImageData(ctx context.Context, images map[string]doc.Object) context.Context {
	return context.WithValue(ctx, imageDataKey{}, images)
}

// Metadata returns what image.GetMetadata does. As in Kyverno, the manifest and the
// configuration have only their standard fields, and every number is a double.
func Metadata(ctx context.Context, lookup image.Lookup) (doc.Object, error) {
	supplied, _ := ctx.Value(imageDataKey{}).(map[string]doc.Object)
	if data, ok := supplied[lookup.Reference]; ok {
		return data, nil
	}
	description, err := lookup.Describe(ctx)
	if err != nil {
		return nil, err
	}
	// Describe has done both of these.
	digest, _ := lookup.Digest(ctx)
	parsed, _ := name.ParseReference(lookup.Reference)
	repository := parsed.Context()
	manifest, manifestErr := v1.ParseManifest(bytes.NewReader(description.Manifest))
	config, configErr := v1.ParseConfigFile(bytes.NewReader(description.Config))
	fields := doc.Object{
		"image": lookup.Reference, "resolvedImage": repository.Name() + "@" + digest, "registry": repository.RegistryStr(),
		"repository": repository.RepositoryStr(), "identifier": parsed.Identifier(), "digest": digest, "manifest": manifest, "config": config,
	}
	if tag := identifierOf[name.Tag](parsed); tag != "" {
		fields["tag"], fields["resolvedImage"] = tag, repository.Name()+":"+tag+"@"+digest
	}
	if description.Index != nil {
		fields["imageIndex"] = json.RawMessage(description.Index)
	}
	encoded, err := json.Marshal(fields)
	var data doc.Object
	err = errors.Join(manifestErr, configErr, err, json.Unmarshal(encoded, &data))
	return data, err
}
