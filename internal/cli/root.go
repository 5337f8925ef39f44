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

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cli/gator"
	"sanmon.dev/sanmon/internal/cli/kyverno"
	"sanmon.dev/sanmon/internal/report"
)

// commandGCPercent trades memory for time in a process that soon ends. serve chooses its own.
const commandGCPercent = 200

// Main runs the command line args, the program's name first, and returns the exit code.
func Main(args []string) int {
	root := rootFor(args[0])
	root.SetArgs(args[1:])
	addHelp(root)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(commandGCPercent)
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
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
		// A script whose arguments went missing must not pass.
		RunE: func(cmd *cobra.Command, _ []string) error {
			fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
			return exit.With(exit.BadInput)
		},
	}
	root.AddCommand(newCheck(), newTest(), newExplain(), newLint(), newDiff(), newConvert(), newServe(), newInstall(), newUninstall(), newDoctor(), newVersion(), newMigrate(), kyverno.NewCommand(), gator.NewCommand())
	return root
}
