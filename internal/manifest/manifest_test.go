package manifest_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
)

const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n"

func read(text string) (manifest.Batch, error) {
	return (&manifest.Reader{Stdin: strings.NewReader(text)}).Read("-")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestEveryFormGivesTheSameObject(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pod)
	if err != nil {
		t.Fatal(err)
	}
	want := []doc.Object{{"apiVersion": "v1", "kind": "Pod", "metadata": doc.Object{"name": "web"}}}
	for name, text := range map[string]string{
		"BOM":             "\ufeff" + pod,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll("---\n"+pod+"---\n", "\n", "\r\n"),
		"CR":              strings.ReplaceAll("---\n---\n"+pod, "\n", "\r"),
		"empty documents": "# only a comment\n---\n--- # another\n" + pod + "...\n",
		"directive":       "%YAML 1.1\n---\n" + pod,
		"flow":            "{apiVersion: v1, kind: Pod, metadata: {name: web}}",
		"merge key":       "<<: {apiVersion: v2, kind: Pod}\napiVersion: v1\nmetadata: {name: web}",
		"JSON":            "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"web\"}\n}",
		"JSON and marker": `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}` + "\n---\n",
		"List":            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod, metadata: {name: web}}",
		"bare list":       `[{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}]`,
		"joined files":    "\ufeff" + pod + "\ufeff---\n\ufeff" + pod,
		"typed list":      "apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: web}",
	} {
		batch, err := read(text)
		if diff := cmp.Diff(want, batch.Objects()); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestScalarsReadAsKubectlReadsThem(t *testing.T) {
	batch, err := read(pod + "spec: [on, no, 0644, 1.0, 1.5, 1000680001, 2024-01-01, ~, {1: a}]")
	want := []any{true, false, int64(420), int64(1), 1.5, int64(1000680001), "2024-01-01", nil, doc.Object{"1": "a"}}
	if diff := cmp.Diff(want, batch.Sources[0].Object["spec"]); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestLocations(t *testing.T) {
	batch, err := read(pod + "---\n# note\napiVersion: v1\nkind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  spec:\n    a:\n    - x\n    - b: 1\n" +
		"---\n# Source: shop/web.yaml\n" + pod)
	if err != nil {
		t.Fatal(err)
	}
	item, helm := batch.Sources[1], batch.Sources[2]
	got := []string{
		item.Location.String(), item.At(doc.Path{"spec", "a", "1", "b"}).String(), item.At(doc.Path{"spec", "absent"}).String(),
		helm.At(doc.Path{"metadata", "name"}).String(),
	}
	if diff := cmp.Diff([]string{"<stdin>:10", "<stdin>:15", "<stdin>:12", "shop/web.yaml:4"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFaultsNameLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		pod + "---\n" + pod + "\tlabels: {}\n":                       ":10: invalid YAML: a tab",
		pod + "  name: other\n":                                      `:5: duplicate key "name", first set on line 4`,
		pod + "spec: {{ .Values.spec }}\n":                           ":5: invalid YAML: {{ outside quotes",
		pod + "spec: [\n":                                            ":5: invalid YAML: did not find",
		"  kind: Pod\n" + pod:                                        ":2: invalid YAML: text after the end",
		"{kind: Pod}\n\n{kind: Service}":                             ":3: invalid YAML: text after the end",
		pod + "\u2028---\u2028" + pod:                                "invalid YAML: a second document",
		"{\"kind\": \"A\",\n\t\"kind\": \"B\"}":                      `:2: duplicate key "kind", first set on line 1`,
		pod + "spec: {1: a, '1': b}":                                 `duplicate key "1"`,
		pod + "a: b\nc: caf\xe9":                                     ":6: invalid YAML: the text is not UTF-8",
		"kind:\u00a0Pod\n" + pod:                                     ":1: invalid YAML: a no-break space",
		"```yaml\n" + pod:                                            ":1: invalid YAML: a Markdown fence",
		"apiVersion: v1\nkind: Pod\u200b":                            `:2: kind: "Pod\u200b" has a space or a character outside ASCII`,
		"k\x00i\x00":                                                 ":1: a NUL byte",
		pod + "  namespace: a-{{ .Release.Name }}":                   ":5: metadata.namespace: an unrendered Helm template",
		pod + "spec:\n containers:\n - image: '{{ .Values.image }}'": ":7: spec.containers[0].image: an unrendered Helm template",
		"kind: Pod\n":                                                ":1: not a Kubernetes object: it has no apiVersion",
		"apiVersion: v1\nkind: List\nitems: 3\n":                     ":3: items: expected a list",
		`{"kind": "Pod"}` + "\n{\n\"kind\": nope}":                   ":3: invalid JSON",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestFoldersAreReadAtEveryDepth(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/a/b/pod.YML", pod)
	write(t, root+"/..data/mounted.yaml", pod)
	write(t, root+"/values.yaml", "replicas: 3")
	write(t, root+"/README.md", "# text")
	write(t, root+"/.pod.yaml", pod)
	write(t, root+"/.gitignore", "")
	for link, target := range map[string]string{"/mounted.yaml": "..data/mounted.yaml", "/a/loop": ".."} {
		if err := os.Symlink(target, root+link); err != nil {
			t.Fatal(err)
		}
	}
	batch, err := new(manifest.Reader).Read(root)
	if err != nil || len(batch.Sources) != 2 || len(batch.LeftOut) != 1 || len(batch.Hidden) != 2 {
		t.Errorf("got %+v, %v", batch, err)
	}

	write(t, root+"/typo.yaml", "apiversion: v1\nkind: Pod\nmetadata: {}")
	if _, err := new(manifest.Reader).Read(root); err == nil || !strings.Contains(err.Error(), "typo.yaml:1") {
		t.Errorf("an object with a misspelt key was left out: %v", err)
	}
}

func TestItemsOfAnyKindAreRead(t *testing.T) {
	for items, want := range map[string]string{
		"[{apiVersion: v1, kind: Pod}]": "ConfigMap Pod", "[null, {apiVersion: v1, kind: Pod}]": "ConfigMap Pod", "[{metadata: {name: b}}]": "ConfigMap ConfigMap",
		"[a]": "ConfigMap", "[{name: a, kind: b}]": "ConfigMap", "[{name: a}, b]": "ConfigMap",
	} {
		batch, err := (&manifest.Reader{Stdin: strings.NewReader("{apiVersion: v1, kind: ConfigMap, items: " + items + "}")}).Read("-")
		var kinds []string
		for _, object := range batch.Objects() {
			kinds = append(kinds, doc.Get[string](object, "kind"))
		}
		if got := strings.Join(kinds, " "); err != nil || got != want {
			t.Fatalf("%s: got %s, %v, want %s", items, got, err, want)
		}
		if doc.Get[string](batch.Objects()[0], "items", "0", "kind") == "ConfigMap" {
			t.Errorf("%s: the document was changed", items)
		}
	}
}

func TestOnlyATemplateCountsAsUnrendered(t *testing.T) {
	root, text := t.TempDir(), pod+"data: {a: '{{ .Values.a }}'}\n"
	write(t, root+"/templates/pod.yaml", text)
	if _, err := new(manifest.Reader).Read(root); err != nil {
		t.Error(err)
	}
	write(t, root+"/Chart.yaml", "apiVersion: v2\nname: shop")
	if _, err := new(manifest.Reader).Read(root); err == nil || !strings.Contains(err.Error(), "pod.yaml:5: an unrendered Helm template") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnExactRepeatIsDropped(t *testing.T) {
	root, nameless := t.TempDir(), "---\napiVersion: v1\nkind: Pod\n"
	write(t, root+"/a.yaml", pod+"---\n"+pod+"---\n"+pod+"spec: {}\n")
	write(t, root+"/b.yaml", pod+nameless+nameless)
	batch, err := new(manifest.Reader).Read(root, root+"/./a.yaml")
	var got []string
	for _, source := range batch.Sources {
		got = append(got, filepath.Base(source.Location.String()))
	}
	if diff := cmp.Diff([]string{"a.yaml:1", "a.yaml:11", "b.yaml:1", "b.yaml:6", "b.yaml:9"}, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestWatcherWaitsUntilFilesStandStill(t *testing.T) {
	file := filepath.Join(t.TempDir(), "policy.yaml")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		changes := make(chan string, 10)
		go manifest.NewWatcher(filepath.Dir(file)).Run(ctx, time.Second, func() {
			text, _ := os.ReadFile(file)
			changes <- string(text)
		})
		time.Sleep(time.Second / 2)
		for _, text := range []string{"h", "half", "the whole"} {
			write(t, file, text)
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute)
		if len(changes) != 1 || <-changes != "the whole" {
			t.Errorf("%d changes left, want one for the whole file", len(changes))
		}
	})
}
