package inventory_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

const roles = `
Role, metadata: {name: cook, namespace: shop}, rules: [{verbs: [get], apiGroups: [""], resources: [pods, "*/status"]}]
Role, metadata: {name: cook, namespace: lab}, rules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"]}]
ClusterRole, metadata: {name: keys, labels: {into: all}}, rules: [{verbs: ["*"], apiGroups: [""], resources: [secrets], resourceNames: [tls]}, {verbs: [get], nonResourceURLs: ["/logs/*"]}]
ClusterRole, metadata: {name: all, labels: {into: all}}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {into: all}}]}
RoleBinding, metadata: {name: a, namespace: shop}, roleRef: {kind: Role, name: cook}, subjects: [{kind: User, name: ann}, {kind: ServiceAccount, name: bot}]
RoleBinding, metadata: {name: b, namespace: lab}, roleRef: {kind: ClusterRole, name: keys}, subjects: [{kind: User, name: ann}]
ClusterRoleBinding, metadata: {name: c}, roleRef: {kind: ClusterRole, name: all}, subjects: [{kind: Group, name: ops}]
ClusterRoleBinding, metadata: {name: d}, roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: bob}]`

func TestAuthorizeFollowsRBAC(t *testing.T) {
	text := strings.ReplaceAll(roles, "\n", "}\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ")[1:] + "}"
	s := inventory.New(manifest.Batch{Sources: corpustest.Parse(t, text)}.Objects()...)
	type ask = authorizer.AttributesRecord
	for _, c := range []struct {
		who  string
		ask  ask
		want bool
	}{
		{"ann", ask{Verb: "get", Namespace: "shop", Resource: "pods"}, true},
		{"ann", ask{Verb: "delete", Namespace: "shop", Resource: "pods"}, false},
		{"ann", ask{Verb: "get", Namespace: "shop", Resource: "pods", APIGroup: "metrics.k8s.io"}, false},
		{"ann", ask{Verb: "get", Namespace: "shop", Resource: "pods", Subresource: "log"}, false},
		{"ann", ask{Verb: "get", Namespace: "shop", Resource: "services", Subresource: "status"}, true},
		{"ann", ask{Verb: "get", Resource: "pods"}, false},
		{"ann", ask{Verb: "get", Namespace: "lab", Resource: "pods"}, false},
		{"ann", ask{Verb: "get", Namespace: "lab", Resource: "secrets", Name: "tls"}, true},
		{"ann", ask{Verb: "list", Namespace: "lab", Resource: "secrets"}, false},
		{"ann", ask{Verb: "get", Path: "/logs/a"}, false},
		{"system:serviceaccount:shop:bot", ask{Verb: "get", Namespace: "shop", Resource: "pods"}, true},
		{"system:serviceaccount:lab:bot", ask{Verb: "get", Namespace: "shop", Resource: "pods"}, false},
		{"cy ops", ask{Verb: "get", Namespace: "any", Resource: "secrets", Name: "tls"}, true},
		{"cy ops", ask{Verb: "get", Path: "/logs/a"}, true},
		{"cy ops", ask{Verb: "get", Path: "/metrics"}, false},
		{"cy system:masters", ask{Verb: "delete", Resource: "nodes"}, true},
		{"bob", ask{Verb: "get", Namespace: "shop", Resource: "pods"}, false},
	} {
		names := strings.Fields(c.who)
		c.ask.User, c.ask.ResourceRequest = &user.DefaultInfo{Name: names[0], Groups: names[1:]}, c.ask.Path == ""
		if decision, _, err := s.World().Authorizer.Authorize(t.Context(), c.ask); err != nil || (decision == authorizer.DecisionAllow) != c.want {
			t.Errorf("%s, %+v: got %v, %v", c.who, c.ask, decision, err)
		}
	}
	if got := fmt.Sprint(s.MissingRoles()); got != `[ClusterRole "edit"]` {
		t.Errorf("missing roles: %s", got)
	}
}

func TestAuthorizeWithoutBindingsSaysSo(t *testing.T) {
	s := inventory.New()
	decision, _, err := s.Authorize(t.Context(), authorizer.AttributesRecord{User: &user.DefaultInfo{Name: "ann"}})
	if decision == authorizer.DecisionAllow || !errors.Is(err, policy.ErrUnavailable) || len(s.Unsupplied()) != 1 {
		t.Errorf("got %v, %v, and %v as unsupplied", decision, err, s.Unsupplied())
	}
}
