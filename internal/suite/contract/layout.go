package contract

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// findRoot looks above the contract's folder only where the layout calls for it,
// so that a contract saved below another policy's folder does not take on its results.
func (f *file) findRoot() string {
	own := f.resolve(".")
	absolute, _ := filepath.Abs(own) // Without a working directory the contract could not have been read.
	name := filepath.Base(absolute)
	if len(engineFolders(own)) == 0 && (f.Implementations == nil || name == "contract" || name == "contracts") {
		return f.resolve("..")
	}
	return own
}

func engineFolders(root string) map[string]Implementation {
	found := map[string]Implementation{}
	entries, _ := os.ReadDir(root) // A contract without implementations is reported.
	for _, entry := range entries {
		path := filepath.Join(root, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() && isEngineFolder(entry.Name()) {
			found[entry.Name()] = Implementation{Paths: []string{path}}
		}
	}
	return found
}

// isEngineFolder is true of names such as vap and kyverno-classic.
func isEngineFolder(name string) bool {
	if i := strings.IndexAny(name, "-_"); i >= 0 && i < len(name)-1 {
		name = name[:i]
	}
	return slices.Contains([]string{"vap", "map", "gatekeeper", "kyverno"}, name)
}

// locateImplementations returns the implementations with paths that can be opened.
func (f *file) locateImplementations() map[string]Implementation {
	if f.Implementations == nil {
		return engineFolders(f.root)
	}
	located := map[string]Implementation{}
	for name, written := range f.Implementations {
		paths := make([]string, len(written.Paths))
		for i, path := range written.Paths {
			paths[i] = f.resolve(path)
		}
		located[name] = Implementation{Paths: paths, Engine: written.Engine}
	}
	return located
}

// locateFixture takes a bare name for that of a file in fixtures/, and anything else for a path.
func (f *file) locateFixture(name string) (path string, found bool) {
	candidates := []string{f.resolve(name)}
	if filepath.Base(name) == name {
		inFolder := filepath.Join(f.root, "fixtures", name)
		candidates = append(candidates, inFolder+".yaml", inFolder+".yml", inFolder+".json", inFolder)
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			return path, true
		}
	}
	return "", false
}

// results is a document of expected/results.yaml.
type results struct {
	PolicyID string     `json:"policyId"`
	Revision string     `json:"revision"`
	Results  []expected `json:"results"`
}

type expected struct {
	Case     string          `json:"case"`
	Fixture  string          `json:"fixture"`
	Decision policy.Decision `json:"decision"`
	Reason   policy.Reason   `json:"reason"`
	Message  string          `json:"message"`
}

// droppedCase is one that expected/results.yaml has and the contract lacks.
type droppedCase struct {
	name     string
	location policy.Location
}

// applyResults completes the cases from expected/results.yaml, if there is such a file.
func (f *file) applyResults() (dropped []droppedCase, err error) {
	path := filepath.Join(f.root, "expected", "results.yaml")
	if _, err := os.Stat(path); os.IsNotExist(err) {
		return nil, nil
	}
	documents, err := manifest.ParseFile(path)
	if err != nil {
		return nil, err
	}
	var others []string
	found := false
	for _, document := range documents {
		if document.Repeated != nil {
			return nil, *document.Repeated
		}
		var written results
		if !f.Decode(document.Source, nil, &written) {
			return nil, nil
		}
		if document.Source.Object != nil && cmp.Or(written.PolicyID, f.PolicyID) == f.PolicyID {
			dropped, found = append(dropped, f.merge(document.Source, written)...), true
		}
		others = append(others, written.PolicyID)
	}
	if !found {
		f.errorf(doc.Path{"policyId"}, "%s has no results for %q%s", path, f.PolicyID, policy.Suggest(f.PolicyID, others))
	}
	return dropped, nil
}

func (f *file) merge(source *policy.Source, written results) (dropped []droppedCase) {
	if written.Revision != "" && f.Revision != "" && written.Revision != f.Revision {
		f.Errorf(source, doc.Path{"revision"}, "these are the results of %s, but the contract is at %s", written.Revision, f.Revision)
	}
	for i, result := range written.Results {
		at, index := doc.Path{"results"}.Index(i), f.caseIndex(result.Case)
		switch {
		case !f.OneOf(source, at.Child("decision"), string(result.Decision), string(policy.Allow), string(policy.Violation), string(policy.Error)):
		case result.Case == "":
			f.Errorf(source, at.Child("case"), "this is required")
		case slices.ContainsFunc(written.Results[:i], func(earlier expected) bool { return earlier.Case == result.Case }):
			f.Errorf(source, at.Child("case"), "%q already has a result", result.Case)
		case index < 0:
			dropped = append(dropped, droppedCase{result.Case, source.At(at)})
		case result.Decision != "" && result.Decision != f.Cases[index].Expected.decision():
			f.Errorf(source, at.Child("decision"), "%s contradicts the contract, which expects %s", result.Decision, f.Cases[index].Expected)
		default:
			f.Cases[index].complete(result)
		}
	}
	return dropped
}

// complete fills in what the case leaves open. A result can ask for a fault only by its reason.
func (c *Case) complete(result expected) {
	if c.Fixture.IsZero() {
		c.Fixture.Path = result.Fixture
	}
	c.Reason, c.Message = cmp.Or(c.Reason, result.Reason), cmp.Or(c.Message, result.Message)
	if c.Expected == ExecutionFailure {
		c.Fault = cmp.Or(c.Fault, map[policy.Reason]Fault{policy.ParameterMissing: MissingParameter, policy.ExpressionError: ExpressionError}[result.Reason])
	}
}

func (e Expectation) decision() policy.Decision {
	switch e {
	case Allow:
		return policy.Allow
	case Violation:
		return policy.Violation
	default:
		return policy.Error
	}
}
