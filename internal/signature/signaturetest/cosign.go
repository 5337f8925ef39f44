package signaturetest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/controlplane"
)

// NoInternet returns settings that send every request which is not for loopback to a proxy that fails the test.
func NoInternet(tb testing.TB) (environment []string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tb.Errorf("something tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	tb.Cleanup(proxy.Close)
	return []string{"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
}

// Cosign is the real program, with a key of its own.
type Cosign struct {
	// PublicKey is in PEM.
	PublicKey string

	tb              testing.TB
	program, folder string
	environment     []string
}

// NewCosign has cosign make a key pair, and lets it log in to registry.
func NewCosign(tb testing.TB, registry *Registry) *Cosign {
	c := &Cosign{tb: tb, program: controlplane.Cosign(tb), folder: tb.TempDir()}
	c.environment = append(NoInternet(tb), "COSIGN_PASSWORD=", "HOME="+c.folder, "DOCKER_CONFIG="+c.folder)
	must(tb, os.WriteFile(filepath.Join(c.folder, "config.json"), []byte(registry.DockerConfig()), 0o600))
	c.run("generate-key-pair")
	c.PublicKey = string(value(os.ReadFile(filepath.Join(c.folder, "cosign.pub")))(tb))
	return c
}

func (c *Cosign) run(args ...string) {
	c.tb.Helper()
	command := exec.CommandContext(c.tb.Context(), c.program, args...)
	command.Dir, command.Env = c.folder, c.environment
	if output, err := command.CombinedOutput(); err != nil {
		c.tb.Fatalf("cosign %q: %v\n%s", args, err, output)
	}
}

// UnderTags is the flag for cosign's older format.
const UnderTags = "--new-bundle-format=false"

func (c *Cosign) offline(verb string, flags []string, images ...Image) {
	c.tb.Helper()
	args := append([]string{verb, "--yes", "--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false"}, flags...)
	for _, image := range images {
		args = append(args, image.Digested())
	}
	c.run(args...)
}

// Sign signs images, in the bundle format unless the flags say otherwise.
func (c *Cosign) Sign(flags []string, images ...Image) { c.offline("sign", flags, images...) }

// Attest signs a predicate about images.
func (c *Cosign) Attest(flags []string, predicateType, predicate string, images ...Image) {
	must(c.tb, os.WriteFile(filepath.Join(c.folder, "predicate.json"), []byte(predicate), 0o600))
	c.offline("attest", append([]string{"--type=" + predicateType, "--predicate=predicate.json"}, flags...), images...)
}
