package podsecurity

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

// Exclusion is an entry of a rule's podSecurity.exclude or an exception's podSecurity.
type Exclusion struct {
	ControlName     string   `json:"controlName"`
	Images          []string `json:"images,omitempty"`
	RestrictedField string   `json:"restrictedField,omitempty"`
	Values          []string `json:"values,omitempty"`
}

// Validate reports the combinations that a Kyverno cluster refuses to store.
// They compile all the same.
func (e Exclusion) Validate() error {
	switch e.ControlName {
	case "Capabilities", "Privileged Containers", "Host Ports", "/proc Mount Type", "Privilege Escalation":
		if len(e.Images) == 0 {
			return errors.New("exclude.images must be specified for the container level control")
		}
	case "Host Namespaces", "HostPath Volumes", "Sysctls", "Volume Types":
		if len(e.Images) > 0 {
			return errors.New("exclude.images must not be specified for the pod level control")
		}
	}
	if (e.RestrictedField == "") != (len(e.Values) == 0) {
		return errors.New("restrictedField and values must be given together")
	}
	return nil
}

// Exclusions are compiled. Those of several exceptions may be concatenated.
type Exclusions []exclusion

type exclusion struct {
	control, field string
	images, values glob.Set
}

// CompileExclusions fails on an unknown control name.
func CompileExclusions(entries []Exclusion) (Exclusions, error) {
	var controls []string
	for _, c := range allChecks() {
		if c.control != "" {
			controls = append(controls, c.control)
		}
	}
	compiled := make(Exclusions, len(entries))
	for i, entry := range entries {
		if !slices.Contains(controls, entry.ControlName) {
			return nil, fmt.Errorf("unknown controlName %q%s", entry.ControlName, policy.Suggest(entry.ControlName, controls))
		}
		compiled[i] = exclusion{entry.ControlName, entry.RestrictedField, glob.CompileSet(entry.Images), glob.CompileSet(entry.Values)}
	}
	return compiled, nil
}

// Without returns the report less what exclusions cover.
//
// As in Kyverno, an exclusion checks a part of the Pod on its own, and each problem
// that it finds and names cancels one at the same field of the whole Pod.
func (r Report) Without(exclusions Exclusions) Report {
	if r.Passed() || len(exclusions) == 0 {
		return r
	}
	var left []Failure
	for _, failure := range r.Failures {
		c := &r.standard.checks[slices.IndexFunc(r.standard.checks, func(c check) bool { return c.id == failure.ID })]
		for _, e := range exclusions {
			if e.control == c.control {
				failure.Problems = e.cancel(failure.Problems, e.part(r.pod).run(c))
			}
		}
		if len(failure.Problems) > 0 {
			left = append(left, failure)
		}
	}
	r.Failures = left
	return r
}

// part is the containers whose images match, in an otherwise empty Pod. Without
// images it is the Pod with one empty container in place of its own.
func (e exclusion) part(whole *pod) *pod {
	if len(e.images) == 0 {
		placeholder := holder{group: "containers", object: doc.Object{"name": "fake"}}
		return &pod{minor: whole.minor, annotations: whole.annotations, holders: []holder{*whole.spec(), placeholder}}
	}
	part := &pod{minor: whole.minor, holders: []holder{{}}}
	for _, container := range whole.holders[1:] {
		if e.images.Match(container.image()) {
			part.holders = append(part.holders, container)
		}
	}
	return part
}

func (e exclusion) cancel(problems, inPart []Problem) []Problem {
	type place struct{ field, container string }
	placeOf := func(p Problem) place {
		if len(e.images) == 0 {
			return place{field: withoutNumbers(p.field())}
		}
		return place{withoutNumbers(p.field()), p.container}
	}
	unlisted := func(value string) bool { return len(e.values) > 0 && !e.values.Match(value) }
	excluded := map[place]int{}
	for _, problem := range inPart {
		if at := placeOf(problem); (e.field == "" || e.field == at.field) && !slices.ContainsFunc(problem.values(), unlisted) {
			excluded[at]++
		}
	}
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool {
		at := placeOf(p)
		excluded[at]--
		return excluded[at] >= 0
	})
}

// withoutNumbers writes each run of digits as *, the way restrictedField is spelled.
func withoutNumbers(field string) string {
	var b strings.Builder
	inNumber := false
	for _, r := range field {
		digit := '0' <= r && r <= '9'
		if !digit {
			b.WriteRune(r)
		} else if !inNumber {
			b.WriteByte('*')
		}
		inNumber = digit
	}
	return b.String()
}
