package diff_test

import (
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
			options := diff.Options{Seed: 1, Budget: 150}
			if same := compare(t, side(text), side(text), options).Pairs[0]; len(same.Differences) > 0 || same.Inconclusive != "" {
				t.Errorf("against itself: %d differences; %s", len(same.Differences), same.Inconclusive)
			}
			if changed := compare(t, side(text), side(strings.Replace(text, "b: old", "b: new", 1)), options).Pairs[0]; len(changed.Differences) == 0 {
				t.Error("the change was not found")
			}
		})
	}
}
