package gator

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/cli/arguments"
	"sanmon.dev/sanmon/internal/cli/dropin"
	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type testFlags struct {
	engineFlags
	paths    []string
	format   string
	denyOnly bool
}

func newTestCommand() *cobra.Command {
	var f testFlags
	command := &cobra.Command{
		Use:   "test",
		Short: "Check objects against the templates and constraints that come with them",
		Long: "Every object of the input is checked, and is also inventory for the others.\n" +
			"The exit code is 1 if a constraint would deny one of them.",
		Example: "  gator test -f policies/ -f deploy.yaml\n  helm template ./chart | gator test -f policies/ -o json",
		Args:    arguments.None,
		RunE:    func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.paths, "filename", "f", nil, filenameUsage)
	flags.StringVarP(&f.format, "output", "o", "", "json or yaml, in place of a line for each violation")
	flags.BoolVar(&f.denyOnly, "deny-only", false, "leave out the violations that would not block a request")
	flags.BoolP("verbose", "v", false, "accepted for compatibility; what Rego prints is not shown")
	f.register(command)
	dropin.RefuseFlags(command, append(imageFlags(), traceFlag(), dropin.Unsupported{Name: "stats", Why: "the figures would be those of Gatekeeper's drivers", Switch: true})...)
	return command
}

func (f *testFlags) run(command *cobra.Command) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	sources, err := readInput(command, f.paths)
	if err != nil {
		return err
	}
	rules, err := compile(command, sources, options, gatekeeper.ConfigGroup)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.Stage == policy.Validate }) {
		return errors.New("nothing was checked: the input has no constraint")
	}
	violations, matched, err := reviewAll(command.Context(), engine.New(rules), sources)
	if err != nil {
		return err
	}
	if !matched {
		dropin.Warn(command.ErrOrStderr(), policy.Diagnostic{Message: "nothing was checked: no constraint applies to any object"})
	}
	if f.denyOnly {
		violations = slices.DeleteFunc(violations, func(v violation) bool { return !v.denies() })
	}
	if err := printViolations(command.OutOrStdout(), f.format, violations); err != nil {
		return err
	}
	if slices.ContainsFunc(violations, violation.denies) {
		return exit.With(exit.Violation)
	}
	return nil
}

type violation struct {
	gatekeeper.GatorViolation
	object doc.Object
}

func (v violation) denies() bool {
	return v.Action == string(policy.ActionDeny) || slices.Contains(v.ScopedActions, string(policy.ActionDeny))
}

// review is what became of one object.
type review struct {
	violations []violation
	matched    bool
	err        error
}

// reviewAll returns the violations in gator's order, and whether any constraint applied to anything.
func reviewAll(ctx context.Context, snapshot *engine.Snapshot, sources []*policy.Source) (violations []violation, matched bool, err error) {
	world, reviews := newWorld(sources), make([]review, len(sources))
	var group errgroup.Group
	for worker, workers := 0, runtime.GOMAXPROCS(0); worker < workers; worker++ {
		group.Go(func() error {
			for i := worker; i < len(sources); i += workers {
				reviews[i] = reviewObject(ctx, snapshot, world, sources[i])
			}
			return ctx.Err()
		})
	}
	errs := []error{group.Wait()}
	for _, r := range reviews {
		violations, matched, errs = append(violations, r.violations...), matched || r.matched, append(errs, r.err)
	}
	slices.SortStableFunc(violations, func(a, b violation) int {
		return cmp.Or(cmp.Compare(a.Action, b.Action), cmp.Compare(a.Message, b.Message))
	})
	return violations, matched, errors.Join(errs...)
}

// reviewObject validates the object as written. Only what it implies is made from the mutated one.
func reviewObject(ctx context.Context, snapshot *engine.Snapshot, world *policy.World, source *policy.Source) review {
	results := snapshot.Run(ctx, gatekeeper.NewGatorRequest(world, source.Object), policy.Validate).Results
	expanded, err := expandObject(ctx, snapshot, world, source)
	r := review{err: err}
	for _, result := range append(results, expanded.Results...) {
		r.matched = r.matched || result.Rule.Stage == policy.Validate
		for _, found := range gatekeeper.GatorViolations(&result) {
			r.violations = append(r.violations, violation{found, expanded.Object})
		}
	}
	slices.SortStableFunc(r.violations, func(a, b violation) int {
		return cmp.Compare(kube.KindOf(a.Constraint).Kind, kube.KindOf(b.Constraint).Kind)
	})
	return r
}
