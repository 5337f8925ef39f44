package gator

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
)

// version has the keys of gator's own, so that scripts which pick one go on working.
type version struct {
	GitVersion string `json:"gitVersion"`
	GoVersion  string `json:"goVersion"`
	Platform   string `json:"platform"`
}

func buildInfo() version {
	v := version{GitVersion: "devel", GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		v.GitVersion = info.Main.Version
	}
	return v
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of Sanmon",
		Example: "  gator version --json",
		Args:    arguments.None,
		RunE: func(command *cobra.Command, _ []string) error {
			v := buildInfo()
			if asJSON {
				encoder := json.NewEncoder(command.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(v)
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "gator: provided by Sanmon\n\nGitVersion:    %s\nGoVersion:     %s\nPlatform:      %s\n",
				v.GitVersion, v.GoVersion, v.Platform)
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
