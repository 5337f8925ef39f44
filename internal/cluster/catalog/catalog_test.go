package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

// Each policy refuses the Secrets, and no other kind. FAULT marks where to break it.
const (
	classic = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: a, uid: "1"}, spec: {validationFailureAction: Enforce,
  rules: [{name: a, match: {any: [{resources: {kinds: [Secret]}}]}, validate: {FAULTdeny: {}}}]}}`
	cel = `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: a, uid: "1"}, spec: {validationActions: [Deny],
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}, validations: [{expression: FAULTfalse || false}]}}`
	gatekeeper = `{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: a, uid: "1"}, spec: {crd: {spec: {names: {kind: A}}},
  targets: [{target: admission.k8s.gatekeeper.sh, rego: 'FAULTpackage a violation[{"msg": "no"}] { true }'}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: a, uid: "2"}, spec: {enforcementAction: deny, match: {kinds: [{kinds: [Secret]}]}}}`
)

func newCompiler() *catalog.Compiler {
	return catalog.NewCompiler(catalog.Options{ExceptionNamespaces: glob.CompileSet([]string{"*"}), GatekeeperOperations: []policy.Operation{policy.Create}})
}

func stored(t *testing.T, text string) (objects []*feed.Object) {
	for _, source := range corpustest.Parse(t, text) {
		objects = append(objects, feed.NewObject(schema.GroupVersionResource{}, source.Object))
	}
	return objects
}

// decide says what becomes of a Secret and of a ConfigMap, and whether anything is broken.
func decide(t *testing.T, compiler *catalog.Compiler, text string) string {
	compiled, said := compiler.Compile(stored(t, text)), ""
	for _, kind := range []string{"Secret", "ConfigMap"} {
		object := corpustest.Object(t, "{apiVersion: v1, kind: "+kind+", metadata: {name: a, namespace: shop}}")
		for _, result := range engine.New(compiled.Rules).Run(t.Context(), policy.NewRequest(inventory.New().World(), policy.Create, object)).Results {
			said += fmt.Sprintf("%s %s blocks=%t ", kind, result.Decision, result.Blocks())
		}
	}
	return fmt.Sprintf("%sbroken=%t", said, len(compiled.Faults) > 0)
}

func TestABrokenPolicyLetsNothingThrough(t *testing.T) {
	auditing := strings.NewReplacer("Enforce", "Audit", "[Deny]", "[Audit]", "Action: deny", "Action: dryrun")
	for _, broken := range []string{classic, cel, gatekeeper} {
		compiler := newCompiler()
		for i, step := range [][2]string{
			{auditing.Replace(broken), "Secret error blocks=false broken=true"},
			{broken, "Secret error blocks=true broken=true"},
			{strings.ReplaceAll(broken, "FAULT", ""), "Secret violation blocks=true broken=false"},
			{broken, "Secret violation blocks=true broken=true"},
			{strings.ReplaceAll(broken, `uid: "`, `uid: "new`), "Secret error blocks=true broken=true"},
		} {
			if got := decide(t, compiler, step[0]); got != step[1] {
				t.Errorf("step %d of %.60s: got %q, want %q", i, broken, got, step[1])
			}
		}
	}
}

func TestABrokenMatchStillSelectsItsKinds(t *testing.T) {
	const selector = "{matchExpressions: [{key: a, operator: Sometimes}]}"
	for _, c := range []struct{ text, sound, broken, want string }{
		{classic, "kinds: [Secret]", "kinds: [Secret], selector: " + selector, "Secret error blocks=true "},
		{classic, "kinds: [Secret]", "kinds: [Secret], namespace: shop", "Secret error blocks=true "},
		{classic, "kinds: [Secret]", "kinds: [Secret], operations: [create], selector: " + selector, "Secret error blocks=true "},
		{classic, "kinds: [Secret]", "kinds: [Secret], namespaces: [other], selector: " + selector, ""},
		{classic, "validate:", "exclude: {resources: {kinds: [Secret], selector: " + selector + "}}, validate:", "Secret error blocks=true "},
		{classic, "kinds: [Secret]", "kind: Secret", ""},
		{cel, "resourceRules:", "objectSelector: " + selector + ", resourceRules:", "Secret error blocks=true "},
		{cel, "operations: [CREATE]", "operations: CREATE", "Secret error blocks=true "},
		{gatekeeper, "match: {", "match: {labelSelector: " + selector + ", ", "Secret error blocks=true "},
		{gatekeeper, "kinds: [{kinds: [Secret]}]", "kind: Secret", ""},
	} {
		if got := decide(t, newCompiler(), strings.NewReplacer("FAULT", "", c.sound, c.broken).Replace(c.text)); got != c.want+"broken=true" {
			t.Errorf("%s: got %q, want %q", c.broken, got, c.want)
		}
	}
}

const exception = `
---
{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: a, namespace: shop, uid: "2"},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: a}], matchConditions: [{name: a, expression: "FAULTtrue"}]}}`

func TestOnlyASoundExceptionThatStillExistsCounts(t *testing.T) {
	compiler, mended := newCompiler(), strings.NewReplacer("FAULT", "").Replace
	for i, step := range [][2]string{
		{mended(cel) + exception, "Secret violation blocks=true broken=true"},
		{mended(cel + exception), "Secret skip blocks=false broken=false"},
		{cel + mended(exception), "Secret skip blocks=false broken=true"},
		{cel, "Secret error blocks=true broken=true"},
	} {
		if got := decide(t, compiler, step[0]); got != step[1] {
			t.Errorf("step %d: got %q, want %q", i, got, step[1])
		}
	}
}

func TestABrokenMutationLetsNothingThrough(t *testing.T) {
	const (
		classic = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: a, uid: "1"}, spec: {failurePolicy: Fail,
  rules: [{name: a, match: {any: [{resources: {kinds: [Secret]}}]}, mutate: {typo: 1, %s}}]}}`
		cel = `{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: a, uid: "1"}, spec: {failurePolicy: Fail,
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [%s]}]},
  matchConditions: [{name: a, expression: %q}], mutations: [{patchType: JSONPatch, jsonPatch: {expression: "1 +"}}]}}`
		mutator = `{apiVersion: mutations.gatekeeper.sh/v1alpha1, kind: %s, metadata: {name: a, uid: "1"}, spec: {location: "a[", %s}}`
		applyTo = `applyTo: [{groups: [""], versions: [v1], kinds: [Secret]}]`
		refused = "Secret error blocks=true broken=true"
	)
	for broken, want := range map[string]string{
		fmt.Sprintf(classic, "patchStrategicMerge: {type: a}"):                        refused,
		fmt.Sprintf(classic, "patchesJson6902: '[]'"):                                 refused,
		fmt.Sprintf(classic, "targets: [{apiVersion: v1, kind: Pod}]"):                "broken=true",
		fmt.Sprintf(cel, "secrets", "1 +"):                                            refused,
		fmt.Sprintf(cel, "secrets, configmaps", "object.kind == 'Secret'"):            "Secret error blocks=true ConfigMap skip blocks=false broken=true",
		fmt.Sprintf(mutator, "AssignMetadata", "match: {kinds: [{kinds: [Secret]}]}"): refused,
		fmt.Sprintf(mutator, "Assign", applyTo):                                       refused,
		fmt.Sprintf(mutator, "ModifySet", applyTo):                                    refused,
		fmt.Sprintf(mutator, "AssignImage", applyTo):                                  refused,
	} {
		if got := decide(t, newCompiler(), broken); got != want {
			t.Errorf("%s: got %q, want %q", broken, got, want)
		}
		if lenient := strings.Replace(broken, "Policy: Fail", "Policy: Ignore", 1); lenient != broken {
			if got, want := decide(t, newCompiler(), lenient), strings.ReplaceAll(want, "blocks=true", "blocks=false"); got != want {
				t.Errorf("%s: got %q, want %q", lenient, got, want)
			}
		}
	}
}

func TestEachConstraintOfABrokenTemplateStandsAlone(t *testing.T) {
	got := decide(t, newCompiler(), gatekeeper+`
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: b, uid: "3"}, spec: {match: {kinds: [{kinds: [ConfigMap]}]}}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: A, metadata: {name: c, uid: "4"}, spec: {match: {kinds: 1}}}`)
	if want := "Secret error blocks=true ConfigMap error blocks=true broken=true"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestABrokenExceptionStopsADeletingPolicy(t *testing.T) {
	const text = `{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: a, uid: "1"}, spec: {schedule: "@daily",
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}}}
---
{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: a, namespace: shop, uid: "2"}, spec: {
  policyRefs: [{kind: DeletingPolicy, name: a}], matchConditions: [{name: a, expression: FAULTtrue || true}]}}`
	options := catalog.Options{ExceptionNamespaces: glob.CompileSet([]string{"*"}), Controllers: []names.Controller{names.Cleanup}}
	for text, stopped := range map[string]bool{text: true, strings.ReplaceAll(text, "FAULT", ""): false} {
		if faults := catalog.NewCompiler(options).Compile(stored(t, text)).Faults; (faults["DeletingPolicy.policies.kyverno.io/a"] != nil) != stopped {
			t.Errorf("stopped should be %t, and the faults are %v", stopped, faults)
		}
	}
}
