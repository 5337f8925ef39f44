package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/names"
)

const (
	// quietTime is for every API server to learn of a revoked right, and for a write under way to land.
	quietTime = 2 * time.Second
	// removalRounds is how often the webhooks may come back before that counts as a failure.
	removalRounds = 50
)

// serverNames are those of the Lease and the webhook configurations, in either mode.
func serverNames() []string { return []string{names.Enforcing, names.Shadow} }

func rbacKind(kind string) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", kind)
}

// RemoveWebhooks ends enforcement, whether or not the server answers and however it was
// installed. Installing or upgrading again lets the server register them once more.
func RemoveWebhooks(ctx context.Context, clients *connect.Clients, progress io.Writer) error {
	s, quietSince := newSession(clients, progress), time.Now()
	for rounds := 0; time.Since(quietSince) < quietTime; {
		existed, err := s.deleteWebhooks(ctx)
		if err != nil {
			return err
		}
		// This comes second, and may fail for a while: a webhook without a server can refuse it.
		bound, err := s.delete(ctx, reference{kind: rbacKind("ClusterRoleBinding"), name: "sanmon:webhooks"})
		if existed || bound {
			if rounds++; rounds == removalRounds {
				return errors.Join(errors.New("the webhooks do not stay away; stop the server, or take away its right to register them"), err)
			}
			quietSince = time.Now()
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("removing the webhooks: %w", ctx.Err())
		case <-time.After(2 * pollInterval):
		}
	}
	return nil
}

func (s *session) deleteWebhooks(ctx context.Context) (existed bool, err error) {
	for _, kind := range []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"} {
		for _, name := range serverNames() {
			found, err := s.delete(ctx, reference{kind: schema.FromAPIVersionAndKind("admissionregistration.k8s.io/v1", kind), name: name})
			if err != nil {
				return false, err
			}
			existed = existed || found
		}
	}
	return existed, nil
}

// Uninstall removes the webhooks, then the rest. It keeps the definitions, and so every
// policy, and the namespace, which may hold some.
func Uninstall(ctx context.Context, clients *connect.Clients, progress io.Writer) error {
	s := newSession(clients, progress)
	if err := s.refuseHelmRelease(ctx, "helm uninstall, or --webhooks-only"); err != nil {
		return err
	}
	if err := RemoveWebhooks(ctx, clients, progress); err != nil {
		return err
	}
	installed, err := s.installed(ctx)
	if err != nil {
		return err
	}
	var doomed []reference
	for _, target := range installed {
		// The account goes last, when a replica that is still draining can write nothing again.
		if target.kind.Kind == "ServiceAccount" && target.name == names.Account {
			doomed = append(doomed, reference{schema.FromAPIVersionAndKind("coordination.k8s.io/v1", "Lease"), target.namespace, names.ScanLease})
			for _, name := range serverNames() {
				doomed = append(doomed,
					reference{schema.FromAPIVersionAndKind("coordination.k8s.io/v1", "Lease"), target.namespace, name},
					reference{schema.FromAPIVersionAndKind("v1", "Secret"), target.namespace, name + names.SecretSuffix})
			}
		}
		doomed = append(doomed, target)
	}
	return s.deleteAll(ctx, doomed)
}
