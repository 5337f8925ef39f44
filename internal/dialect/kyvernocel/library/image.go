package library

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/go-containerregistry/pkg/name"

	"sanmon.dev/sanmon/internal/image"
)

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
			host := unwrap[*Host](args[0])
			data, err := metadata(host.Context, image.Lookup{Session: image.For(host.Request), Reference: text(args[1]), Access: host.Access})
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
