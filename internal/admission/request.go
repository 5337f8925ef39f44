package admission

import (
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Options returns the options of a request that sets none.
func Options(operation policy.Operation) doc.Object {
	var kind string
	switch operation {
	case policy.Create:
		kind = "CreateOptions"
	case policy.Update:
		kind = "UpdateOptions"
	case policy.Delete:
		kind = "DeleteOptions"
	default:
		return nil
	}
	return doc.Object{"apiVersion": "meta.k8s.io/v1", "kind": kind}
}

// Impersonate returns the user that kube-apiserver makes of --as and --as-group.
func Impersonate(name string, groups []string) authenticationv1.UserInfo {
	groups = slices.Clone(groups)
	if account, ok := strings.CutPrefix(name, "system:serviceaccount:"); ok && len(groups) == 0 {
		namespace, _, _ := strings.Cut(account, ":")
		groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace}
	}
	implied := "system:authenticated"
	if name == "system:anonymous" {
		implied = "system:unauthenticated"
	}
	if name != "" && !slices.Contains(groups, implied) && !slices.Contains(groups, "system:unauthenticated") {
		groups = append(groups, implied)
	}
	return authenticationv1.UserInfo{Username: name, Groups: groups}
}
