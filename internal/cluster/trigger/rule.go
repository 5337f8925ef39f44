// Package trigger holds what the controllers that generate and that mutate existing objects
// share: what sets their rules off, how they are evaluated, and the queues of their work.
package trigger

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Rule is a rule that acts on other objects, with the settings that say when.
type Rule struct {
	*policy.Rule
	// Key is the policy's key in the feed, and ID that with the rule's name.
	Key, ID string
	// Resources are those of the triggers that can be listed, and Operations what sets the rule off.
	Resources  []schema.GroupVersionResource
	Operations []policy.Operation
	// Selection changes with what the rule matches.
	Selection doc.Digest

	// OnAdmission says that changes to triggers set the rule off, and SeesOwnWrites that the controllers' do too.
	OnAdmission, SeesOwnWrites bool
	// NeedsRequest says that the stored trigger does not tell whether the rule applies, or what it makes.
	// Personal says the latter, and ReadsOld that it may depend on the old object.
	NeedsRequest, Personal, ReadsOld bool
	// Existing says that the rule also runs on what is there when the policy is applied, as ExistingOperation.
	// With Untriggered it then needs no trigger.
	Existing, Untriggered bool
	ExistingOperation     policy.Operation

	Synchronize, Orphan, ServerSide bool
	// EndsWithTrigger says that what is synchronized goes when its trigger does.
	EndsWithTrigger bool
	// Varies says that two evaluations of one request may name different objects.
	Varies bool
	// Makes are the kinds that the rule is seen to generate.
	Makes []schema.GroupVersionKind
}

// Classic reports whether the rule is of a ClusterPolicy or a Policy.
func (r *Rule) Classic() bool { return r.Executor == policy.Kyverno }

// Admits reports whether an operation can set the rule off.
func (r *Rule) Admits(operation policy.Operation) bool {
	return slices.Contains(r.Operations, operation)
}

// Watched reports whether the rule's work follows from the stored triggers alone.
func (r *Rule) Watched() bool { return r.OnAdmission && !r.NeedsRequest }

// describe returns nil for the variants that autogen derives, which Kyverno never carries out.
func describe(compiled *policy.Rule, types *kube.Types, exempt coverage.Exempt, exceptions []any) *Rule {
	key, written := catalog.KeyOf(compiled), doc.Get[doc.Object](compiled.Policy.Source.Object, "spec")
	r := &Rule{Rule: compiled, Key: key, ID: strings.TrimSuffix(key+"/"+compiled.Name, "/")}
	if !r.Classic() {
		r.describeCEL(written)
	} else if written = r.describeClassic(written); written == nil {
		return nil
	}
	conditions, rest := doc.Object{}, doc.Object{}
	for field, value := range written {
		if slices.Contains(strings.Fields("match exclude preconditions matchConstraints matchConditions"), field) {
			conditions[field] = value
		} else {
			rest[field] = value
		}
	}
	gate := []any{conditions, exceptions, doc.Get[any](compiled.Policy.Source.Object, "spec", "webhookConfiguration")}
	r.Selection, r.Personal, r.ReadsOld = doc.Hash(conditions), anyText(rest, readsRequest), anyText([]any{gate, rest}, readsOld)
	r.Varies = compiled.Reads.Network || anyText(rest, varying().MatchString)
	r.NeedsRequest = r.NeedsRequest || r.Personal || compiled.HasTargets || compiled.Reads.User || anyText(gate, readsRequest) || hasField(gate, "roles", "clusterRoles", "subjects")
	r.cover(types, exempt)
	// Only the old object tells whether it was an update that ended the match, or something else.
	r.NeedsRequest = r.NeedsRequest || r.Synchronize && r.looksBeyondTrigger(conditions, doc.Get[[]any](written, "context"))
	return r
}

// looksBeyondTrigger reports whether a rule can cease to apply while its trigger stays as it is.
func (r *Rule) looksBeyondTrigger(conditions doc.Object, context []any) bool {
	inNamespaces := slices.ContainsFunc(r.Resources, func(resource schema.GroupVersionResource) bool { return resource.Resource != "namespaces" })
	return inNamespaces && hasField(conditions, "namespaceSelector") || anyText(conditions, outside().MatchString) ||
		conditions["preconditions"] != nil && (hasField(context, "apiCall", "configMap", "globalReference", "imageRegistry") || anyText(context, outside().MatchString))
}

// describeClassic returns the rule as it is written.
func (r *Rule) describeClassic(policySpec doc.Object) doc.Object {
	rules := doc.Get[[]any](policySpec, "rules")
	i := slices.IndexFunc(rules, func(rule any) bool { return doc.Get[string](rule, "name") == r.Name })
	var written spec.Rule
	if i < 0 || doc.Into(rules[i], &written) != nil {
		return nil
	}
	r.OnAdmission, r.SeesOwnWrites = true, !ptr.Deref(written.SkipBackgroundRequests, true)
	anyOperation := false
	for _, filter := range written.Match.Filters() {
		for _, operation := range filter.Resources.Operations {
			r.Operations = append(r.Operations, policy.Operation(operation))
		}
		if len(filter.Resources.Operations) == 0 {
			anyOperation, r.Operations = true, append(r.Operations, policy.Create, policy.Update)
		}
		for _, kind := range filter.Resources.Kinds {
			if selector := spec.ParseKind(kind); selector.Subresource != "" || glob.HasWildcard(selector.Kind) {
				r.NeedsRequest = true
				if anyOperation {
					r.Operations = append(r.Operations, policy.Connect)
				}
			}
		}
	}
	if r.HasTargets {
		r.Existing = ptr.Deref(written.Mutate.MutateExistingOnPolicyUpdate, doc.Get[bool](policySpec, "mutateExistingOnPolicyUpdate"))
		return doc.Get[doc.Object](rules[i])
	}
	generation := written.Generate
	r.Existing = ptr.Deref(generation.GenerateExisting, doc.Get[bool](policySpec, "generateExisting"))
	r.Synchronize, r.Orphan, r.ServerSide = generation.Synchronize, generation.OrphanDownstreamOnPolicyDelete, doc.Get[bool](policySpec, "useServerSideApply")
	r.EndsWithTrigger = anyOperation && !r.Admits(policy.Delete)
	for _, blueprint := range blueprintsOf(generation) {
		r.Makes = append(r.Makes, kindsOf(blueprint)...)
	}
	return doc.Get[doc.Object](rules[i])
}

func (r *Rule) describeCEL(written doc.Object) {
	enabled := func(name string) bool { return doc.Get[bool](written, "evaluation", name, "enabled") }
	r.OnAdmission = doc.Get[any](written, "evaluation", "admission", "enabled") != false
	r.SeesOwnWrites = doc.Get[any](written, "evaluation", "skipBackgroundRequests") == false
	var common api.Trigger
	_ = doc.Into(written, &common) // It has compiled.
	for _, rule := range common.MatchConstraints.ResourceRules {
		r.NeedsRequest = r.NeedsRequest || strings.ContainsAny(strings.Join(rule.Resources, ""), "/*")
		for _, operation := range rule.Operations {
			switch {
			case operation != coverage.All:
				r.Operations = append(r.Operations, policy.Operation(operation))
			case r.HasTargets:
				r.Operations = append(r.Operations, policy.Create, policy.Update, policy.Delete, policy.Connect)
			default:
				// Kyverno generates for a deletion only where DELETE is spelt out.
				r.Operations = append(r.Operations, policy.Create, policy.Update, policy.Connect)
			}
		}
	}
	if r.HasTargets {
		r.Untriggered = doc.Get[string](written, "targetMatchConstraints", "expression") == ""
		r.Existing, r.ExistingOperation = r.Admits(policy.Create) || r.Admits(policy.Update), policy.Update
		return
	}
	r.Existing, r.ExistingOperation = enabled("generateExisting"), policy.Create
	r.Synchronize, r.Orphan, r.ServerSide = enabled("synchronize"), enabled("orphanDownstreamOnPolicyDelete"), doc.Get[bool](written, "useServerSideApply")
	r.EndsWithTrigger = !r.Admits(policy.Delete)
}

// cover finds the resources of the triggers. A watch cannot follow one that has no
// definition, and cannot tell an update that changes nothing from no update.
func (r *Rule) cover(types *kube.Types, exempt coverage.Exempt) {
	created := map[schema.GroupVersionResource]bool{}
	for _, target := range coverage.Of(r.Rule, types) {
		if target.Subresource != "" || exempt.Covers(target) {
			continue
		}
		found := false
		for known := range types.All() {
			if target.Resource != known.Resource || !target.Includes(schema.GroupResource{Group: known.Group, Resource: known.Resource}) {
				continue
			}
			found = true
			if i := slices.IndexFunc(known.Versions, glob.Compile(target.Version).Match); i >= 0 {
				resource := schema.GroupVersionResource{Group: known.Group, Version: known.Versions[i], Resource: known.Resource}
				if !slices.ContainsFunc(r.Resources, func(other schema.GroupVersionResource) bool { return other.GroupResource() == resource.GroupResource() }) {
					r.Resources = append(r.Resources, resource)
				}
				created[resource] = created[resource] || target.Operation == policy.Create
			}
		}
		r.NeedsRequest = r.NeedsRequest || !found
	}
	r.NeedsRequest = r.NeedsRequest || r.Admits(policy.Delete) ||
		slices.ContainsFunc(r.Resources, func(resource schema.GroupVersionResource) bool { return !created[resource] })
}
