package bypass

import (
	"context"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// maxListed and maxMessage bound a status. The log has every finding in full.
const (
	maxListed  = 100
	maxMessage = 512
)

// Policies are those in force.
type Policies interface {
	Rules() []*policy.Rule
	// Examine validates an existing object as if it were created, whatever bypass is open.
	Examine(ctx context.Context, object doc.Object) ([]policy.Result, error)
}

// scan is status.scan of a Bypass.
type scan struct {
	Finished string `json:"finished"`
	// Objects counts all in scope, since nothing in an object tells for sure when it was last changed.
	Objects    int       `json:"objects"`
	Violations int       `json:"violations"`
	Findings   []finding `json:"findings,omitempty"`
	// Unread are the resources that the server may not list.
	Unread []string `json:"unread,omitempty"`
}

type finding struct {
	Resource report.Resource `json:"resource"`
	PolicyID string          `json:"policyId"`
	Rule     string          `json:"rule,omitempty"`
	Decision policy.Decision `json:"decision"`
	Message  string          `json:"message"`
	// New says that the object was created after the bypass opened.
	New bool `json:"new"`
}

// scanner reads the cluster, not a replica's memory, so no restart loses what a bypass let in.
type scanner struct {
	*Bypass
	clients  *connect.Clients
	exempt   coverage.Exempt
	policies Policies
	found    func(*policy.Result, report.Resource)
	result   scan
}

func (s *scanner) run(ctx context.Context, types *kube.Types) error {
	for _, source := range s.sources(types) {
		err := s.clients.Pages(ctx, source.Resource, source.Namespace, func(page []doc.Object) error { return s.examine(ctx, page) })
		if watch.IsRefusal(err) {
			s.result.Unread = append(s.result.Unread, source.String())
		} else if err != nil {
			return err
		}
	}
	s.result.Finished = time.Now().UTC().Format(time.RFC3339)
	return nil
}

func (s *scanner) sources(types *kube.Types) (sources []watch.Source) {
	var targets []coverage.Target
	for _, rule := range s.policies.Rules() {
		if rule.Stage == policy.Expand || rule.Stage == policy.Validate && s.names(rule) {
			targets = append(targets, coverage.Of(rule, types)...)
		}
	}
	for known := range types.All() {
		resource := schema.GroupResource{Group: known.Group, Resource: known.Resource}
		i := slices.IndexFunc(targets, func(t coverage.Target) bool {
			return t.Includes(resource) && (t.Subresource == "" || t.Subresource == coverage.All) && (known.Namespaced || t.Scope != admissionv1.NamespacedScope)
		})
		if i < 0 || len(known.Versions) == 0 || slices.Contains(s.exempt.Resources, resource) {
			continue
		}
		source := watch.Source{Resource: resource.WithVersion(known.Versions[0])}
		if slices.Contains(known.Versions, targets[i].Version) {
			source.Resource.Version = targets[i].Version
		}
		if len(s.Namespaces) == 0 || resource == (schema.GroupResource{Resource: "namespaces"}) {
			sources = append(sources, source)
		} else if known.Namespaced {
			for _, source.Namespace = range s.Namespaces {
				sources = append(sources, source)
			}
		}
	}
	return sources
}

func (s *scanner) examine(ctx context.Context, objects []doc.Object) error {
	for _, object := range objects {
		namespace := kube.Namespace(object)
		if kube.IsNamespace(kube.KindOf(object)) {
			namespace = kube.Name(object)
		}
		if slices.Contains(s.exempt.Namespaces, namespace) {
			continue
		}
		results, err := s.policies.Examine(ctx, object)
		if err != nil {
			return err
		}
		s.result.Objects++
		for i := range results {
			if result := &results[i]; result.Blocks() && s.Covers(result.Rule, namespace) {
				s.note(result, object)
			}
		}
	}
	return nil
}

func (s *scanner) note(result *policy.Result, object doc.Object) {
	resource, isNew := report.ResourceOf(object), !timeAt(object, "metadata", "creationTimestamp").Before(s.Opened)
	s.found(result, resource)
	if s.result.Violations++; len(s.result.Findings) < maxListed {
		message := result.Message[:min(len(result.Message), maxMessage)]
		s.result.Findings = append(s.result.Findings, finding{resource, result.Rule.Policy.ID, result.Rule.Name, result.Decision, message, isNew})
	}
}
