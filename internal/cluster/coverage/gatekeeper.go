package coverage

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/policy"
)

// subresource is one that Gatekeeper is sent, with the kind of the object in its requests.
type subresource struct {
	group, resource, name string
	kind                  schema.GroupKind
}

func gatekeeperSubresources() [15]subresource {
	core := func(kind string) schema.GroupKind { return schema.GroupKind{Kind: kind} }
	scale := schema.GroupKind{Group: "autoscaling", Kind: "Scale"}
	return [...]subresource{
		{"", "pods", "ephemeralcontainers", core("Pod")},
		{"", "pods", "resize", core("Pod")},
		{"", "pods", "binding", core("Binding")},
		{"", "pods", "eviction", schema.GroupKind{Group: "policy", Kind: "Eviction"}},
		{"", "pods", "exec", core("PodExecOptions")},
		{"", "pods", "attach", core("PodAttachOptions")},
		{"", "pods", "portforward", core("PodPortForwardOptions")},
		{"", "pods", "proxy", core("PodProxyOptions")},
		{"", "services", "status", core("Service")},
		{"", "services", "proxy", core("ServiceProxyOptions")},
		{"", "nodes", "proxy", core("NodeProxyOptions")},
		{"", "replicationcontrollers", "scale", scale},
		{"apps", "deployments", "scale", scale},
		{"apps", "replicasets", "scale", scale},
		{"apps", "statefulsets", "scale", scale},
	}
}

// ReachesGatekeeper reports whether Gatekeeper is sent requests for this subresource at all.
// Another product's policy may bring others, such as a Pod's status, to the same webhook.
func ReachesGatekeeper(request *policy.Request) bool {
	if request.SubResource == "" {
		return true
	}
	for _, s := range gatekeeperSubresources() {
		if s.name == request.SubResource && s.resource == request.Resource.Resource && s.group == request.Resource.Group {
			return true
		}
	}
	return false
}

func (c *collector) gatekeeper(rule *policy.Rule, written any) {
	entries, groupsKey := doc.Get[[]any](written, "applyTo"), "groups"
	if len(entries) == 0 {
		entries, groupsKey = or(doc.Get[[]any](written, "match", "kinds"), []any{nil}), "apiGroups"
	}
	for _, entry := range entries {
		for _, group := range or(doc.Get[[]any](entry, groupsKey), []any{All}) {
			for _, kind := range or(doc.Get[[]any](entry, "kinds"), []any{All}) {
				c.gatekeeperKind(doc.Get[string](group), doc.Get[string](kind), rule)
			}
		}
	}
}

func (c *collector) gatekeeperKind(group, kind string, rule *policy.Rule) {
	operations, onlySubresource := rule.Scope.Operations, false
	for _, s := range gatekeeperSubresources() {
		if !glob.Match(group, s.kind.Group) || !glob.Match(kind, s.kind.Kind) {
			continue
		}
		onlySubresource = kind != All && c.types.ForKind(s.kind).Versions == nil
		// A Pod cannot be changed at will through resize, so Gatekeeper's mutators are not sent it.
		if s.name != "resize" || rule.Stage != policy.Mutate {
			c.add(schema.GroupVersionResource{Group: s.group, Version: All, Resource: s.resource}, s.name, operations)
		}
	}
	if !onlySubresource {
		for _, resource := range c.resolve(group, kind) {
			c.add(resource.WithVersion(All), "", operations)
		}
	}
}
