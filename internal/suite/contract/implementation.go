package contract

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// implementation is an [Implementation] that was read and compiled.
type implementation struct {
	registries     policy.Registries
	name, policyID string
	loader         *load.Loader
	sources        []*policy.Source
	inputs         kyvernofile.Inputs
	// rules are those that the contract is about, and policies the documents that they were made of.
	rules    []*policy.Rule
	policies []*policy.Source
	// expansions belong to no policy, but decide what a Gatekeeper constraint sees.
	expansions []*policy.Rule
	// objects are the documents that are not policies.
	objects []doc.Object

	// lookedUp holds the objects that a case's rules asked for by name.
	lookedUp map[identity]bool
	// slowest is the case that took longest, if latency was measured.
	slowest struct {
		name string
		took time.Duration
	}
}

func (f *file) open(name string, paths []string, engine string, trace *policy.Trace) (*implementation, error) {
	impl := &implementation{
		name: name, policyID: f.PolicyID, lookedUp: map[identity]bool{},
		loader: load.Standard(load.Options{GatekeeperEngine: engine}),
	}
	impl.loader.Trace = trace
	if err := impl.read(paths); err != nil {
		return nil, err
	}
	for _, source := range impl.sources {
		if gatekeeper.IsLoneTemplate(source, impl.sources) {
			impl.sources = append(impl.sources, gatekeeper.ConstraintFor(source, f.Parameters))
		}
	}
	set, err := impl.load(impl.sources)
	if err != nil {
		return nil, err
	}
	f.Diagnostics = append(f.Diagnostics, set.Warnings...)
	if impl.rules, impl.expansions = impl.choose(set.Rules); len(impl.rules) == 0 {
		return nil, policy.Diagnostic{
			Location: f.source.At(doc.Path{"implementations", name}),
			Message:  fmt.Sprintf("the implementation %s has no policy that runs, in %s", name, strings.Join(paths, ", ")),
		}
	}
	impl.policies = set.Sources(func(rule *policy.Rule) bool {
		return slices.ContainsFunc(impl.rules, func(chosen *policy.Rule) bool { return chosen.Policy == rule.Policy })
	})
	impl.objects = slices.Concat(manifest.Batch{Sources: set.Inventory}.Objects(), impl.inputs.Objects())
	return impl, nil
}

func (impl *implementation) load(sources []*policy.Source) (*load.Set, error) {
	set, err := impl.loader.Load(sources)
	config, warnings, configErr := kyvernoconfig.Among(set.Inventory)
	set.Rules, set.Warnings = config.Restrict(set.Rules), append(set.Warnings, warnings...)
	return set, errors.Join(err, configErr)
}

func (impl *implementation) read(paths []string) error {
	var reader manifest.Reader
	var batch manifest.Batch
	var errs []error
	for _, path := range paths {
		listing, err := manifest.List(path)
		errs = append(errs, err)
		for _, file := range listing.Files {
			documents, err := manifest.ParseFile(file)
			errs = append(errs, err)
			for _, document := range documents {
				if taken, err := impl.takeToolFile(document); taken {
					errs = append(errs, err)
				} else {
					errs = append(errs, reader.Add(&batch, []manifest.Document{document}, listing.Folder))
				}
			}
		}
	}
	impl.sources = batch.Sources
	return errors.Join(errs...)
}

// takeToolFile reads a document with which Kyverno's command line stands in for a cluster, and drops the tools' tests.
func (impl *implementation) takeToolFile(document manifest.Document) (taken bool, err error) {
	kind := kube.KindOf(document.Source.Object)
	object := document.Source.Object
	oldValues := kind.Kind == "" && strings.HasPrefix(filepath.Base(document.Source.Location.File), "value") &&
		(object["policies"] != nil || object["globalValues"] != nil || object["namespaceSelector"] != nil)
	switch {
	case kind.Group != "cli.kyverno.io" && !oldValues:
		return kind.Group == "test.gatekeeper.sh", nil
	case oldValues, strings.HasPrefix(kind.Kind, "Value"):
		return true, impl.addValues(document)
	case kind.Kind == "UserInfo":
		return true, kyvernofile.Decode(document, &impl.inputs.User)
	case kind.Kind == "Context":
		var added kyvernofile.Context
		err := kyvernofile.Decode(document, &added)
		all := &impl.inputs.Context.Spec
		all.Resources, all.Images = append(all.Resources, added.Spec.Resources...), append(all.Images, added.Spec.Images...)
		return true, err
	default:
		return true, nil
	}
}

func (impl *implementation) addValues(document manifest.Document) error {
	var added kyvernofile.Values
	if err := kyvernofile.Decode(document, &added); err != nil {
		return err
	}
	if err := added.Validate(); err != nil {
		return policy.Diagnostic{Location: document.Source.Location, Message: err.Error()}
	}
	all := &impl.inputs.Values
	for name, value := range added.Global {
		// The operation is the case's to choose.
		if name != kyvernofile.OperationKey {
			all.Global = doc.Set(all.Global, doc.Path{name}, value)
		}
	}
	all.Policies, all.Subresources = append(all.Policies, added.Policies...), append(all.Subresources, added.Subresources...)
	all.Namespaces, all.NamespaceLabels = append(all.Namespaces, added.Namespaces...), append(all.NamespaceLabels, added.NamespaceLabels...)
	return nil
}

// choose returns the rules with the contract's policy id, or all if none has it.
func (impl *implementation) choose(all []*policy.Rule) (rules, expansions []*policy.Rule) {
	named := slices.ContainsFunc(all, func(rule *policy.Rule) bool { return rule.Policy.ID == impl.policyID && rule.Stage != policy.Expand })
	for _, rule := range all {
		if rule.Stage == policy.Expand {
			expansions = append(expansions, rule)
		} else if !named || rule.Policy.ID == impl.policyID {
			rules = append(rules, rule)
		}
	}
	return rules, expansions
}

// rulesWith compiles the rules again with other parameters, or none, in their constraints.
func (impl *implementation) rulesWith(parameters doc.Object) ([]*policy.Rule, error) {
	sources := slices.Clone(impl.sources)
	for i, source := range sources {
		same := func(chosen *policy.Source) bool { return identityOf(chosen.Object) == identityOf(source.Object) }
		if gatekeeper.IsConstraint(source) && slices.ContainsFunc(impl.policies, same) {
			sources[i] = gatekeeper.WithParameters(source, parameters)
		}
	}
	set, err := impl.load(sources)
	rules, _ := impl.choose(set.Rules)
	return rules, err
}

// fields calls visit with every field at any depth of a tree.
func fields(tree any, visit func(key string, value any)) {
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			fields(element, visit)
		}
	case doc.Object:
		for key, value := range tree {
			visit(key, value)
			fields(value, visit)
		}
	}
}
