package diff_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/diff"
)

// Each rule writes the text "old", where a search must get to if it is to see that change.
func TestChangesBehindAnObstacleAreFound(t *testing.T) {
	const cluster = "kind: ClusterPolicy, metadata: {name: p}"
	for name, c := range map[string]struct{ header, kind, context, value string }{
		"random text":         {cluster, "Secret", "", "{{ random('[a-z]{12}') }}"},
		"a resource version":  {cluster, "Secret", "", "{{ request.object.metadata.resourceVersion }}"},
		"another's UID":       {cluster, "Secret", "{name: uid, apiCall: {urlPath: /api/v1/namespaces/a/pods/b, jmesPath: metadata.uid}}", "{{ uid }}"},
		"a namespaced policy": {"kind: Policy, metadata: {name: p, namespace: shop}", "Secret", "", "x"},
		"a status":            {cluster, "Pod/status", "", "{{ request.object.status.containerStatuses[0].containerID }}"},
	} {
		t.Run(name, func(t *testing.T) {
			text := `{apiVersion: kyverno.io/v1, ` + c.header + `, spec: {background: false, rules: [{name: r, match: {any: [{resources: {kinds: [` + c.kind + `]}}]},
				context: [` + c.context + `], mutate: {patchStrategicMerge: {metadata: {annotations: {a: "` + c.value + `", b: old}}}}}]}}`
			side := func(text string) diff.Side { return diff.Side{Sources: corpustest.Parse(t, text)} }
			options := diff.Options{Seed: 1, Budget: 150, Namespace: "default"}
			if same := compare(t, side(text), side(text), options).Pairs[0]; len(same.Differences) > 0 || same.Inconclusive != "" {
				t.Errorf("against itself: %d differences; %s", len(same.Differences), same.Inconclusive)
			}
			if changed := compare(t, side(text), side(strings.Replace(text, "b: old", "b: new", 1)), options).Pairs[0]; len(changed.Differences) == 0 {
				t.Error("the change was not found")
			}
		})
	}
}

// Each rule denies only a request that has several things at once.
func TestRulesThatWantManyThingsAtOnceAreReached(t *testing.T) {
	const lookUp = `{name: found, apiCall: {urlPath: "%s", jmesPath: "%s"}}`
	for name, c := range map[string]struct{ filter, context, key string }{
		"a name with colons":   {filter: `resources: {kinds: [ClusterRole], names: ["system:a:b"]}`},
		"a selected namespace": {filter: `resources: {kinds: [Secret], namespaceSelector: {matchLabels: {a: b, c: d}, matchExpressions: [{key: e, operator: In, values: [f]}]}}`},
		"a user with a role":   {filter: `resources: {kinds: [Secret], namespaces: [shop]}, clusterRoles: [boss], subjects: [{kind: User, name: ann}]`},
		"a dotted subresource": {filter: `resources: {kinds: [acme.io/v1/BuildRun.status]}`},
		"a service account":    {filter: `resources: {kinds: [Secret]}`, key: "{{ serviceAccountName && 'locked' }}"},
		"every kind":           {filter: `resources: {kinds: ["*"], namespaceSelector: {matchLabels: {rules: verbs}}}`},
		"two words in two lists": {
			filter: `resources: {kinds: [ClusterRole], names: ["a:b"]}`,
			key:    "{{ contains(request.object.rules[0].verbs, 'fly') && contains(request.object.rules[0].resources, 'kites') && 'locked' }}",
		},
		"a label of what the object names": {
			`resources: {kinds: [Pod]}`, fmt.Sprintf(lookUp, "/api/v1/namespaces/{{request.namespace}}/secrets/{{request.object.spec.volumes[0].secret.secretName}}", "metadata.labels.state"),
			"{{ found }}",
		},
		"what the object selects": {
			`resources: {kinds: [PodDisruptionBudget]}`,
			fmt.Sprintf(lookUp, "/apis/apps/v1/deployments", "items[?label_match(`{{request.object.spec.selector.matchLabels}}`, spec.template.metadata.labels)].spec.replicas"),
			"{{ found[0] > request.object.spec.minAvailable && 'locked' }}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			side := diff.Side{Sources: corpustest.Parse(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {background: false, rules: [{name: r,
				match: {any: [{`+c.filter+`}]}, context: [`+c.context+`],
				validate: {deny: {conditions: [{key: "`+cmp.Or(c.key, "locked")+`", operator: Equals, value: locked}]}}}]}}`)}
			if pair := compare(t, side, side, diff.Options{Seed: 1, Budget: 20}).Pairs[0]; pair.Inconclusive != "" {
				t.Error(pair.Inconclusive)
			}
		})
	}
}
