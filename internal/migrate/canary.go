package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	canaryPrefix = "sanmon-canary-"
	// frozenAfter is far longer than a working watch takes to deliver a ConfigMap.
	frozenAfter  = 5 * time.Second
	frozenAdvice = "That happens once the last policy with ConfigMap parameters was unbound and another is bound; restarting kube-apiserver cures it"
)

// tryConfigMaps finds out whether kube-apiserver still follows ConfigMaps as parameters. It stores a new one, and a policy
// that has it as its parameter and matches nothing but it. A frozen kube-apiserver does not find it.
func (r *run) tryConfigMaps(ctx context.Context, namespace string) (err error) {
	if err := r.removeCanaries(ctx); err != nil {
		return err
	}
	// The name is new each time: a frozen cache may still hold an earlier one.
	name := fmt.Sprintf("%s%x", canaryPrefix, time.Now().UnixNano())
	labels := doc.Object{census.CanaryLabel: name}
	object := func(version, kind string, spec doc.Object) doc.Object {
		return doc.Object{"apiVersion": version, "kind": kind, "metadata": doc.Object{"name": name, "labels": labels}, "spec": spec}
	}
	parameter := doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"name": name, "namespace": namespace, "labels": labels}}
	defer func() { err = errors.Join(err, r.removeCanaries(ctx)) }()
	if err := r.apply(ctx, changes(state.Create, parameter,
		object("admissionregistration.k8s.io/v1", action.PolicyKind, doc.Object{
			"paramKind": doc.Object{"apiVersion": "v1", "kind": "ConfigMap"},
			"matchConstraints": doc.Object{"objectSelector": doc.Object{"matchLabels": labels}, "resourceRules": []any{doc.Object{
				"apiGroups": []any{""}, "apiVersions": []any{"v1"}, "resources": []any{"configmaps"}, "operations": []any{"CREATE"},
			}}},
			"validations": []any{doc.Object{"expression": "false"}},
		}),
		// A parameter with a name is looked for in the API too, which would hide the fault.
		object("admissionregistration.k8s.io/v1", action.BindingKind, doc.Object{
			"policyName": name, "validationActions": []any{"Deny"},
			"paramRef": doc.Object{"namespace": namespace, "selector": doc.Object{"matchLabels": labels}, "parameterNotFoundAction": "Deny"},
		}))...); err != nil {
		return err
	}
	var missed time.Time
	return await(ctx, patience, 0, func() error {
		answer, err := r.try(ctx, parameter)
		if err != nil {
			return err
		}
		for _, voice := range answer.Denials() {
			switch {
			case voice.Policy != name:
			case voice.Decision == policy.Violation:
				return nil
			case missed.IsZero():
				missed = time.Now()
			case time.Since(missed) > frozenAfter:
				return stop{refuse("kube-apiserver does not see new or edited ConfigMaps as parameters, and enforces stale ones\n%s", frozenAdvice)}
			}
		}
		return refuse("kube-apiserver does not run the policy %s, which tries its parameters: %s", name, describe(answer))
	})
}

// removeCanaries deletes those that the journal knows of, also a killed step's. Bindings go first.
func (r *run) removeCanaries(ctx context.Context) error {
	for _, entry := range slices.Backward(r.progress.Entries) {
		if entry.Event == state.Create && strings.HasPrefix(entry.Resource.Name, canaryPrefix) {
			if err := r.apply(ctx, changes(state.Delete, census.Stub(entry.Resource))...); err != nil {
				return err
			}
		}
	}
	return nil
}

func readsConfigMaps(i *census.Implementation) bool {
	return len(i.Bindings) > 0 && doc.Get[string](i.Main, "spec", "paramKind", "kind") == "ConfigMap"
}

// isLastReader reports whether no bound policy with ConfigMap parameters would be left without a side that has one.
func (r *run) isLastReader(going census.Side) bool {
	return slices.ContainsFunc(going, readsConfigMaps) && !slices.ContainsFunc(r.cluster.All.Without(going), readsConfigMaps)
}
