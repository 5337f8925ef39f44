package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryHelpHasAnExampleWhoseFlagsExist(t *testing.T) {
	root := newRoot()
	addHelp(root)
	flag := regexp.MustCompile(` --([a-z][a-z-]*)`)
	var walk func(cmd *cobra.Command)
	walk = func(cmd *cobra.Command) {
		// The drop-ins' examples go by their own names.
		name, shown := strings.TrimPrefix(cmd.CommandPath(), "sanmon "), false
		for line := range strings.Lines(cmd.Example) {
			_, arguments, found := strings.Cut(line, name)
			shown = shown || found
			arguments, _, _ = strings.Cut(arguments, " | ")
			for _, used := range flag.FindAllStringSubmatch(arguments, -1) {
				if !cmd.HasSubCommands() && cmd.Flag(used[1]) == nil {
					t.Errorf("%s has no --%s", cmd.CommandPath(), used[1])
				}
			}
		}
		if !shown {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			if !child.Hidden {
				walk(child)
			}
		}
	}
	walk(root)
}
