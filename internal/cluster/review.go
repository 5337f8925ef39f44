package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/vetting"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

// reviewPolicy refuses a policy that would not compile.
func (s *server) reviewPolicy(call *http.Request, request *policy.Request) (webhook.Answer, error) {
	// A broken policy that is already stored can still lose a finalizer or gain a label.
	if request.OldObject != nil && doc.Equal(request.Object["spec"], request.OldObject["spec"]) &&
		doc.Equal(doc.Object(kube.Annotations(request.Object)), doc.Object(kube.Annotations(request.OldObject))) {
		return webhook.Answer{}, nil
	}
	// Compiling is slow, and anyone who may write a namespaced policy can ask for it.
	defer s.reviewing.Add(-1)
	if s.reviewing.Add(1) > max(1, s.MaxInFlight/4) {
		s.metrics.refuse("overload")
		return webhook.Answer{}, errors.New("too many policies are being applied at once")
	}
	current, err := s.stateFor(call)
	if err != nil {
		return webhook.Answer{}, err
	}
	candidate := feed.NewObject(request.Resource, request.Object)
	beside, err := s.relatives(call.Context(), candidate, current.Stored)
	if err != nil {
		return webhook.Answer{}, err
	}
	rules, warnings, fault := s.reviewer.Review(candidate, beside)
	if fault == nil {
		var more []string
		more, fault = vetting.Vet(candidate.Stored, current.Stored.Types)
		warnings = append(warnings, more...)
	}
	for _, rule := range rules {
		if rule.Stage != policy.Cleanup {
			warnings = append(warnings, s.outOfReach(rule, current.Stored.Types)...)
		}
	}
	if fault == nil {
		var more []string
		more, fault = s.vet(call.Context(), request.OldObject, candidate, rules)
		warnings = append(warnings, more...)
	}
	return webhook.Answer{Denial: fault, Warnings: slices.Compact(warnings)}, nil
}

// relatives returns the objects that candidate compiles with.
func (s *server) relatives(ctx context.Context, candidate *feed.Object, stored *feed.Snapshot) ([]*feed.Object, error) {
	switch group := candidate.Kind.Group; group {
	case feed.TemplateGroup:
		if kind := catalog.ConstraintKind(candidate.Stored); kind != "" {
			return stored.Of(feed.ConstraintGroup, kind), nil
		}
	case feed.MutationGroup, feed.ExpansionGroup:
		return stored.Of(group, ""), nil
	case feed.ConstraintGroup:
		// The template is often edited a moment before its constraints, so the cache will not do.
		templates := schema.GroupVersionResource{Group: feed.TemplateGroup, Version: "v1", Resource: "constrainttemplates"}
		template, err := s.Clients.Get(ctx, templates, "", strings.ToLower(candidate.Kind.Kind))
		if template == nil {
			return nil, err
		}
		return []*feed.Object{feed.NewObject(templates, template)}, nil
	}
	return nil, nil
}

// outOfReach warns of what a rule names but is never sent.
func (s *server) outOfReach(rule *policy.Rule, types *kube.Types) (warnings []string) {
	exempt := s.Registration.Exempt
	for _, namespace := range coverage.Namespaces(rule) {
		if slices.Contains(exempt.Namespaces, namespace) {
			warnings = append(warnings, coverage.ExcludedNamespace(namespace))
		}
	}
	for _, target := range coverage.Of(rule, types) {
		if exempt.Covers(target) {
			warnings = append(warnings, coverage.ExcludedResource(target))
		}
	}
	return warnings
}

// vet asks each controller about the rules of candidate that it would carry out.
func (s *server) vet(ctx context.Context, old doc.Object, candidate *feed.Object, rules []*policy.Rule) (warnings []string, denial error) {
	for _, name := range names.Controllers() {
		own := slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool { return catalog.ControllerOf(rule) != name })
		if vetter, ok := s.controllers[name].(background.Vetter); ok && len(own) > 0 {
			more, err := vetter.Vet(ctx, old, candidate, own)
			warnings, denial = append(warnings, more...), errors.Join(denial, err)
		}
	}
	return warnings, denial
}

// reviewIgnoreLabel refuses the label where it would have no effect, so that nobody relies on it.
func (s *server) reviewIgnoreLabel(_ *http.Request, request *policy.Request) (webhook.Answer, error) {
	name := kube.Name(request.Object)
	added := kube.Labels(request.Object).Has(registration.IgnoreLabel) && !kube.Labels(request.OldObject).Has(registration.IgnoreLabel)
	if added && !glob.CompileSet(s.ExemptNamespaces).Match(name) {
		return webhook.Answer{Denial: fmt.Errorf("only exempt namespaces can have the label %s, and %s is not among --exempt-namespace", registration.IgnoreLabel, name)}, nil
	}
	return webhook.Answer{}, nil
}
