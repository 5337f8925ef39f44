package e2e_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// languages are the words that the policies in validating.yaml refuse.
func languages() []string { return []string{"classic", "cel", "rego", "template"} }

// celPolicy returns a policy about the creation of one resource. more are further fields of its spec.
func (b *testbed) celPolicy(name, group, resource, expression, more string) doc.Object {
	return b.object(`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: %s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: ["*"], operations: [CREATE], resources: [%q]}]},
  validations: [{expression: %q, message: %[1]s says no}], %[5]s}}`, name, group, resource, expression, more)
}

func (b *testbed) refusing(word string) doc.Object {
	return b.celPolicy(word, "", "configmaps", fmt.Sprintf("object.metadata.?labels.?breaks.orValue('') != '%s'", word), "")
}

func storedBefore(b *testbed) {
	b.denied(configMap("shop", "sound"), "sound says no")
	b.denied(configMap("shop", "unsound"), "the policy is broken: spec.validations[0].expression")
	b.admitted(configMap("shop", "nothing"))
	stored := b.read("stored-before.yaml")
	b.eventually(func() error { return contains(b.get(stored[1])["status"], "ready:false") })
	b.ok(contains(b.get(stored[1])["status"], "spec.validations[0].expression"))
	for _, object := range stored {
		b.remove(object)
	}
}

// eachLanguage never waits for a verdict: a policy that says it is enforced must be.
func eachLanguage(b *testbed) {
	for _, object := range b.read("validating.yaml") {
		if b.enforce(object); object["kind"] != "ConstraintTemplate" {
			b.denied(configMap("shop", kube.Name(object)), kube.Name(object)+" says no")
		}
	}
	b.ok(contains(b.get(b.refusing("cel"))["status"], "Policy is ready for reporting."))
	b.enforce(b.read("mutating.yaml")...)
	want := kube.StringMap{"breaks": "nothing", "classic": "was-here", "cel": "was-here", "gatekeeper": "was-here"}
	if diff := cmp.Diff(want, kube.Labels(b.admitted(configMap("shop", "nothing")))); diff != "" {
		b.Error(diff)
	}

	// The classic policy brings deletions to the webhook, which Gatekeeper's would not see.
	stored := configMap("shop", "late")
	b.apply(stored)
	b.enforce(b.object(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: RegoLabel, metadata: {name: late}, spec: {parameters: {word: late}}}`))
	b.ok(contains(b.tryApply(doc.Set(stored, doc.Path{"data", "a"}, "b")), "late says no"))
	b.remove(stored)
}

func registration(b *testbed) {
	b.enforce(b.refusing("strict"), b.celPolicy("lenient", "apps", "deployments", "true", "failurePolicy: Ignore"))
	registered := func() error {
		got := map[string]string{}
		for name, webhook := range b.webhooks("sanmon") {
			if got[name] = string(*webhook.FailurePolicy); strings.HasPrefix(name, "validate-") {
				for _, rule := range webhook.Rules {
					got[name] += fmt.Sprint(" ", rule.Operations, rule.Resources)
				}
			}
		}
		if diff := cmp.Diff(map[string]string{
			"validate-fail": "Fail [CREATE] [configmaps]", "validate-ignore": "Ignore [CREATE] [deployments]",
			"policies": "Fail", "ignore-label": "Fail", "bypass": "Fail", "probe": "Fail",
		}, got); diff != "" {
			return fmt.Errorf("the webhooks differ:\n%s", diff)
		}
		return nil
	}
	b.eventually(registered)

	b.remove(configuration("Mutating", "sanmon"))
	b.remove(configuration("Validating", "sanmon"))
	b.eventually(registered)
	b.eventually(func() error {
		stored := b.get(configuration("Validating", "sanmon"))
		loosened := doc.Set(stored, doc.Path{"webhooks", "0", "failurePolicy"}, "Ignore")
		_, err := b.client(stored).Update(b.Context(), &unstructured.Unstructured{Object: loosened}, metav1.UpdateOptions{})
		return err
	})
	b.eventually(registered)

	b.enforce(b.celPolicy("everything", "*", "*", "request.name != 'sample'", ""))
	b.denied(configMap("shop", "nothing"), "everything says no")
	b.admitted(configMap("kube-system", "nothing"))
	b.admitted(configMap("sanmon", "nothing"))
	b.admitted(b.object(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: sample, namespace: shop}}`))
	b.admitted(b.object(`{apiVersion: v1, kind: Node, metadata: {name: sample}}`))
	nodes := b.celPolicy("nodes", "", "nodes", "false", "")
	b.apply(nodes)
	b.ok(contains(*b.warning.Load(), "no policy is enforced on nodes"))
	b.eventually(func() error { return contains(b.get(nodes)["status"], "see --exclude-resource ready:false") })
	b.remove(nodes)
}

// ownWrites shows that a policy about every kind cannot keep the others from becoming ready.
func ownWrites(b *testbed) {
	strict := b.celPolicy("people-only", "*", "*/*", "!request.userInfo.username.startsWith('system:serviceaccount:')", "")
	strict = doc.Set(strict, doc.Path{"spec", "matchConstraints", "resourceRules", "0", "operations"}, []any{"CREATE", "UPDATE"})
	b.enforce(strict, b.object(`{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: newcomer},
  spec: {crd: {spec: {names: {kind: Newcomer}}}, targets: [{target: admission.k8s.gatekeeper.sh, rego: 'package a violation[{"msg": "no"}] { true }'}]}}`))
}

func brokenPolicies(b *testbed) {
	valid := b.read("validating.yaml")
	for cause, object := range map[string]doc.Object{
		`did you mean "pattern"`:              doc.Set(valid[0], doc.Path{"spec", "rules", "0", "validate", "patern"}, doc.Object{}),
		"spec.validations[0].expression":      doc.Set(valid[1], doc.Path{"spec", "validations", "0", "expression"}, "1 +"),
		"spec.targets[0].rego":                doc.Set(valid[2], doc.Path{"spec", "targets", "0", "rego"}, "package a\nviolation[x] {"),
		"spec.parameters.word":                doc.Set(valid[3], doc.Path{"spec", "parameters", "word"}, int64(1)),
		"exactly one of kubernetesResource a": b.object(`{apiVersion: kyverno.io/v2, kind: GlobalContextEntry, metadata: {name: empty}, spec: {}}`),
	} {
		b.ok(contains(b.tryApply(object), cause))
	}

	// A template's edit can break a constraint, whose last good version then stays in force.
	b.enforce(valid[3])
	b.apply(doc.Set(valid[2], doc.Path{"spec", "crd", "spec", "validation", "openAPIV3Schema", "properties", "word", "type"}, "integer"))
	b.eventually(func() error { return contains(b.get(valid[3])["status"], "enforced:false") })
	b.denied(configMap("shop", "rego"), "rego says no")
	b.admitted(configMap("shop", "nothing"))
	b.enforce(valid[2], valid[3])
}

func nativePolicies(b *testbed) {
	b.enforce(
		b.object(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: native}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: [configmaps, probes]}]},
  validations: [{expression: "object.metadata.?labels.?breaks.orValue('native') != 'native'"}]}}`),
		b.object(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: native},
  spec: {policyName: native, validationActions: [Deny]}}`))
	b.eventually(func() error {
		_, err := b.try(configMap("shop", "native"))
		return contains(err, "ValidatingAdmissionPolicy 'native'")
	})
	// The native policy stops the probes too, which must not keep others from becoming ready.
	b.enforce(b.refusing("strict"))
	b.denied(configMap("shop", "strict"), "strict says no")
	b.ok(contains(b.replica.review("/validate", configMap("shop", "native")), `"allowed":true`))
}

func expansion(b *testbed) {
	b.enforce(
		b.object(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: RegoLabel, metadata: {name: pods},
  spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}, parameters: {word: pods}}}`),
		b.object(`{apiVersion: expansion.gatekeeper.sh/v1beta1, kind: ExpansionTemplate, metadata: {name: jobs},
  spec: {applyTo: [{groups: [batch], versions: [v1], kinds: [Job]}], templateSource: spec.template, generatedGVK: {version: v1, kind: Pod}}}`))
	b.denied(b.object(`{apiVersion: batch/v1, kind: Job, metadata: {name: a, namespace: shop, labels: {breaks: nothing}},
  spec: {template: {metadata: {labels: {breaks: pods}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`), "[Implied by jobs] pods says no")
}

func kindDefinedLater(b *testbed) {
	b.enforce(b.object(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: RegoLabel, metadata: {name: mice},
  spec: {match: {kinds: [{apiGroups: [example.com], kinds: [Mouse]}]}, parameters: {word: mice}}}`))
	b.apply(b.object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: mice.example.com}, spec: {
  group: example.com, scope: Namespaced, names: {kind: Mouse, plural: mice},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`))
	b.eventually(func() error {
		_, err := b.try(b.object(`{apiVersion: example.com/v1, kind: Mouse, metadata: {name: a, namespace: shop, labels: {breaks: mice}}}`))
		if err == nil {
			b.Fatal("the first object of a new kind was admitted unchecked")
		}
		return contains(err, "mice says no")
	})
	b.eventually(func() error { return contains(b.webhooks("sanmon")["validate-fail"].Rules, "[mice]") })
}

func exclusions(b *testbed) {
	b.enforce(b.read("validating.yaml")...)
	for _, namespace := range []string{"kyverno", "gatekeeper-system"} {
		b.ok(b.plane.CreateNamespace(b.Context(), namespace, nil))
	}
	admits := func(namespace string, want ...string) {
		b.Helper()
		b.eventually(func() error {
			got := slices.DeleteFunc(languages(), func(word string) bool { return b.denies(configMap(namespace, word), word+" says no") == nil })
			if !slices.Equal(got, want) {
				return fmt.Errorf("%s is excluded from %v, want %v", namespace, got, want)
			}
			return nil
		})
	}
	admits("kube-public", "classic", "cel")

	config := `{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config, namespace: %s},
  spec: {match: [{processes: [webhook], excludedNamespaces: [%s]}]}}`
	exception := `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: mine, namespace: %s},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: %s}], matchConditions: [{name: here, expression: "request.namespace == '%[1]s'"}]}}`
	b.enforce(b.object(config, "default", "default"), b.object(exception, "default", "cel"),
		b.object(config, "gatekeeper-system", "other"), b.object(exception, "shop", "cel"),
		b.object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: kyverno}, data: {resourceFilters: "[ConfigMap,kube-node-*,*]"}}`))
	admits("other", "rego", "template")
	admits("shop", "cel")
	admits("kube-public")
	admits("kube-node-lease", "classic", "cel")
	admits("default")

	optingOut := `{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {admission.gatekeeper.sh/ignore: "yes"}}}`
	b.denied(b.object(optingOut, "tenant"), "only exempt namespaces")
	b.apply(b.object(optingOut, "vendor-a"))
	admits("vendor-a", "rego", "template")
}

func inventory(b *testbed) {
	objects := b.read("inventory.yaml")
	b.grant("serviceaccounts")
	b.enforce(objects...)
	b.denied(configMap("shop", "inventory"), "inventory says no")
	b.remove(objects[0])
	b.eventually(func() error {
		_, err := b.try(configMap("shop", "inventory"))
		return err
	})

	// The service account may not read Secrets, and a partial inventory must not pass for a whole one.
	b.apply(doc.Set(objects[1], doc.Path{"spec", "gvks", "0", "kind"}, "Secret"))
	b.eventually(func() error { return contains(b.get(objects[3])["status"], "enforced:false") })
	b.denied(configMap("shop", "nothing"), "the cache of secrets is not loaded")
}

// grant lets the server read a core resource until the step ends. Without a controller manager the role "view" is empty.
func (b *testbed) grant(resource string) {
	b.enforce(
		b.object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s},
  rules: [{apiGroups: [""], resources: [%[1]s], verbs: [get, list, watch]}]}`, resource),
		b.object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, name: sanmon, namespace: sanmon}]}`, resource))
	account := must(connect.Options{Kubeconfig: b.kubeconfig}.Open())
	b.eventually(func() error {
		_, err := account.List(b.Context(), schema.GroupVersionResource{Version: "v1", Resource: resource}, "other")
		return err
	})
}

func metrics(b *testbed) {
	exposed := b.replica.get("/metrics")
	for _, series := range []string{
		`sanmon_admission_requests_total{phase="validate",result="denied"}`, `sanmon_admission_latency_seconds_count{phase="mutate"}`,
		`sanmon_policy_execution_duration_seconds_count{executor="gatekeeper-rego"}`, `sanmon_cache_hit_ratio{cache="namespace"}`,
		`sanmon_informer_sync_failures_total{cache="object"}`, "sanmon_certificate_expiry_timestamp_seconds", "sanmon_bypassed_requests_total",
	} {
		b.ok(contains(exposed, "\n"+series+" "))
		if strings.Contains(exposed, "\n"+series+" 0\n") {
			b.Errorf("%s is 0", series)
		}
	}
	if strings.Contains(exposed, "shop") {
		b.Error("a label has its value from a request")
	}
}
