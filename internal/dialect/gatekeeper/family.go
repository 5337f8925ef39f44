package gatekeeper

import (
	"slices"
	"sync"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// family is a template with its constraints.
type family struct {
	source      *policy.Source
	template    *sharedTemplate
	constraints []*policy.Source
}

// families groups constraints by template. A template that has not changed since the last call is not compiled again.
func (d *dialect) families(build *policy.Build, templates, constraints []*policy.Source) []family {
	kinds := make([]string, len(templates))
	for i, template := range templates {
		kinds[i] = doc.Get[string](template.Object, templateKindPath()...)
	}
	byKind := map[string][]*policy.Source{}
	for _, constraint := range constraints {
		kind := kube.KindOf(constraint.Object).Kind
		byKind[kind] = append(byKind[kind], constraint)
		if !slices.Contains(kinds, kind) {
			build.Errorf(constraint, doc.Path{"kind"}, "no ConstraintTemplate defines the kind %s%s", kind, policy.Suggest(kind, kinds))
		}
	}
	families, kept := make([]family, len(templates)), map[doc.Digest]*sharedTemplate{}
	for i, source := range templates {
		digest := doc.Hash([]any{source.Location.File, source.Object, build.Lenient})
		if kept[digest] = d.templates[digest]; kept[digest] == nil {
			kept[digest] = &sharedTemplate{dialect: d, source: source}
		}
		families[i] = family{source, kept[digest], byKind[kinds[i]]}
	}
	d.templates = kept
	return families
}

func (f family) units(exemptions *target.Exemptions) []policy.Unit {
	if len(f.constraints) == 0 {
		return []policy.Unit{{Sources: []*policy.Source{f.source}, Compile: func(build *policy.Build) []*policy.Rule {
			f.template.get(build)
			build.Warnf(f.source, nil, "ConstraintTemplate %s has no constraint, so it checks nothing", kube.Name(f.source.Object))
			return nil
		}}}
	}
	units := make([]policy.Unit, len(f.constraints))
	for i, constraint := range f.constraints {
		units[i] = policy.Unit{Sources: []*policy.Source{constraint, f.source}, Compile: func(build *policy.Build) []*policy.Rule {
			if template := f.template.get(build); template != nil {
				return template.compileConstraint(build, constraint, exemptions)
			}
			return nil
		}}
	}
	return units
}

// sharedTemplate is compiled by whichever of its constraints needs it first.
type sharedTemplate struct {
	dialect *dialect
	source  *policy.Source

	mutex    sync.Mutex
	build    *policy.Build
	compiled *template
}

// get returns the template and repeats its diagnostics. It returns nil if there is an error among them.
func (s *sharedTemplate) get(build *policy.Build) *template {
	if build.Probe != nil {
		// A probe belongs to one unit, and is compiled into the code.
		return s.dialect.compileTemplate(build, s.source)
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.build == nil {
		own := &policy.Build{Lenient: build.Lenient, Trace: build.Trace}
		s.compiled = s.dialect.compileTemplate(own, s.source)
		s.build = own
	}
	build.Diagnostics = append(build.Diagnostics, s.build.Diagnostics...)
	return s.compiled
}
