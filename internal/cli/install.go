package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/install"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/report"
)

// clusterFlags choose the cluster of a command that ends by itself.
type clusterFlags struct {
	connection connect.Options
	timeout    time.Duration
}

func (f *clusterFlags) register(cmd *cobra.Command, run func(context.Context, *connect.Clients) error) {
	f.connection.Register(cmd.Flags())
	cmd.Flags().DurationVar(&f.timeout, "timeout", 5*time.Minute, "time limit for the whole command")
	cmd.Args = arguments.None
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		clients, err := f.connection.Open()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		return run(ctx, clients)
	}
}

type installCommand struct {
	cmd             *cobra.Command
	cluster         clusterFlags
	options         install.Options
	files, settings []string
	image           string
	shadow, dryRun  bool
}

func newInstall() *cobra.Command {
	c := &installCommand{cmd: &cobra.Command{
		Use:   "install [--external]",
		Short: "Put Sanmon into a cluster, or upgrade it",
		Long: `Install applies what the Helm chart holds, and takes the chart's values. Each run starts from the
chart's defaults. Definitions of Kyverno and Gatekeeper kinds that the cluster already has are left alone.`,
		Example: `  sanmon install --image "$IMAGE"
  sanmon install --image "$IMAGE" --shadow --set monitoring.alerts=true
  sanmon install --external`,
	}}
	c.cluster.register(c.cmd, c.run)
	flags := c.cmd.Flags()
	flags.StringVarP(&c.options.Namespace, "namespace", "n", "sanmon", "the `namespace` to install into, which no policy will see")
	flags.BoolVar(&c.options.External, "external", false, "leave out the Deployment and its Service, for a process that runs elsewhere")
	flags.StringVar(&c.image, "image", "", "the `image` that was built from the Dockerfile")
	flags.BoolVar(&c.shadow, "shadow", false, "run beside Kyverno or Gatekeeper: log every decision, deny and mutate nothing")
	flags.StringArrayVarP(&c.files, "values", "f", nil, "YAML `file` of the chart's values (repeats)")
	flags.StringArrayVar(&c.settings, "set", nil, "one of the chart's values as `KEY=VALUE`, with a dotted key and a YAML value (repeats)")
	flags.BoolVar(&c.dryRun, "dry-run", false, "print the objects for this cluster as YAML, and change nothing")
	return c.cmd
}

func (c *installCommand) run(ctx context.Context, clients *connect.Clients) (err error) {
	if c.options.Values, err = c.values(); err != nil {
		return err
	}
	if values := c.options.Values; values["image"] == nil && !c.options.External && values["external"] != true {
		fmt.Fprintln(c.cmd.ErrOrStderr(), "warning: no image is published, and without --image the nodes need one named sanmon:local")
	}
	if c.dryRun {
		objects, err := install.Plan(ctx, clients, c.options)
		if err != nil {
			return err
		}
		return report.WriteYAML(c.cmd.OutOrStdout(), objects)
	}
	c.options.Progress = c.cmd.OutOrStdout()
	if err := install.Install(ctx, clients, c.options); err != nil {
		return err
	}
	fmt.Fprintln(c.cmd.OutOrStdout(), "Installed. The server registers its webhooks once it runs; sanmon doctor says whether it has.")
	return nil
}

func (c *installCommand) values() (values doc.Object, err error) {
	for _, file := range c.files {
		text, err := manifest.ReadFile(file)
		if err != nil {
			return nil, err
		}
		more, err := install.ParseValues(file, text)
		if err != nil {
			return nil, err
		}
		values = install.Merge(values, more)
	}
	for _, setting := range c.settings {
		more, err := install.ParseSetting(setting)
		if err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
		values = install.Merge(values, more)
	}
	if c.image != "" {
		values = install.Merge(values, doc.Object{"image": c.image})
	}
	if c.shadow {
		values = install.Merge(values, doc.Object{"shadow": true})
	}
	return values, nil
}

func newUninstall() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Take Sanmon out of a cluster, and keep the policies",
		Long: `Uninstall removes the webhooks first, whether or not the server answers, and then all that install applied.
The CustomResourceDefinitions, every policy and the namespace stay.`,
		Example: `  sanmon uninstall
  sanmon uninstall --webhooks-only`,
	}
	webhooksOnly := cmd.Flags().Bool("webhooks-only", false, "only end enforcement, until the next install or helm upgrade")
	new(clusterFlags).register(cmd, func(ctx context.Context, clients *connect.Clients) error {
		if *webhooksOnly {
			return install.RemoveWebhooks(ctx, clients, cmd.OutOrStdout())
		}
		return install.Uninstall(ctx, clients, cmd.OutOrStdout())
	})
	return cmd
}
