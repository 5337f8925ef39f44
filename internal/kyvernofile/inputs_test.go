package kyvernofile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

func write(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "in.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestFilesShapeTheClusterAndTheRequest(t *testing.T) {
	inputs, err := Read(Files{
		Values: write(t, `
globalValues: {request.operation: UPDATE, big: 9007199254740993}
policies: [{name: p, resources: [{name: r, values: {request.operation: DELETE}}]}]
NamespaceSelector: [{name: a, labels: {tier: 1}}]
namespaces: [{kind: namespace, metadata: {name: b}}]
subresources:
- subresource: {name: deployments/scale, group: autoscaling, version: v1, kind: Scale}
  parentResource: {name: deployments, group: apps, version: v1, kind: Deployment}`),
		UserInfo: write(t, "userInfo: {username: kim}"),
		Context:  write(t, "spec: {resources: [{apiVersion: v1, kind: Namespace, metadata: {name: c}}]}"),
	})
	if err != nil {
		t.Fatal(err)
	}
	store := inventory.New(inputs.Objects()...)
	if doc.Get[string](store.Namespace("a"), "metadata", "labels", "tier") != "1" || store.Namespace("b") == nil || store.Namespace("c") == nil {
		t.Errorf("objects: %v", inputs.Objects())
	}
	if values := inputs.Values; values.Operation("p", "r") != policy.Delete || values.Operation("p", "s") != policy.Update || values.Global["big"] != int64(9007199254740993) {
		t.Errorf("values: %+v", values)
	}
	request := policy.NewRequest(store.World(), policy.Update, doc.Object{"apiVersion": "autoscaling/v1", "kind": "Scale"})
	inputs.Shape(request)
	if request.User.Username != "kim" || request.Resource.Resource != "deployments" || request.SubResource != "scale" {
		t.Errorf("request: %+v", request)
	}
}

func TestFaultsAreLocated(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Values\nglobalValue: {}": `in.yaml:2: globalValue: unknown field; did you mean "globalValues"?`,
		"policies:\n- rules: 3":         "in.yaml:2: policies[0].rules: wrong type",
		"- a":                           "in.yaml:1: expected an object",
		"globalValues: {request.operation: create}":   `in.yaml: invalid request.operation value "create"`,
		"subresources: [{subresource: {name: exec}}]": "resource/subresource",
	} {
		if _, err := Read(Files{Values: write(t, text)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
