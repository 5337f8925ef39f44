package signature

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// Whoever can name an image chooses the registry, so what is read from one is bounded.
const (
	maxAttachments   = 100
	maxDownloadBytes = 64 << 20
	maxConfigBytes   = 4 << 20
	// maxHeldBytes is for all look-ups together.
	maxHeldBytes = 192 << 20
)

const emptyArtifact = "application/vnd.oci.empty.v1+json"

// repository is one that a policy reads with its credentials.
type repository struct {
	registries
	name   name.Repository
	access policy.Access
}

func nameOptions(access policy.Access) []name.Option {
	if access.Insecure {
		return []name.Option{name.Insecure}
	}
	return nil
}

// holding returns the repository in which an attestor keeps signatures.
func (r repository) holding(attestor *policy.Attestor) (_ repository, err error) {
	r.access.PullSecrets = slices.Concat(attestor.PullSecrets, r.access.PullSecrets)
	if attestor.Repository != "" {
		if r.name, err = name.NewRepository(attestor.Repository, nameOptions(r.access)...); err != nil {
			return r, fmt.Errorf("failed to parse signature repository %s: %w", attestor.Repository, err)
		}
	}
	return r, nil
}

// visit is the requests of one look-up, which share a token and a limit on what they download.
type visit struct {
	name    name.Repository
	options []remote.Option
	left    int64
	held    *atomic.Int64
}

func visiting[T any](ctx context.Context, r repository, run func(*visit) (T, error)) (result T, err error) {
	authenticator, unread, err := r.authenticator(ctx)
	if err != nil {
		return result, err
	}
	options := []remote.Option{
		remote.WithContext(ctx), remote.WithAuth(authenticator), remote.WithTransport(r.client.Transport), remote.WithUserAgent("sanmon"),
		// A request is waiting, so there is one more try, and soon.
		remote.WithRetryBackoff(remote.Backoff{Duration: 100 * time.Millisecond, Steps: 2}),
	}
	puller, err := remote.NewPuller(options...)
	if err != nil {
		return result, err
	}
	result, err = run(&visit{name: r.name, options: append(options, remote.Reuse(puller)), left: maxDownloadBytes, held: &r.held})
	if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		err = explainRefusal(err, unread)
	}
	return result, classify(err)
}

func (r repository) resolve(ctx context.Context, tag name.Reference) (string, error) {
	return visiting(ctx, r, func(v *visit) (string, error) {
		descriptor, err := v.head(tag)
		if statusOf(err) == http.StatusNotFound {
			return "", fmt.Errorf("image tag not found: %w", err)
		} else if err != nil {
			return "", err
		}
		return descriptor.Digest.String(), nil
	})
}

// head asks with HEAD, which registries do not count against a rate limit. Only GET explains a refusal.
func (v *visit) head(reference name.Reference) (*v1.Descriptor, error) {
	descriptor, err := remote.Head(reference, v.options...)
	if err == nil || image.Unavailable(classify(err)) {
		return descriptor, err
	}
	whole, err := remote.Get(reference, v.options...)
	if err != nil {
		return nil, err
	}
	return &whole.Descriptor, nil
}

// describe returns an image's index, if it has one, its manifest and its configuration.
func (r repository) describe(ctx context.Context, digest string) ([][]byte, error) {
	return visiting(ctx, r, func(v *visit) ([][]byte, error) {
		top, err := remote.Get(v.name.Digest(digest), v.options...)
		if err != nil {
			return nil, err
		}
		var index []byte
		if top.MediaType.IsIndex() {
			index = top.Manifest
		}
		chosen, err := top.Image()
		if err != nil {
			return nil, err
		}
		text, err := chosen.RawManifest()
		if err != nil {
			return nil, err
		}
		manifest, err := v1.ParseManifest(bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		v.left = maxConfigBytes
		config, err := v.blob(manifest.Config)
		return [][]byte{index, text, config}, err
	})
}

// attachment is a manifest that holds signatures or a statement.
type attachment struct {
	*v1.Manifest
	source *remote.Descriptor
}

func (v *visit) attachment(reference name.Reference) (attachment, error) {
	source, err := remote.Get(reference, v.options...)
	if err != nil {
		return attachment{}, err
	}
	if err := v.spend(int64(len(source.Manifest))); err != nil {
		return attachment{}, err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(source.Manifest))
	if err == nil && len(manifest.Layers) > maxAttachments {
		err = fmt.Errorf("%s has more than %d layers", reference, maxAttachments)
	}
	return attachment{manifest, source}, err
}

// referrers returns the manifests that refer to a digest and whose type is wanted.
func (v *visit) referrers(digest string, wanted func(artifactType string) bool) ([]attachment, error) {
	index, err := remote.Referrers(v.name.Digest(digest), v.options...)
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	// Some registries list the type of the configuration in place of the artifact's.
	candidates := slices.DeleteFunc(slices.Clone(listed.Manifests), func(d v1.Descriptor) bool {
		return !wanted(d.ArtifactType) && d.ArtifactType != "" && d.ArtifactType != emptyArtifact
	})
	if len(candidates) > maxAttachments {
		return nil, fmt.Errorf("failed to fetch referrers: too many referrers found, max limit is %d", maxAttachments)
	}
	var found []attachment
	for _, candidate := range candidates {
		referrer, err := v.attachment(v.name.Digest(candidate.Digest.String()))
		switch {
		// A list that clients keep under a tag outlives what was deleted.
		case statusOf(err) == http.StatusNotFound:
		case err != nil:
			return nil, err
		// The list is the registry's word. Only the manifest, which a signature may cover, binds an artifact to the image.
		case referrer.Subject == nil || referrer.Subject.Digest.String() != digest || len(referrer.Layers) == 0:
		case wanted(cmp.Or(referrer.ArtifactType, string(referrer.Config.MediaType))):
			found = append(found, referrer)
		}
	}
	slices.SortStableFunc(found, func(a, b attachment) int {
		const created = "org.opencontainers.image.created"
		return strings.Compare(a.Annotations[created], b.Annotations[created])
	})
	return found, nil
}

// blob returns content that the library has checked against its digest.
func (v *visit) blob(descriptor v1.Descriptor) ([]byte, error) {
	size := max(descriptor.Size, 0)
	if err := v.spend(size); err != nil {
		return nil, err
	}
	held := v.held
	if held.Add(size) > maxHeldBytes {
		// Much of it may be garbage already, which then makes room for the next try.
		held.Add(-size)
		runtime.GC()
		return nil, unavailable(errors.New("too many large downloads are under way"))
	}
	content, err := v.download(descriptor)
	if len(content) == 0 || err != nil {
		held.Add(-size)
		return nil, err
	}
	runtime.AddCleanup(&content[0], func(size int64) { held.Add(-size) }, size)
	return content, nil
}

func (v *visit) download(descriptor v1.Descriptor) ([]byte, error) {
	layer, err := remote.Layer(v.name.Digest(descriptor.Digest.String()), v.options...)
	if err != nil {
		return nil, err
	}
	reader, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	content, err := io.ReadAll(io.LimitReader(reader, descriptor.Size+1))
	if err == nil && int64(len(content)) != descriptor.Size {
		err = fmt.Errorf("the blob %s does not have the size that its manifest gives", descriptor.Digest)
	}
	return content, err
}

func (v *visit) spend(bytes int64) error {
	if v.left -= bytes; v.left < 0 {
		return fmt.Errorf("what %s holds about the image is too large to read", v.name)
	}
	return nil
}
