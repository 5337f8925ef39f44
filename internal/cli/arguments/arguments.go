// Package arguments checks how many a command was given, and says what it wants.
package arguments

import (
	"fmt"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/policy"
)

// None is for a command that has only flags, or only sub-commands.
func None(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if !cmd.HasSubCommands() {
		return fmt.Errorf("%s takes only flags, not %q (see %[1]s --help)", cmd.CommandPath(), args[0])
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	return fmt.Errorf("unknown command %q%s (see %s --help)", args[0], policy.Suggest(args[0], names), cmd.CommandPath())
}

// Some wants at least one. What completes the sentence "name ...".
func Some(what string) cobra.PositionalArgs {
	return wanting(what, func(n int) bool { return n > 0 })
}

// One is [Some] for exactly one.
func One(what string) cobra.PositionalArgs {
	return wanting(what, func(n int) bool { return n == 1 })
}

func wanting(what string, fits func(count int) bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if !fits(len(args)) {
			return fmt.Errorf("name %s (see %s --help)", what, cmd.CommandPath())
		}
		return nil
	}
}
