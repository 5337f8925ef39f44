package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/bundle"
	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/manifest/kustomize"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/webhook"
)

type serveCommand struct {
	bundle         bundleFlags
	cluster        servingFlags
	listen         string
	keys           webhook.KeyPair
	cacheSize      int
	cacheTTL       time.Duration
	reloadInterval time.Duration
}

func newServe() *cobra.Command {
	c := &serveCommand{}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer admission requests over HTTPS",
		Long: `Serve is the admission webhook. It answers AdmissionReviews on POST /validate and /mutate
(also /v1/admit and /v1/mutate), and GET /readyz, /healthz and /metrics.

In a cluster that sanmon install has prepared, it enforces the Kyverno and Gatekeeper policies
stored there, makes its own certificate and registers its own webhooks.

With --policies it needs no cluster. Changed files are loaded again; a broken edit leaves
the last good policies in force.`,
		Example: `  sanmon serve --kubeconfig sanmon.conf --listen 127.0.0.1:9443 --webhook-url https://127.0.0.1:9443
  sanmon serve --policies policies/ --listen 127.0.0.1:9443 --tls-cert tls.crt --tls-key tls.key`,
		Args: arguments.None,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	flags := cmd.Flags()
	c.bundle.register(flags)
	c.bundle.registry.registerServing(flags)
	c.cluster.register(flags)
	flags.StringVar(&c.listen, "listen", ":9443", "`address` to listen on")
	flags.StringVar(&c.keys.CertFile, "tls-cert", "", "the server's certificate `file`")
	flags.StringVar(&c.keys.KeyFile, "tls-key", "", "the server's key `file`")
	flags.IntVar(&c.cacheSize, "decision-cache", 4096, "how many outcomes of costly rules to remember; 0 turns the cache off")
	flags.DurationVar(&c.cacheTTL, "decision-cache-ttl", 5*time.Minute, "how long to remember an outcome")
	flags.DurationVar(&c.reloadInterval, "reload-interval", 500*time.Millisecond, "how often to look for changed files")
	return cmd
}

func (c *serveCommand) run(cmd *cobra.Command) error {
	fromFiles := len(c.bundle.policies) > 0
	switch misplaced := c.cluster.given(); {
	case fromFiles && misplaced != "":
		return fmt.Errorf("--%s is for a cluster's own policies, and does not go with --policies", misplaced)
	case !fromFiles && (c.keys.CertFile+c.keys.KeyFile != "" || len(c.bundle.inventory) > 0):
		return errors.New("--tls-cert, --tls-key and --inventory need --policies; in a cluster, --tls-secret names your own certificate")
	case c.cacheSize < 0 || c.reloadInterval <= 0:
		return errors.New("--decision-cache must not be negative, and --reload-interval must be positive")
	}
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	cache := engine.NewCache(c.cacheSize, c.cacheTTL)
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process without waiting for requests under way.
	context.AfterFunc(ctx, stop)
	if fromFiles {
		return c.serveFiles(ctx, cache, log)
	}
	return c.serveCluster(ctx, cmd, cache, log)
}

func (c *serveCommand) serveFiles(ctx context.Context, cache *engine.Cache, log *slog.Logger) error {
	policyFiles := manifest.NewWatcher(slices.Concat(c.bundle.policies, c.bundle.inventory)...)
	builder := kustomize.Builder{Reading: policyFiles.Add, Warn: func(warnings ...policy.Diagnostic) {
		for _, warning := range warnings {
			log.Warn(report.OneLine(warning.Error()))
		}
	}}
	spec, err := c.bundle.spec(&manifest.Reader{Build: builder.Build})
	if err != nil {
		return err
	}
	if c.keys.CertFile == "" || c.keys.KeyFile == "" {
		return errors.New("kube-apiserver calls webhooks over HTTPS only; give --tls-cert and --tls-key")
	}
	metrics := webhook.NewMetrics(cache)
	loader := &policyLoader{spec: spec, cache: cache, metrics: metrics, handler: webhook.NewHandler(metrics), log: log}
	keyFiles := manifest.NewWatcher(c.keys.CertFile, c.keys.KeyFile)
	if err := errors.Join(c.keys.Load(), loader.load()); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.listen)
	if err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String())

	go policyFiles.Run(ctx, c.reloadInterval, func() {
		if err := loader.load(); err != nil {
			metrics.LoadFailed()
			log.Error("the edit is refused; the last good policies stay in force", "error", err)
		}
	})
	go keyFiles.Run(ctx, c.reloadInterval, func() {
		if err := c.keys.Load(); err != nil {
			log.Error("the last good certificate stays in use", "error", err)
		}
	})
	security := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.keys.GetCertificate}
	return webhook.Serve(ctx, listener, security, loader.handler, log)
}

// policyLoader puts a bundle's files in force.
type policyLoader struct {
	spec    bundle.Spec
	cache   *engine.Cache
	handler *webhook.Handler
	metrics *webhook.Metrics
	log     *slog.Logger
}

func (l *policyLoader) load() error {
	// Compiling needs several times the memory of its result.
	defer debug.FreeOSMemory()
	policies, err := l.spec.Open()
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(policies.Warnings, policies.Unsupplied(policies.Rules)) {
		l.log.Warn(report.OneLine(warning.Error()))
	}
	if len(policies.Rules) == 0 {
		// A webhook without rules would admit everything and look healthy.
		return &exit.Error{Code: exit.NothingChecked, Err: errors.New("there is no policy in " + strings.Join(l.spec.Policies, ", "))}
	}
	l.handler.Publish(engine.NewCached(policies.Rules, l.cache), policies.World)
	l.metrics.Loaded(len(policies.Rules))
	l.log.Info("policies loaded", "rules", len(policies.Rules), "compiled", policies.Compiled)
	return nil
}
