package kyvernotest

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite/kyvernorun"
)

// FileName is what test files are usually called.
const FileName = "kyverno-test.yaml"

// Test is one document of a test file.
type Test struct {
	spec   testSpec
	source *policy.Source
}

type testSpec struct {
	kyvernofile.Header
	// Name is of the older schema.
	Name             string              `json:"name"`
	Policies         []string            `json:"policies"`
	Exceptions       []string            `json:"exceptions"`
	Resources        []string            `json:"resources"`
	TargetResources  []string            `json:"targetResources"`
	ParamResources   []string            `json:"paramResources"`
	ClusterResources []string            `json:"clusterResources"`
	JSONPayload      string              `json:"jsonPayload"`
	JSONPayloads     []string            `json:"jsonPayloads"`
	HTTPPayloads     []string            `json:"httpPayloads"`
	EnvoyPayloads    []string            `json:"envoyPayloads"`
	Variables        string              `json:"variables"`
	Values           *kyvernofile.Values `json:"values"`
	UserInfo         string              `json:"userinfo"`
	Context          string              `json:"context"`
	APICallResponses []cannedCall        `json:"apiCallResponses"`
	GlobalContext    []cannedEntry       `json:"globalContextEntries"`
	Results          []expectation       `json:"results"`
	Checks           []check             `json:"checks"`
}

type expectation struct {
	Policy                 string            `json:"policy"`
	Rule                   string            `json:"rule"`
	Kind                   string            `json:"kind"`
	Result                 kyvernorun.Status `json:"result"`
	Operation              policy.Operation  `json:"operation"`
	Resources              []string          `json:"resources"`
	ResourceSpecs          []resourceSpec    `json:"resourceSpecs"`
	PatchedResources       string            `json:"patchedResources"`
	GeneratedResource      string            `json:"generatedResource"`
	GeneratedResources     []string          `json:"generatedResources"`
	CloneSourceResource    string            `json:"cloneSourceResource"`
	FailOnMissingResources bool              `json:"failOnMissingResources"`

	// The policy's own kind says all that these do.
	IsValidatingAdmissionPolicy bool `json:"isValidatingAdmissionPolicy"`
	IsMutatingAdmissionPolicy   bool `json:"isMutatingAdmissionPolicy"`
	IsValidatingPolicy          bool `json:"isValidatingPolicy"`
	IsMutatingPolicy            bool `json:"isMutatingPolicy"`
	IsGeneratingPolicy          bool `json:"isGeneratingPolicy"`
	IsDeletingPolicy            bool `json:"isDeletingPolicy"`
	IsImageValidatingPolicy     bool `json:"isImageValidatingPolicy"`

	// These are of the older schema.
	Resource        string            `json:"resource"`
	Namespace       string            `json:"namespace"`
	Status          kyvernorun.Status `json:"status"`
	PatchedResource string            `json:"patchedResource"`

	location policy.Location
	// byKind keeps resources of another kind out, as the older schema did.
	byKind bool
}

type resourceSpec struct {
	Group       string `json:"group"`
	Version     string `json:"version"`
	Kind        string `json:"kind"`
	Namespace   string `json:"namespace"`
	Subresource string `json:"subresource"`
	Name        string `json:"name"`
}

// Read returns the tests in a file.
func Read(file string) ([]*Test, error) {
	documents, err := manifest.ParseFile(file)
	if err != nil {
		return nil, err
	}
	tests := make([]*Test, len(documents))
	for i, document := range documents {
		tests[i] = &Test{source: document.Source}
		if err := kyvernofile.Decode(document, &tests[i].spec); err != nil {
			return nil, err
		}
		if err := tests[i].complete(); err != nil {
			return nil, err
		}
	}
	return tests, nil
}

// Name is the test's name in either schema.
func (t *Test) Name() string {
	return cmp.Or(t.spec.Name, doc.Get[string](doc.Object(t.spec.Metadata), "name"))
}

// LegacyName is the name in the older schema, if the test has one.
func (t *Test) LegacyName() string { return t.spec.Name }

// File is where the test was read.
func (t *Test) File() string { return t.source.Location.File }

// complete checks the test and carries the older schema's fields over.
func (t *Test) complete() error {
	var build policy.Build
	if len(t.spec.HTTPPayloads)+len(t.spec.EnvoyPayloads) > 0 {
		build.Errorf(t.source, nil, "httpPayloads and envoyPayloads: HTTP and Envoy authorization are not supported")
	}
	if t.spec.JSONPayload != "" && len(t.spec.JSONPayloads) == 0 {
		t.spec.JSONPayloads = []string{t.spec.JSONPayload}
	}
	if t.spec.Values != nil {
		if err := t.spec.Values.Validate(); err != nil {
			build.Errorf(t.source, doc.Path{"values"}, "%v", err)
		}
	}
	for i := range t.spec.Results {
		e, at := &t.spec.Results[i], doc.Path{"results"}.Index(i)
		e.location = t.source.At(at)
		e.byKind = t.spec.Name != "" || e.Resource != ""
		e.Result, e.PatchedResources = cmp.Or(e.Result, e.Status), cmp.Or(e.PatchedResources, e.PatchedResource)
		if e.Resource != "" {
			e.Resources = append(e.Resources, e.Resource)
		}
		if e.Result == "" {
			build.Errorf(t.source, at, "result is missing")
		}
		build.OneOf(t.source, at.Child("result"), string(e.Result), "pass", "fail", "warn", "error", "skip")
		build.OneOf(t.source, at.Child("operation"), string(e.Operation), "CREATE", "UPDATE", "DELETE")
		if e.Operation != "" && e.IsDeletingPolicy {
			build.Errorf(t.source, at.Child("operation"), "not supported for deleting policies")
		}
	}
	return build.Err()
}

// path resolves a file name that the test gives. An empty one stays empty.
func (t *Test) path(name string) string {
	if name == "" || filepath.IsAbs(name) || kyvernorun.IsRemote(name) {
		return name
	}
	return filepath.Join(filepath.Dir(t.File()), name)
}

// paths resolves names and drops repeats.
func (t *Test) paths(names []string) []string {
	var paths []string
	for _, name := range names {
		if path := t.path(name); path != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (t *Test) errorAt(path doc.Path, format string, args ...any) error {
	return policy.Diagnostic{Location: t.source.At(path), Message: path.String() + ": " + fmt.Sprintf(format, args...)}
}
