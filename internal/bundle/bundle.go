// Package bundle reads policies and inventory from files into rules and the world that they see.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// Spec says where a bundle is. Opening it again compiles only what changed.
type Spec struct {
	Policies, Inventory []string
	// Namespace is that of namespaced policies and inventory which name none.
	Namespace string
	// Beside are the objects to be decided. Their Namespaces and CustomResourceDefinitions
	// will exist by the time the others are applied; the rest is not inventory.
	Beside []doc.Object
	// Supplied is inventory that was not read from Kubernetes manifests.
	Supplied []doc.Object
	// Raw leaves the inventory without kube-apiserver's defaults.
	Raw     bool
	Reader  *manifest.Reader
	Loader  *load.Loader
	Network policy.Network
	// Registries may be nil.
	Registries policy.Registries
}

// Bundle is compiled policies and their world.
type Bundle struct {
	*load.Set
	World *policy.World
	// LeftOut and Hidden are as in [manifest.Batch].
	LeftOut []policy.Location
	Hidden  []string
	store   *inventory.Store
	// namespacesChecked says that the objects to decide are known, so that the caller can name the very Namespaces that they lack.
	namespacesChecked bool
}

// Open reads and compiles the bundle. Its error holds every fault, one a line.
func (s Spec) Open() (*Bundle, error) {
	policies, policiesErr := s.Reader.Read(s.Policies...)
	supplied, suppliedErr := s.Reader.Read(s.Inventory...)
	s.place(policies.Sources)
	set, loadErr := s.Loader.Load(policies.Sources)
	// A ConfigMap that merely came with a cluster's inventory exempts nothing.
	config, warnings, configErr := kyvernoconfig.Among(set.Inventory)
	if err := errors.Join(policiesErr, suppliedErr, loadErr, configErr); err != nil {
		return nil, err
	}
	sources, namespace := slices.Concat(set.Inventory, supplied.Sources), cmp.Or(s.Namespace, "default")
	set.Rules, set.Warnings = config.Restrict(set.Rules), slices.Concat(set.Warnings, warnings, replaced(sources, namespace))
	objects := slices.Concat(manifest.Batch{Sources: sources}.Objects(), s.Supplied)
	types := kube.NewTypes(slices.Concat(s.Beside, objects)...)
	if !s.Raw {
		var build policy.Build
		for i, source := range sources {
			objects[i] = asStored(source, types, &build)
		}
		set.Warnings = append(set.Warnings, build.Diagnostics...)
	}
	store := inventory.NewIn(namespace, types, objects)
	world := store.World()
	world.Globals = globalcontext.New(world)
	image.Connect(world, s.Registries)
	if s.Network != nil {
		world.Network = s.Network
	}
	b := &Bundle{
		Set: set, World: world, store: store, namespacesChecked: len(s.Beside) > 0,
		LeftOut: slices.Concat(policies.LeftOut, supplied.LeftOut),
		Hidden:  slices.Concat(policies.Hidden, supplied.Hidden),
	}
	for _, object := range s.Beside {
		if kube.IsNamespace(kube.KindOf(object)) {
			b.ApplyNamespace(object)
		}
	}
	return b, nil
}

// place puts a namespaced policy that names no namespace where kubectl would put it together with the objects.
func (s Spec) place(sources []*policy.Source) {
	for _, source := range sources {
		kind := kube.KindOf(source.Object).Kind
		namespaced := kind == "Policy" || kind == "CleanupPolicy" || strings.HasPrefix(kind, "Namespaced")
		if namespaced && cmp.Or(s.Namespace, "default") != "default" && kube.Namespace(source.Object) == "" && s.Loader.Claims(source) {
			source.Object = doc.Set(source.Object, doc.Path{"metadata", "namespace"}, s.Namespace)
		}
	}
}

// replaced warns of each object that takes the place of a different one.
func replaced(sources []*policy.Source, namespace string) []policy.Diagnostic {
	type identity struct {
		kind            schema.GroupKind
		namespace, name string
	}
	var build policy.Build
	seen := map[identity]*policy.Source{}
	for _, source := range sources {
		key := identity{kube.KindOf(source.Object).GroupKind(), cmp.Or(kube.Namespace(source.Object), namespace), kube.Name(source.Object)}
		if earlier := seen[key]; earlier != nil && key.name != "" && !doc.Equal(earlier.Object, source.Object) {
			build.Warnf(source, nil, "the rules see this %s, and not the different one of that name at %s", key.kind.Kind, earlier.Location)
		}
		seen[key] = source
	}
	return build.Diagnostics
}

// asStored gives an object its defaults, as the cluster that holds it has. An object
// with a fault stays as written, since the rules may well make sense of it.
func asStored(source *policy.Source, types *kube.Types, build *policy.Build) doc.Object {
	object, unknown, err := defaults.Normalize(source.Object, types)
	if err != nil {
		build.Warnf(source, nil, "used as written, though no cluster would hold it: %v", err)
		return source.Object
	}
	for _, path := range unknown {
		build.Warnf(source, path, "unknown field, which kube-apiserver drops or refuses%s",
			policy.Suggest(path[len(path)-1], defaults.Siblings(kube.KindOf(source.Object), path, types)))
	}
	return object
}

// Unsupplied warns of each kind that rules read, or that any rule has looked up
// so far, and of which the inventory has nothing. Such a rule may pass for want of data.
func (b *Bundle) Unsupplied(rules []*policy.Rule) []policy.Diagnostic {
	var warnings []policy.Diagnostic
	warned := map[schema.GroupKind]bool{}
	warn := func(location policy.Location, reader string, kind schema.GroupKind) {
		if !warned[kind] && !b.store.Has(kind) {
			warned[kind] = true
			warnings = append(warnings, policy.Diagnostic{
				Location: location, Warning: true,
				Message: fmt.Sprintf("%s reads %s, but none was supplied; give them with --inventory", reader, kind),
			})
		}
	}
	for _, rule := range rules {
		for _, kind := range rule.Reads.Kinds {
			if !b.namespacesChecked || kind != (schema.GroupKind{Kind: "Namespace"}) {
				warn(rule.Location, rule.Policy.ID, kind)
			}
		}
		if rule.Reads.Inventory && len(rule.Reads.Kinds) == 0 && len(b.store.Inventory()) == 0 {
			warn(rule.Location, rule.Policy.ID, schema.GroupKind{Kind: "other objects"})
		}
	}
	for _, kind := range b.store.Unsupplied() {
		warn(policy.Location{}, "a policy", kind)
	}
	for _, role := range b.store.MissingRoles() {
		warnings = append(warnings, policy.Diagnostic{
			Warning: true, Message: fmt.Sprintf("the authorizer took the %s to allow nothing; give it with --inventory", role),
		})
	}
	return warnings
}
