package kustomize

import (
	"errors"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/manifest"
)

// inputs are what generators and transformers read, any of which kustomize would fetch if it were a URL.
type inputs struct {
	// yaml has paths, and texts that stand in for a file.
	yaml []string
	// data has the paths of the files that go into ConfigMaps and Secrets.
	data []string
}

func inputsOf(k *types.Kustomization) inputs {
	in := inputs{yaml: slices.Concat(k.Crds, k.Configurations, []string{k.OpenAPI["path"]})}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Kustomize still reads it.
		in.yaml = append(in.yaml, patch.Path, patch.Patch)
	}
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Kustomize still reads it.
		in.yaml = append(in.yaml, string(patch))
	}
	for _, replacement := range k.Replacements {
		in.yaml = append(in.yaml, replacement.Path)
	}
	for _, generator := range k.ConfigMapGenerator {
		in.addData(generator.KvPairSources)
	}
	for _, generator := range k.SecretGenerator {
		in.addData(generator.KvPairSources)
	}
	return in
}

func (in *inputs) addData(sources types.KvPairSources) {
	in.data = slices.Concat(in.data, sources.EnvSources, []string{sources.EnvSource})
	for _, source := range sources.FileSources {
		// It is a path, or key=path.
		in.data = append(in.data, source[strings.IndexByte(source, '=')+1:])
	}
}

// inputs leaves a file that is missing for kustomize to report.
func (s *survey) inputs(k *kustomization, in inputs) error {
	var errs []error
	for _, entry := range slices.Concat(in.yaml, in.data) {
		errs = append(errs, refuseRemote(k, entry, false))
	}
	for _, entry := range in.yaml {
		_, err := s.fileOrText(k, entry)
		errs = append(errs, err)
	}
	for _, entry := range in.data {
		if !isFile(k.locate(entry)) {
			continue
		}
		if err := refuseFile(k, entry); err != nil {
			errs = append(errs, err)
		} else {
			s.note(k.shown(entry))
		}
	}
	return errors.Join(errs...)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// fileOrText checks the YAML that entry names or is, and returns it.
func (s *survey) fileOrText(k *kustomization, entry string) (string, error) {
	if isFile(k.locate(entry)) {
		_, err := s.parseEntry(k, entry)
		return s.texts[realPath(k.locate(entry))], err
	}
	if _, err := manifest.Parse("inline YAML", []byte(entry)); err != nil {
		return "", k.fault(entry, "%v", err)
	}
	return entry, nil
}

// builtinConfig has every field through which a built-in generator or transformer reads YAML or a file.
type builtinConfig struct {
	types.KvPairSources
	Path, TargetFilePath   string
	Paths                  []string
	Patch, Patches, JSONOp string
	Replacements           []struct{ Path string }
}

// plugins visits an entry of generators, transformers or validators.
func (s *survey) plugins(k *kustomization, entry string) error {
	if err := refuseRemote(k, entry, true); err != nil {
		return err
	}
	// What a folder's kustomization makes of a configuration is known only when it is too late to refuse it.
	if info, err := os.Stat(k.locate(entry)); err == nil && info.IsDir() {
		return k.fault(entry, "generators and transformers are read from files, and %s is a folder; %s", entry, pipeIn)
	}
	text, err := s.fileOrText(k, entry)
	if err != nil {
		return err
	}
	factory := provider.NewDefaultDepProvider().GetResourceFactory()
	configurations, err := factory.SliceFromBytes([]byte(text))
	if err != nil {
		return k.fault(entry, "%s: %v", entry, err)
	}
	// An entry may be both a file's name and a configuration.
	if inline, err := factory.SliceFromBytes([]byte(entry)); err == nil && text != entry {
		configurations = append(configurations, inline...)
	}
	var errs []error
	for _, configuration := range configurations {
		if kind := configuration.GetKind(); configuration.GetApiVersion() != konfig.BuiltinPluginApiVersion || strings.HasPrefix(kind, "Helm") {
			return k.fault(entry, "the plugin %s needs another program; %s", kind, pipeIn)
		}
		var config builtinConfig
		encoded, err := configuration.AsYAML()
		if err := errors.Join(err, yaml.Unmarshal(encoded, &config)); err != nil {
			return k.fault(entry, "%s: %v", configuration.GetKind(), err)
		}
		in := inputs{yaml: slices.Concat(config.Paths, []string{config.Path, config.TargetFilePath, config.Patch, config.Patches, config.JSONOp})}
		for _, replacement := range config.Replacements {
			in.yaml = append(in.yaml, replacement.Path)
		}
		in.addData(config.KvPairSources)
		errs = append(errs, s.inputs(k, in))
	}
	return errors.Join(errs...)
}
