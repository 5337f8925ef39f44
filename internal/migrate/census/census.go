// Package census finds the policies of a cluster, and for each one who denies, who observes, who scans and who writes it.
package census

import (
	"context"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/policy"
)

// CanaryLabel marks the short-lived objects with which a step tries kube-apiserver. They are no policies.
const CanaryLabel = "sanmon.dev/canary"

// apiServer is the denier behind a native policy.
const apiServer = "kube-apiserver"

// Census is one look at a cluster.
type Census struct {
	API      *inspect.API
	Webhooks doctor.Webhooks
	// Objects are the policies of every language, and all that belongs to them but parameters.
	Objects []doc.Object
	All     Side

	scanners   *Scanners
	workloads  []Workload
	candidates map[string][]doc.Object
}

// Take reads the policies and the webhooks. The rest is read when it is asked for.
func Take(ctx context.Context, clients *connect.Clients) (*Census, error) {
	api, err := inspect.Discover(ctx, clients)
	if err != nil {
		return nil, err
	}
	c := &Census{API: api, candidates: map[string][]doc.Object{}}
	if c.Webhooks, err = doctor.ReadWebhooks(ctx, api); err != nil {
		return nil, err
	}
	loader := load.Standard(load.Options{})
	sources, err := api.Policies(ctx, loader)
	if err != nil {
		return nil, err
	}
	sources = slices.DeleteFunc(sources, func(source *policy.Source) bool {
		// Sanmon's server tries kube-apiserver too, with a generated policy that has no source.
		isTrial := kube.Annotations(source.Object).Has(names.GeneratedAnnotation) && owner.GeneratorOf(source.Object) == ""
		return isTrial || kube.Labels(source.Object).Has(CanaryLabel)
	})
	// One that does not load is still counted, by its objects.
	set, _ := loader.Load(sources)
	c.Objects = manifest.Batch{Sources: sources}.Objects()
	c.All = Group(c.Objects, set.Rules)
	return c, nil
}

// ByID returns the implementations that have an id.
func (c *Census) ByID(id string) Side {
	return c.All.Where(func(i *Implementation) bool { return i.ID == id })
}

// Runners returns the programs that are sent requests for an implementation to validate.
func (c *Census) Runners(i *Implementation) (runners []string) {
	if i.IsNative() {
		return []string{apiServer}
	}
	var engines []doctor.Engine
	if len(i.Rules) == 0 {
		engines = c.Webhooks.Running(i.Family())
	}
	for _, rule := range i.Rules {
		if rule.Stage == policy.Validate {
			engines = append(engines, c.Webhooks.Validating(rule)...)
		}
	}
	for _, engine := range slices.Compact(slices.Sorted(slices.Values(engines))) {
		runners = append(runners, string(engine))
	}
	return runners
}

// Deniers returns the programs that deny for an implementation. A generated policy stands for the engine that made it.
func (c *Census) Deniers(i *Implementation) (deniers []string) {
	if i.Denies() {
		deniers = c.Runners(i)
	}
	if len(deniers) < 2 && slices.ContainsFunc(i.Generated, action.Denies) {
		return []string{apiServer}
	}
	return deniers
}

// Denying returns the implementations of a side for which some program denies.
func (c *Census) Denying(side Side) Side {
	return side.Where(func(i *Implementation) bool { return len(c.Deniers(i)) > 0 })
}

// Settings returns Gatekeeper's Config and ExpansionTemplates if a side has a constraint, since they shape what that sees.
func (c *Census) Settings(side Side) []doc.Object {
	return slices.DeleteFunc(slices.Clone(c.Objects), func(object doc.Object) bool {
		group := kube.KindOf(object).Group
		return len(side.Templates()) == 0 || group != gatekeeper.ConfigGroup && group != gatekeeper.ExpansionGroup
	})
}

// HasEngine reports whether the cluster has a program for an implementation's language.
func (c *Census) HasEngine(i *Implementation) bool {
	return i.IsNative() || len(c.Webhooks.Running(i.Family())) > 0
}
