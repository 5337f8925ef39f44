package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// byPolicy groups rules by the stored object that they come from, in order.
func byPolicy(rules []*policy.Rule) (groups [][]*policy.Rule) {
	position := map[*policy.Source]int{}
	for _, rule := range rules {
		i, seen := position[rule.Policy.Source]
		if !seen {
			i, position[rule.Policy.Source], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], rule)
	}
	return groups
}

func (e *exam) checkBroken() {
	for _, fault := range e.faults {
		finding := Finding{Check: BrokenPolicy, Severity: Note, Message: "Sanmon cannot load it: " + fault.Message}
		if i := slices.IndexFunc(e.sources, func(source *policy.Source) bool { return source.Location.File == fault.Location.File }); i >= 0 {
			finding.Resource = resourceOf(e.sources[i].Object)
		}
		// Another engine, or kube-apiserver, may well run it. It is then only left out of the other checks.
		if slices.Contains(e.engines(), Sanmon) && !strings.HasPrefix(finding.Resource.APIVersion, "admissionregistration.k8s.io/") {
			finding.Severity, finding.Remedy = Error, "mend or delete it"
		}
		e.report(finding)
	}
}

func (e *exam) checkSecrets() {
	const message = "it keeps Secrets in the engine's memory, where any policy can read them and print them in a message"
	for _, sync := range e.syncs {
		if slices.ContainsFunc(inspect.SyncedKinds(sync), func(kind schema.GroupVersionKind) bool { return kind.Group == "" && kind.Kind == "Secret" }) {
			e.report(Finding{Check: SecretSync, Severity: Error, Resource: resourceOf(sync), Message: message, Remedy: "take Secret out of it"})
		}
	}
	for _, entry := range e.entries {
		for _, need := range needsOfEntry(entry) {
			if need.resource == (schema.GroupResource{Resource: "secrets"}) {
				e.report(Finding{Check: SecretSync, Severity: Error, Resource: resourceOf(entry), Message: message, Remedy: "keep what policies need in a ConfigMap"})
			}
		}
	}
}

// checkInventory finds a constraint that sees none of the objects which it compares with, and so admits.
func (e *exam) checkInventory() {
	synced := inspect.SyncedKinds(e.syncs...)
	for _, rule := range e.rules {
		if rule.Executor != policy.GatekeeperRego || !rule.Reads.Inventory {
			continue
		}
		var missing []string
		for _, kind := range rule.Reads.Kinds {
			if !strings.HasSuffix(kind.Group, ".gatekeeper.sh") && !slices.ContainsFunc(synced, func(have schema.GroupVersionKind) bool {
				return have.Kind == kind.Kind && (kind.Group == "" || have.Group == kind.Group)
			}) {
				missing = append(missing, kind.String())
			}
		}
		if len(synced) == 0 && len(missing) == 0 {
			missing = []string{"objects"}
		}
		if len(missing) > 0 {
			e.report(Finding{
				Check: NotSynced, Severity: Error, Resource: resourceOf(rule.Policy.Source.Object), Remedy: "name what it reads in a SyncSet",
				Message: "it reads " + strings.Join(missing, ", ") + " from data.inventory, but nothing syncs any",
			})
		}
	}
}

// checkEnforcers finds the denying policies that nobody enforces, and those that two engines do.
func (e *exam) checkEnforcers() {
	type denial struct {
		source *policy.Source
		by     []string
	}
	byID := map[string][]denial{}
	for _, rules := range byPolicy(e.rules) {
		source, id := rules[0].Policy.Source, rules[0].Policy.Namespace+"/"+rules[0].Policy.ID
		by, expected := e.enforcers(rules)
		if len(by) > 0 {
			byID[id] = append(byID[id], denial{source, by})
		} else if expected {
			e.report(Finding{
				Check: NotEnforced, Severity: Error, Resource: resourceOf(source.Object), Remedy: "see its status, and whether its engine runs",
				Message: "it is meant to deny, but no webhook of an engine that runs it is sent what it matches",
			})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		var ways, engines []string
		for _, d := range byID[id] {
			for _, engine := range d.by {
				ways, engines = append(ways, fmt.Sprintf("%s by %s", engine, resourceOf(d.source.Object))), append(engines, engine)
			}
		}
		if slices.Sort(engines); len(slices.Compact(engines)) > 1 {
			e.report(Finding{
				Check: DoubleDenial, Severity: Warning, Resource: resourceOf(byID[id][0].source.Object),
				Message: "more than one engine denies for this policy: " + strings.Join(ways, ", "),
				Remedy:  "let one deny and the other observe; an exception or a rollback in one does not reach the other",
			})
		}
	}
}

// enforcers returns who denies for one policy's rules, and whether anyone should.
func (e *exam) enforcers(rules []*policy.Rule) (by []string, expected bool) {
	stored := rules[0].Policy.Source.Object
	for _, rule := range rules {
		switch family := rule.Executor.Family(); {
		case rule.Stage != policy.Validate || rule.Action != policy.ActionDeny:
		case family == policy.NativeFamily && generatorOf(stored) == "":
			return []string{"kube-apiserver"}, true
		case family != policy.NativeFamily && wantsWebhook(stored):
			for _, matched := range e.api.InScope(rule.Scope) {
				expected = true
				by = append(by, e.enginesFor(family, matched, rule.Scope.AllKinds())...)
			}
		}
	}
	slices.Sort(by)
	return slices.Compact(by), expected
}

// enginesFor returns the engines that run a family and validate a type.
func (e *exam) enginesFor(family policy.Family, matched kube.Type, wildcard bool) (engines []string) {
	// An engine sees these for its own sake, which says nothing about a rule that matches everything.
	if wildcard && (matched.Resource == "namespaces" || strings.Contains(matched.Group, "kyverno.io") ||
		strings.HasSuffix(matched.Group, ".gatekeeper.sh") || matched.Group == names.Group) {
		return nil
	}
	for _, h := range e.hooks {
		// The guard of Gatekeeper's label sees Namespaces, and runs no policy.
		if !h.mutating && h.engine != SanmonShadow && h.engine.runs(family) && !strings.Contains(h.Name, "ignore-label") &&
			h.sees(inspect.Resource(matched).GroupResource(), "") {
			engines = append(engines, string(h.engine))
		}
	}
	return engines
}

// checkGenerated finds a native policy that nobody keeps in step with the one that it was made from.
func (e *exam) checkGenerated() {
	for _, rules := range byPolicy(e.rules) {
		stored := rules[0].Policy.Source.Object
		if generator := generatorOf(stored); generator != "" && rules[0].Executor.Family() == policy.NativeFamily && !slices.Contains(e.engines(), generator) {
			e.report(Finding{
				Check: DoubleDenial, Severity: Warning, Resource: resourceOf(stored), Remedy: "delete it and its binding",
				Message: fmt.Sprintf("%s generated it and is gone, so kube-apiserver enforces it whatever becomes of the original", generator),
			})
		}
	}
}

// generatorOf returns the engine that made a native policy out of one of its own, or "".
func generatorOf(native doc.Object) Engine {
	if kube.Annotations(native).Has(names.GeneratedAnnotation) {
		return Sanmon
	}
	for _, owner := range doc.Get[[]any](native, "metadata", "ownerReferences") {
		switch version := doc.Get[string](owner, "apiVersion"); {
		case strings.Contains(version, "kyverno.io/"):
			return Kyverno
		case strings.Contains(version, ".gatekeeper.sh/"):
			return Gatekeeper
		}
	}
	return ""
}

// wantsWebhook is false of a Kyverno policy that is not for admission, or that has handed over to a native one.
func wantsWebhook(stored doc.Object) bool {
	spec, status := stored["spec"], stored["status"]
	return doc.Get[any](spec, "admission") != false && doc.Get[any](spec, "evaluation", "admission", "enabled") != false &&
		doc.Get[string](spec, "evaluation", "mode") != "JSON" &&
		!doc.Get[bool](status, "generated") && !doc.Get[bool](status, "validatingadmissionpolicy", "generated")
}
