package kyvernocel

import (
	"context"
	"fmt"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// imagePinner gives each container's image its digest, which validation then verifies.
type imagePinner struct {
	*imageValidator
	// denies says that an image which cannot be pinned is refused.
	denies bool
}

func (p imagePinner) Evaluate(ctx context.Context, request *policy.Request) policy.Outcome {
	if request.Object == nil || request.Origin == policy.KyvernoCLI {
		return unmatched(nil)
	}
	// Validation reports whatever holds the policy back.
	activation, _ := p.begin(ctx, request)
	if activation == nil {
		return unmatched(nil)
	}
	defer activation.Release()
	run := p.newRun(ctx, request, activation)
	if _, heldBack := p.heldBack(ctx, activation); heldBack {
		return unmatched(nil)
	}
	patched, err := run.pin(request.Object)
	outcome := unmatched(nil)
	if err != nil && p.denies {
		outcome = failingClosed(ctx, failed("failed to update digest", err))
	}
	if !doc.Equal(patched, request.Object) {
		if outcome.Decision == policy.NoMatch {
			outcome = policy.Outcome{Decision: policy.Allow, Message: "mutated image digest"}
		}
		outcome.Patched = patched
	}
	return outcome
}

// pin goes on after an image that it cannot resolve. Of several errors it returns a final one.
func (r *imageRun) pin(object doc.Object) (_ doc.Object, failure error) {
	found, err := image.Containers(doc.Get[string](object, "kind"), object)
	if err != nil {
		return object, err
	}
	var tagged []image.Found
	var ahead []func(context.Context)
	for _, each := range found {
		if each.Digest != "" {
			continue
		}
		if covered, err := r.covers(r.ctx, r.request, each.String()); err != nil {
			return object, err
		} else if covered {
			tagged, ahead = append(tagged, each), append(ahead, func(ctx context.Context) { _, _ = r.lookup(each.String()).Digest(ctx) })
		}
	}
	defer image.Ahead(r.ctx, ahead)()
	for _, each := range tagged {
		digest, err := r.lookup(each.String()).Digest(r.ctx)
		if err == nil {
			object = doc.Set(object, each.Path, each.Pinned(digest))
		} else if failure == nil || !image.Unavailable(err) {
			failure = fmt.Errorf("failed to resolve digest for image %s: %w", each, err)
		}
	}
	return object, failure
}
