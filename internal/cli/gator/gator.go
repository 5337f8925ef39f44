// Package gator stands in for Gatekeeper's command of that name.
package gator

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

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
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },

		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newTestCommand(), newVerifyCommand(), newExpandCommand(), newVersionCommand())
	for _, name := range []string{"sync", "bench", "policy"} {
		root.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
			RunE: func(*cobra.Command, []string) error { return fmt.Errorf("gator %s is not supported", name) },
		})
	}
	return root
}

// refusedFlag is one of gator's flags that is known only so that it can be refused by name.
type refusedFlag struct {
	name, shorthand, advice string
	isSwitch                bool
}

func traceFlag() refusedFlag {
	return refusedFlag{"trace", "t", "policies do not run on the interpreter that gator traces", true}
}

func imageFlags() []refusedFlag {
	const advice = "pull the policies first, and name their folder with --filename"
	return []refusedFlag{{"image", "i", advice, false}, {"plain-http", "", advice, true}, {"tempdir", "d", advice, false}}
}

func refuse(command *cobra.Command, refused ...refusedFlag) {
	flags := command.Flags()
	for _, flag := range refused {
		if flag.isSwitch {
			flags.BoolP(flag.name, flag.shorthand, false, "")
		} else {
			flags.StringP(flag.name, flag.shorthand, "", "")
		}
		flags.Lookup(flag.name).Hidden = true
	}
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, flag := range refused {
			if given := flags.Lookup(flag.name); given.Value.String() != given.DefValue {
				return fmt.Errorf("--%s is not supported: %s", flag.name, flag.advice)
			}
		}
		return nil
	}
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

func warn(stderr io.Writer, warnings ...policy.Diagnostic) {
	for _, warning := range warnings {
		fmt.Fprintln(stderr, "warning:", warning.Error())
	}
}
