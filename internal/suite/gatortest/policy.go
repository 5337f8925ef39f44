package gatortest

import (
	"fmt"
	"path/filepath"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// readPolicy returns a test's template, its constraint, and then its expansion templates.
func (r *runner) readPolicy(spec testSpec, at policy.Location) ([]*policy.Source, error) {
	var sources []*policy.Source
	for _, part := range []struct {
		field, file, group string
		several            bool
	}{
		{"template", spec.Template, gatekeeper.TemplateGroup, false},
		{"constraint", spec.Constraint, gatekeeper.ConstraintGroup, false},
		{"expansion", spec.Expansion, gatekeeper.ExpansionGroup, true},
	} {
		if part.file == "" {
			if part.several {
				continue
			}
			return nil, policy.Diagnostic{Location: at, Message: "invalid Suite: missing " + part.field}
		}
		found, err := r.readObjects(part.file)
		if err != nil {
			return nil, err
		}
		if !part.several && len(found) > 1 {
			r.report.Warnings = append(r.report.Warnings, warning(found[1].Location, "only the first document of a test's %s is used", part.field))
			found = found[:1]
		}
		for _, source := range found {
			if kind := kube.KindOf(source.Object); kind.Group != part.group {
				return nil, policy.Diagnostic{Location: source.Location, Message: fmt.Sprintf("a test's %s must be of the group %s, and this is a %s", part.field, part.group, kind.Kind)}
			}
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

// readObjects returns the objects of a file that the suite names, of which there must be some.
func (r *runner) readObjects(name string) ([]*policy.Source, error) {
	file := filepath.Join(r.folder, name)
	documents, err := parseFile(file)
	if err != nil {
		return nil, err
	}
	var batch manifest.Batch
	if err := (&manifest.Reader{Lenient: true}).Add(&batch, documents, false); err != nil {
		return nil, err
	}
	if len(batch.Sources) == 0 {
		return nil, fmt.Errorf("missing objects: path %q defines no YAML objects", file)
	}
	r.report.Warnings = append(r.report.Warnings, batch.Warnings...)
	return batch.Sources, nil
}

func (r *runner) load(trace *policy.Trace, sources ...*policy.Source) (*load.Set, error) {
	options := r.Gatekeeper
	options.RefuseConflicts = true
	loader := load.New(gatekeeper.New(options))
	loader.Lenient, loader.Trace = true, trace
	return loader.Load(sources)
}

func (r *runner) compile(sources []*policy.Source) (*engine.Snapshot, error) {
	set, err := r.load(r.Trace, sources...)
	if err != nil {
		return nil, err
	}
	r.report.Warnings = append(r.report.Warnings, set.Warnings...)
	// The index goes by a request's header, which a hand-written AdmissionReview may leave out.
	for _, rule := range set.Rules {
		rule.Scope = policy.Scope{}
	}
	return engine.New(set.Rules), nil
}

// expectInvalid succeeds if the constraint is refused for a fault in its own spec.
func (r *runner) expectInvalid(template, constraint *policy.Source) error {
	if _, err := r.load(nil, template); err != nil {
		return err
	}
	if doc.Get[string](template.Object, "spec", "crd", "spec", "names", "kind") != kube.KindOf(constraint.Object).Kind {
		return policy.Diagnostic{Location: constraint.Location, Message: "the constraint is not of the kind that the test's template defines"}
	}
	if _, err := r.load(nil, template, constraint); err == nil {
		return errValid
	}
	return nil
}
