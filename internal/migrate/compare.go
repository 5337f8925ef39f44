package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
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
	workloads, err := r.cluster.Workloads(ctx)
	if err != nil {
		return "", err
	}
	found, err := r.compare(ctx, old, r.asSent(updated, workloads))
	if err != nil {
		return "", err
	}
	if r.Apply || r.Emit != "" {
		if err := state.WriteJSON(r.Dir.Path(r.id, state.Diff), found); err != nil {
			return "", err
		}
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
	stored, known := r.cluster.API.Find(kube.KindOf(d.Witness.Object).GroupKind())
	objects := func(answer diff.Answer, side census.Side) bool {
		return (answer.Decision == policy.Violation || answer.Decision == policy.Error) && (!known || r.isSent(stored, d.SubResource, d.Operation, side, workloads))
	}
	return objects(d.Old, old) || objects(d.New, updated)
}

// asSent keeps a form's templates from the operations that their engine is not sent. Offline they would deny those as the old side does.
func (r *run) asSent(f form, workloads []census.Workload) form {
	f.objects = slices.Clone(f.objects)
	pods, _ := r.cluster.API.Find(schema.GroupKind{Kind: "Pod"})
	for _, i := range f.side.Where(func(i *census.Implementation) bool { return i.Template != nil }) {
		path, own := doc.Path{"spec", "targets", "0", "operations"}, census.Side{i}
		sent := []any{"CREATE", "UPDATE"}
		if slices.ContainsFunc(r.cluster.API.Stored, func(stored kube.Type) bool {
			isNamed := func(rule *policy.Rule) bool {
				return rule.Scope.AllKinds() || rule.Scope.Names(stored.Kind, stored.Resource)
			}
			return slices.ContainsFunc(i.Rules, isNamed) && r.isSent(stored, "", policy.Delete, own, workloads)
		}) {
			sent = append(sent, "DELETE")
		}
		if r.isSent(pods, "exec", policy.Connect, own, workloads) {
			sent = append(sent, "CONNECT")
		}
		if listed := doc.Get[[]any](i.Template, path...); len(listed) > 0 && !slices.Contains(listed, "*") {
			sent = slices.DeleteFunc(sent, func(operation any) bool { return !slices.Contains(listed, operation) })
		}
		// An empty list would mean all. Such a constraint denies no probe, which closes that gate.
		if at := slices.IndexFunc(f.objects, func(object doc.Object) bool { return inspect.Key(object) == inspect.Key(i.Template) }); at >= 0 && len(sent) > 0 {
			f.objects[at] = doc.Set(f.objects[at], path, sent)
		}
	}
	return f
}

// isSent is false only for a constraint, which matches requests that its engine leaves out.
func (r *run) isSent(stored kube.Type, subresource string, operation policy.Operation, side census.Side, workloads []census.Workload) bool {
	return slices.ContainsFunc(side, func(i *census.Implementation) bool {
		if i.Family() != policy.GatekeeperFamily || len(i.Generated) > 0 {
			return true
		}
		onlySanmon := slices.Equal(r.cluster.Runners(i), []string{string(doctor.Sanmon)})
		return r.cluster.Webhooks.Sent(i.Family(), schema.GroupResource{Group: stored.Group, Resource: stored.Resource}, subresource, operation) &&
			(!onlySanmon || maySanmonRun(i, operation, workloads))
	})
}

// maySanmonRun is needed because Sanmon's webhook is also sent what policies of other languages ask for.
func maySanmonRun(constraint *census.Implementation, operation policy.Operation, workloads []census.Workload) bool {
	return operation == policy.Create || operation == policy.Update || doc.Get[any](constraint.Template, "spec", "targets", "0", "operations") != nil ||
		slices.ContainsFunc(workloads, func(w census.Workload) bool { return w.Flag("gatekeeper-operation") != nil })
}
