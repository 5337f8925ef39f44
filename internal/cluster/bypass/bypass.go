// Package bypass is the emergency exit: for a limited time and scope, policies
// warn where they would deny. What came in meanwhile is scanned afterwards.
package bypass

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

const (
	maxDuration = 24 * time.Hour
	// finalizer keeps a Bypass until it has been scanned, so that deleting one hides nothing.
	finalizer = names.Group + "/scan"
)

// Bypass is one stored object of that kind.
type Bypass struct {
	Name string `json:"-"`
	// Namespaces and Policies are exact names. An empty list means all.
	Namespaces []string `json:"namespaces"`
	Policies   []string `json:"policies"`
	Reason     string   `json:"reason"`
	Duration   string   `json:"duration"`
	OpenedBy   string   `json:"openedBy"`

	// Closes is when it expires, or when it was deleted if that is sooner.
	Opened, Closes time.Time `json:"-"`
}

// Parse reads a Bypass, and refuses one without limits or without a name behind it.
func Parse(object doc.Object) (*Bypass, error) {
	b := &Bypass{Name: kube.Name(object)}
	if err := doc.Into(object["spec"], b); err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	switch duration, err := time.ParseDuration(b.Duration); {
	case err != nil || duration <= 0 || duration > maxDuration:
		return nil, fmt.Errorf("spec.duration: %q is not a duration of at most 24h, such as 30m", b.Duration)
	case len(b.Namespaces)+len(b.Policies) == 0:
		return nil, errors.New("spec: name the namespaces, the policies or both")
	case b.Reason == "":
		return nil, errors.New("spec.reason is required")
	case b.OpenedBy == "":
		return nil, errors.New("spec.openedBy is missing, because the Bypass did not pass the webhook")
	default:
		b.Opened = kube.Created(object)
		b.Closes = b.Opened.Add(duration)
	}
	if deleted := kube.TimeAt(object, "metadata", "deletionTimestamp"); !deleted.IsZero() && deleted.Before(b.Closes) {
		b.Closes = deleted
	}
	return b, nil
}

// Stamp admits a new Bypass with the name of the user who sent it, whatever it said there before.
func Stamp(request *policy.Request) webhook.Answer {
	object := doc.Set(request.Object, doc.Path{"spec", "openedBy"}, request.User.Username)
	if _, err := Parse(object); err != nil {
		return webhook.Answer{Denial: err}
	}
	if finalizers := doc.Get[[]any](object, "metadata", "finalizers"); !slices.Contains(finalizers, finalizer) {
		object = doc.Set(object, doc.Path{"metadata", "finalizers"}, append(slices.Clip(finalizers), finalizer))
	}
	return webhook.Answer{Patched: object}
}

// Covers reports whether rule is in scope for an object in namespace, which is "" for a cluster-scoped one.
func (b *Bypass) Covers(rule *policy.Rule, namespace string) bool {
	return (len(b.Namespaces) == 0 || slices.Contains(b.Namespaces, namespace)) && b.names(rule)
}

func (b *Bypass) names(rule *policy.Rule) bool {
	return len(b.Policies) == 0 || slices.Contains(b.Policies, rule.Policy.Name)
}

// List is bypasses. Each replica closes them by its own clock, with or without kube-apiserver.
type List []*Bypass

// OpenIn returns the valid bypasses in stored that are open at now.
func OpenIn(stored *feed.Snapshot, now time.Time) (open List) {
	for _, object := range stored.Of(names.Group, "Bypass") {
		if b, err := Parse(object.Stored); err == nil && now.Before(b.Closes) {
			open = append(open, b)
		}
	}
	return open
}

// Covering returns a bypass that is still open and covers rule for request, or nil.
func (l List) Covering(rule *policy.Rule, request *policy.Request) *Bypass {
	for _, b := range l {
		if b.Covers(rule, request.Namespace) && request.World.Now().Before(b.Closes) {
			return b
		}
	}
	return nil
}
