package contract

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
	"sanmon.dev/sanmon/internal/suite/contract/scratch"
)

// batch is the cases that one copy of an implementation serves.
type batch struct {
	scratch.Setup
	scenarios []*scenario
}

// batches also gives their outcome to the cases that cannot run.
func (l *liveRun) batches(scenarios []*scenario) (batches []*batch) {
	type needs struct {
		fault      Fault
		namespaced bool
	}
	shared := map[needs]*batch{}
	for _, s := range scenarios {
		if s.fixture == nil {
			continue
		}
		request, old, err := s.dryRun()
		if s == l.scan {
			old = s.subject()
		}
		setup := l.setupFor(s, old)
		if err != nil {
			*l.outcomes[s] = outcome{problem: err.Error()}
			continue
		}
		if cause := l.obstacle(request, setup); cause != "" {
			*l.outcomes[s] = outcome{notRun: cause}
			continue
		}
		key, alone := needs{s.Fault, l.lab.IsNamespaced(s.subject())}, old != nil || s.Parameters != nil || len(s.Inventory) > 0
		b := shared[key]
		if b == nil || alone {
			b = &batch{Setup: setup}
			batches = append(batches, b)
		}
		if b.scenarios, b.Subjects = append(b.scenarios, s), append(b.Subjects, s.subject()); !alone {
			shared[key] = b
		}
	}
	return batches
}

// obstacle says why a case is not run, or returns "".
func (l *liveRun) obstacle(request dryrun.Request, setup scratch.Setup) string {
	if _, served := l.API.Find(kube.KindOf(request.Object).GroupKind()); !served {
		return "the cluster stores no " + kube.KindOf(request.Object).GroupKind().String()
	}
	if request.Operation == policy.Connect {
		return "there is no dry run of CONNECT"
	}
	if setup.Down && !l.Disruptive {
		return "cutting off the evaluator needs --disruptive"
	}
	for _, object := range setup.Stored {
		if !l.lab.IsNamespaced(object) {
			return fmt.Sprintf("%s would have to be stored outside the scratch namespace", report.ResourceOf(object))
		}
		if object["kind"] != "ConfigMap" && !l.Disruptive {
			return fmt.Sprintf("storing %s needs --disruptive", report.ResourceOf(object))
		}
	}
	return ""
}

// dryRun returns the case's request, and the object that must exist for it.
func (s *scenario) dryRun() (request dryrun.Request, old doc.Object, err error) {
	request = dryrun.Request{Operation: s.Operation, Object: s.subject(), SubResource: s.SubResource, User: s.User}
	if s.old != nil {
		request.Operation, old = policy.Update, s.old.Object
	}
	if admission.IsReview(s.fixture.Object) {
		review, err := admission.FromObject(s.fixture.Object)
		if err != nil {
			return request, nil, err
		}
		request.Operation, request.SubResource, request.User, old = review.Operation, review.SubResource, review.User, review.OldObject
	}
	if old == nil && (request.Operation == policy.Update || request.Operation == policy.Delete) {
		old = request.Object
	}
	return request, old, nil
}

// setupFor is [implementation.setUp] for a cluster: there a fault is made, not played.
func (l *liveRun) setupFor(s *scenario, old doc.Object) scratch.Setup {
	impl := l.impl
	setup := scratch.Setup{Rules: impl.rules, Down: s.Fault == EvaluatorUnavailable}
	for _, source := range impl.policies {
		switch {
		case s.Fault == ExpressionError:
			source = &policy.Source{Object: scratch.Break(source.Object)}
		case s.Fault == MissingParameter && gatekeeper.IsConstraint(source):
			source = gatekeeper.WithParameters(source, nil)
		}
		if s.Parameters != nil && s.Fault != MissingParameter && gatekeeper.IsConstraint(source) {
			source = gatekeeper.WithParameters(source, s.Parameters)
		}
		setup.Policies = append(setup.Policies, source.Object)
	}
	position, holdsParameters := map[identity]int{}, impl.holdsParameters()
	for _, object := range slices.Concat(impl.configMapsFromValues(), impl.objects, s.inventory) {
		if at, seen := position[identityOf(object)]; seen {
			setup.Inventory[at] = object
		} else {
			position[identityOf(object)], setup.Inventory = len(setup.Inventory), append(setup.Inventory, object)
		}
	}
	for _, object := range setup.Inventory {
		if s.Fault == MissingParameter && holdsParameters(object) {
			setup.Missing = append(setup.Missing, object)
		} else if l.lab.IsNamespaced(object) && impl.looksUp(object) && (old == nil || identityOf(object) != identityOf(old)) {
			setup.Stored = append(setup.Stored, object)
		}
	}
	if s.Fault == MissingParameter {
		setup.Inventory = slices.DeleteFunc(setup.Inventory, holdsParameters)
	}
	if old != nil {
		setup.Stored = append(setup.Stored, old)
	}
	return setup
}

// looksUp reports whether a rule behind a webhook may read object.
func (impl *implementation) looksUp(object doc.Object) bool {
	kind := kube.KindOf(object)
	return slices.ContainsFunc(impl.rules, func(rule *policy.Rule) bool {
		named := len(rule.Reads.Kinds) == 0
		for _, read := range rule.Reads.Kinds {
			named = named || read.Kind == kind.Kind
		}
		return rule.Executor.Family() == policy.KyvernoFamily && kind.Kind == "ConfigMap" || rule.Reads.Inventory && named
	})
}

// configMapsFromValues returns the ConfigMaps that a Kyverno values file stands in for.
func (impl *implementation) configMapsFromValues() (objects []doc.Object) {
	values := doc.Object{}
	maps.Copy(values, impl.inputs.Values.Global)
	for _, written := range impl.inputs.Values.Policies {
		for _, rule := range written.Rules {
			maps.Copy(values, rule.Values)
		}
	}
	for _, source := range impl.policies {
		for _, rule := range doc.Get[[]any](source.Object, "spec", "rules") {
			for _, entry := range doc.Get[[]any](rule, "context") {
				reference, data := doc.Get[doc.Object](entry, "configMap"), doc.Object{}
				for name, value := range values {
					if key, ok := strings.CutPrefix(name, doc.Get[string](entry, "name")+".data."); ok {
						data[key] = cmp.Or(doc.Get[string](value), show(value))
					}
				}
				if reference != nil && len(data) > 0 {
					objects = append(objects, doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": reference, "data": data})
				}
			}
		}
	}
	return objects
}
