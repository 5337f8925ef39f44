package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// compareBudget is what convert spends on the same question.
const compareBudget = 6000

// compare runs diff on the validations of both sides, as one pair.
func (r *run) compare(ctx context.Context, old, updated form) (*diff.Report, error) {
	if err := errors.Join(old.broken, updated.broken); err != nil {
		return nil, err
	}
	return diff.Compare(ctx, asOnePolicy(old), asOnePolicy(updated), diff.Options{Seed: 1, Budget: compareBudget})
}

func asOnePolicy(f form) diff.Side {
	objects := slices.Clone(f.objects)
	for i, object := range objects {
		if census.Language(object) == "" {
			continue
		}
		// Rules that change the cluster are not handed over here; verify asks for their new owner.
		if rules, classic := doc.Lookup(object, "spec", "rules"); classic {
			object = doc.Set(object, doc.Path{"spec", "rules"}, slices.DeleteFunc(slices.Clone(doc.Get[[]any](rules)), func(rule any) bool {
				return len(doc.Get[doc.Object](rule, "mutate"))+len(doc.Get[doc.Object](rule, "generate")) > 0
			}))
		}
		objects[i] = withID(object, f.side[0].ID)
	}
	return diff.Side{Sources: census.Sources(objects)}
}

// withoutGrace returns a form whose classic rules also deny an update that keeps a violation. Else a
// request that one rule excepts and another lets pass for that reason would look like a lost exception.
func withoutGrace(f form) form {
	f.objects = slices.Clone(f.objects)
	for i, object := range f.objects {
		for j, rule := range doc.Get[[]any](object, "spec", "rules") {
			if len(doc.Get[doc.Object](rule, "validate")) > 0 {
				f.objects[i] = doc.Set(f.objects[i], doc.Path{"spec", "rules"}.Index(j).Child("validate", "allowExistingViolations"), false)
			}
		}
	}
	return f
}

func withID(object doc.Object, id string) doc.Object {
	return doc.Set(object, doc.Path{"metadata", "annotations", policy.IDAnnotation}, id)
}

// checkDiff looks for a request of this cluster that the two sides decide differently.
func (r *run) checkDiff(ctx context.Context, old, updated form) (string, error) {
	found, err := r.compare(ctx, old, updated)
	if err != nil {
		return "", err
	}
	if r.Apply || r.Emit != "" {
		if err := state.WriteJSON(r.Dir.Path(r.id, state.Diff), found); err != nil {
			return "", err
		}
	}
	workloads, err := r.cluster.Workloads(ctx)
	if err != nil {
		return "", err
	}
	var lines []string
	for _, difference := range found.Differences() {
		if r.matters(difference, old.side, updated.side, workloads) {
			lines = append(lines, report.OneLine(difference.Line(report.Style{})))
		}
	}
	requests := 0
	for _, pair := range found.Pairs {
		if requests += pair.Requests; pair.Inconclusive != "" && lines == nil {
			return "", refuse("the search shows nothing: %s", pair.Inconclusive)
		}
	}
	if lines != nil {
		return "", refuse("%s\n%s\nsee the witnesses: sanmon diff -v %s %s",
			report.Count(len(lines), "difference"), strings.Join(lines, "\n"), r.Dir.Path(r.id, state.Old), r.Dir.Path(r.id, state.New))
	}
	text := "no difference found in " + report.Count(requests, "request")
	if aside := len(found.Differences()); aside > 0 {
		text += fmt.Sprintf(", but for %d that this cluster cannot show or that another gate covers", aside)
	}
	return text, nil
}

// matters is false of a difference that cannot show here, and of one that another gate covers.
func (r *run) matters(d diff.Difference, old, updated census.Side, workloads []census.Workload) bool {
	switch {
	case d.Ability == diff.Scans:
		return false
	case d.Ability == diff.Exceptions:
		// A rewrite may have made conditions of them. If it has not, there is a witness.
		return d.Direction == diff.Weaker
	case d.Witness == nil:
		return true
	case d.OfflineOnly, d.ParametersMissing:
		return false
	}
	// What a side would say of a request does not count if its webhook is never sent one.
	objects := func(answer diff.Answer, side census.Side) bool {
		return (answer.Decision == policy.Violation || answer.Decision == policy.Error) && r.isSent(d.Witness, side, workloads)
	}
	return objects(d.Old, old) || objects(d.New, updated)
}

// isSent is false only for a constraint, which matches requests that its engine leaves out.
func (r *run) isSent(witness *diff.Witness, side census.Side, workloads []census.Workload) bool {
	stored, known := r.cluster.API.Find(kube.KindOf(witness.Object).GroupKind())
	return !known || slices.ContainsFunc(side, func(i *census.Implementation) bool {
		if i.Family() != policy.GatekeeperFamily || len(i.Generated) > 0 {
			return true
		}
		onlySanmon := slices.Equal(r.cluster.Runners(i), []string{string(doctor.Sanmon)})
		return r.cluster.Webhooks.Sent(i.Family(), schema.GroupResource{Group: stored.Group, Resource: stored.Resource}, witness.SubResource, witness.Operation) &&
			(!onlySanmon || maySanmonRun(i, witness.Operation, workloads))
	})
}

// maySanmonRun is needed because Sanmon's webhook is also sent what policies of other languages ask for.
func maySanmonRun(constraint *census.Implementation, operation policy.Operation, workloads []census.Workload) bool {
	return operation == policy.Create || operation == policy.Update || doc.Get[any](constraint.Template, "spec", "targets", "0", "operations") != nil ||
		slices.ContainsFunc(workloads, func(w census.Workload) bool { return w.Flag("gatekeeper-operation") != nil })
}
