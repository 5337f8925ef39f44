package check

import (
	"context"
	"errors"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Audit validates the objects that a cluster holds, as they stand: a mutation
// that would mend one at its next update must not hide that it is in violation now.
type Audit struct {
	API   *inspect.API
	World *policy.World
	Rules []*policy.Rule
	// Namespace, if set, leaves out other namespaces and what is in none.
	Namespace string
	User      authenticationv1.UserInfo
	// Timeout limits the time for one object.
	Timeout time.Duration
}

// Audits reports whether an [Audit] decides objects by rule.
func Audits(rule *policy.Rule) bool {
	return rule.Stage == policy.Validate || rule.Stage == policy.Expand
}

// Run reads the kinds that the rules can match, a page at a time. Its error names
// those that it could not read; the others are still decided.
func (a *Audit) Run(ctx context.Context) ([]Checked, error) {
	var gatekeeper, others []*policy.Rule
	wanted := map[string]bool{}
	for _, rule := range a.Rules {
		// Gatekeeper's mutators are among its rules, for the objects that workloads imply.
		if rule.Executor.Family() == policy.GatekeeperFamily {
			gatekeeper = append(gatekeeper, rule)
		} else {
			others = append(others, rule)
		}
		if Audits(rule) {
			for _, stored := range a.API.InScope(rule.Scope) {
				wanted[stored.Resource+"."+stored.Group] = stored.Namespaced || a.Namespace == ""
			}
		}
	}
	// Gatekeeper's audit has no operation. Kyverno's scan pretends that the object is being created.
	passes := []auditPass{{engine.New(others), policy.Create}, {engine.New(gatekeeper), ""}}
	var checked []Checked
	var errs []error
	for _, stored := range a.API.Stored {
		if wanted[stored.Resource+"."+stored.Group] {
			found, err := a.runOn(ctx, stored, passes)
			checked, errs = append(checked, found...), append(errs, err)
		}
	}
	return checked, errors.Join(errs...)
}

type auditPass struct {
	snapshot  *engine.Snapshot
	operation policy.Operation
}

// runOn reads every version, since a rule may name an old one. Each rule answers once for an object.
func (a *Audit) runOn(ctx context.Context, stored kube.Type, passes []auditPass) (checked []Checked, err error) {
	position := map[string]int{}
	for _, version := range stored.Versions {
		resource := inspect.Resource(stored).GroupResource().WithVersion(version)
		err := a.API.Pages(ctx, resource, a.Namespace, func(page []doc.Object) error {
			inputs := make([]Input, len(page))
			for i, object := range page {
				inputs[i].Source = &policy.Source{Object: object}
			}
			found, err := new(Checker).each(ctx, inputs, func(ctx context.Context, input Input, verdict *engine.Verdict) (Checked, error) {
				return a.decide(ctx, input.Source, passes, verdict), nil
			})
			for i, object := range page {
				if at, seen := position[inspect.Key(object)]; seen {
					checked[at].addOtherRules(found[i])
				} else {
					position[inspect.Key(object)], checked = len(checked), append(checked, found[i])
				}
			}
			return err
		})
		if err != nil {
			return checked, err
		}
	}
	return checked, nil
}

func (a *Audit) decide(ctx context.Context, source *policy.Source, passes []auditPass, verdict *engine.Verdict) (checked Checked) {
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	for _, pass := range passes {
		request := policy.NewRequest(a.World, pass.operation, source.Object)
		request.User, request.Options, request.Exhaustive = a.User, admission.Options(pass.operation), true
		pass.snapshot.RunInto(ctx, verdict, request, policy.Validate, policy.Expand)
		checked.add(verdict.Results, report.ResourceOf(source.Object), source, false)
	}
	for i := range checked.Records {
		checked.Records[i].Phase = report.InventoryAudit
	}
	return checked
}

func (c *Checked) addOtherRules(other Checked) {
	answered := c.Tally
	for i, result := range other.Tally {
		if !slices.ContainsFunc(answered, func(earlier Tallied) bool { return earlier.Rule == result.Rule }) {
			c.Records, c.Tally = append(c.Records, other.Records[i]), append(c.Tally, result)
		}
	}
}
