package kyvernoconfig_test

import (
	"context"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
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

func TestMatchConditionsExemptFromClassicPolicies(t *testing.T) {
	config := kyvernoconfig.Compile(&policy.Build{}, configMap(t, `matchConditions: '[{"name": "a", "expression": "object.data.checked == ''yes''"}]'`))
	const own = "{webhookConfiguration: {matchConditions: [{name: b, expression: 'true'}]}}"
	for _, c := range []struct {
		executor   policy.Executor
		spec, data string
		exempt     bool
	}{
		{policy.Kyverno, "{}", "{checked: 'no'}", true},
		{policy.Kyverno, "{}", "{checked: 'yes'}", false},
		{policy.Kyverno, "{}", "{}", false},
		{policy.Kyverno, own, "{checked: 'no'}", false},
		{policy.KyvernoCEL, "{}", "{checked: 'no'}", false},
	} {
		source := corpustest.Parse(t, "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, spec: "+c.spec+"}")[0]
		rule := config.Restrict([]*policy.Rule{{Policy: policy.NewPolicy(source), Executor: c.executor, Evaluator: denyAll{}, Reads: policy.Reads{Fields: doc.Select()}}})[0]
		object := corpustest.Object(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: "+c.data+"}")
		// The webhook decodes only what a rule says that it reads.
		object["data"] = doc.Get[any](rule.Reads.Fields.Apply(object), "data")
		if got := rule.Evaluator.Evaluate(t.Context(), policy.NewRequest(inventory.New().World(), policy.Create, object)).Decision; (got == policy.NoMatch) != c.exempt {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestWhatIsNotAppliedIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		`defaultRegistry: mirror.example`:        "only docker.io is supported",
		`enableDefaultRegistryMutation: "false"`: "only true is supported",
		`matchConditions: '[{"name": "a"}]'`:     "data.matchConditions[0].expression",
		`resourceFilters: "[Pod,a,b,c]"`:         "exempts nothing",
		`webhooks: "{"`:                          "data.webhooks",
	} {
		var build policy.Build
		if kyvernoconfig.Compile(&build, configMap(t, data)); len(build.Diagnostics) != 1 || !strings.Contains(build.Diagnostics[0].Message, want) {
			t.Errorf("%s: got %v, want %q", data, build.Diagnostics, want)
		}
	}
}
