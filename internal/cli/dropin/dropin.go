// Package dropin has what the stand-ins for kyverno and gator share.
package dropin

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Unsupported is a flag of the original that has no counterpart.
type Unsupported struct {
	Name, Shorthand, Why string
	// Switch says that it takes no value. It may be set to false.
	Switch bool
}

// RefuseFlags declares flags only to turn them down by name.
func RefuseFlags(cmd *cobra.Command, refused ...Unsupported) {
	flags := cmd.Flags()
	for _, flag := range refused {
		if flag.Switch {
			flags.BoolP(flag.Name, flag.Shorthand, false, "")
		} else {
			flags.StringP(flag.Name, flag.Shorthand, "", "")
		}
		flags.Lookup(flag.Name).Hidden = true
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		var errs []error
		for _, flag := range refused {
			if given := flags.Lookup(flag.Name); given.Value.String() != given.DefValue {
				errs = append(errs, fmt.Errorf("--%s is not supported: %s", flag.Name, flag.Why))
			}
		}
		return errors.Join(errs...)
	}
}

// RefuseCommands does the same for sub-commands of root.
func RefuseCommands(root *cobra.Command, names ...string) {
	for _, name := range names {
		root.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return fmt.Errorf("%s %s is not supported", root.Name(), name) },
		})
	}
}

// Warn prints warnings, one a line.
func Warn(stderr io.Writer, warnings ...policy.Diagnostic) {
	for _, warning := range warnings {
		fmt.Fprintln(stderr, "warning:", report.OneLine(warning.Error()))
	}
}
