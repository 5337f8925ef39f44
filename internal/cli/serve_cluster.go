package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"sanmon.dev/sanmon/internal/cluster"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// servingFlags are those of serve that only a cluster has.
type servingFlags struct {
	set        *pflag.FlagSet
	connection connect.Options
	options    cluster.Options
	scans      scanFlags

	excludedNamespaces, excludedResources, exceptionNamespaces, gatekeeperOperations, controllers []string
	kyvernoConfig, clientCA, decisionLog, metricsListen                                           string
}

func (f *servingFlags) register(all *pflag.FlagSet) {
	f.set = pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	flags, o, r := f.set, &f.options, &f.options.Registration
	f.connection.Register(flags)
	f.scans.register(flags)
	flags.StringVar(&r.Namespace, "namespace", names.Namespace, "the `namespace` that Sanmon is installed in")
	flags.StringVar(&r.Service, "service", "", "`name` of the Service that kube-apiserver calls (default sanmon, or sanmon-shadow)")
	flags.StringVar(&r.URL, "webhook-url", "", "the `URL` that kube-apiserver calls, in place of the Service")
	flags.DurationVar(&r.Timeout, "webhook-timeout", 10*time.Second, "how long kube-apiserver waits for an answer, in whole seconds up to 30")
	flags.BoolVar(&r.KyvernoNames, "kyverno-webhook-names", false, "validate Kyverno's policies on webhooks with Kyverno's names, for scripts that match a whole denial")
	flags.StringVar(&f.metricsListen, "metrics-listen", "", "`address` on which to also serve health checks and metrics, without TLS")
	flags.StringVar(&o.TLSSecret, "tls-secret", "", "`name` of a Secret with tls.crt, tls.key and ca.crt to use, in place of making a certificate")
	flags.DurationVar(&o.CertificateValidity, "certificate-validity", 365*24*time.Hour, "how long the certificates that Sanmon makes are valid")
	flags.StringVar(&f.clientCA, "client-ca", "", "answer only callers whose certificate this CA `file` has signed")
	flags.StringArrayVar(&o.ClientNames, "client-name", nil, "a common `name` that such a certificate may have (repeats; default any)")
	flags.BoolVar(&r.Shadow, "shadow", false, "log every decision, but deny nothing, change nothing and write no status")
	flags.StringVar(&f.decisionLog, "decision-log", "", "`file` to append result records to, or - for standard output (the default with --shadow)")
	flags.BoolVar(&o.LeaderOnly, "leader-only", false, "be ready, and answer, only while holding the Lease")
	flags.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "how long replicas wait for a silent leader")
	flags.DurationVar(&o.DrainDelay, "drain-delay", 5*time.Second, "how long to keep answering after SIGTERM, while no longer ready")
	flags.Int64Var(&o.MaxInFlight, "max-in-flight", 256, "how many reviews may be under way before more are refused")
	flags.DurationVar(&o.Resync, "cache-resync-period", 15*time.Minute, "how often each cache is listed anew")
	flags.StringSliceVar(&f.excludedNamespaces, "exclude-namespace", []string{"kube-system"}, "a `namespace` in which no policy is enforced, beside Sanmon's own (repeats)")
	flags.StringSliceVar(&f.excludedResources, "exclude-resource", []string{"nodes", "leases.coordination.k8s.io"}, "a `resource.group` on which no policy is enforced (repeats)")
	flags.StringVar(&f.kyvernoConfig, "kyverno-config", "kyverno/kyverno", "`namespace/name` of the ConfigMap with Kyverno's exclusions")
	flags.StringSliceVar(&f.exceptionNamespaces, "exception-namespace", []string{"*"}, "a `namespace` whose PolicyExceptions count, with wildcards (repeats)")
	flags.StringVar(&o.Catalog.GatekeeperNamespace, "gatekeeper-namespace", target.SystemNamespace, "the `namespace` of Gatekeeper's Config")
	flags.StringSliceVar(&f.gatekeeperOperations, "gatekeeper-operation", []string{"CREATE", "UPDATE"}, "an `operation` that templates see unless they name their own (repeats)")
	flags.StringSliceVar(&f.controllers, "controller", []string{"scan", "generate", "mutate-existing", "cleanup", "vap"}, "a background `job` to run (repeats; none with --shadow)")
	all.AddFlagSet(flags)
}

// given returns the name of some flag that was set, or "".
func (f *servingFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = flag.Name
		}
	})
	return name
}

// resolve checks the flags and completes the options from them.
func (f *servingFlags) resolve(shared *bundleFlags) (err error) {
	o, r := &f.options, &f.options.Registration
	switch {
	case r.Timeout < time.Second || r.Timeout > 30*time.Second || r.Timeout%time.Second != 0:
		return errors.New("--webhook-timeout must be whole seconds from 1s to 30s")
	case o.LeaseDuration < time.Second || o.Resync < time.Second || o.CertificateValidity < time.Second:
		return errors.New("--lease-duration, --cache-resync-period and --certificate-validity must be at least 1s")
	case o.MaxInFlight < 1:
		return errors.New("--max-in-flight must be at least 1")
	case f.clientCA == "" && len(o.ClientNames) > 0:
		return errors.New("--client-name needs --client-ca")
	case len(f.gatekeeperOperations) == 0:
		return errors.New("--gatekeeper-operation must name an operation")
	}
	if r.Name = names.Enforcing; r.Shadow {
		r.Name, f.decisionLog = names.Shadow, cmp.Or(f.decisionLog, "-")
	}
	r.Service, r.Exempt = cmp.Or(r.Service, r.Name), coverage.NewExempt(r.Namespace, f.excludedNamespaces, f.excludedResources)
	if o.KyvernoConfig.Namespace, o.KyvernoConfig.Name, _ = strings.Cut(f.kyvernoConfig, "/"); o.KyvernoConfig.Namespace == "" || o.KyvernoConfig.Name == "" {
		return fmt.Errorf("--kyverno-config %q is not NAMESPACE/NAME", f.kyvernoConfig)
	}
	for _, word := range f.gatekeeperOperations {
		operation := oneOf("", "CREATE", "UPDATE", "DELETE", "CONNECT")
		if err := operation.Set(word); err != nil {
			return fmt.Errorf("--gatekeeper-operation %q is %w", word, err)
		}
		o.Catalog.GatekeeperOperations = append(o.Catalog.GatekeeperOperations, policy.Operation(operation.value))
	}
	for _, name := range f.controllers {
		if !slices.Contains(names.Controllers(), names.Controller(name)) {
			return fmt.Errorf("--controller %q is not one of %v", name, names.Controllers())
		}
		o.Catalog.Controllers = append(o.Catalog.Controllers, names.Controller(name))
	}
	o.ExemptNamespaces = append([]string{target.SystemNamespace}, shared.exempt...)
	o.Catalog.ExceptionNamespaces = glob.CompileSet(f.exceptionNamespaces)
	o.Catalog.Load = load.Options{GatekeeperEngine: shared.engine.value, ExemptNamespaces: shared.exempt}
	if f.clientCA != "" {
		if o.ClientCAs, err = cert.NewPool(f.clientCA); err != nil {
			return fmt.Errorf("--client-ca: %w", err)
		}
	}
	if o.Scan, err = f.scans.resolve(); err != nil {
		return err
	}
	o.Clients, err = f.connection.Open()
	return err
}

func (c *serveCommand) serveCluster(ctx context.Context, cmd *cobra.Command, cache *engine.Cache, log *slog.Logger) (err error) {
	f, o := &c.cluster, &c.cluster.options
	if o.Network, err = c.bundle.network(); err != nil {
		return err
	}
	c.bundle.registry.online = c.bundle.registry.online || !cmd.Flags().Changed("registry")
	if o.Registries, err = c.bundle.registry.open(); err != nil {
		return err
	}
	if err := f.resolve(&c.bundle); err != nil {
		return err
	}
	o.Cache, o.Log = cache, log
	// client-go would repeat, in another format, the failures that the server reports.
	klog.SetLogger(logr.Discard())
	switch f.decisionLog {
	case "":
	case "-":
		o.Decisions = cmd.OutOrStdout()
	default:
		file, err := os.OpenFile(f.decisionLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("--decision-log: %w", err)
		}
		defer file.Close()
		o.Decisions = file
	}
	listener, err := net.Listen("tcp", c.listen)
	if err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String())
	var plain net.Listener
	if f.metricsListen != "" {
		if plain, err = net.Listen("tcp", f.metricsListen); err != nil {
			return err
		}
		log.Info("serving metrics", "address", plain.Addr().String())
	}
	return cluster.Serve(ctx, listener, plain, *o)
}
