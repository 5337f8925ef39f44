package target

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
)

func imageSpec(in *form.Input, p *form.Policy) api.ImageValidatingSpec {
	v, images := &variables{}, p.Images
	validating, p := validatingSpec(in, p, v)
	spec := api.ImageValidatingSpec{
		ValidatingSpec: validating, MatchImageReferences: images.References, Credentials: images.Credentials,
		Attestors: slices.Clone(images.Attestors), Attestations: images.Attestations, Checks: images.Checks,
	}
	for _, key := range p.Images.Keys {
		attestor := &spec.Attestors[slices.IndexFunc(spec.Attestors, func(a api.Attestor) bool { return a.Name == key.Name })]
		attestor.Cosign = new(*attestor.Cosign)
		attestor.Cosign.Key = &api.Key{Expression: v.print(key.Value), HashAlgorithm: attestor.Cosign.Key.HashAlgorithm}
	}
	spec.Variables = v.list()
	return spec
}
