package kustomize

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/kustomize/api/builtins" //nolint:staticcheck // No other package has the plugins' own types.
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/policy"
)

// FuzzSurvey holds what the survey accepts to kustomize's own types: no field from which kustomize loads may have
// an address, and no plugin may be another program. It only decodes and never builds, so it cannot fetch or run anything.
func FuzzSurvey(f *testing.F) {
	const object, address = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "http://example.invalid/a"
	plugin := func(kind, fields string) string {
		return "{apiVersion: builtin, kind: " + kind + ", metadata: {name: p}, " + fields + "}"
	}
	for _, seed := range [][3]string{
		{"resources: [file.yaml, base]\nnamePrefix: a-", "nameSuffix: -b", object},
		{"components: [base]\npatches: [{path: file.yaml}]", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component}", object},
		{"configMapGenerator: [{name: a, files: [k=file.yaml], envs: [file.yaml]}]\nopenapi: {path: file.yaml}", "", "a=b"},
		{"transformers: [file.yaml]\ncrds: [absent]\nreplacements: [{path: absent}]", "", plugin("PatchTransformer", "path: absent")},
		{"generators: ['" + plugin("SecretGenerator", "files: [file.yaml]") + "']", "", "text"},
		{"transformers: [file.yaml]", "", "{apiVersion: v1, kind: List, items: [" + plugin("ValueAddTransformer", "TargetFilePath: '"+address+"'") + "]}"},
		{"validators: [file.yaml]", "", plugin("ReplacementTransformer", "replacements: [{path: '"+address+"'}]")},
		{"generators: [file.yaml]", "", plugin("HelmChartInflationGenerator", "name: a")},
		{"generators: [file.yaml]", "", "{apiVersion: a/v1, kind: Program, metadata: {name: p}}"},
		{"resources: [base]", "Bases: ['git@example.invalid:a/b']", ""},
		{"secretGenerator: [{name: a, files: ['k=HTTP://example.invalid/a']}]", "", ""},
		{"helmCharts: [{name: a}]", "", ""},
		{"resources: [base]", "resources: [.., ../file.yaml]", object},
		{"patchesStrategicMerge: ['&a [*a]', ../outside.yaml]", "", ""},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, top, base, file string) {
		outer := realPath(t.TempDir())
		root := filepath.Join(outer, "root")
		for name, text := range map[string]string{"kustomization.yaml": top, "base/kustomization.yaml": base, "file.yaml": file, "../outside.yaml": object} {
			path := filepath.Join(root, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		s := newSurvey(func(read string) {
			switch path := realPath(read); {
			case strings.HasPrefix(path, root+string(filepath.Separator)):
			case strings.HasPrefix(strings.ToLower(filepath.Base(read)), "kustomization"):
				t.Skip("the input names a base elsewhere on this machine")
			default:
				t.Fatalf("%s was about to be read", path)
			}
		})
		if _, err := s.visit(filepath.Join(root, "kustomization.yaml")); err != nil {
			if fault, located := errors.AsType[policy.Diagnostic](err); !located || fault.Location.File == "" {
				t.Errorf("the fault has no file: %v", err)
			}
			return
		}
		for _, k := range s.kustomizations {
			checkLoads(t, reflect.ValueOf(k.Kustomization), "")
			for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
				checkPlugins(t, entry)
				checkPlugins(t, s.texts[realPath(k.locate(entry))])
			}
		}
	})
}

func checkPlugins(t *testing.T, text string) {
	configurations, _ := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes([]byte(text)) // A file's name is none.
	for _, configuration := range configurations {
		if configuration.GetApiVersion() != "builtin" || configuration.GetKind() == "HelmChartInflationGenerator" {
			t.Errorf("the plugin %s was accepted", configuration.GetGvk())
		}
		plugin := map[string]any{
			"ConfigMapGenerator": &builtins.ConfigMapGeneratorPlugin{}, "SecretGenerator": &builtins.SecretGeneratorPlugin{},
			"PatchTransformer": &builtins.PatchTransformerPlugin{}, "PatchJson6902Transformer": &builtins.PatchJson6902TransformerPlugin{},
			"PatchStrategicMergeTransformer": &builtins.PatchStrategicMergeTransformerPlugin{},
			"ReplacementTransformer":         &builtins.ReplacementTransformerPlugin{}, "ValueAddTransformer": &builtins.ValueAddTransformerPlugin{},
		}[configuration.GetKind()]
		if encoded, err := configuration.AsYAML(); err == nil && plugin != nil && yaml.Unmarshal(encoded, plugin) == nil {
			checkLoads(t, reflect.ValueOf(plugin).Elem(), "")
		}
	}
}

// checkLoads goes through value, which is that of the named field.
func checkLoads(t *testing.T, value reflect.Value, field string) {
	const loaded = "Resources Bases Components Crds Configurations Generators Transformers Validators " +
		"Path Paths TargetFilePath PatchesStrategicMerge FileSources EnvSources EnvSource"
	switch value.Kind() {
	case reflect.Struct:
		// The path of a field spec leads into an object.
		for i := 0; i < value.NumField() && value.Type() != reflect.TypeFor[types.FieldSpec](); i++ {
			checkLoads(t, value.Field(i), value.Type().Field(i).Name)
		}
	case reflect.Slice:
		for i := range value.Len() {
			if strings.HasPrefix(field, "HelmChart") {
				t.Errorf("%s was accepted", field)
			}
			checkLoads(t, value.Index(i), field)
		}
	case reflect.Map:
		if field == "OpenAPI" {
			checkLoads(t, value.MapIndex(reflect.ValueOf("path")), "Path")
		}
	case reflect.String:
		entry := value.String()
		if _, path, keyed := strings.Cut(entry, "="); keyed && field == "FileSources" {
			entry = path
		}
		if address, err := url.Parse(entry); err == nil && slices.Contains(strings.Fields(loaded), field) && (address.Scheme == "http" || address.Scheme == "https") {
			t.Errorf("%q was accepted in %s", entry, field)
		}
	}
}
