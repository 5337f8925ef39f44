// Package gator stands in for Gatekeeper's command of that name.
package gator

import (
	"fmt"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/policy"
)

// NewCommand returns the gator command with its sub-commands. Their errors all mean exit code 1.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "gator",
		Short:   "Run scripts that were written for gator",
		Long:    "Takes gator's flags, and gives its output and exit codes.",
		Version: buildInfo().GitVersion,
		Args:    arguments.None,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },

		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newTestCommand(), newVerifyCommand(), newExpandCommand(), newVersionCommand())
	dropin.RefuseCommands(root, "sync", "bench", "policy")
	return root
}

func traceFlag() dropin.Unsupported {
	return dropin.Unsupported{Name: "trace", Shorthand: "t", Why: "policies do not run on the interpreter that gator traces", Switch: true}
}

func imageFlags() []dropin.Unsupported {
	const why = "pull the policies first, and name their folder with --filename"
	return []dropin.Unsupported{{Name: "image", Shorthand: "i", Why: why}, {Name: "plain-http", Why: why, Switch: true}, {Name: "tempdir", Shorthand: "d", Why: why}}
}

// engineFlags are the flags that say how templates are compiled.
type engineFlags struct {
	useCEL        bool
	failurePolicy string
}

func (f *engineFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.useCEL, "enable-k8s-native-validation", true, "run the CEL of a template that also has Rego")
	command.Flags().StringVar(&f.failurePolicy, "default-k8s-native-validation-failure-policy", string(policy.Fail),
		"what an error does in a CEL template that does not say: Fail or Ignore")
}

func (f *engineFlags) options() (gatekeeper.Options, error) {
	options := gatekeeper.Options{CELFailurePolicy: policy.FailurePolicy(f.failurePolicy)}
	if options.CELFailurePolicy != policy.Fail && options.CELFailurePolicy != policy.Ignore {
		return options, fmt.Errorf("--default-k8s-native-validation-failure-policy is %q, not Fail or Ignore", f.failurePolicy)
	}
	if !f.useCEL {
		options.Engine = gatekeeper.Rego
	}
	return options, nil
}
