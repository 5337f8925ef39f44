// Package convert rewrites policies in another language, and checks each rewrite.
//
// A front end reads a policy into the intermediate form, a target writes that form, and
// package diff then searches for a request that the two decide differently. A difference
// that no named loss or quirk explains refuses the conversion.
package convert

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/version"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/target"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// DefaultBudget is how many requests are made up for each policy.
const DefaultBudget = diff.DefaultBudget / 2

// AcceptedAnnotation records, one a line, the losses that were accepted and why.
const AcceptedAnnotation = "sanmon.dev/accepted-losses"

// Options steer a conversion. The same options give the same output.
type Options struct {
	Target form.Target
	// Accepted has, by its name, the reason for each refusal that the user overrules.
	Accepted map[string]string
	// Observe writes shadows, which cannot deny.
	Observe bool
	// KubeVersion, if set, is the oldest release of Kubernetes that must accept the output.
	KubeVersion *version.Version
	// Engine picks one half of a Gatekeeper template that has both.
	Engine string
	// Budget and Seed are those of the closing comparison.
	Budget int
	Seed   uint64
	// Inventory is what exists in the cluster, beside the objects among the policies.
	Inventory []*policy.Source
	// Registries, if set, are asked about the images of the objects that were found among the policies.
	Registries policy.Registries
	// Progress, if set, is told how many policies are done, from several goroutines.
	Progress func(done, total int)
}

// Status is how a conversion ended.
type Status string

// The statuses. A policy is unchanged if it is in the target's language already.
const (
	Converted Status = "converted"
	Refused   Status = "refused"
	Unchanged Status = "unchanged"
)

// Result is the conversion of one policy, or of one Gatekeeper constraint.
type Result struct {
	// Source is the document that gives the policy its ID.
	Source *policy.Source
	// Sources are all the documents that the output stands for.
	Sources  []*policy.Source
	ID       string
	Status   Status
	Findings []Finding
	// Policies, Documents and YAML are the output in three forms. A refused
	// conversion has them as far as it got, to show why, and never to be written.
	Policies  []*form.Policy
	Documents []doc.Object
	YAML      []byte
	// Search is nil if it did not come to the comparison.
	Search *Search
	// Files are where [Folder.Write] put the output, the main one first, and Tests what was converted with it.
	Files []File
	Tests []Test
}

// Test is what became of a test of the source.
type Test struct {
	Source string `json:"source"`
	Output string `json:"output,omitempty"`
	Passed int    `json:"passed"`
	// Loosened counts the cases that now ask only for the verdict.
	Loosened int `json:"loosened,omitempty"`
	// LeftOut are the cases that the output's test cannot state, each with the mock that it needs.
	LeftOut []string `json:"leftOut,omitempty"`
	// Problems are the cases that fail on the output, or the reason why there is none.
	Problems []string `json:"problems,omitempty"`
}

// Finding is a note that applies to a result.
type Finding struct {
	form.Note
	// Because is the user's reason for accepting a refusal.
	Because string
	// Difference is the first that the comparison found and the note accounts for, if any.
	Difference *diff.Difference
}

// Refuses reports whether the finding keeps the output from being written.
func (f Finding) Refuses() bool { return f.Kind == form.Refusal && f.Because == "" }

// Report is the outcome of [Run].
type Report struct {
	Results  []*Result
	Warnings []policy.Diagnostic
}

// Run converts the policies among sources. Its error is for those that do not load; the report has the others.
func Run(ctx context.Context, sources []*policy.Source, options Options) (*Report, error) {
	jobs, warnings, err := plan(sources, &options)
	report := &Report{Results: make([]*Result, len(jobs)), Warnings: warnings}
	var done atomic.Int64
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, job := range jobs {
		group.Go(func() error {
			report.Results[i] = job.run(ctx)
			if options.Progress != nil {
				options.Progress(int(done.Add(1)), len(jobs))
			}
			return nil
		})
	}
	_ = group.Wait() // Faults are findings.
	for _, job := range jobs {
		report.Warnings = append(report.Warnings, job.passedOver()...)
	}
	report.Warnings = append(report.Warnings, refuseClashes(report.Results)...)
	return report, err
}

func (j *job) run(ctx context.Context) *Result {
	result := &Result{Source: j.source, ID: policy.NewPolicy(j.source).ID, Status: Unchanged}
	result.Sources = append([]*policy.Source{j.input.Main}, j.input.Related...)
	if len(j.frontEnds) == 0 {
		return result
	}
	if err := j.convert(ctx, result); err != nil {
		result.refuse("invalid-output", "the output would not load: "+err.Error())
	}
	result.Findings = slices.DeleteFunc(result.Findings, func(f Finding) bool { return f.Kind == form.Quirk && f.Difference == nil })
	if result.Status = Converted; result.refused() {
		result.Status = Refused
	}
	return result
}

// refuse ends a conversion for a reason that nobody can accept.
func (r *Result) refuse(name, text string) {
	r.Status, r.Findings = Refused, append(r.Findings, Finding{Note: form.Note{Kind: form.Refusal, Name: name, At: r.Source.Location, Text: text}})
}

func (r *Result) refused() bool { return slices.ContainsFunc(r.Findings, Finding.Refuses) }

func (j *job) convert(ctx context.Context, result *Result) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	in := j.input
	for _, read := range j.frontEnds {
		result.Policies = append(result.Policies, read(in)...)
	}
	nameApart(result.Policies, j.suffix)
	if j.options.Observe {
		target.CheckShadow(in, result.Policies)
	}
	result.Documents = target.Write(in, result.Policies)
	for _, note := range in.Notes {
		result.Findings = append(result.Findings, j.finding(note))
	}
	if result.YAML, err = target.YAML(result.Documents); err != nil || result.refused() {
		return err
	}
	written := result.Documents
	if j.options.Observe {
		written = target.Shadow(written)
	}
	if !slices.ContainsFunc(written, func(document doc.Object) bool { return document["kind"] != api.ExceptionKind }) {
		result.refuse("nothing-left", "nothing of the policy would be left")
		return nil
	}
	// The comparison is of what enforces. A shadow differs from that in its action alone.
	if err := j.compare(ctx, result); err != nil {
		return err
	}
	result.Documents = written
	if result.recordAccepted() || j.options.Observe {
		result.YAML, err = target.YAML(result.Documents)
	}
	return err
}

func (j *job) finding(note form.Note) Finding {
	if note.Kind != form.Refusal || !acceptable(note.Name) {
		return Finding{Note: note}
	}
	return Finding{Note: note, Because: j.options.Accepted[note.Name]}
}

// acceptable is false of the refusals that leave nothing to write.
func acceptable(name string) bool {
	return !slices.Contains([]string{"invalid-output", "nothing-left", "kind", "unbound", "name-clash"}, name)
}

// recordAccepted annotates the documents, and reports whether there was anything to record.
func (r *Result) recordAccepted() bool {
	lines := map[string]bool{}
	for _, finding := range r.Findings {
		if finding.Because != "" {
			lines[finding.Name+": "+finding.Because] = true
		}
	}
	for i, document := range r.Documents {
		if len(lines) > 0 {
			r.Documents[i] = doc.Set(document, doc.Path{"metadata", "annotations", AcceptedAnnotation}, strings.Join(slices.Sorted(maps.Keys(lines)), "\n"))
		}
	}
	return len(lines) > 0
}
