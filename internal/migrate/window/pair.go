package window

import (
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

// Pair is a policy in its two forms. In the window Old acts as its rules say, and New only observes, whatever its rules say.
type Pair struct {
	ID       string
	Old, New []*policy.Rule
	// From and To limit the window. A zero To means now.
	From, To time.Time
	// Parameters are the objects beside the policies, by which a change of parameters is recognised.
	Parameters []doc.Object
}

// Load returns a policy's pair from the state folder. Before it is shadowed, it has no new rules.
func Load(dir state.Dir, id string, progress state.Progress) (Pair, error) {
	pair := Pair{ID: id, From: progress.Observed, To: progress.HandedOver}
	for part, rules := range map[state.Part]*[]*policy.Rule{state.Old: &pair.Old, state.New: &pair.New} {
		sources, err := dir.Read(id, part)
		if err != nil {
			return pair, err
		}
		set, err := load.Standard(load.Options{}).Load(sources)
		if err != nil {
			return pair, err
		}
		*rules, pair.Parameters = set.Rules, append(pair.Parameters, manifest.Batch{Sources: set.Inventory}.Objects()...)
	}
	return pair, nil
}
