// Package api describes the documents of policies.kyverno.io, and the variants that
// autogen derives from them. All served versions have the same shape.
package api

import "strings"

// Group is the API group of every kind here.
const Group = "policies.kyverno.io"

// The kinds. Each policy kind also has a twin whose name starts with "Namespaced".
const (
	ValidatingKind      = "ValidatingPolicy"
	MutatingKind        = "MutatingPolicy"
	GeneratingKind      = "GeneratingPolicy"
	DeletingKind        = "DeletingPolicy"
	ImageValidatingKind = "ImageValidatingPolicy"
	ExceptionKind       = "PolicyException"
)

// The values of evaluation.mode.
const (
	KubernetesMode = "Kubernetes"
	JSONMode       = "JSON"
	EnvoyMode      = "Envoy"
	HTTPMode       = "HTTP"
)

// Versions lists the served versions.
func Versions() []string { return []string{"v1", "v1beta1", "v1alpha1"} }

// Family returns the cluster-wide kind of which kind is, or is not, the namespaced twin.
func Family(kind string) (family string, namespaced bool) {
	return strings.CutPrefix(kind, "Namespaced")
}
