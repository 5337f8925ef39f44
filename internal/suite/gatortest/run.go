package gatortest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

// Options say how suites are run.
type Options struct {
	Gatekeeper gatekeeper.Options
	Filter     Filter
	// Trace, if set, follows the rules.
	Trace *policy.Trace
}

// Report is the outcome of one file, test by test.
type Report struct {
	Name, File string
	// Skipped says that the whole suite is switched off.
	Skipped  bool
	Tests    []Test
	Warnings []policy.Diagnostic
}

// Test is the outcome of one constraint's cases.
type Test struct {
	Name     string
	Location policy.Location
	Skipped  bool
	// ExpectsInvalid marks a test that has no cases, since its constraint is to be refused.
	ExpectsInvalid bool
	// Err is why no case could be run, or why a constraint was not refused.
	Err     error
	Cases   []Case
	Elapsed time.Duration
}

// Case is the outcome of one object's assertions.
type Case struct {
	suite.Case
	Elapsed time.Duration
}

// errValid fails a test, while any other [Test.Err] says that it is broken.
var errValid = errors.New("constraint should have failed schema validation")

// Run runs the suites in file. Its error, which may come with a result, tells of a
// file, template or constraint that is broken. Each test that it stopped is a failed case.
func Run(ctx context.Context, file string, options Options) (suite.Result, error) {
	report, err := Verify(ctx, file, options)
	if err == nil && report == nil {
		err = policy.Diagnostic{Location: policy.Location{File: file}, Message: "not a gator Suite"}
	}
	if err != nil {
		return suite.Result{File: file}, err
	}
	result := suite.Result{Name: report.Name, File: file, Warnings: report.Warnings}
	var broken []error
	for _, test := range report.Tests {
		result.Cases = append(result.Cases, test.cases()...)
		if !errors.Is(test.Err, errValid) {
			broken = append(broken, test.Err)
		}
	}
	return result, errors.Join(broken...)
}

func (t Test) cases() []suite.Case {
	whole := suite.Case{Name: t.Name, Location: t.Location}
	switch {
	case t.Skipped:
		whole.Status = suite.Skipped
	case t.Err != nil:
		whole.Status, whole.Message = suite.Failed, t.Err.Error()
	case t.ExpectsInvalid:
		whole.Status, whole.Expected, whole.Actual = suite.Passed, "invalid", "invalid"
	case len(t.Cases) == 0:
		whole.Status, whole.Message = suite.Vacuous, "the test has no cases"
	default:
		cases := make([]suite.Case, len(t.Cases))
		for i, c := range t.Cases {
			cases[i] = c.Case
			cases[i].Name = t.Name + "/" + c.Name
		}
		return cases
	}
	return []suite.Case{whole}
}

// Verify is [Run] with the detail that gator prints. The report is nil if file holds no Suite.
func Verify(ctx context.Context, file string, options Options) (*Report, error) {
	documents, err := parseFile(file)
	if err != nil {
		return nil, err
	}
	var report *Report
	for _, document := range documents {
		if !suite.IsGatorSuite(document.Source.Object) {
			if kind := kube.KindOf(document.Source.Object); kind.Group == "test.gatekeeper.sh" {
				return nil, policy.Diagnostic{Location: document.Source.Location, Message: fmt.Sprintf("%s has no kind %q; did you mean \"Suite\"?", kind.Group, kind.Kind)}
			}
			continue
		}
		if report == nil {
			report = &Report{File: file, Name: doc.Get[string](document.Value, "metadata", "name"), Skipped: true}
		}
		r := runner{Options: options, source: document.Source, folder: filepath.Dir(file), report: report}
		if err := r.runSuite(ctx); err != nil {
			return nil, err
		}
	}
	return report, nil
}

// runner adds one Suite document to a report.
type runner struct {
	Options
	source *policy.Source
	folder string
	report *Report
}

func (r *runner) runSuite(ctx context.Context) error {
	var file suiteFile
	build := policy.Build{Lenient: true}
	if !build.Decode(r.source, nil, &file) {
		return build.Err()
	}
	r.report.Warnings = append(r.report.Warnings, build.Diagnostics...)
	r.report.Skipped = r.report.Skipped && file.Skip
	for i, spec := range file.Tests {
		path, start := doc.Path{"tests"}.Index(i), time.Now()
		test := Test{
			Name: spec.Name, Location: r.source.At(path), ExpectsInvalid: spec.Invalid,
			Skipped: file.Skip || spec.Skip || !r.Filter.picksTest(spec),
		}
		if !test.Skipped {
			test.Cases, test.Err = r.runTest(ctx, spec, path)
		}
		test.Elapsed = time.Since(start)
		r.report.Tests = append(r.report.Tests, test)
	}
	return nil
}

func (r *runner) runTest(ctx context.Context, spec testSpec, path doc.Path) ([]Case, error) {
	sources, err := r.readPolicy(spec, r.source.At(path))
	if err != nil {
		return nil, err
	}
	if spec.Invalid {
		return nil, r.expectInvalid(sources[0], sources[1])
	}
	snapshot, err := r.compile(sources)
	if err != nil {
		return nil, err
	}
	cases := make([]Case, len(spec.Cases))
	for i, c := range spec.Cases {
		start := time.Now()
		outcome := suite.Case{Name: c.Name, Location: r.source.At(path.Child("cases").Index(i)), Status: suite.Skipped}
		if !c.Skip && r.Filter.picksCase(spec, c) {
			if err := r.runCase(ctx, snapshot, c, &outcome); err != nil {
				outcome.Status, outcome.Message = suite.Failed, err.Error()
			}
		}
		cases[i] = Case{outcome, time.Since(start)}
	}
	return cases, nil
}
