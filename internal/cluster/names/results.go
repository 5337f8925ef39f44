package names

// ScanLease tells of the last scan, and where the leader takes results.
const ScanLease = "sanmon-scan"

// HoldsResults reports whether an API group is one in which the server writes reports or Events.
func HoldsResults(group string) bool {
	return group == "wgpolicyk8s.io" || group == "openreports.io" || group == "events.k8s.io"
}
