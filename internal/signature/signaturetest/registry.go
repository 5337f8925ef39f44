// Package signaturetest gives tests a registry on loopback, the real cosign, and authorities of their own.
package signaturetest

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"sanmon.dev/sanmon/internal/doc"
)

// The login that repositories below private/ want.
const (
	user     = "reader"
	password = "open sesame"
)

// Registry is go-containerregistry's.
type Registry struct {
	// Host is its address.
	Host string

	tb       testing.TB
	mu       sync.Mutex
	handlers map[string]Interceptor
	requests []string
}

// Interceptor stands before the registry, which is next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// NewRegistry starts one for the test. Without referrers, clients keep their lists under tags.
func NewRegistry(tb testing.TB, referrers bool) *Registry {
	r := &Registry{tb: tb, handlers: map[string]Interceptor{}}
	next := registry.New(registry.WithReferrersSupport(referrers), registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		path := strings.TrimPrefix(request.URL.Path, "/v2/")
		if name, secret, _ := request.BasicAuth(); strings.HasPrefix(path, "private/") && (name != user || secret != password) {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		} else if intercept := r.note(path); intercept != nil {
			intercept(w, request, next)
		} else {
			next.ServeHTTP(w, request)
		}
	}))
	tb.Cleanup(server.Close)
	r.Host = strings.TrimPrefix(server.URL, "http://")
	return r
}

func (r *Registry) note(path string) Interceptor {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, path)
	for prefix, intercept := range r.handlers {
		if intercept != nil && strings.HasPrefix(path, prefix) {
			return intercept
		}
	}
	return nil
}

// Intercept takes the requests for paths below /v2/ that start with prefix, or with nil no longer.
func (r *Registry) Intercept(prefix string, intercept Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handlers[prefix] = intercept
}

// Requests counts those so far for paths below /v2/ that start with prefix.
func (r *Registry) Requests(prefix string) (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, path := range r.requests {
		if strings.HasPrefix(path, prefix) {
			count++
		}
	}
	return count
}

// DockerConfig returns a Docker configuration with the login for private/.
func (r *Registry) DockerConfig() string {
	return string(encode(r.tb, doc.Object{"auths": doc.Object{r.Host: doc.Object{"auth": []byte(user + ":" + password)}}}))
}

// Image is a manifest in a registry.
type Image struct {
	// Repository includes the host.
	Repository, Tag string
	v1.Descriptor

	registry *Registry
}

// Tagged returns repository:tag.
func (i Image) Tagged() string { return i.Repository + ":" + i.Tag }

// Digested returns repository@digest.
func (i Image) Digested() string { return i.Repository + "@" + i.Digest.String() }

// Pinned returns repository:tag@digest.
func (i Image) Pinned() string { return i.Tagged() + "@" + i.Digest.String() }

// Push makes an image that is like no other, as repository:tag. It runs as the user 1000.
func (r *Registry) Push(reference string) Image {
	repository, tag, _ := strings.Cut(reference, ":")
	image := Image{Repository: r.Host + "/" + repository, Tag: tag, registry: r}
	config := encode(r.tb, doc.Object{
		"architecture": "amd64", "os": "linux", "created": "2024-05-06T07:08:09Z", "rootfs": doc.Object{"type": "layers"},
		"config": doc.Object{"User": "1000", "Labels": doc.Object{"pushed-as": reference}},
	})
	return image.put(tag, v1.Manifest{Config: image.blob(types.OCIConfigJSON, config), Layers: []v1.Descriptor{image.blob(types.OCILayer, []byte(reference))}})
}

// PushIndex puts an index before the image, under another tag.
func (i Image) PushIndex(tag string) Image {
	i.Platform = &v1.Platform{OS: "linux", Architecture: "amd64"}
	return i.putRaw(tag, types.OCIImageIndex, encode(i.registry.tb, v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{i.Descriptor}}))
}

// Retag moves a tag of the same repository to the image.
func (i Image) Retag(tag string) Image {
	return i.putRaw(tag, i.MediaType, i.get(i.Digested()).Manifest)
}

// Attach makes content a referrer of the image.
func (i Image) Attach(artifactType, mediaType string, content []byte) Image {
	return i.put("", v1.Manifest{
		Config: i.blob(types.MediaType(artifactType), []byte("{}")), Layers: []v1.Descriptor{i.blob(types.MediaType(mediaType), content)}, Subject: &i.Descriptor,
	})
}

// Layer is a signature or an attestation under one of cosign's tags.
type Layer struct {
	Content     []byte
	Annotations map[string]string
}

func (i Image) cosignTag(suffix string) string { return "sha256-" + i.Digest.Hex + suffix }

// Layers returns those under the image's tag with the suffix .sig or .att.
func (i Image) Layers(suffix string) []Layer {
	var manifest v1.Manifest
	must(i.registry.tb, json.Unmarshal(i.get(i.Repository+":"+i.cosignTag(suffix)).Manifest, &manifest))
	layers := make([]Layer, len(manifest.Layers))
	for n, descriptor := range manifest.Layers {
		layers[n] = Layer{i.read(descriptor), descriptor.Annotations}
	}
	return layers
}

// SetLayers replaces them.
func (i Image) SetLayers(suffix string, layers ...Layer) {
	mediaType := map[string]types.MediaType{".sig": "application/vnd.dev.cosign.simplesigning.v1+json", ".att": "application/vnd.dsse.envelope.v1+json"}[suffix]
	manifest := v1.Manifest{Config: i.blob(types.OCIConfigJSON, []byte("{}"))}
	for _, layer := range layers {
		descriptor := i.blob(mediaType, layer.Content)
		descriptor.Annotations = layer.Annotations
		manifest.Layers = append(manifest.Layers, descriptor)
	}
	i.put(i.cosignTag(suffix), manifest)
}

// Referrer returns the content of the image's first referrer.
func (i Image) Referrer() []byte {
	tb := i.registry.tb
	listed := value(value(remote.Referrers(value(name.NewDigest(i.Digested()))(tb), login()))(tb).IndexManifest())(tb)
	var manifest v1.Manifest
	must(tb, json.Unmarshal(i.get(i.Repository+"@"+listed.Manifests[0].Digest.String()).Manifest, &manifest))
	return i.read(manifest.Layers[0])
}

func login() remote.Option { return remote.WithAuth(&authn.Basic{Username: user, Password: password}) }

func (i Image) get(reference string) *remote.Descriptor {
	return value(remote.Get(value(name.ParseReference(reference))(i.registry.tb), login()))(i.registry.tb)
}

func (i Image) read(descriptor v1.Descriptor) []byte {
	tb := i.registry.tb
	reader := value(value(remote.Layer(value(name.NewDigest(i.Repository+"@"+descriptor.Digest.String()))(tb), login()))(tb).Compressed())(tb)
	defer reader.Close()
	return value(io.ReadAll(reader))(tb)
}

func (i Image) blob(mediaType types.MediaType, content []byte) v1.Descriptor {
	tb, layer := i.registry.tb, static.NewLayer(content, mediaType)
	must(tb, remote.WriteLayer(value(name.NewRepository(i.Repository))(tb), layer, login()))
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(content)), Digest: value(layer.Digest())(tb)}
}

func (i Image) put(tag string, manifest v1.Manifest) Image {
	manifest.SchemaVersion, manifest.MediaType = 2, types.OCIManifestSchema1
	return i.putRaw(tag, manifest.MediaType, encode(i.registry.tb, manifest))
}

func (i Image) putRaw(tag string, mediaType types.MediaType, text []byte) Image {
	tb := i.registry.tb
	i.Tag, i.Descriptor = tag, v1.Descriptor{MediaType: mediaType, Size: int64(len(text)), Digest: value(static.NewLayer(text, mediaType).Digest())(tb)}
	reference := i.Tagged()
	if tag == "" {
		reference = i.Digested()
	}
	must(tb, remote.Put(value(name.ParseReference(reference))(tb), rawManifest{text, mediaType}, login()))
	return i
}

type rawManifest struct {
	text      []byte
	mediaType types.MediaType
}

func (m rawManifest) RawManifest() ([]byte, error) { return m.text, nil }

func (m rawManifest) MediaType() (types.MediaType, error) { return m.mediaType, nil }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// value takes the results of a call, and then the test to fail if it did.
func value[T any](result T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		must(tb, err)
		return result
	}
}

func encode(tb testing.TB, tree any) []byte { return value(json.Marshal(tree))(tb) }
