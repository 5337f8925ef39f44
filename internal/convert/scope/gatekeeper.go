package scope

import (
	"slices"
	"strings"
)

// Subresource is a subresource, with the kind of its requests.
type Subresource struct{ KindGroup, Kind, Group, Name string }

// GatekeeperSubresources are those for which Gatekeeper's chart registers the webhook.
func GatekeeperSubresources() []Subresource {
	return []Subresource{
		{"", "Pod", "", "pods/ephemeralcontainers"}, {"", "Pod", "", "pods/resize"}, {"", "Service", "", "services/status"},
		{"policy", "Eviction", "", "pods/eviction"}, {"", "Binding", "", "pods/binding"}, {"autoscaling", "Scale", "*", "*/scale"},
		{"", "PodExecOptions", "", "pods/exec"}, {"", "PodAttachOptions", "", "pods/attach"},
		{"", "PodPortForwardOptions", "", "pods/portforward"}, {"", "PodProxyOptions", "", "pods/proxy"},
	}
}

// GatekeeperSees reports whether "resource/subresource" is among [GatekeeperSubresources].
func GatekeeperSees(name string) bool {
	_, own, _ := strings.Cut(name, "/")
	return slices.ContainsFunc(GatekeeperSubresources(), func(s Subresource) bool { return s.Name == name || s.Name == "*/"+own })
}
