// Package doctor finds what keeps a cluster's admission control from working, whichever
// engine it runs. It talks to kube-apiserver alone, and stores nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Severity says how much a finding matters.
type Severity string

const (
	// Error is something that fails now, or exposes data.
	Error Severity = "error"
	// Warning is something that will fail in an outage, a drain or time.
	Warning Severity = "warning"
	// Note is a risk that was evidently chosen.
	Note Severity = "note"
	// Unknown is a check that could not be made.
	Unknown Severity = "unknown"
)

// Check is the stable code of a kind of finding.
type Check string

// The checks. Scripts rely on these codes.
const (
	FailOpen     Check = "fail-open"
	WideWebhook  Check = "wide-webhook"
	LockOut      Check = "lock-out"
	Timeout      Check = "timeout"
	CAExpiry     Check = "ca-expiry"
	NoEndpoints  Check = "no-endpoints"
	Replicas     Check = "replicas"
	PDB          Check = "pdb"
	Server       Check = "server"
	MissingRBAC  Check = "missing-rbac"
	SecretSync   Check = "secret-sync"
	NotSynced    Check = "not-synced"
	BrokenPolicy Check = "broken-policy"
	NotEnforced  Check = "not-enforced"
	DoubleDenial Check = "double-denial"
	OpenBypass   Check = "open-bypass"
)

// Finding is one fault. Scripts rely on its JSON keys.
type Finding struct {
	Check    Check           `json:"check"`
	Severity Severity        `json:"severity"`
	Resource report.Resource `json:"resource,omitzero"`
	// Webhook is the entry of a webhook configuration that is meant.
	Webhook string `json:"webhook,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Report is all that one examination found.
type Report struct {
	// Findings has the gravest first.
	Findings []Finding `json:"findings"`
	// Engines are those that have a webhook.
	Engines  []Engine `json:"engines"`
	Webhooks int      `json:"webhooks"`
	Policies int      `json:"policies"`
}

// Count returns the number of findings of a severity.
func (r *Report) Count(severity Severity) (count int) {
	for _, finding := range r.Findings {
		if finding.Severity == severity {
			count++
		}
	}
	return count
}

// exam is one look at a cluster.
type exam struct {
	api *inspect.API
	now time.Time

	hooks []hook
	// backends are by the Service that they stand behind.
	backends map[report.Resource]*backend
	rules    []*policy.Rule
	// syncs are Gatekeeper's Configs and SyncSets, and entries Kyverno's GlobalContextEntries.
	syncs, entries []doc.Object
	faults         []policy.Diagnostic
	sources        []*policy.Source

	findings []Finding
}

// Examine runs every check. One that lacks a permission gives an [Unknown] finding,
// and the error is for a cluster whose webhooks cannot even be listed.
func Examine(ctx context.Context, clients *connect.Clients) (*Report, error) {
	api, err := inspect.Discover(ctx, clients)
	if err != nil {
		return nil, err
	}
	e := &exam{api: api, now: time.Now(), backends: map[report.Resource]*backend{}, findings: []Finding{}}
	if e.hooks, err = readHooks(ctx, api); err != nil {
		return nil, err
	}
	for _, h := range e.hooks {
		e.checkFailurePolicy(h)
		e.checkWidth(h)
		e.checkTimeout(h)
		e.checkAuthority(h)
		e.attempt(LockOut, e.checkLockOut(ctx, h))
		e.attempt(NoEndpoints, e.checkBackend(ctx, h))
	}
	e.attempt(Server, e.checkServer(ctx))
	e.attempt(Server, e.checkReach(ctx))
	e.attempt(OpenBypass, e.checkBypasses(ctx))
	if err := e.readPolicies(ctx); err != nil {
		e.attempt(NotEnforced, err)
	} else {
		e.checkBroken()
		e.checkSecrets()
		e.checkInventory()
		e.checkEnforcers()
		e.checkGenerated()
		e.attempt(MissingRBAC, e.checkPermissions(ctx))
	}
	order := []Severity{Error, Unknown, Warning, Note}
	slices.SortStableFunc(e.findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return &Report{Findings: e.findings, Engines: e.engines(), Webhooks: len(e.hooks), Policies: len(byPolicy(e.rules))}, nil
}

func (e *exam) readPolicies(ctx context.Context) error {
	loader := load.Standard(load.Options{})
	sources, sourcesErr := e.api.Policies(ctx, loader)
	syncs, syncsErr := e.api.Syncs(ctx)
	entries, entriesErr := e.api.All(ctx, schema.GroupKind{Group: "kyverno.io", Kind: "GlobalContextEntry"})
	if err := errors.Join(sourcesErr, syncsErr, entriesErr); err != nil {
		return fmt.Errorf("the policies cannot be read, so nothing that depends on them is checked: %w", err)
	}
	set, loadErr := loader.Load(sources)
	e.sources, e.syncs, e.entries, e.rules, e.faults = sources, syncs, entries, set.Rules, load.Faults(loadErr)
	return nil
}

func (e *exam) report(finding Finding) {
	if !slices.Contains(e.findings, finding) {
		e.findings = append(e.findings, finding)
	}
}

func (e *exam) attempt(check Check, err error) {
	if err != nil {
		e.report(Finding{Check: check, Severity: Unknown, Message: err.Error()})
	}
}

// list returns a resource's objects as a type of k8s.io/api.
func list[T any](ctx context.Context, api *inspect.API, resource schema.GroupVersionResource, namespace string) ([]T, error) {
	objects, err := api.List(ctx, resource, namespace)
	if err != nil {
		return nil, err
	}
	var typed []T
	err = doc.Into(objects, &typed)
	return typed, err
}
