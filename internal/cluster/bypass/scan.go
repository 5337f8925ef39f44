package bypass

import (
	"context"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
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

// run fails unless all that it has missed was refused, which waiting would not change.
func (s *scanner) run(ctx context.Context) error {
	api, err := inspect.Discover(ctx, s.clients)
	if err != nil {
		return err
	}
	kinds, undiscovered := survey.Kinds(api, slices.DeleteFunc(slices.Clone(s.policies.Rules()), func(rule *policy.Rule) bool {
		return rule.Stage != policy.Expand && !s.names(rule)
	}))
	kinds = slices.DeleteFunc(kinds, func(kind *survey.Kind) bool {
		return slices.Contains(s.exempt.Resources, kind.Listed.GroupResource()) ||
			len(s.Namespaces) > 0 && !kind.Namespaced && !kube.IsNamespace(kind.Listed.GroupVersion().WithKind(kind.Kind))
	})
	for _, gap := range undiscovered {
		s.result.Unread = append(s.result.Unread, "*."+gap.Group)
	}
	for _, gap := range (&survey.Survey{Clients: s.clients, Namespaces: s.Namespaces, Examine: s.examine}).Run(ctx, kinds, s.take) {
		if !watch.IsRefusal(gap.Err) {
			return gap.Err
		}
		s.result.Unread = append(s.result.Unread, gap.Listed.GroupResource().String())
	}
	s.result.Finished, s.result.Unread = time.Now().UTC().Format(time.RFC3339), slices.Compact(s.result.Unread)
	return nil
}

func (s *scanner) examine(ctx context.Context, object doc.Object) ([]policy.Result, error) {
	if slices.Contains(s.exempt.Namespaces, coverage.NamespaceOf(object)) {
		return nil, nil
	}
	return s.policies.Examine(ctx, object)
}

func (s *scanner) take(batch []survey.Found) {
	for _, found := range batch {
		namespace := coverage.NamespaceOf(found.Object)
		if !slices.Contains(s.exempt.Namespaces, namespace) {
			s.result.Objects++
		}
		for i := range found.Results {
			if result := &found.Results[i]; result.Blocks() && s.Covers(result.Rule, namespace) {
				s.note(result, found.Object)
			}
		}
	}
}

func (s *scanner) note(result *policy.Result, object doc.Object) {
	resource, isNew := report.ResourceOf(object), !kube.Created(object).Before(s.Opened)
	s.found(result, resource)
	s.result.Violations++
	if len(s.result.Findings) < maxListed {
		message := report.Shorten(result.Message, maxMessage)
		s.result.Findings = append(s.result.Findings, finding{resource, result.Rule.Policy.ID, result.Rule.Name, result.Decision, message, isNew})
	}
}
