package kyvernotest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

func (e expectation) policyName() string { return e.Policy[strings.LastIndex(e.Policy, "/")+1:] }

func (e expectation) row(status suite.Status, rule, resource string) Row {
	name := strings.Join(slices.DeleteFunc([]string{e.Policy, rule, resource}, func(part string) bool { return part == "" }), " ")
	return Row{
		Case:   suite.Case{Name: name, Location: e.location, Status: status, Expected: string(e.Result)},
		Policy: e.Policy, Rule: rule, Resource: resource,
	}
}

func (r Row) because(reason, format string, args ...any) Row {
	r.Reason, r.Detail, r.Message = reason, reason, fmt.Sprintf(format, args...)
	return r
}

// judge returns the cases of one expectation.
func (s *session) judge(ctx context.Context, e expectation) []Row {
	subjects, rows := s.subjectsOf(e)
	for _, of := range subjects {
		own := s.judgeSubject(ctx, e, of)
		meant := func(other *subject) bool { return other.Name == of.Name && e.fitsKind(other) }
		// A name is often shared with an object of another kind, which was not meant.
		if !e.fitsKind(of) && slices.ContainsFunc(subjects, meant) && len(own) == 1 && own[0].Result == nil {
			own[0].Status, own[0].Reason, own[0].Unmeant = suite.Skipped, "Excluded", true
		}
		rows = append(rows, own...)
	}
	if len(rows) == 0 {
		rows = append(rows, e.row(suite.Vacuous, e.Rule, strings.Join(e.Resources, ", ")).because("", "the rule decided nothing that is named here"))
	}
	return rows
}

func (s *session) judgeSubject(ctx context.Context, e expectation, of *subject) []Row {
	var rows []Row
	answered, listed := false, false
	for _, response := range s.responses(ctx, of, e.Operation) {
		if response.Policy.Name != e.policyName() {
			continue
		}
		response = s.widen(ctx, e, of, response)
		listed = listed || response.Listed()
		for _, answer := range response.Answers {
			if !e.covers(response, answer) {
				continue
			}
			answered = true
			// The file of patched targets need not hold their trigger.
			isTrigger := answer.Target != nil && of.role != target
			rows = append(rows, slices.DeleteFunc(s.compare(e, of, response, answer), func(r Row) bool { return isTrigger && r.Status == suite.Vacuous })...)
		}
	}
	switch {
	case answered:
		return rows
	case of.role != target:
		return []Row{s.unanswered(e, of, listed)}
	case len(e.Resources) > 0 && e.Result != kyvernorun.Skip:
		return []Row{e.row(suite.Vacuous, e.Rule, of.label()).because("", "the policy did not mutate this target")}
	default:
		return nil
	}
}

// subjectsOf returns what an expectation names, and a vacuous case for each name that
// fits nothing. If no name fits, Kyverno takes everything.
func (s *session) subjectsOf(e expectation) (subjects []*subject, unknown []Row) {
	pick := func(name string, fits func(*subject) bool) {
		found := slices.DeleteFunc(slices.Clone(s.subjects), func(candidate *subject) bool { return !fits(candidate) })
		if e.byKind && slices.ContainsFunc(found, e.fitsKind) {
			found = slices.DeleteFunc(found, func(candidate *subject) bool { return !e.fitsKind(candidate) })
		}
		if len(found) == 0 {
			names := make([]string, len(s.subjects))
			for i, candidate := range s.subjects {
				names[i] = candidate.Name
			}
			unknown = append(unknown, e.row(suite.Vacuous, e.Rule, name).because("", "the test has no resource %q%s", name, policy.Suggest(name, names)))
		}
		subjects = append(subjects, found...)
	}
	for _, name := range e.Resources {
		if !slices.ContainsFunc(s.options.Resources, func(pattern string) bool { return !glob.Match(pattern, name) }) {
			pick(name, func(c *subject) bool { return name == c.Name || name == c.Namespace+"/"+c.Name })
		}
	}
	for _, spec := range e.ResourceSpecs {
		apiVersion := schema.GroupVersion{Group: spec.Group, Version: spec.Version}.String()
		pick(spec.Name, func(c *subject) bool {
			return c.APIVersion == apiVersion && c.Namespace == spec.Namespace && c.Name == spec.Name && (spec.Kind == "" || c.Kind == spec.Kind)
		})
	}
	if len(subjects) == 0 {
		return s.subjects, unknown
	}
	return subjects, unknown
}

func (e expectation) fitsKind(s *subject) bool {
	return s.Kind == e.Kind && (e.Namespace == "" || s.Namespace == e.Namespace)
}

// covers reports whether an answer is of the rule that the expectation names, or of its
// autogen variants. Only classic policies have rules to name.
func (e expectation) covers(response kyvernorun.Response, answer kyvernorun.Answer) bool {
	return e.Rule == "" || response.Executor != policy.Kyverno || answer.IsOf(e.Rule)
}

// unanswered is the case of a resource about which the rule said nothing.
func (s *session) unanswered(e expectation, of *subject, listed bool) Row {
	policies := s.named(e.policyName())
	failed, vacuous := e.row(suite.Failed, e.Rule, of.label()), e.row(suite.Vacuous, e.Rule, of.label())
	failed.Object, vacuous.Object = of.object, of.object
	if len(policies) == 0 {
		names := make([]string, len(s.policies.All))
		for i, p := range s.policies.All {
			names[i] = p.Name
		}
		return failed.because("Not found", "the test has no policy %q%s", e.Policy, policy.Suggest(e.policyName(), names))
	}
	// Kyverno passes any expectation about a policy that it lists without an answer.
	if !listed {
		return failed.because("Not found", "expected %s, but the policy does not match this resource", e.Result)
	}
	var rules []string
	for _, p := range policies {
		for _, rule := range s.policies.Rules(p) {
			if rule.Executor == policy.Kyverno {
				rules = append(rules, rule.Name)
			}
		}
	}
	if len(rules) > 0 && e.Rule != "" && !slices.ContainsFunc(rules, func(rule string) bool { return kyvernorun.IsVariant(rule, e.Rule) }) {
		return vacuous.because("Excluded", "the policy has no rule %q%s", e.Rule, policy.Suggest(e.Rule, rules))
	}
	if e.Result == kyvernorun.Skip {
		// This is how a test says that a rule must not match. It would fail if the rule did.
		vacuous.Status = suite.Passed
	}
	return vacuous.because("Excluded", "the rule does not match this resource")
}

// compare returns the cases of one answer: one for each object that it generated, or just one.
func (s *session) compare(e expectation, of *subject, response kyvernorun.Response, answer kyvernorun.Answer) []Row {
	row := func(label string) Row {
		row := e.row(suite.Passed, answer.Name, label)
		row.Object, row.Result, row.Actual, row.Reason, row.Detail = of.object, &answer.Result, string(answer.Status), "Ok", answer.Message
		if answer.Status != e.Result {
			row.Status, row.Reason, row.Message = suite.Failed, fmt.Sprintf("Want %s, got %s", e.Result, answer.Status), answer.Message
		}
		return row
	}
	if answer.FailedToClone() && e.Result == kyvernorun.Pass && e.CloneSourceResource == "" && e.GeneratedResource == "" && e.GeneratedResources == nil {
		return []Row{e.row(suite.Vacuous, answer.Name, of.label()).because("Ok", "no cloneSourceResource is given: %s", answer.Message)}
	}
	if len(answer.Generated) > 0 {
		files := e.GeneratedResources
		if len(files) == 0 {
			files = []string{e.GeneratedResource}
		}
		var rows []Row
		for _, generated := range answer.Generated {
			rows = append(rows, s.checkObject(row("/"+kube.Name(generated)), generated, files, true))
		}
		// With several resources, a file may be meant for another of them.
		if len(e.Resources) != 1 || slices.ContainsFunc(rows, func(r Row) bool { return r.Status == suite.Failed }) {
			return rows
		}
		for _, file := range s.paths(e.GeneratedResources) {
			isIn := func(generated doc.Object) bool { _, err := s.namesake(file, generated); return err == nil }
			if !slices.ContainsFunc(answer.Generated, isIn) {
				rows = append(rows, e.row(suite.Vacuous, answer.Name, of.label()).because("", "nothing was generated to compare with %s", file))
			}
		}
		return rows
	}
	actual := response.Patched
	if of.role == target {
		actual = answer.Target
	}
	checked := s.checkObject(row(of.label()), actual, []string{e.PatchedResources}, e.FailOnMissingResources || of.role == target)
	expected := cmp.Or(e.GeneratedResource, strings.Join(e.GeneratedResources, ", "))
	if checked.Status == suite.Passed && answer.Status == kyvernorun.Pass && expected != "" && response.Stage == policy.Generate && answer.Target == nil {
		checked.Status, checked.Message = suite.Vacuous, "nothing was generated to compare with "+expected
	}
	return []Row{checked}
}

var errNotInFile = errors.New("not found in manifest")

// checkObject holds actual against its namesake in one of the files.
func (s *session) checkObject(row Row, actual doc.Object, files []string, required bool) Row {
	var difference string
	var failure error
	for _, file := range s.paths(files) {
		expected, err := s.namesake(file, actual)
		if err != nil {
			failure = err
		} else if difference = differ(expected, actual); difference == "" {
			return row
		}
	}
	switch {
	case difference != "":
		row.Status, row.Reason, row.Message = suite.Failed, "Resource diff", "the object is not the expected one:\n"+difference
	case failure == nil:
		return row
	case errors.Is(failure, errNotInFile) && !required:
		// Kyverno passes over such a case even if its result is the wrong one.
		if row.Status == suite.Failed {
			failure = fmt.Errorf("%w, which hides this: %s", failure, row.Reason)
		}
		row.Status, row.Reason, row.Message = suite.Vacuous, "", failure.Error()
	default:
		row.Status, row.Reason, row.Message = suite.Failed, "Resource error", failure.Error()
	}
	row.Detail = row.Message
	return row
}

func (s *session) namesake(file string, actual doc.Object) (doc.Object, error) {
	objects, known := s.expected[file]
	if !known {
		var err error
		if objects, err = s.reader.Objects(file); err != nil {
			return nil, err
		}
		s.expected[file] = objects
	}
	for _, object := range objects {
		if kyvernorun.IdentityOf(object) == kyvernorun.IdentityOf(actual) {
			return object, nil
		}
	}
	return nil, fmt.Errorf("%s %w %s", kyvernorun.Describe(actual), errNotInFile, file)
}
