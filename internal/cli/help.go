package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sanmon.dev/sanmon/internal/cli/arguments"
)

// addHelp gives the whole tree shell completion, and examples where a command only holds others.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Example = "  " + root.Name() + " help version"
	}
	for shell, format := range map[string]string{
		"bash": "  source <(%s)", "zsh": "  source <(%s)", "fish": "  %s | source", "powershell": "  %s | Out-String | Invoke-Expression",
	} {
		if cmd, _, err := root.Find([]string{"completion", shell}); err == nil {
			cmd.Example = fmt.Sprintf(format, cmd.CommandPath())
		}
	}
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = arguments.None, needsSubcommand
	}
	complete(root)
	usage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		// pflag would show a switch as --raw[=true|false], and knows one by a method that this hides.
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = struct{ pflag.Value }{flag.Value}
			}
		})
		return usage(cmd)
	})
}

func complete(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if value, ok := flag.Value.(*choice); ok {
			completeWith(cmd, flag.Name, value.allowed)
		}
	})
	var examples []string
	for _, child := range cmd.Commands() {
		complete(child)
		if first, _, _ := strings.Cut(child.Example, "\n"); first != "" {
			examples = append(examples, first)
		}
	}
	if cmd.Example == "" {
		cmd.Example = strings.Join(examples, "\n")
	}
}

func completeWith(cmd *cobra.Command, flag string, words []string) {
	// It fails only for a flag that is missing or has its words already.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}
