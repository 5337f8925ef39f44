package form

import (
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/image"
)

// Images makes a validating policy one about images, which only Kyverno has.
type Images struct {
	References   []api.ImageMatch
	Credentials  *image.Credentials
	Attestors    []api.Attestor
	Attestations []api.Attestation
	Checks       api.ImageChecks
	// Keys compute the public keys of the attestors that they are named after.
	Keys []Named
}
