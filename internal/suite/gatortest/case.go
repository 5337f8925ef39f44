package gatortest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
)

// runCase fills in outcome. It returns why the case failed.
func (r *runner) runCase(ctx context.Context, snapshot *engine.Snapshot, spec caseSpec, outcome *suite.Case) error {
	if spec.Object == "" {
		return errors.New("invalid Case: must define object")
	}
	if len(spec.Assertions) == 0 {
		return errors.New("invalid Case: assertions must be non-empty")
	}
	expectations, wanted := make([]expectation, len(spec.Assertions)), make([]string, len(spec.Assertions))
	for i, assertion := range spec.Assertions {
		var err error
		if expectations[i], err = assertion.compile(); err != nil {
			return err
		}
		wanted[i] = expectations[i].subject() + ": " + expectations[i].wanted
	}
	outcome.Expected = strings.Join(wanted, ", ")

	request, isReview, err := r.readRequest(spec)
	if err != nil {
		return err
	}
	outcome.Object = request.Subject()
	stages := []policy.Stage{policy.Validate, policy.Expand}
	if isReview {
		// gator expands no AdmissionReview, and the counts in a suite go by that.
		stages = stages[:1]
	}
	results := snapshot.Run(ctx, request, stages...).Results
	messages, err := r.collect(results, outcome)
	if err != nil {
		return err
	}
	outcome.Actual = fmt.Sprint("violations: ", len(messages))
	for _, expectation := range expectations {
		if err := expectation.check(messages); err != nil {
			return err
		}
	}
	outcome.Status = suite.Passed
	if len(results) == 0 {
		outcome.Status, outcome.Message = suite.Vacuous, "the constraint does not apply to the object"
	}
	return nil
}

// collect returns the messages that assertions count, and shows in outcome the result that matters most.
func (r *runner) collect(results []policy.Result, outcome *suite.Case) ([]string, error) {
	var messages []string
	for i := range results {
		result := &results[i]
		if outcome.Result == nil || !outcome.Result.Acted() && result.Acted() {
			outcome.Result = result
		}
		if result.Rule.Stage == policy.Expand {
			return nil, fmt.Errorf("expanding resource %s: %s", kube.Name(outcome.Object), result.Message)
		}
		if result.Decision == policy.Error && result.Acted() {
			r.report.Warnings = append(r.report.Warnings, warning(outcome.Location, "case %q counts an error as a violation, as gator does: %s", outcome.Name, result.Message))
		}
		for _, violation := range gatekeeper.GatorViolations(result) {
			messages = append(messages, violation.Message)
		}
	}
	slices.Sort(messages)
	return messages, nil
}

func (r *runner) readRequest(spec caseSpec) (request *policy.Request, isReview bool, err error) {
	subjects, err := r.readObjects(spec.Object)
	if err != nil {
		return nil, false, err
	}
	if len(subjects) > 1 {
		return nil, false, fmt.Errorf("object file must contain exactly one object: %q defines %d objects", spec.Object, len(subjects))
	}
	var existing []doc.Object
	for _, file := range spec.Inventory {
		sources, err := r.readObjects(file)
		if err != nil {
			return nil, false, err
		}
		for _, source := range sources {
			existing = append(existing, source.Object)
		}
	}
	world := inventory.NewIn("", kube.NewTypes(existing...), existing).World()
	if !admission.IsReview(subjects[0].Object) {
		return gatekeeper.NewGatorRequest(world, subjects[0].Object), false, nil
	}
	request, err = admission.FromObject(subjects[0].Object)
	if err == nil {
		err = checkReview(request)
	}
	if err != nil {
		return nil, false, policy.Diagnostic{Location: subjects[0].Location, Message: "not a valid AdmissionReview object: " + err.Error()}
	}
	request.World, request.Origin = world, policy.Gator
	return request, true, nil
}

// checkReview asks less than a webhook would, because suites write only the fields that their template reads.
func checkReview(request *policy.Request) error {
	switch {
	case request.Subject() == nil:
		return errors.New("no object or oldObject found to review")
	case request.Operation == policy.Delete && request.OldObject == nil:
		return errors.New("oldObject cannot be nil for DELETE operations")
	}
	for _, object := range []doc.Object{request.Object, request.OldObject} {
		if object != nil && kube.KindOf(object).Kind == "" {
			return errors.New("object or oldObject has no kind")
		}
	}
	return nil
}
