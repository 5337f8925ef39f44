// Package names holds the names that the server, the installer and their users share.
package names

const (
	// Namespace is where Sanmon is installed unless told otherwise.
	Namespace = "sanmon"
	// Enforcing names the Lease, the Service and both webhook configurations.
	Enforcing = "sanmon"
	// Shadow takes the place of [Enforcing] under --shadow.
	Shadow = "sanmon-shadow"
	// SecretSuffix follows either name in the Secret that holds the certificates.
	SecretSuffix = "-tls"
	// Group is the API group of Bypass and Probe, and the domain of webhooks and annotations.
	Group = "sanmon.dev"
	// Version is that of the kinds in [Group].
	Version = "v1alpha1"
	// ManagedByLabel has the value [Enforcing] on what the server creates.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// GeneratedAnnotation marks a native policy or a binding that the server generated, and names its source.
	GeneratedAnnotation = Group + "/generated-v1"
)

// Account is the service account of either mode.
const Account = "sanmon"

// User returns the name by which kube-apiserver knows a service account.
func User(namespace, account string) string {
	return "system:serviceaccount:" + namespace + ":" + account
}

// ScanLease tells of the last scan, and where the leader takes results.
const ScanLease = "sanmon-scan"

// HoldsResults reports whether an API group is one in which the server writes reports or Events.
func HoldsResults(group string) bool {
	return group == "wgpolicyk8s.io" || group == "openreports.io" || group == "events.k8s.io"
}
