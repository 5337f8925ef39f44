package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
)

// registryFlags say whether, and how, policies may read image registries.
type registryFlags struct {
	online      bool
	trustedRoot string
	pullSecrets []string
	cacheTTL    time.Duration
}

func (f *registryFlags) register(flags *pflag.FlagSet) {
	f.cacheTTL = signature.DefaultCacheTTL
	flags.BoolVar(&f.online, "registry", false, "let policies contact image registries, with the credentials of the Docker configuration")
	flags.StringVar(&f.trustedRoot, "trusted-root", "", "a Sigstore trusted_root.json `file` to use in place of the public service's")
}

// registerServing adds the flags that only a server needs.
func (f *registryFlags) registerServing(flags *pflag.FlagSet) {
	flags.Lookup("registry").Usage += " (default true in a cluster)"
	flags.StringArrayVar(&f.pullSecrets, "pull-secret", nil, "a Secret, as `name` or namespace/name, with registry credentials for all policies (repeats)")
	flags.DurationVar(&f.cacheTTL, "image-cache-ttl", f.cacheTTL, "how long a digest stays verified; 0 turns the cache off")
}

func (f *registryFlags) open() (_ policy.Registries, err error) {
	options := signature.Options{Online: f.online, CacheTTL: f.cacheTTL}
	for _, name := range f.pullSecrets {
		options.PullSecrets = append(options.PullSecrets, image.SecretName(name))
	}
	if f.trustedRoot != "" {
		if options.TrustedRoot, err = os.ReadFile(f.trustedRoot); err == nil {
			err = signature.CheckTrustedRoot(options.TrustedRoot)
		}
		if err != nil {
			return nil, fmt.Errorf("--trusted-root %s: %w", f.trustedRoot, err)
		}
	}
	return signature.New(options), nil
}

// ifOnline is open for a command that has no use for registries which it may not contact.
func (f *registryFlags) ifOnline() (policy.Registries, error) {
	if !f.online {
		return nil, nil
	}
	return f.open()
}
