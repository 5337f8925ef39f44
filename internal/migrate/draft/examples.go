package draft

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract/scratch"
)

const (
	// perClass is how many real requests of one kind, operation and outcome a contract gets.
	perClass     = 2
	searchBudget = diff.DefaultBudget / 8
)

// example is a request that may become a case.
type example struct {
	replay.Write
	origin Origin
	class
}

type class struct {
	kind      string
	operation policy.Operation
	decision  policy.Decision
	// rule tells violations apart where they have no reason.
	rule   string
	reason policy.Reason
}

// consider keeps an example unless there are enough like it. Said is the old engine's decision, if that is on record.
func (s *subject) consider(ctx context.Context, e example, said policy.Decision) {
	e.Object, e.Old = replay.AsWritten(e.Object, e.Subresource), replay.AsWritten(e.Old, e.Subresource)
	records := s.judge.Decide(ctx, e.Write)
	if len(records) == 0 {
		return
	}
	main := evidence.Weightiest(records)
	switch {
	case main.Decision == policy.Error:
		s.failed++
		return
	case said != "" && (said == policy.Violation) != (main.Decision == policy.Violation):
		s.disputed++
		return
	}
	e.class = class{kind: doc.Get[string](e.Object, "kind"), operation: e.Operation, decision: main.Decision}
	if main.Decision == policy.Violation {
		e.rule, e.reason = main.Rule, main.Reason
	}
	alike := 0
	for _, other := range s.examples {
		if other.class == e.class {
			if alike++; alike == perClass || e.origin == MadeUp && e.reason != "" || report.ResourceOf(other.Object) == report.ResourceOf(e.Object) && e.origin != MadeUp {
				return
			}
		}
	}
	// A case names its user only if the policy minds.
	anonymous := e.Write
	anonymous.User = authenticationv1.UserInfo{}
	if again := s.judge.Decide(ctx, anonymous); len(again) > 0 && evidence.Weightiest(again).Decision == main.Decision {
		e.Write = anonymous
	}
	s.examples = append(s.examples, e)
}

// makeUp adds the violations that a cluster which denies them never holds: the requests on which the policy
// differs from a copy that allows all. If nothing is allowed yet, it finds that too, against a copy that always fails.
func (s *subject) makeUp(ctx context.Context) error {
	if len(s.rules) == 0 {
		return nil
	}
	err := s.search(ctx, scratch.Silence, policy.Violation)
	isAllowed := func(e example) bool { return e.decision == policy.Allow && e.Operation == policy.Create }
	if !slices.ContainsFunc(s.examples, isAllowed) {
		err = errors.Join(err, s.search(ctx, scratch.Break, policy.Allow))
	}
	if i := slices.IndexFunc(s.examples, isAllowed); i >= 0 {
		s.spoil(ctx, s.examples[i].Write, nil, s.examples[i].Object)
	}
	return err
}

// spoil tries another text in each field of an allowed object. The search shrinks what it finds to the simplest violation, and this finds others.
func (s *subject) spoil(ctx context.Context, allowed replay.Write, at doc.Path, value any) {
	switch value := value.(type) {
	case doc.Object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			s.spoil(ctx, allowed, at.Child(key), value[key])
		}
	case []any:
		for i, element := range value {
			s.spoil(ctx, allowed, at.Index(i), element)
		}
	case string:
		if len(at) == 1 || len(at) == 2 && at[0] == "metadata" {
			return
		}
		allowed.Object = doc.Set(allowed.Object, at, "other")
		records := s.judge.Decide(ctx, allowed)
		if len(records) > 0 && evidence.Weightiest(records).Decision == policy.Violation && admissible.Check(allowed.Object, s.judge.World.Cluster.Types()) == nil {
			s.consider(ctx, example{Write: allowed, origin: MadeUp}, "")
		}
	}
}

func (s *subject) search(ctx context.Context, rewrite func(doc.Object) doc.Object, wanted policy.Decision) error {
	var other diff.Side
	for _, source := range s.sources {
		other.Sources = append(other.Sources, &policy.Source{Object: rewrite(source.Object), Location: source.Location})
	}
	options := diff.Options{Budget: searchBudget, Reasons: true}
	for _, e := range s.examples {
		if e.Operation == policy.Create {
			options.Namespace = cmp.Or(options.Namespace, kube.Namespace(e.Object))
			options.Fixtures = append(options.Fixtures, diff.Fixture{Request: policy.NewRequest(s.judge.World, policy.Create, e.Object)})
		}
	}
	found, err := diff.Compare(ctx, diff.Side{Sources: s.sources}, other, options)
	if err != nil {
		return err
	}
	for _, pair := range found.Pairs {
		for _, d := range pair.Differences {
			if d.Witness == nil || d.OfflineOnly || d.ParametersMissing || d.Old.Decision != wanted || d.Operation == policy.Connect {
				continue
			}
			write := replay.Write{Operation: d.Operation, Subresource: d.SubResource, Object: s.defaulted(d.Object), Old: s.defaulted(d.OldObject)}
			if d.User != nil {
				write.User = *d.User
			}
			if write.Operation == policy.Update && write.Old == nil {
				write.Old = write.Object
			}
			s.consider(ctx, example{Write: write, origin: MadeUp}, "")
		}
	}
	return nil
}

func (s *subject) defaulted(object doc.Object) doc.Object {
	if object == nil {
		return nil
	}
	if completed, _, err := defaults.Apply(object, s.judge.World.Cluster.Types()); err == nil {
		return completed
	}
	return object
}

// inventory returns what the rules read of the cluster to decide the examples, and the examples' Namespaces.
func (s *subject) inventory(ctx context.Context) (objects []doc.Object) {
	found, cluster := map[string]doc.Object{}, s.judge.World.Cluster
	keep := func(object doc.Object) { found[inspect.Key(object)] = replay.AsWritten(object, "status") }
	s.judge.OnLookUp(keep)
	for _, e := range s.examples {
		if namespace := cluster.Namespace(kube.Namespace(e.Object)); namespace != nil {
			keep(namespace)
		}
		s.judge.Decide(ctx, e.Write)
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		objects = append(objects, found[key])
	}
	return objects
}
