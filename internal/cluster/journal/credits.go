package journal

import (
	"slices"

	"k8s.io/utils/lru"
)

// credits remembers which rules the latest updates have set off. Only one update replaces a version,
// but kube-apiserver first tries a request on the version in its cache. If that is stale, the repetition
// of an update is admitted just as the original was, and the cluster shows it as stored.
type credits struct{ recent *lru.Cache }

func newCredits() credits { return credits{lru.New(4 * (sharedSlots + tenantSlots))} }

// take returns those of e's claims that no other request has had for replacing that version of the object.
func (c credits) take(e entry, uid string) []claim {
	if e.Update == nil || e.Update.Empty || e.Update.From == "" {
		return e.Rules
	}
	return slices.DeleteFunc(slices.Clone(e.Rules), func(each claim) bool {
		key := [3]string{uid, e.Update.From, each.ID}
		_, taken := c.recent.Get(key)
		c.recent.Add(key, nil)
		return taken
	})
}
