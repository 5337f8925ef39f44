package kyvernoconfig_test

import (
	"context"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/policy"
)

type denyAll struct{}

func (denyAll) Evaluate(context.Context, *policy.Request) policy.Outcome {
	return policy.Outcome{Decision: policy.Violation}
}

func configMap(t *testing.T, data string) *policy.Source {
	t.Helper()
	return corpustest.Parse(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kyverno}\ndata:\n  "+data)[0]
}

func TestExemptions(t *testing.T) {
	const (
		pod       = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {tier: front}}}`
		namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`
		notShop   = `{"namespaceSelector": {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["shop"]}]}}`
	)
	world := inventory.New(corpustest.Object(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b},
  roleRef: {kind: ClusterRole, name: operator}, subjects: [{kind: User, name: ann}]}`)).World()
	for _, c := range []struct {
		data, object, subresource, user string
		exempt                          bool
	}{
		{data: `resourceFilters: "[Event,*,*] [Pod,sh*,*]"`, object: pod, exempt: true},
		{data: `resourceFilters: "[Pod,shop,db-*]"`, object: pod},
		{data: `resourceFilters: "[Pod,shop]"`, object: pod},
		{data: `resourceFilters: "[Pod,*,*]"`, object: pod, subresource: "status"},
		{data: `resourceFilters: "[*/*,shop,*]"`, object: pod, subresource: "status", exempt: true},
		{data: `resourceFilters: "[*/*,shop,other]"`, object: namespace, exempt: true},
		{data: `excludeGroups: "a, system:*"`, object: pod, user: "ann", exempt: true},
		{data: `excludeUsernames: "*, !ann"`, object: pod, user: "ann"},
		{data: `excludeUsernames: "*, !ann"`, object: pod, user: "bob", exempt: true},
		{data: `excludeUsernames: "*, !ann"`, object: pod},
		{data: `excludeClusterRoles: "oper*"`, object: pod, user: "ann", exempt: true},
		{data: `excludeClusterRoles: "oper*"`, object: pod, user: "bob"},
		{data: `webhooks: '` + notShop + `'`, object: pod, exempt: true},
		{data: `webhooks: '[` + notShop + `]'`, object: pod, exempt: true},
		{data: `webhooks: '{"objectSelector": {"matchLabels": {"tier": "front"}}}'`, object: pod},
		{data: `webhooks: '{"objectSelector": {"matchLabels": {"tier": "back"}}}'`, object: pod, exempt: true},
	} {
		source, build := configMap(t, c.data), &policy.Build{}
		config := kyvernoconfig.Compile(build, source)
		if !kyvernoconfig.Is(source.Object) || len(build.Diagnostics) > 0 {
			t.Fatalf("%s: not taken for a sound configuration: %v", c.data, build.Diagnostics)
		}
		request := policy.NewRequest(world, policy.Create, corpustest.Object(t, c.object))
		request.SubResource = c.subresource
		if c.user != "" {
			request.User.Username, request.User.Groups = c.user, []string{"system:authenticated"}
		}
		for _, executor := range []policy.Executor{policy.Kyverno, policy.KyvernoCEL, policy.VAP} {
			rule := config.Restrict([]*policy.Rule{{Executor: executor, Evaluator: denyAll{}}})[0]
			if got := rule.Evaluator.Evaluate(t.Context(), request).Decision; (got == policy.NoMatch) != (c.exempt && executor != policy.VAP) {
				t.Errorf("%+v: a rule of %s gives %s", c, executor, got)
			}
		}
	}
}

func TestWhatIsNotAppliedIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		`defaultRegistry: mirror.example`:        "only docker.io is supported",
		`enableDefaultRegistryMutation: "false"`: "only true is supported",
		`matchConditions: '[{"name": "a"}]'`:     "data.matchConditions: is not supported",
		`resourceFilters: "[Pod,a,b,c]"`:         "exempts nothing",
		`webhooks: "{"`:                          "data.webhooks",
	} {
		var build policy.Build
		if kyvernoconfig.Compile(&build, configMap(t, data)); len(build.Diagnostics) != 1 || !strings.Contains(build.Diagnostics[0].Message, want) {
			t.Errorf("%s: got %v, want %q", data, build.Diagnostics, want)
		}
	}
}
