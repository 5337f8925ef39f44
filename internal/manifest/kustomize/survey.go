package kustomize

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// maxParts bounds the objects and bases of one build. Bases that include one another twice double it at each level.
const maxParts = 10_000

// survey reads kustomizations and all that they name before kustomize does. That has no setting which
// keeps it off the network, no limit on aliases, and gives neither lines nor causes for bad YAML.
type survey struct {
	reading func(file string)
	// The keys of these maps are real paths.
	kustomizations map[string]*kustomization
	named, folders map[string]bool
	// objects are those of resource files, as written.
	objects map[string][]*policy.Source
	// texts are the YAML files, in UTF-8.
	texts map[string]string
}

type kustomization struct {
	types.Kustomization
	// file is the name to show, and folder is real.
	file, folder string
	source       *policy.Source
	parts        int
	// used says that another kustomization has this one as a base or a component.
	used bool
	err  error
}

func newSurvey(reading func(string)) *survey {
	return &survey{
		reading: reading, kustomizations: map[string]*kustomization{}, named: map[string]bool{}, folders: map[string]bool{},
		objects: map[string][]*policy.Source{}, texts: map[string]string{},
	}
}

// isKustomization is false of Flux's object of the same kind, which often has the same file name.
func isKustomization(file string) bool {
	if !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file)) {
		return false
	}
	documents, _ := manifest.ParseFile(file) // A fault is reported when the file is visited.
	return !slices.ContainsFunc(documents, func(document manifest.Document) bool {
		version := doc.Get[string](document.Value, "apiVersion")
		return version != "" && !strings.HasPrefix(version, "kustomize.config.k8s.io/")
	})
}

// holdsObjects is true unless it is sure that file has nothing for a cluster.
func holdsObjects(file string) bool {
	documents, err := manifest.ParseFile(file)
	return err != nil || slices.ContainsFunc(documents, func(document manifest.Document) bool {
		kind := kube.KindOf(document.Source.Object)
		return kind.Kind != "" && kind.Group != "test.gatekeeper.sh" && kind.Group != "cli.kyverno.io"
	})
}

func (k *kustomization) isComponent() bool { return k.Kind == types.ComponentKind }

// fault is at the line that has text, if there is one.
func (k *kustomization) fault(text, format string, args ...any) error {
	return policy.Diagnostic{Location: k.source.At(pathTo(k.source.Object, text)), Message: fmt.Sprintf(format, args...)}
}

func pathTo(object doc.Object, text string) doc.Path {
	for key, value := range object {
		if list, _ := value.([]any); key == text {
			return doc.Path{key}
		} else if i := slices.IndexFunc(list, func(element any) bool { return element == text }); i >= 0 {
			return doc.Path{key}.Index(i)
		}
	}
	return nil
}

// shown is the name for people of a path in the kustomization.
func (k *kustomization) shown(path string) string {
	if short := filepath.Join(filepath.Dir(k.file), path); realPath(short) == realPath(k.locate(path)) {
		return short
	}
	return k.locate(path)
}

func (k *kustomization) locate(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(k.folder, path)
}

func (s *survey) visit(file string) (*kustomization, error) {
	folder := realPath(filepath.Dir(file))
	key := filepath.Join(folder, filepath.Base(file))
	if k := s.kustomizations[key]; k != nil {
		return k, k.err
	}
	k := &kustomization{file: file, folder: folder, parts: 1, source: &policy.Source{Location: policy.Location{File: file}}}
	s.kustomizations[key], k.err = k, k.fault("", "this kustomization includes itself")
	k.err = s.load(k)
	return k, k.err
}

func (s *survey) load(k *kustomization) error {
	documents, err := s.parse(k.file)
	if err != nil {
		return err
	}
	if len(documents) > 0 {
		k.source = documents[0].Source
	}
	if err := k.Unmarshal([]byte(s.texts[realPath(k.file)])); err != nil {
		return k.fault("", "%v", err)
	}
	if len(k.HelmCharts)+len(k.HelmChartInflationGenerator) > 0 {
		return k.fault("helmCharts", "helmCharts needs another program; %s", pipeIn)
	}
	var errs []error
	for _, entry := range slices.Concat(k.Resources, k.Bases, k.Components) { //nolint:staticcheck // Kustomize still reads it.
		errs = append(errs, s.resource(k, entry))
	}
	for _, entry := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		errs = append(errs, s.plugins(k, entry))
	}
	errs = append(errs, s.inputs(k, inputsOf(&k.Kustomization)))
	if k.parts > maxParts {
		errs = append(errs, k.fault("", "more than the limit of %d objects and bases; %s", maxParts, pipeIn))
	}
	return errors.Join(withoutRepeats(errs)...)
}

const pipeIn = "pipe in the output of kustomize build"

// gitAddress matches all that kustomize would clone, in lower case.
var gitAddress = regexp.MustCompile(`^(git::|(ssh|file)://|[a-z][a-z0-9-]*@|github\.com[/:])`)

func refuseRemote(k *kustomization, entry string, mayBeBase bool) error {
	if lower := strings.ToLower(entry); strings.HasPrefix(lower, "http:") || strings.HasPrefix(lower, "https:") || mayBeBase && gitAddress.MatchString(lower) {
		return k.fault(entry, "%s is remote, and only local files are read; %s", entry, pipeIn)
	}
	return nil
}

// refuseFile keeps the survey from opening what kustomize would not, and a pipe or a device, which might never end.
func refuseFile(k *kustomization, entry string) error {
	path := realPath(k.locate(entry))
	if below, err := filepath.Rel(k.folder, path); err != nil || !filepath.IsLocal(below) {
		return k.fault(entry, "%s is not in or below the kustomization's folder", entry)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return k.fault(entry, "%s is not a regular file", entry)
	}
	return nil
}

// resource visits a file of objects, or the kustomization of a folder.
func (s *survey) resource(k *kustomization, entry string) error {
	if err := refuseRemote(k, entry, true); err != nil {
		return err
	}
	path := k.shown(entry)
	if info, err := os.Stat(path); err != nil {
		return k.fault(entry, "%s: %v", entry, errors.Unwrap(err))
	} else if info.IsDir() {
		return s.base(k, entry, path)
	}
	documents, err := s.parseEntry(k, entry)
	var batch manifest.Batch
	err = errors.Join(err, new(manifest.Reader).Add(&batch, documents, false))
	s.objects[realPath(path)], k.parts = batch.Sources, k.parts+len(batch.Sources)
	return err
}

func (s *survey) base(k *kustomization, entry, folder string) error {
	var errs []error
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			base, err := s.visit(filepath.Join(folder, name))
			if base.used, errs = true, append(errs, err); err == nil {
				k.parts += base.parts
			}
		}
	}
	if len(errs) == 0 {
		return k.fault(entry, "the folder %s has no kustomization", entry)
	}
	return errors.Join(errs...)
}

// note records that a kustomization names file.
func (s *survey) note(file string) {
	if s.reading != nil {
		s.reading(file)
	}
	path := realPath(file)
	s.named[path], s.folders[filepath.Dir(path)] = true, true
}

func (s *survey) parseEntry(k *kustomization, entry string) ([]manifest.Document, error) {
	if err := refuseFile(k, entry); err != nil {
		return nil, err
	}
	return s.parse(k.shown(entry))
}

func (s *survey) parse(file string) ([]manifest.Document, error) {
	s.note(file)
	text, err := manifest.ReadText(file)
	if err != nil {
		return nil, err
	}
	s.texts[realPath(file)] = text
	return manifest.Parse(file, []byte(text))
}
