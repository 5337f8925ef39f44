package scan

import (
	"maps"

	rbacv1 "k8s.io/api/rbac/v1"

	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// inputs is what rules read beside an object, as far as it is cached: Namespaces, parameters and the inventory.
type inputs map[*watch.Mirror]*watch.Contents

func (p *policies) inputs() inputs {
	now := inputs{}
	if p.last == nil || len(p.last.rules) == 0 {
		return now
	}
	for _, mirror := range p.host.Cluster.Mirrors() {
		// Bindings are cached for the user's roles, which no scan asks about.
		if mirror.Source.Resource.Group != rbacv1.GroupName {
			now[mirror] = mirror.Contents()
		}
	}
	for _, mirror := range p.last.natives.mirrors {
		now[mirror] = mirror.Contents()
	}
	return now
}

func (now inputs) differFrom(earlier inputs) bool {
	for mirror, contents := range now {
		switch before, known := earlier[mirror]; {
		case !known || before == contents:
		case before == nil:
			return true
		case mirror.Source.Resource.Resource == "namespaces":
			if relabelled(before, contents) {
				return true
			}
		case !sameVersions(before, contents):
			return true
		}
	}
	return false
}

// relabelled ignores Namespaces that come and go, since their objects do so with them.
func relabelled(before, now *watch.Contents) bool {
	for name := range now.ByNamespace[""] {
		a, b := before.Get("", name), now.Get("", name)
		if a != nil && (!doc.Equal(doc.Object(kube.Labels(a)), doc.Object(kube.Labels(b))) || !doc.Equal(doc.Object(kube.Annotations(a)), doc.Object(kube.Annotations(b)))) {
			return true
		}
	}
	return false
}

// sameVersions sees through a cache that was only listed anew.
func sameVersions(before, now *watch.Contents) bool {
	return maps.EqualFunc(before.ByNamespace, now.ByNamespace, func(a, b doc.Object) bool {
		return maps.EqualFunc(a, b, func(a, b any) bool {
			return doc.Get[string](a, "metadata", "resourceVersion") == doc.Get[string](b, "metadata", "resourceVersion")
		})
	})
}
