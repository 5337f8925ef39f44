package catalog

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// Reviewer checks a policy that is being applied. It is safe for concurrent use.
type Reviewer struct {
	options Options
	mutex   sync.Mutex
	loader  *load.Loader
}

// NewReviewer returns a reviewer that agrees with a [Compiler] of the same options.
func NewReviewer(options Options) *Reviewer {
	return &Reviewer{options: options, loader: load.Standard(options.Load)}
}

// Review compiles candidate beside the stored objects that it depends on or can break.
// The error holds its own faults. What it does to the others is a warning, since they
// often cannot be put right until it is stored.
func (r *Reviewer) Review(candidate *feed.Object, beside []*feed.Object) (rules []*policy.Rule, warnings []string, err error) {
	if candidate.Kind == globalcontext.Kind().GroupKind() {
		return nil, nil, globalcontext.Check(candidate.Stored["spec"])
	}
	if reason := r.options.ignores(candidate); reason != "" {
		warnings = append(warnings, reason)
	}
	sources := []*policy.Source{sourceOf(candidate)}
	for _, object := range beside {
		if object.Key != candidate.Key {
			sources = append(sources, sourceOf(object))
		}
	}
	r.mutex.Lock()
	set, loadErr := r.loader.Load(sources)
	r.mutex.Unlock()

	var faults []string
	for _, fault := range load.Faults(loadErr) {
		if fault.Location.File == candidate.Key {
			faults = append(faults, fault.Message)
		} else {
			warnings = append(warnings, "this needs attention too: "+fault.Error())
		}
	}
	if faults != nil {
		return nil, nil, errors.New(strings.Join(faults, "\n"))
	}
	// Templates come before their constraints, and exceptions are reviewed without their policies.
	if candidate.Kind.Group != feed.TemplateGroup && candidate.Kind.Kind != "PolicyException" {
		for _, warning := range set.Warnings {
			if warning.Location.File == candidate.Key {
				warnings = append(warnings, warning.Message)
			}
		}
	}
	for _, rule := range set.Rules {
		if KeyOf(rule) != candidate.Key {
			continue
		}
		if off := r.options.switchedOff(rule); off == "" {
			rules = append(rules, rule)
		} else if !slices.Contains(warnings, off) {
			warnings = append(warnings, off)
		}
	}
	return rules, warnings, nil
}
