// Package kyvernotest runs the test files of Kyverno's command line, in the present
// schema and the older one.
package kyvernotest

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// Options are the choices of a run. The zero value runs everything.
type Options struct {
	// Trace and Registries may be nil.
	Trace      *policy.Trace
	Registries policy.Registries
	// The expectations must match every wildcard in these, or they are skipped.
	Policies, Rules, Resources []string
}

// Report is the outcome of one [Test].
type Report struct {
	Rows     []Row
	Warnings []policy.Diagnostic
	// These count what was loaded.
	Policies, Resources, Exceptions int
	// Parts names the kinds of input in the order in which Kyverno loads them.
	Parts []string
}

// Row is a case, with the columns that Kyverno's table has for it.
type Row struct {
	suite.Case
	Policy, Rule, Resource string
	// Reason is empty for a case that Kyverno leaves out of its table.
	Reason string
	// Detail is the rule's own message, or a difference between objects.
	Detail string
	// Unmeant marks a resource of another kind than the expected one, which the rule does not match.
	Unmeant bool
}

// Run runs every test in a file. The error is for input that cannot be read or compiled.
func Run(ctx context.Context, file string, options Options) (suite.Result, error) {
	result := suite.Result{File: file}
	tests, err := Read(file)
	if err != nil {
		return result, err
	}
	for _, test := range tests {
		if result.Name == "" {
			result.Name = test.Name()
		}
		report, err := test.Run(ctx, options)
		if err != nil {
			return result, err
		}
		if len(report.Rows) == 0 && len(tests) > 1 {
			result.Cases = append(result.Cases, suite.Case{Name: test.Name(), Location: test.source.Location, Status: suite.Vacuous, Message: "the test expects nothing"})
		}
		for _, row := range report.Rows {
			if !row.Unmeant {
				result.Cases = append(result.Cases, row.Case)
			}
		}
		result.Warnings = append(result.Warnings, report.Warnings...)
	}
	return result, nil
}

// Selected reports whether options leave anything of the test to run.
func (t *Test) Selected(options Options) bool {
	return len(t.spec.Checks) > 0 || slices.ContainsFunc(t.spec.Results, options.selects)
}

func (o Options) selects(e expectation) bool {
	matches := func(patterns []string, names ...string) bool {
		return len(names) == 0 || names[0] == "" || !slices.ContainsFunc(patterns, func(pattern string) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return glob.Match(pattern, name) })
		})
	}
	return matches(o.Policies, e.Policy) && matches(o.Rules, e.Rule) && matches(o.Resources, e.Resources...)
}

// session is one run of a test.
type session struct {
	*Test
	options  Options
	reader   kyvernorun.Reader
	sources  []*policy.Source
	setup    *kyvernorun.Setup
	policies *kyvernorun.Policies
	runner   *kyvernorun.Runner
	subjects []*subject
	// expected holds the objects of the files that expectations name.
	expected map[string][]doc.Object
	report   Report
}

// subject is a resource, a JSON payload or a target, as expectations can name it.
type subject struct {
	kyvernorun.Identity
	object doc.Object
	role   role
	// responses are filled as operations are asked for.
	responses map[policy.Operation][]kyvernorun.Response
}

type role uint8

const (
	resource role = iota
	payload
	target
)

func (s *subject) label() string {
	if s.role == payload {
		return "/" + s.Name
	}
	return strings.Join([]string{s.APIVersion, s.Kind, s.Namespace, s.Name}, "/")
}

// Run runs the test.
func (t *Test) Run(ctx context.Context, options Options) (*Report, error) {
	s := &session{Test: t, options: options, expected: map[string][]doc.Object{}}
	if err := s.load(); err != nil {
		return nil, err
	}
	for _, e := range t.spec.Results {
		if !options.selects(e) {
			s.report.Rows = append(s.report.Rows, e.row(suite.Skipped, e.Rule, strings.Join(e.Resources, ", ")))
			continue
		}
		s.report.Rows = append(s.report.Rows, s.judge(ctx, e)...)
	}
	for i, c := range t.spec.Checks {
		rows, err := s.assert(ctx, c, t.source.At(doc.Path{"checks"}.Index(i)))
		if err != nil {
			return nil, t.errorAt(doc.Path{"checks"}.Index(i), "%v", err)
		}
		s.report.Rows = append(s.report.Rows, rows...)
	}
	s.report.Parts = t.parts()
	s.report.Warnings = slices.Concat(s.policies.Warnings, s.reader.Warnings)
	return &s.report, ctx.Err()
}

func (t *Test) parts() []string {
	parts := []string{"values/variables"}
	if t.spec.UserInfo != "" {
		parts = append(parts, "user infos")
	}
	parts = append(parts, "policies", "resources")
	if len(t.spec.JSONPayloads) > 0 {
		parts = append(parts, "JSON payloads")
	}
	if len(t.spec.ClusterResources) > 0 {
		parts = append(parts, "Kubernetes resources")
	}
	return append(parts, "exceptions")
}

func (s *session) load() error {
	setup, err := s.readSetup(&s.reader)
	if err := errors.Join(err, s.loadPolicies()); err != nil {
		return err
	}
	setup.Registries = s.options.Registries
	s.setup, s.runner, s.report.Resources = setup, s.policies.Runner(setup), len(setup.Resources)
	add := func(role role, id kyvernorun.Identity, object doc.Object) {
		s.subjects = append(s.subjects, &subject{id, object, role, map[policy.Operation][]kyvernorun.Response{}})
	}
	for _, object := range setup.Targets {
		add(target, kyvernorun.IdentityOf(object), object)
	}
	for _, object := range setup.Resources {
		add(resource, kyvernorun.IdentityOf(object), object)
	}
	for _, name := range s.spec.JSONPayloads {
		object, err := kyvernorun.Payload(s.path(name))
		if err != nil {
			return err
		}
		add(payload, kyvernorun.Identity{Name: path.Clean(name)}, object)
	}
	return nil
}

func (s *session) loadPolicies() error {
	sources, policyErr := s.reader.Sources(s.paths(s.spec.Policies)...)
	exceptions, exceptionErr := s.reader.Sources(s.paths(s.spec.Exceptions)...)
	if err := errors.Join(policyErr, exceptionErr); err != nil {
		return err
	}
	sources = s.reader.WithoutExceptions(sources, "its file is listed under exceptions")
	s.sources = slices.Concat(sources, exceptions)
	var err error
	s.policies, err = kyvernorun.Compile(s.sources, s.options.Trace)
	s.report.Policies, s.report.Exceptions = len(s.policies.All), len(exceptions)
	if err == nil {
		return nil
	}
	// A broken policy spoils only a test that expects something of it.
	for _, source := range sources {
		name := kube.Name(source.Object)
		sound := slices.ContainsFunc(s.named(name), func(p *policy.Policy) bool { return kube.Namespace(p.Source.Object) == kube.Namespace(source.Object) })
		if len(s.spec.Checks) > 0 || !sound && slices.ContainsFunc(s.spec.Results, func(e expectation) bool { return e.policyName() == name }) {
			return err
		}
	}
	s.reader.Warn(s.source.Location, fmt.Sprintf("left out, as no result is expected of it: %v", err))
	return nil
}

func (s *session) named(name string) []*policy.Policy {
	return slices.DeleteFunc(slices.Clone(s.policies.All), func(p *policy.Policy) bool { return p.Name != name })
}

func (s *session) responses(ctx context.Context, of *subject, operation policy.Operation) []kyvernorun.Response {
	responses, known := of.responses[operation]
	switch {
	case known:
	case of.role == resource:
		responses = s.runner.Resource(ctx, of.object, operation)
	case of.role == payload:
		responses = s.runner.Payload(ctx, of.object)
	default:
		responses = s.aboutTarget(ctx, of, operation)
	}
	of.responses[operation] = responses
	return responses
}

// aboutTarget gathers what the resources made the policies do to a target.
func (s *session) aboutTarget(ctx context.Context, of *subject, operation policy.Operation) []kyvernorun.Response {
	var about []kyvernorun.Response
	for _, trigger := range s.subjects {
		if trigger.role != resource {
			continue
		}
		for _, response := range s.responses(ctx, trigger, operation) {
			response.Answers = slices.DeleteFunc(slices.Clone(response.Answers), func(answer kyvernorun.Answer) bool {
				return kyvernorun.IdentityOf(answer.Target) != of.Identity
			})
			if len(response.Answers) > 0 {
				about = append(about, response)
			}
		}
	}
	return about
}
