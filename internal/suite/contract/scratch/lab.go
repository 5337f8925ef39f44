// Package scratch puts copies of policies into a cluster, where they see only the requests of one test, and takes them out again.
package scratch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// Label is on the scratch namespaces, which own the copies, and on the definition of their parameters.
	Label = names.Group + "/test"

	webhookConfiguration = "ValidatingWebhookConfiguration"
	admissionGroup       = "admissionregistration.k8s.io"
)

// Lab is a cluster for the time of one test. The caller must [Lab.Close] it.
type Lab struct {
	store
	tag string
	// defineParameters makes the kind that stands in for every paramKind. When the last policy with a built-in
	// one goes, kube-apiserver stops watching that kind for good, and later policies see frozen parameters.
	defineParameters func() error
}

// Open returns a lab that waits for each thing as long as patience.
func Open(ctx context.Context, api *inspect.API, patience time.Duration) *Lab {
	lab := &Lab{store: store{api: api, patience: patience}, tag: newTag()}
	lab.defineParameters = sync.OnceValue(func() error { return lab.define(ctx) })
	return lab
}

// Close comes after every copy's.
func (l *Lab) Close(ctx context.Context) error { return l.remove(ctx) }

func newTag() string { return "test" + strings.ToLower(rand.Text()[:8]) }

func (l *Lab) parameterKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: l.tag + "." + names.Group, Version: "v1", Kind: "Parameter"}
}

func (l *Lab) define(ctx context.Context) error {
	kind := l.parameterKind()
	_, err := l.create(ctx, doc.Object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": doc.Object{"name": "parameters." + kind.Group, "labels": doc.Object{Label: l.tag}},
		"spec": doc.Object{
			"group": kind.Group, "scope": "Namespaced", "names": doc.Object{"kind": kind.Kind, "plural": "parameters"},
			"versions": []any{doc.Object{
				"name": kind.Version, "served": true, "storage": true,
				"schema": doc.Object{"openAPIV3Schema": doc.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	})
	if err != nil {
		return err
	}
	// kube-apiserver looks a paramKind up in a cache of discovery that lasts 30 s, so its first look should succeed.
	return l.await(ctx, func() error {
		api, err := inspect.Discover(ctx, l.api.Clients)
		if err != nil {
			return err
		}
		if _, served := api.Find(kind.GroupKind()); !served {
			return fmt.Errorf("the cluster does not serve %s", kind.GroupKind())
		}
		return nil
	})
}

// Examine returns why the cluster cannot run policies, which compile to rules, or nil.
func (l *Lab) Examine(ctx context.Context, policies []doc.Object, rules []*policy.Rule) error {
	for _, rule := range rules {
		if rule.Stage != policy.Validate {
			return fmt.Errorf("%s does more than validate, and only validations are run in a cluster", rule.Policy.Name)
		}
	}
	for _, object := range policies {
		kind := kube.KindOf(object)
		if !slices.Contains([]string{nativePolicy, nativeBinding, template, exception}, kind.Kind) && !isConstraint(object) && !isClassic(object) && !isKyvernoCEL(object) {
			return fmt.Errorf("a %s cannot be confined to a scratch namespace", kind.Kind)
		}
		if stored, _ := l.api.Find(kind.GroupKind()); !isConstraint(object) && !slices.Contains(stored.Versions, kind.Version) {
			return fmt.Errorf("the cluster does not serve %s %s, so no engine for it is installed", kind.GroupVersion(), kind.Kind)
		}
	}
	if slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.Executor != policy.VAP }) {
		hooks, err := l.webhooks(ctx, rules)
		if err == nil && len(hooks) == 0 {
			err = errors.New("no engine that runs its policies has registered a webhook")
		}
		return err
	}
	return nil
}

// webhooks returns all the validating ones of the engines that run any of rules.
func (s *store) webhooks(ctx context.Context, rules []*policy.Rule) (hooks []doc.Object, err error) {
	configurations, err := s.api.All(ctx, schema.GroupKind{Group: admissionGroup, Kind: webhookConfiguration})
	for _, configuration := range configurations {
		for _, hook := range doc.Get[[]any](configuration, "webhooks") {
			engine := dryrun.EngineOf(doc.Get[string](hook, "name"))
			if kube.Name(configuration) != names.Shadow && slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return engine.Runs(rule.Executor.Family()) }) {
				hooks = append(hooks, doc.Get[doc.Object](hook))
			}
		}
	}
	return hooks, err
}
