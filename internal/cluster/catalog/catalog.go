// Package catalog compiles a cluster's stored policies. Unlike files, they come from many
// owners, so one that is broken must neither hold up the others nor let its requests through.
package catalog

import (
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// Options say which stored objects count, and how.
type Options struct {
	Load load.Options
	// ExceptionNamespaces are where a PolicyException counts.
	ExceptionNamespaces glob.Set
	// GatekeeperNamespace is where a Config counts.
	GatekeeperNamespace string
	// GatekeeperOperations are those that a template sees unless it names its own.
	GatekeeperOperations []policy.Operation
	// Controllers are those that run.
	Controllers []names.Controller
}

// Catalog is the stored policies, compiled.
type Catalog struct {
	// Rules are those that run on admission, in order.
	Rules []*policy.Rule
	// Background are the others: those that generate, change or delete other
	// objects, if their controller runs, and those with admission switched off.
	Background []*policy.Rule
	// Faults and Warnings are by [feed.Object.Key]. A policy with a fault is not enforced as written.
	Faults, Warnings map[string][]string
	// Config is Gatekeeper's, or nil.
	Config doc.Object
}

// KeyOf returns the key of the object that rule was compiled from.
func KeyOf(rule *policy.Rule) string { return rule.Policy.Source.Location.File }

// RulesByKey returns those that run on admission, by the key of their object.
func (c *Catalog) RulesByKey() map[string][]*policy.Rule {
	rules := map[string][]*policy.Rule{}
	for _, rule := range c.Rules {
		rules[KeyOf(rule)] = append(rules[KeyOf(rule)], rule)
	}
	return rules
}

// Compiler makes catalogs, and compiles only what changed. It is for one goroutine.
type Compiler struct {
	options          Options
	loader, standIns *load.Loader
	// lastGood is by the UID of the policy.
	lastGood map[string]version
}

// version is a policy's rules, and the exceptions or the Config that were compiled into them.
type version struct {
	rules      []*policy.Rule
	exemptions []*policy.Source
}

func versionsIn(set *load.Set) map[string]version {
	versions := map[string]version{}
	for _, unit := range set.Units() {
		exemptions := slices.DeleteFunc(slices.Clone(unit.Sources), func(source *policy.Source) bool {
			kind := kube.KindOf(source.Object)
			return kind.Kind != "PolicyException" && kind.Group != feed.ConfigGroup
		})
		for _, rule := range unit.Rules {
			uid := kube.UID(rule.Policy.Source.Object)
			versions[uid] = version{append(versions[uid].rules, rule), exemptions}
		}
	}
	return versions
}

// holdsAmong reports whether v has rules that exempt no more than sources still do.
func (v version) holdsAmong(sources []*policy.Source) bool {
	return v.rules != nil && !slices.ContainsFunc(v.exemptions, func(exemption *policy.Source) bool {
		return !slices.ContainsFunc(sources, func(source *policy.Source) bool {
			return source.Location == exemption.Location && doc.Equal(source.Object["spec"], exemption.Object["spec"])
		})
	})
}

// NewCompiler returns a compiler that has seen nothing yet.
func NewCompiler(options Options) *Compiler {
	return &Compiler{options: options, loader: load.Standard(options.Load), standIns: load.Standard(options.Load)}
}

// Compile never fails. In place of a broken policy it puts the rules of its last good
// version or, if it has seen none, rules that match the same requests and report an error.
func (c *Compiler) Compile(objects []*feed.Object) *Catalog {
	catalog := &Catalog{Faults: map[string][]string{}, Warnings: map[string][]string{}}
	sources, templates := c.sources(objects, catalog)
	set := loadSound(c.loader, sources, catalog)
	rules, lastGood := set.Rules, versionsIn(set)
	var unknown, configs []*policy.Source
	for _, source := range sources {
		key, kind := source.Location.File, kube.KindOf(source.Object)
		if template := templates[kind.Kind]; kind.Group == feed.ConstraintGroup && catalog.Faults[template.Location.File] != nil {
			catalog.Faults[key] = []string{"its template is broken: " + strings.Join(catalog.Faults[template.Location.File], "; ")}
		}
		switch earlier := c.lastGood[kube.UID(source.Object)]; {
		case catalog.Faults[key] == nil && kind.Group == feed.ConfigGroup && kube.Name(source.Object) == "config":
			catalog.Config, configs = source.Object, []*policy.Source{source}
		case catalog.Faults[key] == nil:
		case earlier.holdsAmong(sources):
			rules, lastGood[kube.UID(source.Object)] = append(rules, earlier.rules...), earlier
		default:
			unknown = append(unknown, source)
		}
	}
	c.lastGood = lastGood
	for _, rule := range append(rules, c.standInRules(unknown, configs, catalog.Faults)...) {
		catalog.add(rule, templates, c.options)
	}
	catalog.noteSwitchedOff(sources, lastGood)
	catalog.noteLostExceptions(sources)
	return catalog
}

// sources returns the objects that count, and the templates among them by the kind that they define.
func (c *Compiler) sources(objects []*feed.Object, catalog *Catalog) (sources []*policy.Source, templates map[string]*policy.Source) {
	templates = map[string]*policy.Source{}
	for _, object := range objects {
		source := sourceOf(object)
		if reason := c.options.ignores(object); reason != "" {
			catalog.Warnings[object.Key] = []string{reason}
		} else if c.loader.Claims(source) {
			sources = append(sources, source)
		}
		if object.Kind.Group == feed.TemplateGroup {
			templates[ConstraintKind(object.Stored)] = source
		}
	}
	// Constraints outlive their template until the garbage collector comes.
	return slices.DeleteFunc(sources, func(source *policy.Source) bool {
		kind := kube.KindOf(source.Object)
		orphan := kind.Group == feed.ConstraintGroup && templates[kind.Kind] == nil
		if orphan {
			catalog.Faults[source.Location.File] = []string{"no ConstraintTemplate defines the kind " + kind.Kind}
		}
		return orphan
	}), templates
}

// ConstraintKind returns the kind that a ConstraintTemplate defines.
func ConstraintKind(template doc.Object) string {
	return doc.Get[string](template, "spec", "crd", "spec", "names", "kind")
}

// ignores says why an object has no effect where it is, or returns "".
func (o Options) ignores(object *feed.Object) string {
	switch namespace := kube.Namespace(object.Stored); {
	case object.Kind.Kind == "PolicyException" && !o.ExceptionNamespaces.Match(namespace):
		return fmt.Sprintf("this has no effect: the namespace %s is not among --exception-namespace", namespace)
	case object.Kind.Group == feed.ConfigGroup && namespace != o.GatekeeperNamespace:
		return "this has no effect: a Config counts only in the namespace " + o.GatekeeperNamespace
	default:
		return ""
	}
}

// sourceOf leaves out what changes with a status, so that writing one recompiles nothing.
func sourceOf(object *feed.Object) *policy.Source {
	stripped := doc.Delete(object.Stored, doc.Path{"status"})
	for _, field := range []string{"resourceVersion", "managedFields"} {
		stripped = doc.Delete(stripped, doc.Path{"metadata", field})
	}
	return &policy.Source{Object: stripped, Location: policy.Location{File: object.Key}}
}

// loadSound loads sources, leaving out the broken ones, which take their whole unit with them.
func loadSound(loader *load.Loader, sources []*policy.Source, catalog *Catalog) *load.Set {
	for {
		set, err := loader.Load(sources)
		for _, fault := range load.Faults(err) {
			catalog.Faults[fault.Location.File] = append(catalog.Faults[fault.Location.File], fault.Message)
		}
		sound := slices.DeleteFunc(slices.Clone(sources), func(source *policy.Source) bool { return catalog.Faults[source.Location.File] != nil })
		if len(sound) == len(sources) {
			for _, warning := range set.Warnings {
				catalog.Warnings[warning.Location.File] = append(catalog.Warnings[warning.Location.File], warning.Message)
			}
			return set
		}
		sources = sound
	}
}

// add files rule under where it runs.
func (c *Catalog) add(rule *policy.Rule, templates map[string]*policy.Source, options Options) {
	spec := rule.Policy.Source.Object["spec"]
	switch off := options.switchedOff(rule); {
	case off != "":
		if key := KeyOf(rule); !slices.Contains(c.Faults[key], off) {
			c.Faults[key] = append(c.Faults[key], off)
		}
	case ControllerOf(rule) != "":
		c.Background = append(c.Background, rule)
	case rule.Executor.Family() == policy.GatekeeperFamily:
		// Another policy may bring a DELETE to the webhook, which a constraint on Pods must not then refuse.
		narrowed := *rule
		narrowed.Scope.Operations = gatekeeperOperations(rule, templates[rule.Policy.Kind], options)
		c.Rules = append(c.Rules, &narrowed)
	case doc.Get[string](spec, "evaluation", "mode") == "JSON":
	case doc.Get[any](spec, "admission") == false, doc.Get[any](spec, "evaluation", "admission", "enabled") == false:
		c.Background = append(c.Background, rule)
	default:
		c.Rules = append(c.Rules, rule)
	}
}

func gatekeeperOperations(rule *policy.Rule, template *policy.Source, options Options) (operations []policy.Operation) {
	if rule.Stage != policy.Validate {
		return []policy.Operation{policy.Create, policy.Update}
	}
	for _, operation := range doc.Get[[]any](template.Object, "spec", "targets", "0", "operations") {
		if operation == "*" {
			return []policy.Operation{policy.Create, policy.Update, policy.Delete, policy.Connect}
		}
		operations = append(operations, policy.Operation(doc.Get[string](operation)))
	}
	if operations == nil {
		return options.GatekeeperOperations
	}
	return operations
}

// noteSwitchedOff turns into faults the conflicts for which mutators and expansions have no rule.
func (c *Catalog) noteSwitchedOff(sources []*policy.Source, versions map[string]version) {
	for _, source := range sources {
		key, group := source.Location.File, kube.KindOf(source.Object).Group
		if (group == feed.MutationGroup || group == feed.ExpansionGroup) && versions[kube.UID(source.Object)].rules == nil && c.Faults[key] == nil {
			c.Faults[key] = append([]string{"it is switched off"}, c.Warnings[key]...)
		}
	}
}
