package trigger

import (
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/report"
)

// Describe names an object for a message.
func Describe(object doc.Object) string { return report.ResourceOf(object).String() }

// ResourceOf returns a kind's resource.
func (r *Rules) ResourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	return kind.GroupVersion().WithResource(r.State.Stored.Types.ForKind(kind.GroupKind()).Resource)
}

// IsStep reports whether text can go into an API path without leading elsewhere.
func IsStep(text string) bool { return len(rest.IsValidPathSegmentName(text)) == 0 }

// Reach is the last check before a write. The languages have their own; this one holds whatever a rule gave.
func (r *Rules) Reach(rule *Rule, kind schema.GroupVersionKind, namespace string) error {
	home, known := rule.Policy.Namespace, r.State.Stored.Types.ForKind(kind.GroupKind())
	switch {
	case !IsStep(kind.Group) || !IsStep(kind.Version) || !IsStep(kind.Kind):
		return Refusal(fmt.Errorf("%q of %q is not a kind", kind.Kind, kind.GroupVersion()))
	case namespace == r.host.Namespace:
		return Refusal(fmt.Errorf("no policy can write in Sanmon's namespace %s", namespace))
	case home == "":
		return nil
	case !slices.Contains(known.Versions, kind.Version):
		return Refusal(fmt.Errorf("a policy in the namespace %s cannot write %s of %s, which has no definition", home, kind.Kind, kind.GroupVersion()))
	case namespace != home || !known.Namespaced:
		return Refusal(fmt.Errorf("a policy in the namespace %s cannot write a %s outside it", home, kind.Kind))
	case kind.Kind == "PolicyException" && (kind.Group == feed.KyvernoGroup || kind.Group == feed.KyvernoCELGroup):
		return Refusal(fmt.Errorf("a policy in the namespace %s cannot write a PolicyException, which reaches outside it", home))
	default:
		return nil
	}
}

// The field managers of the controllers. Generation goes by Kyverno's, so that
// server-side apply takes over the fields that Kyverno has applied.
const (
	GenerateManager = "kyverno-generate"
	MutateManager   = "sanmon-mutate-existing"
)

// Managers returns those whose writes set off no rule by default, Kyverno's own controller among them.
func Managers() []string { return []string{GenerateManager, MutateManager, "background-controller"} }

// WriteError says what could not be written, and how much patience that deserves. It returns nil for nil.
func WriteError(doing string, object doc.Object, err error) error {
	if err == nil {
		return nil
	}
	described := fmt.Errorf("%s %s: %w", doing, Describe(object), err)
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return errors.Join(ErrOutdated, described)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
		return Refusal(described)
	default:
		return described
	}
}
