// Package explain tells how rules came to their results about one object. The results are
// those of check; the steps come from the trace that the rules were compiled with.
package explain

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Explanation is a result record, or the lack of one, and the reasons. Scripts rely on its JSON keys.
type Explanation struct {
	report.Record
	// Policy is where the rule is written.
	Policy policy.Location `json:"policy,omitzero"`
	// Implied is the object of an expansion that the rule decided in place of the resource.
	Implied   report.Resource `json:"implied,omitzero"`
	Match     []Step          `json:"match,omitempty"`
	Variables []Variable      `json:"variables,omitempty"`
	Steps     []Step          `json:"steps,omitempty"`
	// DecidedBy are the innermost of the decisive steps.
	DecidedBy []Step   `json:"decidedBy,omitempty"`
	Changes   []Change `json:"changes,omitempty"`
	// Unread are the object's fields on which the decision cannot depend.
	Unread []string `json:"unread,omitempty"`
	// Note says what the steps cannot.
	Note string `json:"note,omitempty"`
}

// Change is what a rule did to an object, or made from nothing.
type Change struct {
	Resource report.Resource `json:"resource"`
	Patch    []doc.Object    `json:"patch"`

	before, after doc.Object
}

// Explainer listens to rules. They must decide one object at a time.
type Explainer struct {
	// Trace is for the loader of the rules.
	Trace *policy.Trace
	// AllSteps keeps also the steps that were not decisive.
	AllSteps    bool
	evaluations map[writtenRule][]policy.Evaluation
}

// writtenRule is what a rule shares with its autogen variants, and with the copies that wrap it.
type writtenRule struct {
	policy *policy.Policy
	name   string
	stage  policy.Stage
}

func writtenAs(rule *policy.Rule) writtenRule {
	return writtenRule{rule.Policy, kyverno.WrittenName(rule), rule.Stage}
}

// New returns an explainer that has heard nothing.
func New() *Explainer {
	e := &Explainer{evaluations: map[writtenRule][]policy.Evaluation{}}
	e.Trace = &policy.Trace{Evaluated: func(evaluation policy.Evaluation) {
		key := writtenAs(evaluation.Rule)
		e.evaluations[key] = append(e.evaluations[key], evaluation)
	}}
	return e
}

// Forget drops what has been heard so far.
func (e *Explainer) Forget() { clear(e.evaluations) }

// Subject is an object that has just been decided.
type Subject struct {
	// Source has the object as it was given.
	Source *policy.Source
	// Checked must have a record for every result.
	Checked check.Checked
	// Request returns the request that a rule would have been asked, had it been a candidate.
	Request func(*policy.Rule) *policy.Request
}

// Explain returns, in the order of rules, the explanation of each result and of each rule that has none.
func (e *Explainer) Explain(ctx context.Context, rules []*policy.Rule, subject Subject) (all []Explanation) {
	defer e.Forget()
	rules = slices.SortedStableFunc(slices.Values(rules), func(a, b *policy.Rule) int { return cmp.Compare(a.Stage, b.Stage) })
	var order []writtenRule
	variants := map[writtenRule][]*policy.Rule{}
	for _, rule := range rules {
		key := writtenAs(rule)
		if variants[key] == nil {
			order = append(order, key)
		}
		variants[key] = append(variants[key], rule)
	}
	records := map[writtenRule][]report.Record{}
	for i, result := range subject.Checked.Tally {
		key := writtenAs(result.Rule)
		records[key] = append(records[key], subject.Checked.Records[i])
	}
	for _, key := range order {
		r := ruleRun{subject, variants[key], e.evaluations[key]}
		if len(records[key]) == 0 && !pinsImages(r.variants[0]) {
			all = append(all, r.withoutResult(ctx))
		}
		for i, record := range records[key] {
			all = append(all, r.result(ctx, record, i))
		}
	}
	for i := 0; i < len(all) && !e.AllSteps; i++ {
		all[i].Steps = decisiveOnly(all[i].Steps)
	}
	return all
}

// ruleRun is all that a rule and its variants did about a subject.
type ruleRun struct {
	Subject
	variants    []*policy.Rule
	evaluations []policy.Evaluation
}

func (r *ruleRun) matched() []policy.Evaluation {
	return slices.DeleteFunc(slices.Clone(r.evaluations), func(e policy.Evaluation) bool { return e.Outcome.Decision == policy.NoMatch })
}

// result explains the rule's nth record. A mutation has one, however often it ran.
func (r *ruleRun) result(ctx context.Context, record report.Record, n int) Explanation {
	x, runs := Explanation{Record: record, Policy: locationOf(r.variants[0])}, r.matched()
	if r.variants[0].Stage == policy.Mutate {
		runs = slices.DeleteFunc(runs, func(e policy.Evaluation) bool { return e.Request.Implied && record.Decision != policy.Error })
		n = max(0, slices.IndexFunc(runs, func(e policy.Evaluation) bool { return e.Outcome.Decision == record.Decision }))
	}
	if n >= len(runs) {
		x.Note = "the rule was stopped before it came to a step"
		return x
	}
	run := runs[n]
	if x.Match, _ = r.criteria(ctx, run.Request); run.Request.Implied {
		x.Implied = report.ResourceOf(run.Request.Object)
	}
	if record.Reason == policy.UserRequired {
		return x
	}
	x.follow(run)
	if run.Rule.Stage != policy.Mutate {
		runs = runs[n : n+1]
	}
	for _, each := range runs {
		x.addChanges(each)
	}
	if run.Rule.Stage == policy.Validate {
		object := r.written()
		if run.Request.Implied {
			object = run.Request.Object
		}
		if x.Unread = unread(run.Rule, object); run.Rule.Reads.Fields == nil {
			x.Note = "the rule may read any field of the object"
		}
	}
	return x
}

// written is the object without the defaults and mutations that would crowd a list of its fields.
func (r *ruleRun) written() doc.Object {
	if admission.IsReview(r.Source.Object) {
		return r.Request(r.variants[0]).Subject()
	}
	return r.Source.Object
}

func (r *ruleRun) withoutResult(ctx context.Context) Explanation {
	rule, request := r.variants[0], r.Request(r.variants[0])
	x := Explanation{Policy: locationOf(rule), Record: report.Record{
		PolicyID: rule.Policy.ID, Revision: rule.Policy.Revision, Rule: rule.Name, Executor: rule.Executor, Decision: policy.NoMatch,
		Resource: report.ResourceOf(request.Subject()), Source: r.Source.Location,
	}}
	own := slices.DeleteFunc(slices.Clone(r.evaluations), func(e policy.Evaluation) bool { return e.Request.Implied })
	if len(own) > 0 {
		request = own[0].Request
	}
	var matches bool
	x.Match, matches = r.criteria(ctx, request)
	switch runs := r.matched(); {
	case len(runs) > 0 && rule.Stage == policy.Expand:
		x.Decision = policy.Allow
		x.addChanges(runs[0])
	case len(runs) > 0 && runs[0].Request.Implied:
		x.Note = "it applies only to an object that an expansion made up"
	case !matches:
		x.DecidedBy = markCriteria(x.Match)
	case rule.Policy.FirstRuleOnly && (len(runs) > 0 || len(own) == 0):
		x.Note = "the policy has applyRules: One, and an earlier rule was applied"
	case len(own) > 0:
		if x.follow(own[len(own)-1]); len(x.DecidedBy) == 0 && verifiesImages(rule) {
			x.Note = "it covers none of the object's images, or the object is being deleted"
		} else if len(x.DecidedBy) == 0 {
			x.Note = "it found nothing to decide: a list to loop over is missing or empty, or the object is being deleted"
		}
	default:
		x.Note = "it is not run on such a request"
	}
	return x
}

// criteria returns those of the variant that comes nearest to matching request, and whether that matches.
func (r *ruleRun) criteria(ctx context.Context, request *policy.Request) (nearest []Step, matches bool) {
	fewest := -1
	for _, rule := range r.variants {
		explainer, ok := rule.Evaluator.(policy.MatchExplainer)
		if !ok {
			continue
		}
		steps := convert(explainer.ExplainMatch(ctx, rule, request))
		if misses := len(having(steps, policy.False)); fewest < 0 || misses < fewest {
			nearest, fewest = steps, misses
		}
	}
	return nearest, fewest <= 0
}

// locationOf is the constraint's for a rule of Gatekeeper, whose own is that of its template's code.
func locationOf(rule *policy.Rule) policy.Location {
	if rule.Executor == policy.Kyverno {
		return rule.Location
	}
	return rule.Policy.Source.Location
}

func (x *Explanation) follow(run policy.Evaluation) {
	x.Steps, x.Variables = convert(run.Steps), variablesIn(run.Steps)
	if verifiesImages(run.Rule) {
		x.Variables = append(imagesOf(run), x.Variables...)
	}
	if x.DecidedBy = markDecisive(x.Steps, x.Decision, x.Reason); len(x.DecidedBy) > 0 {
		return
	}
	// A parameter can be missing before any clause is reached.
	if x.DecidedBy = markCriteria(x.Match); len(x.DecidedBy) > 0 {
		return
	}
	// Pod Security, signatures and a bare deny have no clauses, so what the rule says stands for them.
	decide := func(role policy.Role, result policy.Truth, text string, at policy.Location) {
		step := Step{Role: role, Text: text, Source: at, Result: result, Decisive: true}
		x.Steps, x.DecidedBy = append(x.Steps, step), append(x.DecidedBy, step)
	}
	switch {
	case x.Decision == policy.Violation:
		for _, finding := range x.Findings {
			decide(policy.Prohibition, policy.True, strings.TrimPrefix(finding.Path+": ", ": ")+finding.Message, finding.Policy)
		}
	case x.Decision == policy.Error:
		decide(policy.Requirement, policy.Undecided, x.Message, x.Policy)
	case x.Decision == policy.Allow && x.Message != "":
		decide(policy.Requirement, policy.True, x.Message, x.Policy)
	}
}

func (x *Explanation) addChanges(run policy.Evaluation) {
	add := func(before, after doc.Object) {
		x.Changes = append(x.Changes, Change{report.ResourceOf(after), doc.Diff(before, after), before, after})
	}
	if run.Outcome.Patched != nil {
		add(run.Request.Object, run.Outcome.Patched)
	}
	for _, object := range run.Outcome.Generated {
		add(nil, object)
	}
	for _, target := range run.Outcome.Targets {
		add(target.Before, target.After)
	}
}
