package names

import "strings"

// WritesInBackground reports whether user is one of the controllers that Kyverno's skipBackgroundRequests
// is about. server is the user name of the server's own account.
func WritesInBackground(server, user string) bool {
	suffix, own := strings.CutPrefix(user, server)
	return own && (Account+suffix == Generate.Account() || Account+suffix == MutateExisting.Account())
}
