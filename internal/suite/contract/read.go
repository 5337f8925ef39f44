package contract

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// file is a contract that was read, and the faults found in it and in what it names.
type file struct {
	Contract
	policy.Build
	source *policy.Source
	// root is the folder that holds fixtures/, expected/ and the default implementations.
	root    string
	latency time.Duration
}

// Read returns the contract at path as it is written.
func Read(path string) (Contract, error) {
	f, err := read(path)
	if err != nil {
		return Contract{}, err
	}
	return f.Contract, nil
}

func read(path string) (*file, error) {
	documents, err := manifest.ParseFile(path)
	switch {
	case err != nil:
		return nil, err
	case len(documents) != 1 || documents[0].Source.Object == nil:
		return nil, policy.Diagnostic{Location: policy.Location{File: path}, Message: "a contract must be the only document in its file"}
	case documents[0].Repeated != nil:
		return nil, *documents[0].Repeated
	}
	f := &file{source: documents[0].Source}
	// A later version has keys of its own, which must not be reported as misspellings.
	if version, isSet := f.source.Object["version"].(int64); isSet && (version < 1 || version > Version) {
		f.errorf(doc.Path{"version"}, "contract version %d is not supported; this Sanmon reads version %d", version, Version)
		return nil, f.Err()
	}
	f.spellOutImplementations()
	if f.Decode(f.source, nil, &f.Contract) {
		f.validate()
		f.root = f.findRoot()
	}
	return f, f.Err()
}

// spellOutImplementations gives the long form to those that are a path or a list of paths.
func (f *file) spellOutImplementations() {
	for name, written := range doc.Get[doc.Object](f.source.Object, "implementations") {
		if path, isPath := written.(string); isPath {
			written = []any{path}
		}
		if paths, isList := written.([]any); isList {
			f.source.Object = doc.Set(f.source.Object, doc.Path{"implementations", name}, doc.Object{"paths": paths})
		}
	}
}

func (f *file) validate() {
	f.require(doc.Path{"policyId"}, f.PolicyID != "")
	for _, name := range slices.Sorted(maps.Keys(f.Implementations)) {
		at, written := doc.Path{"implementations", name}, f.Implementations[name]
		f.require(at.Child("paths"), len(written.Paths) > 0 && !slices.Contains(written.Paths, ""))
		oneOf(f, at.Child("engine"), written.Engine, gatekeeper.Rego, gatekeeper.CEL)
	}
	if f.Match != nil {
		f.validateMatch(doc.Path{"match"})
	}
	oneOf(f, doc.Path{"action"}, f.Action, policy.ActionDeny, policy.ActionWarn, policy.ActionObserve)
	oneOf(f, doc.Path{"budgets", "availability"}, f.Budgets.Availability, FailClosed, FailOpen)
	if written := f.Budgets.Latency; written != "" {
		var err error
		if f.latency, err = time.ParseDuration(written); err != nil || f.latency <= 0 {
			f.errorf(doc.Path{"budgets", "latency"}, "%q is not a positive duration, such as 5ms", written)
		}
	}
	for i, c := range f.Cases {
		f.validateCase(casePath(i), c)
		if first := f.caseIndex(c.Name); first < i && c.Name != "" {
			f.errorf(casePath(i).Child("name"), "%q is also the name of the case on line %d", c.Name, f.source.At(casePath(first)).Line)
		}
	}
	for i, loss := range f.AcceptedLosses {
		at := lossPath(i)
		f.require(at.Child("because"), strings.TrimSpace(loss.Because) != "")
		if (loss.Case == "") == (loss.Check == "") {
			f.errorf(at, "name either a case or a check")
		}
		oneOf(f, at.Child("check"), loss.Check, CheckRevision, CheckMatch, CheckParameters, CheckAction, CheckScanExisting, CheckLatency, CheckAvailability)
	}
}

func (f *file) validateMatch(at doc.Path) {
	f.require(at.Child("resources"), len(f.Match.Resources) > 0)
	for i, operation := range f.Match.Operations {
		oneOf(f, at.Child("operations").Index(i), operation, policy.Create, policy.Update, policy.Delete, policy.Connect, wildcard)
	}
	if _, err := metav1.LabelSelectorAsSelector(f.Match.NamespaceSelector); err != nil {
		f.errorf(at.Child("namespaceSelector"), "%v", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(f.Match.ObjectSelector); err != nil {
		f.errorf(at.Child("objectSelector"), "%v", err)
	}
}

func (f *file) validateCase(at doc.Path, c Case) {
	f.require(at.Child("name"), c.Name != "")
	f.require(at.Child("expected"), c.Expected != "")
	oneOf(f, at.Child("expected"), c.Expected, Allow, Violation, ExecutionFailure, AvailabilityPolicy)
	oneOf(f, at.Child("operation"), c.Operation, policy.Create, policy.Update, policy.Delete, policy.Connect)
	oneOf(f, at.Child("fault"), c.Fault, NoFault, MissingParameter, ExpressionError, EvaluatorUnavailable)
	if c.OrSkip && c.Expected != Allow {
		f.errorf(at.Child("orSkip"), "only a case that expects %s can be met by a skip", Allow)
	}
	if c.Fault != "" && (c.Fault == EvaluatorUnavailable) != (c.Expected == AvailabilityPolicy) {
		f.errorf(at.Child("fault"), "the fault %s and the expectation %s go together", EvaluatorUnavailable, AvailabilityPolicy)
	}
	if !c.OldObject.IsZero() && c.Operation != "" && c.Operation != policy.Update {
		f.errorf(at.Child("oldObject"), "only an UPDATE has an old object beside its fixture")
	}
}

func (f *file) require(at doc.Path, present bool) {
	if !present {
		f.errorf(at, "this is required")
	}
}

func (f *file) errorf(at doc.Path, format string, args ...any) {
	f.Errorf(f.source, at, format, args...)
}

func oneOf[T ~string](f *file, at doc.Path, value T, allowed ...T) {
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	f.OneOf(f.source, at, string(value), names...)
}

// resolve returns where a path of the contract leads.
func (f *file) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	folder := filepath.Dir(f.source.Location.File)
	// Join would take ".." out of the text, which leads elsewhere from a linked folder.
	if strings.HasPrefix(path, "..") {
		if target, err := filepath.EvalSymlinks(folder); err == nil {
			folder = target
		}
	}
	return filepath.Join(folder, filepath.FromSlash(path))
}

func (f *file) caseIndex(name string) int {
	return slices.IndexFunc(f.Cases, func(c Case) bool { return c.Name == name })
}

func casePath(i int) doc.Path { return doc.Path{"cases"}.Index(i) }

func lossPath(i int) doc.Path { return doc.Path{"acceptedLosses"}.Index(i) }
