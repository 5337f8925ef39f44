// Package signature reads image registries, and checks cosign's and Notation's signatures.
//
// Every answer is about a digest. A tag is resolved once, when an image is opened, and never cached.
package signature

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// DefaultCacheTTL is Kyverno's.
const DefaultCacheTTL = time.Hour

// lookupLimit ends a look-up that a stream of new callers would keep waiting for.
const lookupLimit = 30 * time.Second

// statementTTL is short, since a statement that fails a policy's conditions is soon replaced.
const statementTTL = time.Minute

// Options are the same for all policies.
type Options struct {
	// Online allows the network. Without it only a blob can be verified, and only with what its policy holds.
	Online bool
	// TrustedRoot, a trusted_root.json, replaces the public Sigstore service's.
	TrustedRoot []byte
	// PullSecrets are offered to every registry that they are for.
	PullSecrets []types.NamespacedName
	// CacheTTL is how long what was verified or read about a digest is kept. Zero keeps nothing.
	CacheTTL time.Duration
}

// registries is one policy's view of the service.
type registries struct {
	*service
	secrets policy.Secrets
	// within is the namespace to which the policy is confined, or "".
	within string
}

type service struct {
	Options
	client  *http.Client
	answers *cache
	flights image.Flights[[][]byte]
	// held counts the downloaded bytes that are still in memory.
	held atomic.Int64
}

// New returns registries that know no Secret. It does no work until they are asked.
func New(options Options) policy.Registries {
	s := &service{Options: options, client: newClient(options.Online), answers: newCache(time.Now)}
	return registries{service: s, secrets: func(context.Context, types.NamespacedName) (doc.Object, error) { return nil, nil }}
}

func (r registries) With(secrets policy.Secrets) policy.Registries {
	r.secrets = secrets
	return r
}

func (r registries) Within(namespace string) policy.Registries {
	r.within = namespace
	return r
}

func (r registries) Open(ctx context.Context, reference string, access policy.Access) (policy.Image, error) {
	parsed, err := name.ParseReference(reference, nameOptions(access)...)
	if err != nil {
		return nil, err
	}
	if !r.Online {
		return nil, image.ErrNoRegistry
	}
	opened := &opened{repository: repository{r, parsed.Context(), access}, digest: parsed.Identifier()}
	opened.material.Keep = true
	if _, pinned := parsed.(name.Digest); pinned {
		return opened, nil
	}
	answer, err := r.share(ctx, opened.key("tag"), 0, func(ctx context.Context) ([][]byte, error) {
		digest, err := opened.resolve(ctx, parsed)
		return [][]byte{[]byte(digest)}, err
	})
	if err != nil {
		return nil, err
	}
	opened.digest = string(answer[0])
	return opened, nil
}

// share runs a look-up once for all who ask at the same time, and keeps a success for ttl.
// A failure is never kept, so that an image counts as soon as it is signed.
func (s *service) share(ctx context.Context, key string, ttl time.Duration, run func(context.Context) ([][]byte, error)) ([][]byte, error) {
	if answer, known := s.answers.get(key); known {
		return answer, nil
	}
	return s.flights.Do(ctx, key, func(ctx context.Context) ([][]byte, error) {
		// Another look-up may have ended since.
		if answer, known := s.answers.get(key); known {
			return answer, nil
		}
		ctx, cancel := context.WithTimeout(ctx, lookupLimit)
		defer cancel()
		answer, err := run(ctx)
		if err == nil && ttl > 0 {
			s.answers.put(key, answer, ttl)
		}
		return answer, classify(err)
	})
}

// opened implements [policy.Image].
type opened struct {
	repository
	digest string
	// material keeps what was fetched, so that several attestors cost one download.
	material image.Flights[[]*signed]
}

func (o *opened) Digest() string { return o.digest }

// key includes the credentials, so that nobody learns from the cache what they could not read themselves.
func (o *opened) key(question ...any) string {
	return image.Key(o.name.Name(), o.digest, o.access, o.within, question)
}

func (o *opened) ttl() time.Duration {
	if o.access.Fresh {
		return 0
	}
	return o.CacheTTL
}

func (o *opened) Describe(ctx context.Context) (policy.Description, error) {
	answer, err := o.share(ctx, o.key("description"), o.ttl(), func(ctx context.Context) ([][]byte, error) {
		return o.describe(ctx, o.digest)
	})
	if err != nil {
		return policy.Description{}, err
	}
	return policy.Description{Index: answer[0], Manifest: answer[1], Config: answer[2]}, nil
}

func (o *opened) Verify(ctx context.Context, attestor *policy.Attestor) error {
	attestor, err := o.withKey(ctx, attestor)
	if err != nil {
		return err
	}
	_, err = o.share(ctx, o.key("signature", attestor), o.ttl(), func(ctx context.Context) ([][]byte, error) {
		switch attestor.Format {
		case policy.Unsigned:
			return nil, errors.New("there is no attestor")
		case policy.Notation:
			return nil, o.verifyNotation(ctx, attestor)
		default:
			return o.verifyCosign(ctx, attestor, "")
		}
	})
	return err
}

func (o *opened) Statements(ctx context.Context, attestor *policy.Attestor, predicateType string) ([]doc.Object, error) {
	if predicateType == "" {
		return nil, errors.New("missing predicate type")
	}
	attestor, err := o.withKey(ctx, attestor)
	if err != nil {
		return nil, err
	}
	texts, err := o.share(ctx, o.key("statements", attestor, predicateType), min(o.ttl(), statementTTL), func(ctx context.Context) ([][]byte, error) {
		if attestor.Format == policy.Notation || attestor.Format == policy.Unsigned {
			return o.artifacts(ctx, attestor, predicateType)
		}
		return o.verifyCosign(ctx, attestor, predicateType)
	})
	if errors.Is(err, errOtherTypes) {
		return nil, nil
	}
	statements := make([]doc.Object, 0, len(texts))
	for _, text := range texts {
		statement, err := doc.Decode(string(text))
		if err != nil {
			return nil, fmt.Errorf("failed to decode statement: %w", err)
		}
		statements = append(statements, doc.Get[doc.Object](statement))
	}
	return statements, err
}

func (r registries) VerifyBlob(ctx context.Context, blob policy.SignedBlob, attestor *policy.Attestor) (string, error) {
	attestor, err := r.withKey(ctx, attestor)
	if err != nil {
		return "", err
	}
	s := &signed{payload: blob.Message}
	if err := s.readDetached(blob); err != nil {
		return "", err
	}
	c, err := r.newChecker(attestor)
	if err == nil {
		err = c.check(ctx, s)
	}
	if err != nil || s.certificate == nil || c.key != nil {
		return "", classify(err)
	}
	return firstName(s.certificate), nil
}
