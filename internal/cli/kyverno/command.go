// Package kyverno stands in for Kyverno's command line: the same flags, output and
// exit codes, but no run passes that checked nothing.
package kyverno

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/report"
)

// compatibleVersion is the release of Kyverno whose behaviour is followed.
const compatibleVersion = "1.19.0"

// NewCommand returns the kyverno command. An error that carries no exit code means 1.
func NewCommand() *cobra.Command {
	root := group("kyverno", "Stand in for the kyverno command", newApply(), newTest(), newJP(), newVersion())
	dropin.RefuseCommands(root, "create", "docs", "fix", "migrate", "oci")
	acceptLogFlags(root.PersistentFlags())
	return root
}

// acceptLogFlags lets scripts keep the flags of klog, although there is no log.
func acceptLogFlags(flags *pflag.FlagSet) {
	flags.IntP("v", "v", 0, "Accepted, like klog's other flags, but there is no log")
	for name := range strings.FieldsSeq("add_dir_header alsologtostderr legacy_stderr_threshold_behavior logtostderr one_output skip_headers skip_log_headers") {
		flags.Bool(name, false, "")
		flags.Lookup(name).Hidden = true
	}
	for name := range strings.FieldsSeq("alsologtostderrthreshold log_backtrace_at log_dir log_file log_file_max_size stderrthreshold vmodule") {
		flags.String(name, "", "")
		flags.Lookup(name).Hidden = true
	}
}

// group is a command that only holds others, and fails on a misspelt one.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: arguments.None,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the Kyverno release that this command follows, and its own build", Args: arguments.None,
		Example: "  kyverno version",
		Run: func(cmd *cobra.Command, _ []string) {
			build := map[string]string{"vcs.time": "---", "vcs.revision": "---"}
			if info, ok := debug.ReadBuildInfo(); ok {
				for _, setting := range info.Settings {
					build[setting.Key] = setting.Value
				}
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Version: %s+sanmon\nTime: %s\nGit commit ID: %s\n", compatibleVersion, build["vcs.time"], build["vcs.revision"])
		},
	}
}

const noGit = "git repositories are not fetched; clone first"

// alias lets each key of names be written for its value.
func alias(flags *pflag.FlagSet, names map[string]string) {
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if canonical, ok := names[name]; ok {
			name = canonical
		}
		return pflag.NormalizedName(name)
	})
}

func styleFor(cmd *cobra.Command, plain bool) report.Style {
	file, isFile := cmd.OutOrStdout().(*os.File)
	return report.Style{Colour: !plain && isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == ""}
}
