// Package replay decides stored objects and logged requests again, by Sanmon's rules and with what the cluster holds now.
package replay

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
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// timeLimit is the longest that kube-apiserver waits for a webhook.
const timeLimit = 30 * time.Second

// Write is a request as a rule sees it. On DELETE, Object is the one that is deleted.
type Write struct {
	Operation   policy.Operation
	Subresource string
	Object, Old doc.Object
	User        authenticationv1.UserInfo
}

// Judge runs the validations among some rules.
type Judge struct {
	Rules []*policy.Rule
	World *policy.World

	snapshot *engine.Snapshot
}

// New returns a judge whose rules see the [World].
func New(ctx context.Context, api *inspect.API, rules []*policy.Rule, supplied []doc.Object) (*Judge, error) {
	world, err := World(ctx, api, rules, supplied)
	if err != nil {
		return nil, err
	}
	return &Judge{Rules: rules, World: world, snapshot: engine.New(rules)}, nil
}

// World lets rules look objects up in the cluster, with supplied ones laid over it. They only read, and call no service.
func World(ctx context.Context, api *inspect.API, rules []*policy.Rule, supplied []doc.Object) (*policy.World, error) {
	cluster := inspect.NewCluster(ctx, api, supplied)
	if slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.Executor == policy.GatekeeperRego && rule.Reads.Inventory }) {
		syncs, err := api.Syncs(ctx)
		if err := errors.Join(err, cluster.Sync(ctx, inspect.SyncedKinds(syncs...))); err != nil {
			return nil, err
		}
	}
	world := &policy.World{Cluster: cluster, Network: outbound.New(nil), Authorizer: api.Clients, Now: time.Now}
	world.Globals = globalcontext.New(world)
	return world, nil
}

// Validations returns those of rules that validate.
func Validations(rules []*policy.Rule) []*policy.Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return rule.Stage != policy.Validate })
}

// Decide returns a record for each rule that matches.
func (j *Judge) Decide(ctx context.Context, write Write) (records []evidence.Record) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	request := policy.NewRequest(j.World, write.Operation, write.Object)
	request.User, request.Options = write.User, admission.Options(write.Operation)
	request.SubResource, request.RequestSubResource = write.Subresource, write.Subresource
	if write.Operation == policy.Update {
		request.OldObject = write.Old
	}
	var verdict engine.Verdict
	j.snapshot.RunInto(ctx, &verdict, request, policy.Validate, policy.Expand)
	for i := range verdict.Results {
		// A constraint matches by kind, but its webhook is not sent an object's status.
		result := &verdict.Results[i]
		sent := Covers(result.Rule, write.Operation) && (write.Subresource != "status" || result.Rule.Executor.Family() != policy.GatekeeperFamily)
		if sent && result.Rule.Stage == policy.Validate {
			record := report.NewRecord(result, report.ResourceOf(write.Object), &policy.Source{})
			record.Phase, record.Findings, record.Blocks = report.InventoryAudit, nil, false
			records = append(records, evidence.Record{Record: record, Replayed: true})
		}
	}
	return records
}

// EachStored hands use the objects of the kinds that the validations among rules can match, a page at a time.
// Its error names the kinds that it could not read; the others are still read.
func EachStored(ctx context.Context, api *inspect.API, rules []*policy.Rule, use func(doc.Object)) error {
	var errs []error
	seen := map[string]bool{}
	for _, rule := range Validations(rules) {
		for _, stored := range api.InScope(rule.Scope) {
			resource := inspect.Resource(stored)
			if seen[resource.String()] {
				continue
			}
			seen[resource.String()] = true
			errs = append(errs, api.Pages(ctx, resource, "", func(page []doc.Object) error {
				for _, object := range page {
					use(object)
				}
				return ctx.Err()
			}))
		}
	}
	return errors.Join(errs...)
}
