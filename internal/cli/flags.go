package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/bundle"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

// choice is a flag that takes one of a few words, in any case.
type choice struct {
	value   string
	allowed []string
}

func oneOf(initial string, allowed ...string) *choice { return &choice{initial, allowed} }

func (c *choice) Set(word string) error {
	i := slices.IndexFunc(c.allowed, func(allowed string) bool { return strings.EqualFold(allowed, word) })
	if i < 0 {
		return fmt.Errorf("not one of %s%s", strings.Join(c.allowed, ", "), policy.Suggest(word, c.allowed))
	}
	c.value = c.allowed[i]
	return nil
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.allowed, "|") }

// or returns the flag's word or, if it was not given, that of a more general flag.
func (c *choice) or(general *choice) string { return cmp.Or(c.value, general.value) }

func engineFlag(flags *pflag.FlagSet, name string) *choice {
	engine := oneOf("", "rego", "cel")
	flags.Var(engine, name, "the half to run of a Gatekeeper template that has both (default cel, as in Gatekeeper)")
	return engine
}

// bundleFlags say where policies and their world come from.
type bundleFlags struct {
	policies, inventory   []string
	hosts, exempt         []string
	clientCert, clientKey string
	engine                *choice
	trace                 *policy.Trace
	registry              registryFlags
}

func (f *bundleFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.policies, "policies", "p", nil, "`path` of policies in any language: a file, a folder or - (repeats)")
	flags.StringArrayVar(&f.inventory, "inventory", nil, "`path` of objects that already exist in the cluster (repeats)")
	flags.StringArrayVar(&f.hosts, "allow-host", nil, "a `host` or host:port that policies may call, with wildcards (repeats)")
	flags.StringVar(&f.clientCert, "client-cert", "", "certificate `file` to present to the hosts that policies call")
	flags.StringVar(&f.clientKey, "client-key", "", "key `file` of --client-cert")
	flags.StringArrayVar(&f.exempt, "exempt-namespace", nil, "a `namespace` that may opt out of Gatekeeper's policies with the ignore label (repeats)")
	f.engine = engineFlag(flags, "engine")
	f.registry.register(flags)
}

func (f *bundleFlags) spec(reader *manifest.Reader) (bundle.Spec, error) {
	if len(f.policies) == 0 {
		return bundle.Spec{}, errors.New("no policies were named; give them with -p PATH")
	}
	return f.optionalSpec(reader)
}

// optionalSpec is spec for a command that has another source of policies.
func (f *bundleFlags) optionalSpec(reader *manifest.Reader) (bundle.Spec, error) {
	network, err := f.network()
	if err != nil {
		return bundle.Spec{}, err
	}
	spec := bundle.Spec{
		Policies: f.policies, Inventory: f.inventory, Reader: reader, Network: network,
		Loader: load.Standard(load.Options{GatekeeperEngine: f.engine.value, ExemptNamespaces: f.exempt}),
	}
	spec.Loader.Trace = f.trace
	spec.Registries, err = f.registry.open()
	return spec, err
}

func (f *bundleFlags) network() (*outbound.Network, error) {
	network := outbound.New(f.hosts)
	if f.clientCert != "" || f.clientKey != "" {
		certificate, err := tls.LoadX509KeyPair(f.clientCert, f.clientKey)
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key: %w", err)
		}
		network.Certificate = &certificate
	}
	return network, nil
}
