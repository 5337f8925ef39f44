package install

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func emptyCluster(_, _, _, _ string) (doc.Object, error) { return nil, nil }

func renderValues(t *testing.T, service, text string) ([]doc.Object, error) {
	t.Helper()
	values, err := ParseValues("values.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	return render(release{Name: "sanmon", Namespace: "guard", Service: service}, values, emptyCluster)
}

func byReference(objects []doc.Object) map[string]doc.Object {
	found := map[string]doc.Object{}
	for _, object := range objects {
		found[referenceTo(object).String()] = object
	}
	return found
}

const everyValue = `
image: images.example/sanmon@sha256:00
imagePullSecrets: [{name: pull}]
replicas: 3
resources: {limits: null, requests: {cpu: "1"}}
priorityClassName: high
nodeSelector: {pool: system}
tolerations: [{key: system, operator: Exists}]
affinity: {nodeAffinity: {}}
podLabels: {team: "1"}
podAnnotations: {note: 'a "b": <c>'}
excludeNamespaces: [kube-system, istio-system]
allowHosts: ["*.example:443"]
extraArgs: [--engine=rego]
extraVolumes: [{name: more, emptyDir: {}}]
extraVolumeMounts: [{name: more, mountPath: /more}]
tls: {secret: issued, clientCAConfigMap: clients, clientNames: [kube-apiserver]}
rbac:
  view: false
  aggregateLabels: []
  extraRules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
  parameterResources: [{apiGroups: [example.com], resources: [limits]}]
monitoring: {podMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}
`

func TestRendersWhatHelmRenders(t *testing.T) {
	helm := controlplane.Helm(t)
	for name, values := range map[string]string{
		"defaults": "{}", "external": "{external: true, crds: {install: false}}", "shadow": "{shadow: true, leaderOnly: true}", "every value": everyValue,
	} {
		t.Run(name, func(t *testing.T) {
			command := exec.CommandContext(t.Context(), helm, "template", "sanmon", filepath.Join(corpustest.Root(), "charts", "sanmon"), "-n", "guard", "-f", "-")
			var complaints strings.Builder
			command.Stdin, command.Stderr = strings.NewReader(values), &complaints
			text, err := command.Output()
			if err != nil {
				t.Fatal(err, complaints.String())
			}
			var want []doc.Object
			for _, source := range corpustest.Parse(t, string(text)) {
				want = append(want, source.Object)
			}
			got, err := renderValues(t, "Helm", values)
			if err != nil {
				t.Fatal(err)
			}
			if difference := cmp.Diff(byReference(want), byReference(got)); difference != "" || len(want) == 0 {
				t.Errorf("-helm +ours:\n%s", difference)
			}
		})
	}
}

// A kind that is not among chartKinds would be applied out of order, and never removed.
func TestKnowsEveryKindOfTheChart(t *testing.T) {
	objects, err := renderValues(t, product, everyValue)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		if rank(object) < 0 || kube.Labels(object).Get(names.ManagedByLabel) != product {
			t.Errorf("uninstall would not find %s", referenceTo(object))
		}
	}
}

func TestShadowMayWriteNoPolicyAndDefinesNone(t *testing.T) {
	objects, err := renderValues(t, product, "shadow: true")
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		if group := doc.Get[string](object, "spec", "group"); group != "" && group != "sanmon.dev" {
			t.Errorf("a shadow defines %s", kube.Name(object))
		}
	}
	rules := doc.Get[[]any](byReference(objects)["ClusterRole sanmon:core"], "rules")
	for _, rule := range rules {
		reads := doc.Equal(doc.Get[any](rule, "verbs"), []any{"get", "list", "watch"})
		if resource := doc.Get[string](rule, "resources", "0"); !reads && resource != "probes" && resource != "subjectaccessreviews" {
			t.Errorf("a shadow has the rule %v", rule)
		}
	}
	if len(rules) == 0 {
		t.Error("there is no rule")
	}
}

func TestRefusesBadValues(t *testing.T) {
	for values, want := range map[string]string{
		"replica: 2":                  "replica is not a value of the chart",
		"tls: {secrets: x}":           "tls.secrets is not a value of the chart",
		"replicas: 0":                 "replicas should be greater than or equal to 1",
		"webhookTimeout: 31s":         "webhookTimeout should match",
		"shadow: 'yes'":               "shadow must be of type boolean",
		"tls: {clientNames: [api]}":   "tls.clientNames needs tls.clientCAConfigMap",
		"- replicas":                  "values.yaml: values are one YAML object",
		"replicas: 2\nreplicas: 3":    "values.yaml:2",
		"excludeNamespaces: [[kube]]": "must be of type string",
		"image: null":                 "image is required",
	} {
		if _, err := renderValues(t, product, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", values, err, want)
		}
	}
}

func TestCleanupTakesTheRolesThatUsersGaveKyverno(t *testing.T) {
	objects, err := renderValues(t, "Helm", "{}")
	at := slices.IndexFunc(objects, func(object doc.Object) bool {
		return object["aggregationRule"] != nil && kube.Name(object) == "sanmon:cleanup:aggregated"
	})
	var rule rbacv1.AggregationRule
	if err != nil || at < 0 || doc.Into(objects[at]["aggregationRule"], &rule) != nil {
		t.Fatalf("found no rule: %v", err)
	}
	selects := func(set labels.Set) bool {
		return slices.ContainsFunc(rule.ClusterRoleSelectors, func(written metav1.LabelSelector) bool {
			selector, err := metav1.LabelSelectorAsSelector(&written)
			return err == nil && selector.Matches(set)
		})
	}
	users := labels.Set{"app.kubernetes.io/component": "cleanup-controller", "app.kubernetes.io/instance": "kyverno", "app.kubernetes.io/part-of": "kyverno"}
	if !selects(users) || selects(labels.Merge(users, labels.Set{"app.kubernetes.io/version": "v1"})) {
		t.Errorf("got %v", rule)
	}
}
