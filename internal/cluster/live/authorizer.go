package live

import (
	"context"

	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Authorize answers CEL's authorizer with a SubjectAccessReview.
func (c *Cluster) Authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	// CEL's library passes a context that never ends.
	ctx, cancel := context.WithTimeout(ctx, 5*confirmLimit)
	defer cancel()
	return c.clients.Authorize(ctx, asked)
}
