package signature

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/authn/github"
	"github.com/google/go-containerregistry/pkg/name"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
)

// secret reads one that a policy names. Its error is final if the Secret is absent or forbidden.
func (r registries) secret(ctx context.Context, wanted types.NamespacedName) (doc.Object, error) {
	if wanted.Namespace = cmp.Or(wanted.Namespace, r.within); r.within != "" && wanted.Namespace != r.within {
		return nil, fmt.Errorf("a policy in the namespace %s cannot read the Secret %s", r.within, wanted)
	}
	secret, err := r.secrets(ctx, wanted)
	label := strings.TrimPrefix(wanted.String(), "/")
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("there is no permission to read the Secret %s", label)
	case err != nil:
		return nil, unavailable(fmt.Errorf("reading the Secret %s: %w", label, err))
	case secret == nil:
		return nil, fmt.Errorf("there is no Secret %s", label)
	default:
		return secret, nil
	}
}

func secretValue(secret doc.Object, key string) []byte {
	if text := doc.Get[string](secret, "stringData", key); text != "" {
		return []byte(text)
	}
	value, _ := base64.StdEncoding.DecodeString(doc.Get[string](secret, "data", key)) // What does not decode is no credential.
	return value
}

// withKey puts the key of a Secret into the attestor, so that the cache knows a rotated key from the old one.
func (r registries) withKey(ctx context.Context, attestor *policy.Attestor) (*policy.Attestor, error) {
	if attestor.KeySecret.Name == "" {
		return attestor, nil
	}
	secret, err := r.secret(ctx, attestor.KeySecret)
	if err != nil {
		return nil, fmt.Errorf("failed to load public key: %w", err)
	}
	keyed := *attestor
	if keyed.Key = string(secretValue(secret, "cosign.pub")); keyed.Key == "" {
		return nil, fmt.Errorf("failed to load public key: the Secret %s has no cosign.pub", attestor.KeySecret.Name)
	}
	return &keyed, nil
}

// authenticator tries the policy's pull secrets, the server's, and the Docker configuration.
// As for the kubelet, a Secret that cannot be read is passed over; unread says why.
func (r repository) authenticator(ctx context.Context) (found authn.Authenticator, unread []error, err error) {
	unconfined := r.registries
	unconfined.within = ""
	// A tenant cannot have the server's credentials sent in the clear.
	shared, sharing := r.PullSecrets, r.within == "" || !r.access.Insecure
	if !sharing {
		shared = nil
	}
	for i, wanted := range slices.Concat(r.access.PullSecrets, shared) {
		reader := r.registries
		if i >= len(r.access.PullSecrets) {
			reader = unconfined
		}
		secret, err := reader.secret(ctx, wanted)
		if err != nil {
			unread = append(unread, err)
		} else if login, ok := loginFor(secret, r.name); ok {
			return authn.FromConfig(login), unread, nil
		}
	}
	if !sharing {
		return authn.Anonymous, unread, nil
	}
	keychains := []authn.Keychain{authn.DefaultKeychain}
	if r.access.GitHub {
		keychains = append(keychains, github.Keychain)
	}
	if found, err = authn.Resolve(ctx, authn.NewMultiKeychain(keychains...), r.name); err != nil {
		return nil, unread, unavailable(fmt.Errorf("reading the Docker configuration: %w", err))
	}
	return found, unread, nil
}

// loginFor returns a pull secret's most specific entry for a repository.
func loginFor(secret doc.Object, repository name.Repository) (authn.AuthConfig, bool) {
	var file struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal(secretValue(secret, ".dockerconfigjson"), &file) != nil && json.Unmarshal(secretValue(secret, ".dockercfg"), &file.Auths) != nil {
		return authn.AuthConfig{}, false
	}
	for _, address := range slices.Backward(slices.Sorted(maps.Keys(file.Auths))) {
		if covers(address, repository) {
			return file.Auths[address], true
		}
	}
	return authn.AuthConfig{}, false
}

// covers follows the kubelet: a * stands within one label of the host, and a path is a prefix.
func covers(address string, repository name.Repository) bool {
	address = strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://")
	host, prefix, _ := strings.Cut(address, "/")
	if version, rest, _ := strings.Cut(prefix, "/"); version == "v1" || version == "v2" {
		prefix = rest
	}
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	asPath := strings.NewReplacer(".", "/", ":", "/:").Replace
	matches, _ := path.Match(asPath(host), asPath(repository.RegistryStr())) // A broken pattern matches nothing.
	return (matches || host == repository.RegistryStr()) && strings.HasPrefix(repository.RepositoryStr(), prefix)
}

// explainRefusal adds to a registry's refusal the Secrets that might have prevented it.
func explainRefusal(err error, unread []error) error {
	for _, cause := range unread {
		if image.Unavailable(cause) {
			return cause
		}
		err = fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}
