package cli

import (
	"github.com/spf13/cobra"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/migrate/state"
)

func newMigrate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move enforcement in a live cluster, with one denier at a time and a way back",
		Long: `Migrate carries one policy at a time between Kyverno, Gatekeeper and native policies, whichever program runs them:

  freeze, record ID, shadow ID --new PATH, report ID, cutover ID, verify ID, retire ID

A step prints its plan and changes nothing without --apply. If it is interrupted, run it again, or run rollback ID.
It exits 1 if a gate, an owner or a probe stops it.`,
		Args: arguments.None,
		RunE: needsSubcommand,
	}
	cmd.PersistentFlags().String("dir", string(state.Default), "the `folder` that holds the migration's state")
	cmd.AddCommand(newMigrateFreeze(), newMigrateRecord(), newMigrateShadow(), newMigrateReport(), newMigrateCutover(),
		newMigrateRollback(), newMigrateVerify(), newMigrateRetire(), newMigrateStatus(), newMigrateRole())
	return cmd
}

// stateDir returns --dir of a command below migrate.
func stateDir(cmd *cobra.Command) state.Dir { return state.Dir(cmd.Flag("dir").Value.String()) }
