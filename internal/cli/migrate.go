package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/migrate/state"
)

func newMigrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move enforcement in a live cluster, with one denier at a time and a way back",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fmt.Fprint(cmd.ErrOrStderr(), cmd.UsageString())
			return exit.With(exit.BadInput)
		},
	}
	cmd.PersistentFlags().String("dir", string(state.Default), "the `folder` that holds the migration's state")
	return cmd
}

// stateDir returns --dir of a command below migrate.
func stateDir(cmd *cobra.Command) state.Dir { return state.Dir(cmd.Flag("dir").Value.String()) }
