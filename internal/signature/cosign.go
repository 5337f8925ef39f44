package signature

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	bundleArtifact    = "application/vnd.dev.sigstore.bundle"
	signatureArtifact = "application/vnd.dev.cosign.artifact.sig.v1+json"
)

// errOtherTypes says that the attestor attested the image, but not with the predicate type that was asked for.
var errOtherTypes = errors.New("no attestation of the type")

// unmet is the error of a sound signature that is not the one asked for.
type unmet struct{ error }

// verifyCosign returns the statements of a type or, without one, looks for a signature.
func (o *opened) verifyCosign(ctx context.Context, attestor *policy.Attestor, predicateType string) ([][]byte, error) {
	c, err := o.newChecker(attestor)
	if err != nil {
		return nil, err
	}
	all, err := o.signatures(ctx, attestor, predicateType != "")
	if err != nil {
		return nil, err
	}
	var statements [][]byte
	var faults []error
	sound := false
	for _, s := range all {
		claim, err := c.checkClaim(ctx, s, o.digest)
		switch {
		case image.Unavailable(err):
			return nil, err
		case err != nil:
			faults = append(faults, err)
		case predicateType == "":
			return nil, nil
		case doc.Get[string](claim, "predicateType") == predicateType:
			statements = append(statements, s.payload)
		default:
			sound = true
		}
	}
	switch {
	case len(statements) > 0:
		return statements, nil
	case sound && attestor.Format != policy.SigstoreBundles:
		return nil, errOtherTypes
	default:
		return nil, rejection(attestor.Format, predicateType != "", faults)
	}
}

// rejection words the faults of an image's signatures as cosign and Kyverno do.
func rejection(format policy.SignatureFormat, attestations bool, faults []error) error {
	var all, nearest []string
	for _, fault := range faults {
		if all = append(all, fault.Error()); errors.As(fault, new(unmet)) {
			nearest = append(nearest, fault.Error())
		}
	}
	switch {
	case format == policy.SigstoreBundles:
		return errors.New("sigstore bundle verification failed: no matching signatures found")
	case len(nearest) > 0:
		return errors.New(strings.Join(slices.Compact(nearest), "; "))
	case attestations:
		return errors.New("no matching attestations: " + strings.Join(all, "\n "))
	case len(all) == 0:
		return errors.New("no signatures found")
	default:
		return errors.New("no matching signatures: " + strings.Join(all, "\n "))
	}
}

// checkClaim returns what s says, if it is the attestor's word about digest.
func (c *checker) checkClaim(ctx context.Context, s *signed, digest string) (claim any, err error) {
	if s.err != nil {
		return nil, s.err
	}
	if err := c.check(ctx, s); err != nil {
		return nil, err
	}
	if claim, err = doc.Decode(string(s.payload)); err != nil {
		return nil, fmt.Errorf("error decoding the payload: %w", err)
	}
	annotations := doc.Get[doc.Object](claim, "optional")
	if s.content.EnvelopeContent() != nil {
		algorithm, hex, _ := strings.Cut(digest, ":")
		subjects := doc.Get[[]any](claim, "subject")
		i := slices.IndexFunc(subjects, func(subject any) bool { return doc.Get[string](subject, "digest", algorithm) == hex })
		if i < 0 {
			return nil, errors.New("no matching subject digest found")
		}
		annotations = doc.Get[doc.Object](subjects[i], "annotations")
	} else if claimed := doc.Get[string](claim, "critical", "image", "docker-manifest-digest"); claimed != digest {
		return nil, fmt.Errorf("invalid or missing digest in claim: %s", claimed)
	}
	for _, key := range slices.Sorted(maps.Keys(c.attestor.Annotations)) {
		if annotations[key] != c.attestor.Annotations[key] {
			return nil, unmet{errors.New("no signature matched the required annotations")}
		}
	}
	return claim, nil
}

// signatures fetches all that could be the attestor's.
func (o *opened) signatures(ctx context.Context, attestor *policy.Attestor, attestations bool) ([]*signed, error) {
	holder, err := o.holding(attestor)
	if err != nil {
		return nil, err
	}
	format := attestor.Format
	key := image.Key(holder.name.Name(), holder.access, format, attestor.TagPrefix, attestations && format != policy.SigstoreBundles)
	return o.material.Do(ctx, key, func(ctx context.Context) ([]*signed, error) {
		return visiting(ctx, holder, func(v *visit) (found []*signed, err error) {
			switch {
			case format == policy.SigstoreBundles, format == policy.BundlesOrTags:
				if found, err = v.bundles(o.digest); err != nil || len(found) > 0 || format == policy.SigstoreBundles {
					return found, err
				}
			case format == policy.CosignReferrers && !attestations:
				if found, err = v.referredSignatures(o.digest); err != nil {
					return nil, err
				}
			}
			tagged, err := v.tagged(attestor.TagPrefix, o.digest, attestations)
			return append(found, tagged...), err
		})
	})
}

func (v *visit) bundles(digest string) (found []*signed, err error) {
	referrers, err := v.referrers(digest, func(artifactType string) bool { return strings.HasPrefix(artifactType, bundleArtifact) })
	for _, referrer := range referrers {
		content, err := v.blob(referrer.Layers[0])
		if err != nil {
			return nil, err
		}
		found = append(found, readBundle(content))
	}
	return found, err
}

func (v *visit) referredSignatures(digest string) (found []*signed, err error) {
	referrers, err := v.referrers(digest, func(artifactType string) bool { return artifactType == signatureArtifact })
	for _, referrer := range referrers {
		layers, err := v.layers(referrer, false)
		if err != nil {
			return nil, err
		}
		found = append(found, layers...)
	}
	return found, err
}

func (v *visit) tagged(prefix, digest string, attestations bool) ([]*signed, error) {
	suffix := ".sig"
	if attestations {
		suffix = ".att"
	}
	holder, err := v.attachment(v.name.Tag(prefix + strings.Replace(digest, ":", "-", 1) + suffix))
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return v.layers(holder, attestations)
}

func (v *visit) layers(holder attachment, envelopes bool) (found []*signed, err error) {
	// The signatures of one image mostly share their payload.
	contents := map[string][]byte{}
	for _, layer := range holder.Layers {
		content, known := contents[layer.Digest.String()]
		if !known {
			if content, err = v.blob(layer); err != nil {
				return nil, err
			}
			contents[layer.Digest.String()] = content
		}
		found = append(found, readLayer(content, layer.Annotations, envelopes))
	}
	return found, nil
}
