package check

import (
	"context"
	"errors"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/policy"
)

// Audit validates the objects that a cluster holds, as the server's scans do.
type Audit struct {
	survey.Examiner
	API   *inspect.API
	Rules []*policy.Rule
	// Namespace, if set, leaves out other namespaces and what is in none.
	Namespace string
	// ProblemsOnly keeps no record of a pass or a skip.
	ProblemsOnly bool
}

// Run hands use each object of the kinds that the rules can match, and keeps none. Its
// error names the kinds that it could not read; the others are still decided.
func (a *Audit) Run(ctx context.Context, use func(Checked)) (err error) {
	kinds, gaps := survey.Kinds(a.API, a.Rules)
	s := survey.Survey{Clients: a.API.Clients, Examine: a.By(a.Rules)}
	if a.Namespace != "" {
		s.Namespaces, kinds = []string{a.Namespace}, slices.DeleteFunc(kinds, func(kind *survey.Kind) bool { return !kind.Namespaced })
	}
	gaps = append(gaps, s.Run(ctx, kinds, func(batch []survey.Found) {
		for _, found := range batch {
			use(a.checked(found))
		}
	})...)
	for _, gap := range gaps {
		err = errors.Join(err, gap.Err)
	}
	return err
}
