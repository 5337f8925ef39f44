package names

import "strings"

// Controller is a job that the leader does in the background.
type Controller string

// The controllers, as --controller and the chart name them.
const (
	Scan           Controller = "scan"
	Generate       Controller = "generate"
	MutateExisting Controller = "mutate-existing"
	Cleanup        Controller = "cleanup"
	VAP            Controller = "vap"
)

// Controllers returns them all.
func Controllers() []Controller { return []Controller{Scan, Generate, MutateExisting, Cleanup, VAP} }

// Account returns the service account that c acts as. One that changes users' objects has
// its own, so that a right to generate is none to delete. Scans read what policies read.
func (c Controller) Account() string {
	if c == Scan {
		return Account
	}
	return Account + "-" + string(c)
}

// WritesInBackground reports whether user is one of the controllers that Kyverno's skipBackgroundRequests
// is about. server is the user name of the server's own account.
func WritesInBackground(server, user string) bool {
	suffix, own := strings.CutPrefix(user, server)
	return own && (Account+suffix == Generate.Account() || Account+suffix == MutateExisting.Account())
}
