// Package gatekeeper compiles Gatekeeper's templates and constraints, mutators and expansion templates.
package gatekeeper

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/mutator"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/provider"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// The API groups of the documents that the dialect compiles.
const (
	TemplateGroup   = "templates.gatekeeper.sh"
	ConstraintGroup = "constraints.gatekeeper.sh"
	ExpansionGroup  = "expansion.gatekeeper.sh"
	mutationGroup   = "mutations.gatekeeper.sh"
	ConfigGroup     = "config.gatekeeper.sh"
)

// The values of [Options.Engine].
const (
	Rego = "rego"
	CEL  = "cel"
)

// Options stand for the flags of a Gatekeeper installation. The zero value is its chart's defaults.
type Options struct {
	// Engine picks one half of a template that has both. Gatekeeper picks [CEL].
	Engine string
	// CELFailurePolicy is for the CEL templates that name none.
	CELFailurePolicy policy.FailurePolicy
	// ExemptNamespaces may opt out with the label admission.gatekeeper.sh/ignore.
	// A name may have a * at either end. gatekeeper-system always may.
	ExemptNamespaces []string
	// RefuseConflicts makes an error, as gator does, of the mutators and expansion
	// templates that Gatekeeper switches off because they contradict one another.
	RefuseConflicts bool
}

type dialect struct {
	Options
	externalData provider.Builtin
	// templates are those of the latest call of Units.
	templates map[doc.Digest]*sharedTemplate
}

// New returns the dialect, for one loader.
func New(options Options) policy.Dialect { return &dialect{Options: options} }

// Claims implements [policy.Dialect]. Providers are left to the inventory, where rules look them up.
func (*dialect) Claims(kind schema.GroupVersionKind) bool {
	return servedVersions(kind.GroupKind()) != nil
}

func servedVersions(kind schema.GroupKind) []string {
	switch {
	case kind == schema.GroupKind{Group: ConfigGroup, Kind: "Config"}, kind == schema.GroupKind{Group: mutationGroup, Kind: "AssignImage"}:
		return []string{"v1alpha1"}
	case kind.Group == ConstraintGroup, kind == schema.GroupKind{Group: ExpansionGroup, Kind: "ExpansionTemplate"}:
		return []string{"v1beta1", "v1alpha1"}
	case kind == schema.GroupKind{Group: TemplateGroup, Kind: "ConstraintTemplate"}, kind.Group == mutationGroup && slices.Contains(mutator.Kinds(), kind.Kind):
		return []string{"v1", "v1beta1", "v1alpha1"}
	default:
		return nil
	}
}

// Units implements [policy.Dialect]. Each constraint is a unit of its own. The
// mutators compile together, as do the expansion templates, because they can conflict.
func (d *dialect) Units(sources []*policy.Source, build *policy.Build) []policy.Unit {
	byGroup := map[string][]*policy.Source{}
	for _, source := range sources {
		checkHeader(build, source)
		group := kube.KindOf(source.Object).Group
		byGroup[group] = append(byGroup[group], source)
	}
	config := chooseConfig(build, byGroup[ConfigGroup])
	exemptions := target.CompileExemptions(build, config, append([]string{target.SystemNamespace}, d.ExemptNamespaces...))

	var units []policy.Unit
	for _, family := range d.families(build, byGroup[TemplateGroup], byGroup[ConstraintGroup]) {
		units = append(units, family.units(exemptions)...)
	}
	if mutators := byGroup[mutationGroup]; mutators != nil {
		units = append(units, policy.Unit{Sources: mutators, Compile: func(build *policy.Build) []*policy.Rule {
			return mutator.Compile(build, mutators, exemptions, d.conflictReport(build))
		}})
	}
	if expansions := byGroup[ExpansionGroup]; expansions != nil {
		units = append(units, policy.Unit{Sources: expansions, Compile: func(build *policy.Build) []*policy.Rule {
			return compileExpansions(build, expansions, exemptions, d.conflictReport(build))
		}})
	}
	if config != nil {
		for i := range units {
			units[i].Sources = append(units[i].Sources, config)
		}
	}
	return units
}

func (d *dialect) conflictReport(build *policy.Build) mutator.Report {
	if d.RefuseConflicts {
		return build.Errorf
	}
	return build.Warnf
}

// checkHeader reports what is wrong with a document outside its spec.
func checkHeader(build *policy.Build, source *policy.Source) {
	kind := kube.KindOf(source.Object)
	build.OneOf(source, doc.Path{"apiVersion"}, kind.Version, servedVersions(kind.GroupKind())...)
	if kube.Name(source.Object) == "" {
		build.Errorf(source, doc.Path{"metadata"}, "a %s needs a name", kind.Kind)
	}
	report := build.Errorf
	// A constraint whose match stands beside its spec would apply to everything, so even gator refuses it.
	if build.Lenient && kind.Group != ConstraintGroup {
		report = build.Warnf
	}
	known := []string{"apiVersion", "kind", "metadata", "spec", "status"}
	for _, key := range slices.Sorted(maps.Keys(source.Object)) {
		if !slices.Contains(known, key) {
			report(source, doc.Path{key}, "unknown field%s", policy.Suggest(key, known))
		}
	}
}

func chooseConfig(build *policy.Build, configs []*policy.Source) (chosen *policy.Source) {
	for _, config := range configs {
		switch {
		case kube.Name(config.Object) != "config":
			build.Warnf(config, doc.Path{"metadata", "name"}, `only the Config named "config" has any effect`)
		case chosen == nil || kube.Namespace(chosen.Object) == kube.Namespace(config.Object):
			chosen = config
		default:
			if kube.Namespace(chosen.Object) != target.SystemNamespace {
				chosen, config = config, chosen
			}
			build.Warnf(config, nil, "this has no effect, since the Config at %s counts", chosen.Location)
		}
	}
	return chosen
}
