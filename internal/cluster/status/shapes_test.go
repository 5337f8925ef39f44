package status

import (
	"encoding/json"
	"fmt"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/handover"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// withStatus returns object with its status written, as a server would that generates nothing. A second pass must write nothing.
func withStatus(t *testing.T, object doc.Object) doc.Object {
	var off *handover.Controller
	p := &pass{Writer: &Writer{}, Facts: Facts{Stored: &feed.Snapshot{Types: kube.NewTypes()}, Compiled: &catalog.Catalog{}, Generation: off.Outcome}}
	patchFor := func(object doc.Object) doc.Object {
		stored := feed.NewObject(schema.GroupVersionResource{}, object)
		return shapeOf(stored)(t.Context(), p, stored, "")
	}
	before, _ := json.Marshal(object)
	patch, _ := json.Marshal(doc.Object{"status": patchFor(object)})
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		t.Fatal(err)
	}
	if object = corpustest.Object(t, string(after)); !holds(object["status"], patchFor(object)) {
		t.Errorf("%s would be written again", after)
	}
	return object
}

func expect(t *testing.T, object doc.Object, path doc.Path, want string) {
	t.Helper()
	wanted := corpustest.Object(t, "{apiVersion: v1, kind: A, want: "+want+"}")["want"]
	if diff := cmp.Diff(wanted, doc.Get[any](object["status"], path...)); diff != "" {
		t.Errorf("status.%s: %s", path, diff)
	}
}

func TestAClassicPolicyShowsItsDerivedRules(t *testing.T) {
	object := withStatus(t, corpustest.Object(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy,
  metadata: {name: a, annotations: {pod-policies.kyverno.io/autogen-controllers: Job}},
  spec: {rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {}, validate: {pattern: {spec: {a: "", b: null}}}}]}}`))
	expect(t, object, doc.Path{"autogen"}, `{rules: [{name: autogen-r, match: {any: [{resources: {kinds: [batch/v1/Job]}}], resources: {}},
  validate: {pattern: {spec: {template: {spec: {a: ""}}}}}}]}`)
	expect(t, object, doc.Path{"rulecount"}, "{validate: 1, mutate: 0, generate: 0, verifyimages: 0}")
	expect(t, object, doc.Path{"validatingadmissionpolicy"}, `{generated: false, message: ""}`)

	object = withStatus(t, doc.Set(object, doc.Path{"metadata", "annotations", "pod-policies.kyverno.io/autogen-controllers"}, "none"))
	expect(t, object, doc.Path{"autogen"}, "{}")
}

func TestACELPolicyShowsItsDerivedSpecs(t *testing.T) {
	object := withStatus(t, corpustest.Object(t, `{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: a}, spec: {
  autogen: {mutatingAdmissionPolicy: {enabled: true}}, matchConditions: [{name: a, expression: has(object.spec.a)}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}`))
	expect(t, object, doc.Path{"autogen", "configs", "cronjobs", "targets"}, "[{group: batch, version: v1, resource: cronjobs, kind: CronJob}]")
	expect(t, object, doc.Path{"autogen", "configs", "defaults", "spec", "matchConditions"}, "[{name: a, expression: has(object.spec.template.spec.a)}]")
	expect(t, object, doc.Path{"generated"}, "false")
	expect(t, object, doc.Path{"conditionStatus", "message"}, `"skip generating MutatingAdmissionPolicy: the controller vap is not among --controller."`)

	object = doc.Set(doc.Delete(object, doc.Path{"spec", "matchConditions"}), doc.Path{"spec", "autogen"}, doc.Object{"podControllers": doc.Object{"controllers": []any{"jobs"}}})
	object = withStatus(t, object)
	for _, gone := range []doc.Path{{"autogen", "configs", "cronjobs"}, {"autogen", "configs", "defaults", "spec", "matchConditions"}, {"conditionStatus", "message"}} {
		expect(t, object, gone, "null")
	}
}

func TestAConstraintThatOnlyABindingCouldEnforceIsNotEnforcedWithoutOne(t *testing.T) {
	const constraint = `{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: a, generation: 1},
  spec: {enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: vap.k8s.io}, {name: %s}]}]}}`
	for point, enforced := range map[string]string{"audit.gatekeeper.sh": "false", "validation.gatekeeper.sh": "true"} {
		object := withStatus(t, corpustest.Object(t, fmt.Sprintf(constraint, point)))
		expect(t, object, doc.Path{"byPod", "0", "enforced"}, enforced)
		expect(t, object, doc.Path{"byPod", "0", "enforcementPointsStatus"},
			"[{enforcementPoint: vap.k8s.io, state: error, observedGeneration: 1, message: the controller vap is not among --controller}]")
	}
}
