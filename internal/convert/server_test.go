package convert_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/convert"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// pick begins the labels by which an object chooses the policies that are to see it.
const pick = "sanmon.dev/"

// The server drops warnings once they come near 4,096 characters, so one request cannot serve many policies.
const policiesAtOnce, warningsRoom = 4, 4096 - 256

// holdAgainstServer creates each VAP in a real kube-apiserver, and compares its answers on the policy's test objects with the source's.
func holdAgainstServer(t *testing.T, results []*convert.Result) {
	s := newServer(t)
	converted, sources := map[string]*convert.Result{}, map[string]*engine.Snapshot{}
	loader := load.Standard(load.Options{GatekeeperEngine: gatekeeper.Rego})
	// The libraries have most policies in several languages, with the same objects. One request serves them all.
	var samples []*policy.Source
	labels := map[doc.Digest][]string{}
	for i, result := range results {
		label := fmt.Sprint("c", i)
		s.install(t, label, result.Documents)
		source, err := loader.Load(result.Sources)
		if err != nil {
			t.Fatal(err)
		}
		converted[label], sources[label] = result, engine.New(source.Rules)
		for _, sample := range s.samplesOf(t, result) {
			key := doc.Hash(sample.Object)
			if labels[key] = append(labels[key], label); len(labels[key]) == 1 {
				samples = append(samples, sample)
			}
		}
	}
	s.await(t)
	verdicts := map[bool]int{}
	for _, sample := range samples {
		for some := range slices.Chunk(labels[doc.Hash(sample.Object)], policiesAtOnce) {
			created, err := s.ask(t, sample.Object, some...)
			if err != nil {
				continue
			}
			for _, label := range some {
				want := objects(t, sources[label], created)
				verdicts[want]++
				if s.warned(label) != want && !isNamed(converted[label], created, want) {
					t.Errorf("%s (%s) on %s: the source objects: %v; the server says %q", converted[label].Source.Location, label, sample.Location, want, s.warnings)
				}
			}
		}
	}
	t.Logf("%d policies; %d objects allowed and %d objected to", len(results), verdicts[false], verdicts[true])
	if min(verdicts[true], verdicts[false]) < len(results)/2 || len(results) == 0 {
		t.Error("that tests too little")
	}
}

func (s *server) samplesOf(t *testing.T, result *convert.Result) []*policy.Source {
	folder := filepath.Dir(result.Source.Location.File)
	if _, err := os.Stat(filepath.Join(folder, ".kyverno-test")); err == nil {
		folder = filepath.Join(folder, ".kyverno-test")
	}
	return slices.DeleteFunc(corpustest.Read(t, folder), func(sample *policy.Source) bool {
		return len(s.types.ForKind(kube.KindOf(sample.Object).GroupKind()).Versions) == 0
	})
}

// objects tells whether the source has anything against the creation of an object.
func objects(t *testing.T, source *engine.Snapshot, object doc.Object) bool {
	return slices.ContainsFunc(source.Run(t.Context(), creation(object)).Results, func(result policy.Result) bool {
		return result.Decision == policy.Violation || result.Decision == policy.Error
	})
}

func creation(object doc.Object) *policy.Request {
	name := kube.Namespace(object)
	namespace := doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name, "labels": doc.Object{"kubernetes.io/metadata.name": name}}}
	request := policy.NewRequest(inventory.New(namespace).World(), policy.Create, object)
	request.User.Username, request.User.Groups = "admin", []string{"system:masters", "system:authenticated"}
	return request
}

// isNamed tells whether the report has a quirk or a loss that accounts for the server's other answer.
func isNamed(result *convert.Result, object doc.Object, sourceObjects bool) bool {
	witness := form.Witness{Request: creation(object), Old: form.Side{Decision: policy.Allow}, New: form.Side{Decision: policy.Violation}, Stricter: true}
	if sourceObjects {
		witness.Old, witness.New, witness.Stricter = witness.New, witness.Old, false
	}
	return slices.ContainsFunc(result.Findings, func(f convert.Finding) bool { return f.Explains != nil && f.Explains(witness) })
}

type server struct {
	*controlplane.ControlPlane
	types      *kube.Types
	namespaces map[string]bool
	// warnings are those of the last request.
	warnings []string
}

func newServer(t *testing.T) *server {
	s := &server{ControlPlane: controlplane.ForTest(t), types: kube.NewTypes(), namespaces: map[string]bool{"": true}}
	config := *s.Config
	config.WarningHandler = s
	s.Client = dynamic.NewForConfigOrDie(&config)
	return s
}

func (s *server) HandleWarningHeader(_ int, _, text string) { s.warnings = append(s.warnings, text) }

// warned tells whether the policies with a label objected to the last request.
func (s *server) warned(label string) bool {
	return slices.ContainsFunc(s.warnings, func(text string) bool { return strings.Contains(text, "ValidatingAdmissionPolicy '"+label+"-") })
}

// install has the policies warn, so that the server returns the object as they saw it.
func (s *server) install(t *testing.T, label string, documents []doc.Object) {
	for _, document := range documents {
		document = doc.Set(document, doc.Path{"metadata", "name"}, label+"-"+kube.Name(document))
		if name := doc.Get[string](document, "spec", "policyName"); name != "" {
			document = doc.Set(document, doc.Path{"spec"}, doc.Object{
				"policyName": label + "-" + name, "validationActions": []any{"Warn"},
				"matchResources": doc.Object{"objectSelector": doc.Object{"matchLabels": doc.Object{pick + label: "yes"}}},
			})
		}
		if err := s.Create(t.Context(), document); err != nil {
			t.Error(err)
		}
	}
}

// await returns once one more policy is in force, and so all before it.
func (s *server) await(t *testing.T) {
	s.install(t, "last", converted(t, convert.Options{Target: form.VAP}, validatingPolicy(`validations: [{expression: "false"}]`)).Documents)
	controlplane.Eventually(t, func() error {
		_, err := s.ask(t, corpustest.Object(t, `{apiVersion: v1, kind: Pod, metadata: {name: a}}`), "last")
		if !s.warned("last") {
			return errors.Join(errors.New("the policies are not in force"), err)
		}
		return nil
	})
}

// ask fails for an object that the server finds invalid.
func (s *server) ask(t *testing.T, object doc.Object, labels ...string) (doc.Object, error) {
	if name := kube.Namespace(object); !s.namespaces[name] {
		s.namespaces[name] = true
		if err := s.CreateNamespace(t.Context(), name, nil); err != nil {
			return nil, err
		}
	}
	s.warnings, object = nil, admissible.Complete(object, s.types)
	for _, label := range labels {
		object = doc.Set(object, doc.Path{"metadata", "labels", pick + label}, "yes")
	}
	created, err := s.DryRun(t.Context(), object)
	if err != nil && strings.Contains(err.Error(), "ValidatingAdmissionPolicy '") {
		t.Errorf("a policy that should only warn denies: %v", err)
	}
	if len(labels) > 1 && len(strings.Join(s.warnings, "")) > warningsRoom {
		t.Errorf("the server may have dropped warnings of %v", labels)
	}
	return created, err
}
