package patch

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func (s *schema) mergedLists(path string, found map[string]string) {
	if s == nil {
		return
	}
	if s.merged {
		found[path] = strings.Join(s.keys, ",")
	}
	for name, below := range s.fields {
		below.mergedLists(path+"."+name, found)
	}
}

func kustomizeLists(s *openapi.ResourceSchema, path string, found map[string]string) {
	if s == nil || strings.Contains(path, "openAPIV3Schema") {
		return
	}
	if elements := s.Elements(); elements != nil {
		strategy, keys := s.PatchStrategyAndKeyList()
		if !strings.Contains(strategy, "merge") {
			return
		}
		found[path], s = strings.Join(keys, ","), elements
	}
	for name := range s.Schema.Properties {
		kustomizeLists(s.Field(name), path+"."+name, found)
	}
}

func TestSchemaIsKustomizes(t *testing.T) {
	compared := 0
	for known := range kube.NewTypes().All() {
		for _, version := range known.Versions {
			apiVersion := strings.TrimPrefix(known.Group+"/"+version, "/")
			reference := openapi.SchemaForResourceType(yaml.TypeMeta{APIVersion: apiVersion, Kind: known.Kind})
			if reference == nil || !strings.HasSuffix(apiVersion, "v1") {
				continue
			}
			got, want := map[string]string{}, map[string]string{}
			schemaOf(doc.Object{"apiVersion": apiVersion, "kind": known.Kind}).mergedLists("", got)
			kustomizeLists(reference, "", want)
			if compared++; !maps.Equal(got, want) {
				t.Errorf("%s %s:\ngot  %v\nwant %v", apiVersion, known.Kind, got, want)
			}
		}
	}
	if compared < 40 {
		t.Errorf("only %d kinds were compared", compared)
	}
}

func TestJSONPatchIsTheLibrarys(t *testing.T) {
	const text = `{"a":{"a":[{"a":1},{"b":[]}],"b":"x"},"b":[1,2]}`
	tree, err := doc.Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	object, _ := tree.(doc.Object)
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	pointer := func() string {
		path := "/" + pick("a", "a", "b", "c")
		for range random.IntN(4) {
			path += "/" + pick("a", "a", "b", "0", "1", "3", "-1", "-")
		}
		// The library cannot create a parent whose key is escaped.
		return path + pick("", "", "", "/x~1y")
	}
	options := &jsonpatch.ApplyOptions{SupportNegativeIndices: true, AllowMissingPathOnRemove: true, EnsurePathExistsOnAdd: true}
	applied := 0
	for range 20000 {
		operation := doc.Object{"op": pick("add", "add", "remove", "replace", "move", "copy", "test"), "path": pointer(), "from": pointer(), "value": "x"}
		written, _ := json.Marshal([]any{operation})
		reference, err := jsonpatch.DecodePatch(written)
		if err != nil {
			t.Fatal(err)
		}
		want, wantErr := reference.ApplyWithOptions([]byte(text), options)
		compiled, err := JSON(string(written))
		if err != nil {
			t.Fatal(err)
		}
		got, gotErr := compiled.Apply(object)
		if wanted, _ := doc.Decode(string(want)); (gotErr == nil) != (wantErr == nil) || gotErr == nil && !doc.Equal(got, wanted) {
			t.Fatalf("%s\ngot  %v %v\nwant %s %v", written, got, gotErr, want, wantErr)
		}
		if gotErr == nil {
			applied++
		}
	}
	if original, _ := doc.Decode(text); applied < 1000 || !doc.Equal(object, original) {
		t.Errorf("%d patches applied, and the object is now %v", applied, object)
	}
}
