package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/migrate"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

// stepCommand is a command below migrate that works in a session.
type stepCommand struct {
	cmd        *cobra.Command
	cluster    clusterFlags
	session    migrate.Session
	allowEmpty bool
}

func newStep(cmd *cobra.Command, args cobra.PositionalArgs, run func(context.Context, *migrate.Session, []string) error) *stepCommand {
	c := &stepCommand{cmd: cmd}
	c.cluster.register(cmd, func(ctx context.Context, clients *connect.Clients) error {
		c.session.Dir, c.session.Clients, c.session.Out = stateDir(cmd), clients, cmd.OutOrStdout()
		err := run(ctx, &c.session, cmd.Flags().Args())
		if _, refused := errors.AsType[migrate.Refusal](err); refused {
			return &exit.Error{Code: exit.Violation, Err: err}
		}
		if errors.Is(err, migrate.ErrEmpty) {
			return (&output{allowEmpty: c.allowEmpty}).nothingChecked(err.Error())
		}
		return err
	})
	cmd.Args = args
	return c
}

// reading adds the flag of a step that only reads, and may find nothing.
func (c *stepCommand) reading() *cobra.Command {
	c.cmd.Flags().BoolVar(&c.allowEmpty, "allow-empty", false, "exit 0, not 4, when there is no policy")
	return c.cmd
}

// changing adds the flags of a step that changes the cluster.
func (c *stepCommand) changing(step state.Step) *cobra.Command {
	s, flags, gates, args := &c.session, c.cmd.Flags(), migrate.Gates(step), c.cmd.Args
	flags.BoolVar(&s.Apply, "apply", false, "carry out the plan; without it nothing is changed")
	flags.StringVar(&s.Emit, "emit", "", "write the plan to this `folder` as Kustomize components, and change nothing")
	flags.StringSliceVar(&s.Skip, "skip-gate", nil, "pass over a `gate`, and record that: "+strings.Join(gates, ", ")+" (repeats)")
	flags.StringVar(&s.Because, "because", "", "the `reason` for --skip-gate")
	// A step without gates still takes the flags that a script gives to all.
	flags.Lookup("skip-gate").Hidden, flags.Lookup("because").Hidden = len(gates) == 1, len(gates) == 1
	c.cmd.Args = func(cmd *cobra.Command, words []string) error {
		for _, name := range s.Skip {
			if !slices.Contains(gates, name) {
				return fmt.Errorf("%s has no gate %q; --skip-gate takes %s%s", step, name, strings.Join(gates, ", "), policy.Suggest(name, gates))
			}
		}
		switch {
		case s.Apply && s.Emit != "":
			return errors.New("give --apply or --emit, not both")
		case (len(s.Skip) > 0) != (strings.TrimSpace(s.Because) != ""):
			return errors.New("--skip-gate and --because TEXT go together")
		default:
			return args(cmd, words)
		}
	}
	return c.cmd
}

func oneID(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name one policy by its id; sanmon migrate status lists them")
	}
	return nil
}

func newMigrateFreeze() *cobra.Command {
	return newStep(&cobra.Command{
		Use:   "freeze",
		Short: "Export the cluster's policies and all around them, and give each an id",
		Long: `Freeze exports policies, parameters, exceptions, webhooks, generated objects, Helm values, the versions
of definitions, the totals of reports and admission metrics to the state folder. It only reads the cluster.`,
		Example: `  sanmon migrate freeze --context production`,
	}, arguments.None, func(ctx context.Context, s *migrate.Session, _ []string) error { return s.Freeze(ctx) }).reading()
}

func newMigrateShadow() *cobra.Command {
	var paths []string
	c := &cobra.Command{
		Use:   "shadow ID --new PATH",
		Short: "Install the new policy so that it cannot deny",
		Long: `Shadow installs the new form of a policy with its parameters. It only observes and fails open, whatever
the files say; cutover gives it their action. Run it again to change the shadow.`,
		Example: `  sanmon migrate shadow deployment-owner --new vap/ --apply`,
	}
	c.Flags().StringArrayVar(&paths, "new", nil, "`path` of the new policy, its bindings or template, and its parameters (repeats)")
	return newStep(c, func(cmd *cobra.Command, args []string) error {
		if len(paths) == 0 {
			return errors.New("name the new policy's files with --new PATH")
		}
		return oneID(cmd, args)
	}, func(ctx context.Context, s *migrate.Session, args []string) error {
		files, err := (&output{cmd: c}).reader().Read(paths...)
		if err != nil {
			return err
		}
		return s.Shadow(ctx, args[0], files.Sources)
	}).changing(state.Shadow)
}

func newMigrateCutover() *cobra.Command {
	c := newStep(&cobra.Command{
		Use:   "cutover ID",
		Short: "Make the new policy deny and the old one observe",
		Long: `Cutover checks its gates, sets the new policy to deny, confirms that by a dry run, sets the old one
to observe, and confirms that exactly one denies. If a dry run shows otherwise, it takes itself back.`,
		Example: `  sanmon migrate cutover deployment-owner --audit-log audit.log --apply
  sanmon migrate cutover deployment-owner --apply --skip-gate diff --because "ADR-41: stricter on purpose"`,
	}, oneID, func(ctx context.Context, s *migrate.Session, args []string) error { return s.Cutover(ctx, args[0]) })
	c.session.Logs.Register(c.cmd.Flags())
	return c.changing(state.Cutover)
}

func newMigrateRollback() *cobra.Command {
	c := newStep(&cobra.Command{
		Use:   "rollback ID",
		Short: "Make the new policy observe and the old one deny again",
		Long: `Rollback sets the new policy to observe, restores the old one's action, confirms that by a dry run and
lists what was admitted in between. It also undoes an interrupted step, and brings back a retired policy.`,
		Example: `  sanmon migrate rollback deployment-owner --apply`,
	}, oneID, func(ctx context.Context, s *migrate.Session, args []string) error { return s.Rollback(ctx, args[0]) })
	c.session.Logs.Register(c.cmd.Flags())
	return c.changing(state.Rollback)
}

// retireCommand has --engine with or without a name, so a name after it arrives as an argument.
type retireCommand struct {
	*stepCommand
	id, engine string
	watch      time.Duration
}

const foundEngine = "auto"

func newMigrateRetire() *cobra.Command {
	c := &retireCommand{}
	c.stepCommand = newStep(&cobra.Command{
		Use:   "retire ID | --engine [gatekeeper|kyverno]",
		Short: "Delete the old policy, or take the old engine out of service",
		Long: `Retire deletes the old policy, bindings first, and watches that nothing re-creates it.
With --engine it removes the engine's webhooks, revokes its rights, scales it down and lists what is left.`,
		Example: `  sanmon migrate retire deployment-owner --apply
  sanmon migrate retire --engine gatekeeper --apply`,
	}, c.parse, c.run)
	flags := c.cmd.Flags()
	flags.StringVar(&c.engine, "engine", "", "retire gatekeeper or kyverno itself; without a `name`, the one that the cluster has")
	flags.Lookup("engine").NoOptDefVal = foundEngine
	flags.DurationVar(&c.watch, "watch", 0, "how long to watch for re-creation (default a scan cycle, of which at most 1m is waited out)")
	return c.changing(state.Retire)
}

func (c *retireCommand) parse(cmd *cobra.Command, args []string) error {
	if i := slices.IndexFunc(args, func(word string) bool { return slices.Contains(migrate.Engines(), word) }); i >= 0 && c.engine == foundEngine {
		c.engine, args = args[i], slices.Delete(slices.Clone(args), i, i+1)
	}
	c.cluster.timeout += c.watch
	switch {
	case c.watch < 0:
		return errors.New("--watch must not be negative")
	case c.engine != "" && c.engine != foundEngine && !slices.Contains(migrate.Engines(), c.engine):
		return fmt.Errorf("--engine takes %s; sanmon uninstall removes Sanmon itself", strings.Join(migrate.Engines(), " or "))
	case c.engine != "" && len(args) == 0:
		return nil
	}
	if err := oneID(cmd, args); err != nil {
		return err
	}
	c.id = args[0]
	return nil
}

func (c *retireCommand) run(ctx context.Context, s *migrate.Session, _ []string) error {
	var watch *time.Duration
	if c.cmd.Flags().Changed("watch") {
		watch = &c.watch
	}
	if c.id != "" {
		if err := s.Retire(ctx, c.id, watch); err != nil || c.engine == "" {
			return err
		}
	}
	return s.RetireEngine(ctx, strings.TrimPrefix(c.engine, foundEngine), watch)
}
