// Package podsecurity applies the Pod Security Standards to a Pod or a workload's
// template, as Kyverno's podSecurity rule does: with the path and value of each
// offending field, so that single ones can be excluded.
package podsecurity

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Standard is a level at a version, less some exclusions. It is safe for concurrent use.
type Standard struct {
	level, version string
	minor          int
	checks         []check
	exclusions     Exclusions
}

// Compile prepares a podSecurity rule. An empty version is the latest. As in Kyverno,
// every level but baseline runs all checks, and a check also runs at versions
// older than itself.
func Compile(level, version string, exclusions []Exclusion) (*Standard, error) {
	if !slices.Contains([]string{"", "privileged", "baseline", "restricted"}, level) {
		return nil, fmt.Errorf("level %q is not one of privileged, baseline, restricted", level)
	}
	s := &Standard{level: level, version: version, minor: math.MaxInt, checks: allChecks()}
	if version != "" && version != "latest" {
		digits, prefixed := strings.CutPrefix(version, "v1.")
		minor, err := strconv.ParseUint(digits, 10, 16)
		if !prefixed || err != nil {
			return nil, fmt.Errorf(`version %q must be "latest" or "v1.x"`, version)
		}
		s.minor = int(minor)
	}
	if level == "baseline" {
		s.checks = slices.DeleteFunc(s.checks, func(c check) bool { return c.restricted })
	}
	var err error
	s.exclusions, err = CompileExclusions(exclusions)
	return s, err
}

// Report is what a Standard found in one object.
type Report struct {
	// Failures is empty if the object passes.
	Failures []Failure

	standard *Standard
	kind     string
	pod      *pod
}

// Failure is a check that the Pod does not meet.
type Failure struct {
	// ID is the check's name in k8s.io/pod-security-admission.
	ID string
	// Control is what an [Exclusion] calls the check. One without it cannot be excluded.
	Control  string
	Reason   string
	Problems []Problem
}

// Evaluate checks a Pod, or the template of a built-in workload. It is an error if
// the object is of another kind or a field that matters has the wrong type.
func (s *Standard) Evaluate(object doc.Object) (Report, error) {
	kind, _ := object["kind"].(string)
	place, ok := layoutOf(kind)
	if !ok {
		return Report{}, errors.New("could not find correct resource type")
	}
	p := readPod(object, place, s.minor)
	report := Report{standard: s, kind: kind, pod: p}
	for i := range s.checks {
		c := &s.checks[i]
		if problems := p.run(c); len(problems) > 0 {
			report.Failures = append(report.Failures, Failure{ID: c.id, Control: c.control, Reason: c.reasonFor(problems), Problems: problems})
		}
	}
	if p.err != nil {
		return Report{}, p.err
	}
	return report.Without(s.exclusions), nil
}

// Passed reports whether nothing is left to complain of.
func (r Report) Passed() bool { return len(r.Failures) == 0 }

// Message is Kyverno's text for a rule that failed.
func (r Report) Message(rule string) string {
	var b strings.Builder
	fmt.Fprintf(&b, `Validation rule '%s' failed. It violates PodSecurity "%s:%s": `, rule, r.standard.level, r.standard.version)
	for _, failure := range r.Failures {
		b.WriteString("(Forbidden reason: " + failure.Reason + ", field error list: [")
		for i, problem := range failure.Problems {
			// Kyverno lists no fields for the one check that has no control name.
			if failure.Control == "" {
				break
			}
			if i > 0 {
				b.WriteString(", ")
			}
			b.WriteString(problem.describe(r.kyvernoField(problem)))
		}
		b.WriteString("])")
	}
	return b.String()
}

// kyvernoField moves a field into the workload by replacing text, as Kyverno does.
func (r Report) kyvernoField(problem Problem) string {
	place, _ := layoutOf(r.kind)
	field := strings.ReplaceAll(problem.field(), "spec", place.spec)
	return strings.ReplaceAll(field, "metadata", "spec.template.metadata")
}

// Each calls visit for every problem, with its path in the object and a line that describes it.
func (r Report) Each(visit func(path doc.Path, message string)) {
	place, _ := layoutOf(r.kind)
	for _, failure := range r.Failures {
		for _, problem := range failure.Problems {
			path := place.locate(problem.Path)
			visit(path, failure.Reason+": "+problem.describe(path.String()))
		}
	}
}

// Fields lists what [Standard.Evaluate] reads in objects of the given kinds, or of any kind if none is given.
func Fields(kinds ...string) []doc.Path {
	if len(kinds) == 0 {
		kinds = []string{"Pod", "Deployment", "CronJob"}
	}
	inPod := []string{
		"metadata.annotations", "spec.securityContext", "spec.volumes", "spec.os.name",
		"spec.hostNetwork", "spec.hostPID", "spec.hostIPC",
	}
	inContainer := []string{"name", "image", "securityContext", "ports.hostPort"}
	for _, handler := range slices.Concat(probes[:], []string{"lifecycle.postStart", "lifecycle.preStop"}) {
		inContainer = append(inContainer, handler+".httpGet.host", handler+".tcpSocket.host")
	}
	for _, group := range containerGroups {
		for _, field := range inContainer {
			inPod = append(inPod, "spec."+group+"."+field)
		}
	}
	var paths []doc.Path
	for _, kind := range kinds {
		if place, ok := layoutOf(kind); ok {
			for _, field := range inPod {
				paths = append(paths, place.locate(strings.Split(field, ".")))
			}
		}
	}
	return paths
}
