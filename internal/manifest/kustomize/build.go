package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// surveyed gives kustomize the texts that the survey has seen, and no file that it has not.
type surveyed struct {
	filesys.FileSystem
	named map[string]bool
	texts map[string]string
}

func (s surveyed) ReadFile(path string) ([]byte, error) {
	if text, ok := s.texts[path]; ok {
		return []byte(text), nil
	}
	if !s.named[path] {
		return nil, fmt.Errorf("%s is not a file that the kustomization names", path)
	}
	return manifest.ReadFile(path)
}

func (s *survey) build(k *kustomization) (sources []*policy.Source, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = k.fault("", "kustomize failed: %v", cause)
		}
	}()
	// The schema is a global of the library. One build's must not shape the next one's merges.
	if slices.ContainsFunc(slices.Collect(maps.Values(s.kustomizations)), func(other *kustomization) bool { return len(other.OpenAPI) > 0 }) {
		openapi.ResetOpenAPI()
		defer openapi.ResetOpenAPI()
	}
	tracked := k.Kustomization
	tracked.BuildMetadata = append(slices.Clone(k.BuildMetadata), types.OriginAnnotations)
	text, err := yaml.Marshal(tracked)
	if err != nil {
		return nil, err
	}
	s.texts[realPath(k.file)] = string(text)
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(surveyed{filesys.MakeFsOnDisk(), s.named, s.texts}, k.folder)
	if err != nil {
		return nil, k.fault("", "kustomize: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	for _, object := range built.Resources() {
		source, err := s.sourceOf(k, object)
		if err != nil {
			return nil, k.fault("", "%s: %v", object.CurId(), err)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// sourceOf places a built object where its first form is written, or else in the kustomization that generates it.
func (s *survey) sourceOf(k *kustomization, built *resource.Resource) (*policy.Source, error) {
	origin, err := built.GetOrigin()
	if !slices.Contains(k.BuildMetadata, types.OriginAnnotations) {
		err = errors.Join(err, built.SetOrigin(nil))
	}
	encoded, encodeErr := built.MarshalJSON()
	value, decodeErr := doc.Decode(string(encoded))
	if err := cmp.Or(err, encodeErr, decodeErr); err != nil {
		return nil, err
	}
	object, _ := value.(doc.Object)
	source := &policy.Source{Object: object, Location: k.source.Location}
	if origin == nil {
		return source, nil
	}
	path := cmp.Or(origin.Path, origin.ConfiguredIn)
	source.Location = policy.Location{File: k.shown(path), Line: 1}
	// Prefixes and suffixes may have been added to the name.
	longest := -1
	for _, written := range s.objects[realPath(k.locate(path))] {
		name := kube.Name(written.Object)
		fit := 2 * len(name)
		if kube.Namespace(written.Object) == built.GetNamespace() {
			fit++
		}
		if written.Object["kind"] == object["kind"] && strings.Contains(built.GetName(), name) && fit > longest {
			longest, source.Location, source.Lines = fit, written.Location, written.Lines
		}
	}
	return source, nil
}
