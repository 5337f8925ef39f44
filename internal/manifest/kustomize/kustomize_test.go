package kustomize_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/manifest/kustomize"
	"sanmon.dev/sanmon/internal/policy"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  a: b\n"
}

// read writes files to a new working folder, and returns each object at paths and each warning as a line.
func read(t *testing.T, files map[string]string, paths ...string) (lines []string, err error) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	builder := kustomize.Builder{Warn: func(warnings ...policy.Diagnostic) { lines = append(lines, warnings[0].Error()) }}
	batch, err := (&manifest.Reader{Build: builder.Build}).Read(paths...)
	for _, source := range batch.Sources {
		text, _ := json.Marshal([]any{source.Object["metadata"], source.Object["data"]})
		lines = append(lines, fmt.Sprintf("%s %s", source.At(doc.Path{"data"}), strings.ReplaceAll(string(text), `"`, "")))
	}
	return lines, err
}

func TestKustomizationsAreBuilt(t *testing.T) {
	files := map[string]string{
		"base/kustomization.yaml": "\ufeffresources:\r\n- maps.yaml\r\n",
		"base/maps.yaml":          configMap("web") + "---\n" + configMap("web-extra"),
		"base/forgotten.yaml":     configMap("forgotten"),
		"base/values.yaml":        "replicas: 3",
		"base/samples/one.yaml":   configMap("sample"),
		"prod/Kustomization": `{resources: [../base], components: [../part], namespace: prod, namePrefix: p-, patches: [{path: patches/web.yaml}],
			transformers: [labels.yaml], configMapGenerator: [{name: made, files: [logo@2x.txt], options: {disableNameSuffixHash: true}}]}`,
		"prod/logo@2x.txt":         "text",
		"prod/labels.yaml":         "{apiVersion: builtin, kind: LabelTransformer, metadata: {name: l}, labels: {l: m}, fieldSpecs: [{path: metadata/labels, create: true}]}",
		"prod/patches/web.yaml":    "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: patched}}",
		"part/kustomization.yml":   "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, nameSuffix: -s}",
		"spare/kustomization.yaml": "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, nameSuffix: -t}",
		"flux/kustomization.yaml":  "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux}}",
	}
	overlay := []string{
		"base/maps.yaml:5 [{labels:{l:m},name:p-web-s,namespace:prod},{a:patched}]",
		"base/maps.yaml:12 [{labels:{l:m},name:p-web-extra-s,namespace:prod},{a:b}]",
		"prod/Kustomization:1 [{labels:{l:m},name:p-made-s,namespace:prod},{logo@2x.txt:text}]",
	}
	for path, want := range map[string][]string{
		"prod":                    overlay,
		"base/kustomization.yaml": {"base/maps.yaml:5 [{name:web},{a:b}]", "base/maps.yaml:12 [{name:web-extra},{a:b}]"},
		".": slices.Concat([]string{"left out, as no kustomization names them: spare/kustomization.yaml, base/forgotten.yaml"}, overlay,
			[]string{"base/samples/one.yaml:5 [{name:sample},{a:b}]", "flux/kustomization.yaml:1 [{name:flux},null]"}),
	} {
		got, err := read(t, files, path)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", path, err, diff)
		}
	}
}

func TestNothingIsFetchedOrRun(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) { t.Errorf("%s was fetched", call.URL) }))
	defer server.Close()
	// Whatever the outcome, no address here leads anywhere but to that server, and there is no git to run.
	t.Setenv("PATH", "")
	const remote, program = "is remote", "needs another program"
	plugin := func(kind, fields string) string {
		return `transformers: ["{apiVersion: builtin, kind: ` + kind + `, metadata: {name: p}, ` + fields + `}"]`
	}
	for text, want := range map[string]string{
		"resources:\n- map.yaml\n- URL":                     "kustomization.yaml:3: " + server.URL + " is remote",
		"resources: [inner]":                                "inner/kustomization.yaml:1: " + server.URL + " is remote",
		"Bases: ['git::URL/a/b']":                           remote,
		"components: ['file:///a/b']":                       remote,
		"resources: ['git@localhost:a/b']":                  remote,
		"crds: ['URL']":                                     remote,
		"configurations: ['URL']":                           remote,
		"openapi: {path: 'URL'}":                            remote,
		"patches: [{path: 'URL'}]":                          remote,
		"patchesJson6902: [{path: 'URL'}]":                  remote,
		"patchesStrategicMerge: ['URL']":                    remote,
		"replacements: [{path: 'URL'}]":                     remote,
		"configMapGenerator: [{name: a, files: ['k=URL']}]": remote,
		"secretGenerator: [{name: a, envs: ['URL']}]":       remote,
		"validators: ['URL']":                               remote,
		"generators: [inner]":                               "is a folder",
		"helmCharts: [{name: a}]":                           program,
		"generators: [function.yaml]":                       program,

		plugin("PatchTransformer", "PATH: 'URL'"):                         remote,
		plugin("PatchStrategicMergeTransformer", "paths: ['URL']"):        remote,
		plugin("ReplacementTransformer", "replacements: [{path: 'URL'}]"): remote,
		plugin("ValueAddTransformer", "targetFilePath: 'URL'"):            remote,
		plugin("ConfigMapGenerator", "files: ['URL']"):                    remote,
		plugin("HelmChartInflationGenerator", "name: a"):                  program,
	} {
		_, err := read(t, map[string]string{
			"kustomization.yaml": strings.ReplaceAll(text, "URL", server.URL), "inner/kustomization.yaml": "resources: ['" + server.URL + "']", "map.yaml": configMap("a"),
			"function.yaml": "{apiVersion: a/v1, kind: F, metadata: {name: f, annotations: {config.kubernetes.io/function: 'exec: {path: ./f}'}}}",
		}, "kustomization.yaml")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestFaultsNameTheirCause(t *testing.T) {
	files := map[string]string{
		"tab.yaml": configMap("a") + "\tb: c\n", "twice.yaml": configMap("a") + "  a: c\n", "map.yaml": configMap("a"), "empty/README": "",
		"aliases.yaml": configMap("a") + "a0: &a0 x\n", "l0/kustomization.yaml": "namePrefix: a", "peek/kustomization.yaml": "resources: [../tab.yaml]",
	}
	for i := range 20 {
		files["aliases.yaml"] += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		files[fmt.Sprintf("l%d/kustomization.yaml", i+1)] = fmt.Sprintf("resources: [../l%d, ../l%[1]d]", i)
	}
	for text, want := range map[string]string{
		"resources: [tab.yaml]":           "tab.yaml:7: invalid YAML: a tab",
		"resources: [twice.yaml]":         `twice.yaml:7: duplicate key "a"`,
		"resources:\n- absent.yaml":       "kustomization.yaml:2: absent.yaml: no such file",
		"resources: [empty]":              "the folder empty has no kustomization",
		"resources: [peek]":               "peek/kustomization.yaml:1: ../tab.yaml is not in or below",
		"resources: [.]":                  "includes itself",
		"resource: [map.yaml]":            `unknown field "resource"`,
		"resources: [map.yaml, map.yaml]": "already registered id",
		"patches: [{path: absent.yaml}]":  "absent.yaml",
		"resources: [aliases.yaml]":       "aliases expand",
		"patches: [{path: aliases.yaml}]": "aliases expand",
		"resources: [l20]":                "more than the limit of 10000 objects and bases",
	} {
		files["kustomization.yaml"] = text
		if _, err := read(t, files, "kustomization.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAWatcherSeesEveryFileOfABuild(t *testing.T) {
	files := map[string]string{
		"prod/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": "configMapGenerator: [{name: a, envs: [a.env]}]", "base/a.env": "a=b",
	}
	if _, err := read(t, files, "prod"); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		watcher, changes := manifest.NewWatcher("prod"), make(chan bool, 10)
		if _, err := (&manifest.Reader{Build: kustomize.Builder{Reading: watcher.Add}.Build}).Read("prod"); err != nil {
			t.Fatal(err)
		}
		go watcher.Run(ctx, time.Second, func() { changes <- true })
		time.Sleep(time.Minute)
		before := len(changes)
		if err := os.WriteFile("base/a.env", []byte("a=other"), 0o644); err != nil {
			t.Fatal(err)
		}
		if time.Sleep(time.Minute); before != 0 || len(changes) != 1 {
			t.Errorf("%d changes before the edit, and %d after", before, len(changes))
		}
	})
}
