package convert_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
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

// pick is the label by which an object chooses the one policy that is to see it.
const pick = "sanmon.dev/conversion"

// holdAgainstServer creates each VAP in a real kube-apiserver, and compares its answers on the policy's test objects with the source's.
func holdAgainstServer(t *testing.T, results []*convert.Result) {
	s := newServer(t)
	for i, result := range results {
		s.install(t, fmt.Sprint("c", i), result.Documents)
	}
	s.await(t)
	verdicts := map[bool]int{}
	for i, result := range results {
		source, err := load.Standard(load.Options{GatekeeperEngine: gatekeeper.Rego}).Load(result.Sources)
		if err != nil {
			t.Fatal(err)
		}
		samples := samplesOf(t, result)
		// Those that pass and those that fail tend to lie together.
		rand.New(rand.NewPCG(1, 1)).Shuffle(len(samples), func(a, b int) { samples[a], samples[b] = samples[b], samples[a] })
		for _, sample := range samples {
			created, err := s.ask(t, fmt.Sprint("c", i), sample.Object)
			if err != nil {
				continue
			}
			want := objects(t, engine.New(source.Rules), created)
			verdicts[want]++
			if got := len(s.warnings) > 0; got != want && !isNamed(result, created, want) {
				t.Errorf("%s on %s: the source objects: %v; the server says %q", result.Source.Location, sample.Location, want, s.warnings)
			}
		}
	}
	t.Logf("%d policies; %d objects allowed and %d objected to", len(results), verdicts[false], verdicts[true])
	if min(verdicts[true], verdicts[false]) < len(results)/2 || len(results) == 0 {
		t.Error("that tests too little")
	}
}

func samplesOf(t *testing.T, result *convert.Result) []*policy.Source {
	folder := filepath.Dir(result.Source.Location.File)
	if _, err := os.Stat(filepath.Join(folder, ".kyverno-test")); err == nil {
		folder = filepath.Join(folder, ".kyverno-test")
	}
	types := kube.NewTypes()
	return slices.DeleteFunc(corpustest.Read(t, folder), func(sample *policy.Source) bool {
		return len(types.ForKind(kube.KindOf(sample.Object).GroupKind()).Versions) == 0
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
	namespaces map[string]bool
	// warnings are those that policies gave for the last request.
	warnings []string
}

func newServer(t *testing.T) *server {
	s := &server{ControlPlane: controlplane.ForTest(t), namespaces: map[string]bool{"": true}}
	config := *s.Config
	config.WarningHandler = s
	s.Client = dynamic.NewForConfigOrDie(&config)
	return s
}

func (s *server) HandleWarningHeader(_ int, _, text string) {
	if strings.Contains(text, "ValidatingAdmissionPolicy") {
		s.warnings = append(s.warnings, text)
	}
}

// install has the policies warn, so that the server returns the object as they saw it.
func (s *server) install(t *testing.T, label string, documents []doc.Object) {
	for _, document := range documents {
		document = doc.Set(document, doc.Path{"metadata", "name"}, label+"-"+kube.Name(document))
		if name := doc.Get[string](document, "spec", "policyName"); name != "" {
			document = doc.Set(document, doc.Path{"spec"}, doc.Object{
				"policyName": label + "-" + name, "validationActions": []any{"Warn"},
				"matchResources": doc.Object{"objectSelector": doc.Object{"matchLabels": doc.Object{pick: label}}},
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
		_, err := s.ask(t, "last", corpustest.Object(t, `{apiVersion: v1, kind: Pod, metadata: {name: a}}`))
		if len(s.warnings) == 0 {
			return errors.Join(errors.New("the policies are not in force"), err)
		}
		return nil
	})
}

// ask fails for an object that the server finds invalid.
func (s *server) ask(t *testing.T, label string, object doc.Object) (doc.Object, error) {
	if name := kube.Namespace(object); !s.namespaces[name] {
		s.namespaces[name] = true
		if err := s.CreateNamespace(t.Context(), name, nil); err != nil {
			return nil, err
		}
	}
	s.warnings = nil
	return s.DryRun(t.Context(), doc.Set(admissible.Complete(object, kube.NewTypes()), doc.Path{"metadata", "labels", pick}, label))
}
