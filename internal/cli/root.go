// Package cli holds the commands: their flags, their printing and their exit codes.
package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cli/gator"
	"sanmon.dev/sanmon/internal/cli/kyverno"
	"sanmon.dev/sanmon/internal/report"
)

// gcPercent is where collecting less often would cost more memory than it saves CPU.
const gcPercent = 200

// Main runs the command line args, the program's name first, and returns the exit code.
func Main(args []string) int {
	root := rootFor(args[0])
	root.SetArgs(args[1:])
	addHelp(root)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// The flags of a misspelt command are not the fault.
		if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
			return arguments.None(cmd, cmd.Flags().Args())
		}
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	ran, err := root.ExecuteContextC(context.Background())

	fallback := exit.BadInput
	if isDropIn(ran) {
		fallback = 1
	}
	code, cause := exit.Split(err, fallback)
	if cause != nil {
		for line := range strings.Lines(cause.Error()) {
			if line = report.OneLine(line); line != "" {
				fmt.Fprintln(root.ErrOrStderr(), "error:", line)
			}
		}
	}
	return code
}

// rootFor lets a link to the binary stand in for the tool that it is named after.
func rootFor(program string) *cobra.Command {
	// Help lists commands in the order in which they are added, which is that of their use.
	cobra.EnableCommandSorting = false
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kyverno", "kubectl-kyverno":
		return kyverno.NewCommand()
	case "gator":
		return gator.NewCommand()
	default:
		return newRoot()
	}
}

func isDropIn(cmd *cobra.Command) bool {
	for ; cmd != nil; cmd = cmd.Parent() {
		if cmd.Name() == "kyverno" || cmd.Name() == "gator" {
			return true
		}
	}
	return false
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "sanmon",
		Short: "Run Kyverno, Gatekeeper and native Kubernetes admission policies",
		Long: `Sanmon runs Kyverno, Gatekeeper and native Kubernetes admission policies unchanged.

Exit codes:
  0  something was checked and all is well
  1  a violation or a failed test
  2  bad usage, unreadable input or a broken policy
  3  a rule could not be evaluated
  4  nothing was checked`,
		Example: `  sanmon check -p policies/ deploy/
  sanmon diff old/ new/`,
		Version: version(),
		Args:    arguments.None,
		RunE:    needsSubcommand,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Checking", newCheck(), newTest(), newExplain(), newLint())
	group("Changing policies", newDiff(), newConvert(), newMigrate())
	group("In a cluster", newInstall(), newServe(), newDoctor(), newUninstall())
	group("Drop-ins", kyverno.NewCommand(), gator.NewCommand())
	root.AddCommand(newVersion())
	return root
}

// needsSubcommand keeps a script whose arguments went missing from passing.
func needsSubcommand(cmd *cobra.Command, _ []string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s.\n\n%s", cmd.Short, cmd.UsageString())
	return exit.With(exit.BadInput)
}
