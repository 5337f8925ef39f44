package diff

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// lostAbilities compares what the policies can do at all. It leaves out what a witness already shows.
func lostAbilities(old, updated *member, witnessed []Difference) []Difference {
	var lost []Difference
	add := func(ability Ability, class Class, direction Direction, summary string) {
		lost = append(lost, Difference{
			Class: class, Direction: direction, Ability: ability, Summary: summary, Old: Answer{Action: old.action()}, New: Answer{Action: updated.action()},
		})
	}
	loses := func(property func(*policy.Rule) bool) bool { return old.has(property) && !updated.has(property) }

	// Settings in a ConfigMap may move into parameters, or into the text; a witness shows if that went wrong.
	if old.has(readsOthers) && !updated.has(func(rule *policy.Rule) bool { return rule.Reads.Inventory }) {
		add(Inventory, Data, Weaker, "the old policy reads other objects in the cluster, and the new one does not")
	}
	if loses(func(rule *policy.Rule) bool { return rule.Reads.Network }) {
		add(ExternalData, Data, Weaker, "the old policy calls an outside service, and the new one does not")
	}
	if loses(func(rule *policy.Rule) bool { return rule.Reads.Registry }) {
		add(ExternalData, Data, Weaker, "the old policy reads an image registry, and the new one does not")
	}
	scans := func(rule *policy.Rule) bool { return rule.Policy.Scans && rule.Stage != policy.Mutate }
	idle := func(rule *policy.Rule) bool { return !rule.Policy.Scans && rule.Stage == policy.Validate }
	switch {
	case loses(scans):
		add(Scans, Evidence, Weaker, "existing objects are no longer scanned")
	case !old.has(scans):
	case !old.has(idle) && updated.has(idle):
		add(Scans, Evidence, Weaker, "a part of the policy no longer scans existing objects")
	case len(updated.unaudited().Difference(old.unaudited())) > 0:
		add(Scans, Evidence, Weaker, "the Config keeps more namespaces from the audit")
	}
	if old.hasDocument(writesAuditAnnotations) && !updated.hasDocument(writesAuditAnnotations) {
		add(AuditAnnotations, Evidence, Weaker, "audit annotations are no longer written")
	}
	if kinds := lostControllers(old, updated, witnessed); len(kinds) > 0 {
		add(Autogen, Match, Weaker, "no longer checked: "+strings.Join(kinds, ", "))
		lost[len(lost)-1].Controllers = kinds
	}
	if had, has := old.hasDocument(isException), updated.hasDocument(isException); had && !has {
		add(Exceptions, Action, Stricter, "the old policy has PolicyExceptions, and the new one has none")
	} else if has && !had {
		add(Exceptions, Action, Weaker, "the new policy has PolicyExceptions, and the old one has none")
	}
	before, after := forceOfAction(old.action()), forceOfAction(updated.action())
	if before != after && !slices.ContainsFunc(witnessed, func(d Difference) bool { return d.Class == Action && d.Old.Action != d.New.Action }) {
		add(Enforcement, Action, weakerIf(after < before), fmt.Sprintf("the action changes from %s to %s", old.action(), updated.action()))
	}
	// A bare policy in another language is a draft, whose rules are what is compared.
	if !old.unbound() && updated.unbound() && len(old.rules) > 0 && updated.has(func(rule *policy.Rule) bool { return rule.Executor.Family() == old.rules[0].Executor.Family() }) {
		add(Enforcement, Action, Weaker, "the new policy has no binding or constraint, so it does nothing")
	}
	if was, is := old.has(failsOpen), updated.has(failsOpen); was != is {
		add(FailurePolicy, Action, weakerIf(is), map[bool]string{true: "an error now admits the request", false: "an error no longer admits the request"}[is])
	}
	return lost
}

func weakerIf(weaker bool) Direction {
	if weaker {
		return Weaker
	}
	return Stricter
}

func readsOthers(rule *policy.Rule) bool {
	settingsOnly := len(rule.Reads.Kinds) > 0
	for _, kind := range rule.Reads.Kinds {
		settingsOnly = settingsOnly && kind.Group == "" && (kind.Kind == "ConfigMap" || kind.Kind == "Namespace")
	}
	return rule.Reads.Inventory && !settingsOnly
}

func failsOpen(rule *policy.Rule) bool { return rule.FailurePolicy == policy.Ignore }

func (m *member) hasDocument(property func(doc.Object) bool) bool {
	return slices.ContainsFunc(m.sources, func(source *policy.Source) bool { return property(source.Object) })
}

// unaudited returns the namespaces that Gatekeeper's Config keeps from the audit.
func (m *member) unaudited() sets.Set[string] {
	namespaces := sets.New[string]()
	for _, source := range m.sources {
		namespaces.Insert(inspect.ExcludedFrom("audit", source.Object)...)
	}
	return namespaces
}

func enforcesByOverride(document doc.Object) bool {
	overrides := doc.Get[[]any](document, "spec", "validationFailureActionOverrides")
	for _, rule := range doc.Get[[]any](document, "spec", "rules") {
		overrides = slices.Concat(overrides, doc.Get[[]any](rule, "validate", "failureActionOverrides"))
	}
	return slices.ContainsFunc(overrides, func(override any) bool { return strings.EqualFold(doc.Get[string](override, "action"), "Enforce") })
}

func isException(document doc.Object) bool { return document["kind"] == "PolicyException" }

func writesAuditAnnotations(document doc.Object) bool {
	return len(doc.Get[[]any](document, "spec", "auditAnnotations")) > 0 ||
		slices.ContainsFunc(doc.Get[[]any](document, "spec", "rules"), func(rule any) bool {
			return len(doc.Get[[]any](rule, "validate", "cel", "auditAnnotations")) > 0
		})
}

// lostControllers lists the Pod controllers that only the old side's scope has, unless witnesses name them all.
func lostControllers(old, updated *member, witnessed []Difference) []string {
	var kinds []string
	unwitnessed := false
	for _, kind := range []string{"CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"} {
		names := func(rule *policy.Rule) bool { return rule.Scope.Names(kind, strings.ToLower(kind)+"s") }
		if old.has(names) && !updated.has(func(rule *policy.Rule) bool {
			return names(rule) || rule.Scope.AllKinds()
		}) {
			kinds = append(kinds, kind)
			unwitnessed = unwitnessed || !slices.ContainsFunc(witnessed, func(d Difference) bool { return d.Class == Match && kube.KindOf(d.Object).Kind == kind })
		}
	}
	if !unwitnessed {
		return nil
	}
	return kinds
}
