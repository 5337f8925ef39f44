package defaults

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func widgetTypes(tb testing.TB) *kube.Types {
	return kube.NewTypes(corpustest.Read(tb, "testdata/definition.yaml")[0].Object)
}

const (
	pod    = "apiVersion: v1\nkind: Pod\n"
	widget = "apiVersion: example.com/v1\nkind: Widget\n"
)

func TestBadValuesAreLocated(t *testing.T) {
	types := widgetTypes(t)
	for text, want := range map[string]string{
		pod + `spec: {containers: {name: a}}`:                          "spec.containers: wrong type: expected list, found object",
		pod + `spec: {containers: [a]}`:                                "spec.containers[0]: wrong type: expected object, found string",
		pod + `spec: {hostPID: "true", hostIPC: 1}`:                    "spec.hostIPC: wrong type: expected boolean, found number",
		pod + `spec: {containers: [{env: [{value: 8080}]}]}`:           "spec.containers[0].env[0].value: wrong type: expected string, found number",
		pod + `spec: {priority: 2147483648}`:                           "spec.priority: 2147483648 is not an integer that fits the field",
		pod + `spec: {priority: 1.5}`:                                  "spec.priority: 1.5 is not an integer that fits the field",
		pod + `spec: {overhead: {memory: 1GB}}`:                        `spec.overhead.memory: "1GB" is not a quantity, such as 500m or 2Gi`,
		pod + `metadata: {creationTimestamp: today}`:                   `metadata.creationTimestamp: "today" is not a time, such as 2006-01-02T15:04:05Z`,
		`{apiVersion: v1, kind: Secret, data: {a: "!"}}`:               "data.a: illegal base64 data at input byte 0",
		`{apiVersion: a.io/v1, kind: Odd, metadata: {labels: {a: 1}}}`: "metadata.labels.a: wrong type: expected string, found number",
		widget + `spec: {parts: [{count: many}]}`:                      "spec.parts[0].count: wrong type: expected integer, found string",
	} {
		_, _, err := Apply(corpustest.Object(t, text), types)
		if fault, ok := errors.AsType[*ValueError](err); !ok || fault.Error() != want {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestUnknownFieldsAreListed(t *testing.T) {
	types := widgetTypes(t)
	for text, want := range map[string]string{
		pod + `spec: {hostPid: true, containers: [{imagee: a}]}`: "[spec.containers[0].imagee spec.hostPid]",
		widget + `spec: {sise: 1, free: {any: 1}}`:               "[spec.sise]",
		`{apiVersion: a.io/v1, kind: Odd, spec: {any: 1}}`:       "[]",
	} {
		if _, unknown, err := Apply(corpustest.Object(t, text), types); err != nil || fmt.Sprint(unknown) != want {
			t.Errorf("%s\ngot %v, %v, want %s", text, unknown, err, want)
		}
	}
}

func TestStoredObjectKeepsItsStatus(t *testing.T) {
	applied, _, err := Apply(corpustest.Object(t, pod+"metadata: {resourceVersion: '7'}\nstatus: {phase: Running}"), kube.NewTypes())
	if phase := doc.Get[string](applied, "status", "phase"); err != nil || phase != "Running" {
		t.Errorf("got phase %q, %v", phase, err)
	}
}

// A mutating policy normalizes again after each step, which must not look like a change.
func TestNormalizingTwiceChangesNothing(t *testing.T) {
	types := widgetTypes(t)
	for _, source := range corpustest.Read(t, "testdata/objects.yaml") {
		once, _, firstErr := Normalize(source.Object, types)
		twice, unknown, secondErr := Normalize(once, types)
		if diff := cmp.Diff(once, twice); diff != "" || len(unknown) > 0 || firstErr != nil || secondErr != nil {
			t.Errorf("%s: %v %v %v\n%s", source.Location, firstErr, secondErr, unknown, diff)
		}
	}
}

func BenchmarkApply(b *testing.B) {
	sources, types := corpustest.Read(b, corpustest.Path(b, "corpus", "manifests")), kube.NewTypes()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, _, err := Apply(sources[i%len(sources)].Object, types); err != nil {
			b.Fatal(err)
		}
	}
}
