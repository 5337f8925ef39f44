package check

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/dialect/kyverno/ttl"
	"sanmon.dev/sanmon/internal/policy"
)

// Expiring returns the rule of the TTL label for the kinds in which some object has it, or nil if there
// is none. It also counts the kinds that the user may not search. Namespace "" means the whole cluster.
func Expiring(ctx context.Context, api *inspect.API, namespace string) (rule *policy.Rule, forbidden int, err error) {
	var kinds []string
	for _, stored := range api.InScope(policy.Scope{}) {
		if !stored.Namespaced && namespace != "" {
			continue
		}
		labelled := false
		query := connect.Query{Resource: inspect.Resource(stored), Namespace: namespace, Labels: ttl.Label, MetadataOnly: true}
		err := api.Texts(ctx, query, func(page *connect.Page) error {
			labelled = labelled || len(page.Items) > 0
			return nil
		})
		switch {
		case apierrors.IsForbidden(err):
			forbidden++
		case err != nil && !apierrors.IsNotFound(err):
			return nil, 0, err
		case labelled:
			kinds = append(kinds, stored.Kind)
		}
	}
	if kinds != nil {
		rule = ttl.Rule()
		rule.Scope.Kinds = kinds
	}
	return rule, forbidden, nil
}
