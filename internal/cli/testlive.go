package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/contract"
)

// liveTestFlags are those of test --cluster.
type liveTestFlags struct {
	enabled, disruptive bool
	connection          connect.Options
	patience            time.Duration
	// cluster is nil until it is opened, and without --cluster.
	cluster *contract.Live
}

func (f *liveTestFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "cluster", false, "have a cluster's engines decide the contracts, by dry run in scratch namespaces")
	flags.BoolVar(&f.disruptive, "disruptive", false, "also run the cases that register a failing webhook or store a fixture")
	flags.DurationVar(&f.patience, "wait", 2*time.Minute, "how long to wait for a policy to take effect, and for a scan")
	f.connection.Register(flags)
}

// open returns a context that an interruption ends, so that the test can clean up.
func (f *liveTestFlags) open(cmd *cobra.Command) (ctx context.Context, stop func(), err error) {
	if !f.enabled {
		for _, name := range []string{"disruptive", "wait", "kubeconfig", "context"} {
			if cmd.Flags().Changed(name) {
				return nil, nil, fmt.Errorf("--%s needs --cluster", name)
			}
		}
		return cmd.Context(), func() {}, nil
	}
	api, err := openAPI(cmd.Context(), f.connection)
	if err != nil {
		return nil, nil, err
	}
	f.cluster = &contract.Live{API: api, Disruptive: f.disruptive, Patience: f.patience}
	ctx, stop = signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// A second interruption ends the process at once.
	context.AfterFunc(ctx, stop)
	return ctx, stop, nil
}

func openAPI(ctx context.Context, connection connect.Options) (*inspect.API, error) {
	clients, err := connection.Open()
	if err != nil {
		return nil, err
	}
	return inspect.Discover(ctx, clients)
}

// contractsAmong keeps tests that no cluster ran from passing for ones that it did.
func (c *testCommand) contractsAmong(files []suite.File) []suite.File {
	return slices.DeleteFunc(files, func(file suite.File) bool {
		if file.Format != suite.Contract {
			c.warn(policy.Diagnostic{Location: policy.Location{File: file.Path}, Message: "left out: only contracts run in a cluster"})
		}
		return file.Format != suite.Contract
	})
}
