// Package survey decides the objects that a cluster already holds, a page at a time and on all cores.
// Scans in the server, the scan after a bypass and check --cluster all use it.
package survey

import (
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Kind is a stored kind that some rules can match.
type Kind struct {
	kube.Type
	// Listed is the resource in the version that is listed.
	Listed schema.GroupVersionResource
	Rules  []*policy.Rule

	// elsewhere has the version of each rule that names only another.
	elsewhere map[ruleName]string
}

// ruleName outlives the copies that are made of a rule to wrap its evaluator.
type ruleName struct {
	policy *policy.Policy
	name   string
}

func nameOf(rule *policy.Rule) ruleName { return ruleName{rule.Policy, rule.Name} }

// Gap is objects that were not decided. For an API group that could not be discovered, Kind has no name.
type Gap struct {
	*Kind
	Err error
}

// Decides reports whether a survey decides objects by rule.
func Decides(rule *policy.Rule) bool {
	return rule.Stage == policy.Validate || rule.Stage == policy.Expand || rule.Stage == policy.Cleanup
}

// Kinds returns those that rules can match, and the API groups that may hide more.
func Kinds(api *inspect.API, rules []*policy.Rule) (kinds []*Kind, gaps []Gap) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return !Decides(rule) })
	types, targets := api.Types(), make([][]coverage.Target, len(rules))
	for i, rule := range rules {
		targets[i] = targetsOf(rule, types)
	}
	for _, stored := range api.Stored {
		kind := &Kind{Type: stored, elsewhere: map[ruleName]string{}}
		for i, rule := range rules {
			if version, matches := versionFor(targets[i], stored); matches {
				kind.Rules, kind.elsewhere[nameOf(rule)] = append(kind.Rules, rule), version
			}
		}
		if kind.Rules != nil {
			kinds = append(kinds, kind.settled())
		}
	}
	for _, version := range api.Unanswered {
		group := schema.FromAPIVersionAndKind(version, "").Group
		hidden := &Kind{Type: kube.Type{Group: group}}
		for i, rule := range rules {
			if slices.ContainsFunc(targets[i], func(t coverage.Target) bool { return t.Group == group || t.Group == coverage.All }) {
				hidden.Rules = append(hidden.Rules, rule)
			}
		}
		if hidden.Rules != nil {
			gaps = append(gaps, Gap{hidden, fmt.Errorf("the cluster does not answer for %s, so its objects are not checked", version)})
		}
	}
	return kinds, gaps
}

// targetsOf keeps what concerns the creation of a whole object, as which a stored one is decided.
func targetsOf(rule *policy.Rule, types *kube.Types) []coverage.Target {
	if rule.Executor.Family() == policy.GatekeeperFamily {
		rule = new(*rule)
		rule.Scope.Operations = []policy.Operation{policy.Create}
	}
	return slices.DeleteFunc(coverage.Of(rule, types), func(t coverage.Target) bool {
		return t.Operation != policy.Create || t.Subresource != "" && t.Subresource != coverage.All
	})
}

// versionFor returns the most preferred version that targets name. If none is served, the rule may still take an equivalent one.
func versionFor(targets []coverage.Target, stored kube.Type) (version string, matches bool) {
	best := len(stored.Versions)
	for _, t := range targets {
		if !t.Includes(schema.GroupResource{Group: stored.Group, Resource: stored.Resource}) || t.Resource == coverage.All && isOutput(stored) ||
			t.Scope == admissionv1.NamespacedScope && !stored.Namespaced || t.Scope == admissionv1.ClusterScope && stored.Namespaced {
			continue
		}
		matches = true
		if t.Version == coverage.All {
			best = 0
		} else if i := slices.Index(stored.Versions, t.Version); i >= 0 {
			best = min(best, i)
		}
	}
	return stored.Versions[best%len(stored.Versions)], matches
}

// isOutput is true of what scans themselves write, which counts only where a rule names it.
func isOutput(stored kube.Type) bool {
	return stored.Resource == "events" || names.HoldsResults(stored.Group)
}

// settled chooses the version to list.
func (k *Kind) settled() *Kind {
	named := slices.Collect(maps.Values(k.elsewhere))
	listed := k.Versions[max(0, slices.IndexFunc(k.Versions, func(version string) bool { return slices.Contains(named, version) }))]
	k.Listed = schema.GroupVersionResource{Group: k.Group, Version: listed, Resource: k.Resource}
	maps.DeleteFunc(k.elsewhere, func(_ ruleName, version string) bool { return version == listed })
	return k
}
