package library

import (
	"context"
	"fmt"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/go-containerregistry/pkg/name"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

type imageDataKey struct{}

// WithImageData supplies what image.GetMetadata answers, by the reference as the policy spells it.
func WithImageData(ctx context.Context, images map[string]doc.Object) context.Context {
	return context.WithValue(ctx, imageDataKey{}, images)
}

func imageFunctions() []cel.EnvOption {
	self, reference := hostType(Image), cel.OpaqueType("kyverno.image")
	part := func(partName string, of func(name.Reference) string) cel.EnvOption {
		return method(partName, overload{[]*cel.Type{reference}, cel.StringType, func(args ...ref.Val) ref.Val {
			return types.String(of(unwrap[name.Reference](args[0])))
		}})
	}
	return []cel.EnvOption{
		function(fromString(reference, func(image string) ref.Val {
			parsed, err := name.ParseReference(image)
			if err != nil {
				return types.WrapErr(err)
			}
			return opaque[name.Reference]{reference, parsed}
		}), "image", "parseImageReference"),
		function(fromString(cel.BoolType, func(image string) ref.Val {
			_, err := name.ParseReference(image)
			return types.Bool(err == nil)
		}), "isImage"),
		part("registry", func(image name.Reference) string { return image.Context().RegistryStr() }),
		part("repository", func(image name.Reference) string { return image.Context().RepositoryStr() }),
		part("identifier", name.Reference.Identifier),
		part("tag", identifierOf[name.Tag]),
		part("digest", identifierOf[name.Digest]),
		method("containsDigest", overload{[]*cel.Type{reference}, cel.BoolType, func(args ...ref.Val) ref.Val {
			return types.Bool(identifierOf[name.Digest](unwrap[name.Reference](args[0])) != "")
		}}),
		cel.Variable(Image, self),
		method("GetMetadata", overload{[]*cel.Type{self, cel.StringType}, cel.DynType, func(args ...ref.Val) ref.Val {
			data, err := unwrap[*Host](args[0]).imageData(text(args[1]))
			return explained("failed to get image data", data, err)
		}}),
	}
}

// identifierOf returns the tag or the digest, or "" if image is of the other form.
func identifierOf[Form name.Reference](image name.Reference) string {
	if _, ok := image.(Form); !ok {
		return ""
	}
	return image.Identifier()
}

func (h *Host) imageData(image string) (doc.Object, error) {
	images, _ := h.Context.Value(imageDataKey{}).(map[string]doc.Object)
	data, supplied := images[image]
	if !supplied {
		return nil, fmt.Errorf("%w: the metadata of image %q was not supplied, and image.GetMetadata cannot read a registry", policy.ErrUnavailable, image)
	}
	return data, nil
}
