// Package load turns documents into rules, whatever their language.
package load

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Loader compiles documents. Between calls it keeps what it compiled, so that
// loading again after an edit compiles only what changed. It is for one goroutine.
type Loader struct {
	// Lenient is [policy.Build.Lenient].
	Lenient bool
	// Probe, if set, gives the [policy.Probe] for the unit whose main document is source.
	// It may be called from several goroutines.
	Probe func(source *policy.Source) policy.Probe
	// Trace, if set, follows every rule.
	Trace *policy.Trace

	dialects []policy.Dialect
	compiled map[doc.Digest]*compiledUnit
}

type compiledUnit struct {
	sources []*policy.Source
	rules   []*policy.Rule
	build   policy.Build
}

// Set is what a [Loader] made of some documents.
type Set struct {
	// Rules are in the order in which they run.
	Rules []*policy.Rule
	// Inventory is the documents that are not policies.
	Inventory []*policy.Source
	Warnings  []policy.Diagnostic
	// Compiled counts the units that were not reused.
	Compiled int

	units []*compiledUnit
}

// Sources returns the documents from which the rules that keep accepts were compiled.
func (s *Set) Sources(keep func(*policy.Rule) bool) []*policy.Source {
	var sources []*policy.Source
	for _, unit := range s.units {
		if slices.ContainsFunc(unit.rules, keep) {
			for _, source := range unit.sources {
				if !slices.Contains(sources, source) {
					sources = append(sources, source)
				}
			}
		}
	}
	return sources
}

// Unit is documents that compiled together, the main one first, and their rules.
type Unit struct {
	Sources []*policy.Source
	Rules   []*policy.Rule
}

// Units returns the units that compiled, those without rules too.
func (s *Set) Units() []Unit {
	units := make([]Unit, len(s.units))
	for i, unit := range s.units {
		units[i] = Unit{Sources: unit.sources, Rules: unit.rules}
	}
	return units
}

// New returns a loader for dialects. Their mutations run in this order.
func New(dialects ...policy.Dialect) *Loader { return &Loader{dialects: dialects} }

// Claims reports whether source is a policy, or belongs to one.
func (l *Loader) Claims(source *policy.Source) bool { return l.dialectOf(source) >= 0 }

func (l *Loader) dialectOf(source *policy.Source) int {
	kind := kube.KindOf(source.Object)
	return slices.IndexFunc(l.dialects, func(dialect policy.Dialect) bool { return dialect.Claims(kind) })
}

// Load compiles sources. Its error holds every fault, one a line; the set then has only the sound units.
func (l *Loader) Load(sources []*policy.Source) (*Set, error) {
	set, build := &Set{}, &policy.Build{Lenient: l.Lenient}
	claimed := make([][]*policy.Source, len(l.dialects))
	seen := identities{}
	for _, source := range sources {
		if i := l.dialectOf(source); i < 0 {
			checkUnclaimed(source, build)
			set.Inventory = append(set.Inventory, source)
		} else if seen.admit(source, build) {
			claimed[i] = append(claimed[i], source)
		}
	}

	kept := map[doc.Digest]*compiledUnit{}
	for i, dialect := range l.dialects {
		if len(claimed[i]) == 0 {
			continue
		}
		first := len(set.Rules)
		for _, unit := range l.compile(dialect.Units(claimed[i], build), kept, set) {
			build.Diagnostics = append(build.Diagnostics, unit.build.Diagnostics...)
			if !unit.build.Failed() {
				set.Rules, set.units = append(set.Rules, unit.rules...), append(set.units, unit)
			}
		}
		slices.SortStableFunc(set.Rules[first:], compareRules)
	}
	l.compiled = kept
	set.Rules = pinningLast(set.Rules)

	var errs []error
	reported := map[policy.Diagnostic]bool{}
	for _, diagnostic := range build.Diagnostics {
		switch {
		case reported[diagnostic]:
		case diagnostic.Warning:
			set.Warnings = append(set.Warnings, diagnostic)
		default:
			errs = append(errs, diagnostic)
		}
		reported[diagnostic] = true
	}
	return set, errors.Join(errs...)
}

// Faults returns those in an error of [Loader.Load].
func Faults(err error) (faults []policy.Diagnostic) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			if fault, ok := errors.AsType[policy.Diagnostic](cause); ok {
				faults = append(faults, fault)
			}
		}
	}
	return faults
}

func (l *Loader) compile(units []policy.Unit, kept map[doc.Digest]*compiledUnit, set *Set) []*compiledUnit {
	compiled := make([]*compiledUnit, len(units))
	var fresh []*compiledUnit
	digests := sourceDigests{}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, unit := range units {
		digest := digests.of(unit)
		if compiled[i] = l.compiled[digest]; compiled[i] == nil {
			compiled[i] = &compiledUnit{sources: unit.Sources, build: policy.Build{Lenient: l.Lenient}}
			fresh = append(fresh, compiled[i])
			group.Go(func() error {
				l.compileSafely(unit, compiled[i])
				return nil
			})
		}
		kept[digest] = compiled[i]
	}
	_ = group.Wait() // Faults are diagnostics of their units.
	selections := doc.Selections{}
	for _, unit := range fresh {
		for _, rule := range unit.rules {
			rule.Reads.Fields = selections.Shared(rule.Reads.Fields)
		}
	}
	set.Compiled += len(fresh)
	return compiled
}

func (l *Loader) compileSafely(unit policy.Unit, into *compiledUnit) {
	defer func() {
		if cause := recover(); cause != nil {
			into.build.Errorf(unit.Sources[0], nil, "internal error while compiling: %v", cause)
		}
	}()
	if l.Probe != nil {
		into.build.Probe = l.Probe(unit.Sources[0])
	}
	into.build.Trace = l.Trace
	into.rules = unit.Compile(&into.build)
	l.Trace.Follow(into.rules)
}

// sourceDigests hashes once a document that many units share.
type sourceDigests map[*policy.Source]doc.Digest

// of covers the file but not the line, so that an edit does not recompile the
// documents below it. Their rules keep the lines that they were compiled at.
func (digests sourceDigests) of(unit policy.Unit) doc.Digest {
	var joined []byte
	for _, source := range unit.Sources {
		digest, known := digests[source]
		if !known {
			digest = doc.Hash([]any{source.Location.File, source.Object})
			digests[source] = digest
		}
		joined = append(joined, digest[:]...)
	}
	return sha256.Sum256(joined)
}

// compareRules puts cluster-wide policies first, so that a namespaced mutation wins
// a conflict. Gatekeeper goes by kind and name alone.
func compareRules(a, b *policy.Rule) int {
	if a.Executor.Family() == policy.GatekeeperFamily {
		return cmp.Or(cmp.Compare(a.Stage, b.Stage), strings.Compare(a.Policy.Kind, b.Policy.Kind), strings.Compare(a.Policy.Name, b.Policy.Name))
	}
	return cmp.Or(
		cmp.Compare(a.Stage, b.Stage),
		cmp.Compare(min(len(a.Policy.Namespace), 1), min(len(b.Policy.Namespace), 1)),
		a.Policy.Created.Compare(b.Policy.Created),
		strings.Compare(a.Policy.Name, b.Policy.Name),
	)
}

// pinningLast moves the rules that run after those of every family to the end.
func pinningLast(rules []*policy.Rule) []*policy.Rule {
	isLast := func(rule *policy.Rule) bool { return rule.Repeat == policy.Last }
	last := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return !isLast(rule) })
	return append(slices.DeleteFunc(rules, isLast), last...)
}

// identities finds documents that a cluster could not hold side by side.
type identities map[string]*policy.Source

// admit reports whether source is new. An exact copy is dropped quietly.
func (seen identities) admit(source *policy.Source, build *policy.Build) bool {
	kind, name := kube.KindOf(source.Object), kube.Name(source.Object)
	identity := fmt.Sprint(kind.GroupKind(), "/", kube.Namespace(source.Object), "/", name)
	earlier, known := seen[identity]
	if !known || name == "" {
		seen[identity] = source
		return true
	}
	if doc.Equal(earlier.Object, source.Object) {
		return false
	}
	build.Warnf(source, nil, "%s %q is also defined at %s; both run here, but a cluster would keep only one", kind.Kind, name, earlier.Location)
	return true
}
