package live

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/provider"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Needs is what to cache.
type Needs struct {
	// Objects are looked up by kind. Inventory makes up data.inventory, less the Unsynced namespaces.
	Objects, Inventory []watch.Source
	Unsynced           glob.Set
	// Supplied are whole kinds that come with the policies.
	Supplied map[schema.GroupKind][]doc.Object

	types *kube.Types
}

// NeedsOf returns the least that covers what the rules name. config is Gatekeeper's, or nil.
func NeedsOf(stored *feed.Snapshot, rules []*policy.Rule, config doc.Object) Needs {
	n := Needs{types: stored.Types, Supplied: map[schema.GroupKind][]doc.Object{}}
	for _, kind := range []schema.GroupKind{globalcontext.Kind().GroupKind(), provider.Kind().GroupKind()} {
		n.Supplied[kind] = nil
		for _, object := range stored.Of(kind.Group, kind.Kind) {
			n.Supplied[kind] = append(n.Supplied[kind], object.Stored)
		}
	}
	for _, entry := range n.Supplied[globalcontext.Kind().GroupKind()] {
		n.addGlobal(doc.Get[doc.Object](entry, "spec", "kubernetesResource"))
	}
	walked, roles := map[*policy.Policy]bool{}, false
	for _, rule := range rules {
		roles = roles || rule.Executor.Family() == policy.KyvernoFamily && slices.Contains(rule.Reads.Kinds, scope.BindingKinds()[0])
		if rule.Executor == policy.Kyverno && !walked[rule.Policy] {
			walked[rule.Policy] = true
			n.addNamedIn(rule.Policy.Source.Object["spec"], rule.Policy.Namespace)
		}
	}
	n.Objects = fewer(n.Objects)
	if roles {
		for _, kind := range scope.BindingKinds() {
			n.add(kind.WithVersion("v1"), "", "")
		}
	}
	if slices.ContainsFunc(rules, ReadsInventory) {
		n.addInventory(stored, config)
	}
	return n
}

// fewer watches all of a resource in a namespace once many of its objects are named,
// so that a tenant's policy cannot make every replica open thousands of watches.
func fewer(sources []watch.Source) []watch.Source {
	const maxNamed = 16
	named := map[watch.Source]sets.Set[string]{}
	for _, source := range sources {
		whole := watch.Source{Resource: source.Resource, Namespace: source.Namespace}
		if named[whole] == nil {
			named[whole] = sets.New[string]()
		}
		named[whole].Insert(source.Name)
	}
	for i, source := range sources {
		if source.Name = ""; named[source].Len() > maxNamed {
			sources[i] = source
		}
	}
	return sources
}

// ReadsInventory reports whether rule reads Gatekeeper's data.inventory.
func ReadsInventory(rule *policy.Rule) bool {
	return rule.Executor == policy.GatekeeperRego && rule.Reads.Inventory
}

func (n *Needs) addGlobal(listed doc.Object) {
	resource := schema.GroupResource{Group: doc.Get[string](listed, "group"), Resource: doc.Get[string](listed, "resource")}
	if known, ok := n.types.ForResource(resource); ok {
		kind := schema.GroupVersionKind{Group: known.Group, Version: doc.Get[string](listed, "version"), Kind: known.Kind}
		n.add(kind, doc.Get[string](listed, "namespace"), "")
	}
}

// addNamedIn finds the ConfigMaps and the parameters of a classic policy, at any depth of foreach.
func (n *Needs) addNamedIn(node any, confinedTo string) {
	switch node := node.(type) {
	case []any:
		for _, element := range node {
			n.addNamedIn(element, confinedTo)
		}
	case doc.Object:
		for _, entry := range doc.Get[[]any](node, "context") {
			if named := doc.Get[doc.Object](entry, "configMap"); named != nil {
				namespace := cmp.Or(confinedTo, doc.Get[string](named, "namespace"), "default")
				n.add(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, namespace, doc.Get[string](named, "name"))
			}
		}
		if kind := kube.KindOf(doc.Get[doc.Object](node, "paramKind")); kind.Kind != "" && (confinedTo == "" || n.types.ForKind(kind.GroupKind()).Namespaced) {
			n.add(kind, cmp.Or(confinedTo, doc.Get[string](node, "paramRef", "namespace")), doc.Get[string](node, "paramRef", "name"))
		}
		for _, child := range node {
			n.addNamedIn(child, confinedTo)
		}
	}
}

// add widens a namespace or name that holds a variable to all. A kind that is not defined yet is added when it is.
func (n *Needs) add(kind schema.GroupVersionKind, namespace, name string) {
	literal := func(text string) string {
		if strings.Contains(text, "{{") {
			return ""
		}
		return text
	}
	if n.serves(kind) {
		n.Objects = append(n.Objects, sourceFor(n.types, kind, literal(namespace), literal(name)))
	}
}

func (n *Needs) serves(kind schema.GroupVersionKind) bool {
	return slices.Contains(n.types.ForKind(kind.GroupKind()).Versions, kind.Version)
}

func (n *Needs) addInventory(stored *feed.Snapshot, config doc.Object) {
	kinds := inspect.SyncedKinds(config)
	for _, set := range stored.Of(feed.SyncSetGroup, "") {
		kinds = append(kinds, inspect.SyncedKinds(set.Stored)...)
	}
	for _, kind := range kinds {
		if n.serves(kind) {
			n.Inventory = append(n.Inventory, sourceFor(n.types, kind, "", ""))
		}
	}
	n.Unsynced = glob.CompileSet(inspect.ExcludedFrom("sync", config))
}

// NotSynced returns the kinds that rule is seen to read from the inventory, but that nothing puts there.
func (n *Needs) NotSynced(rule *policy.Rule) (kinds []string) {
	if !ReadsInventory(rule) {
		return nil
	}
	for _, kind := range rule.Reads.Kinds {
		_, supplied := n.Supplied[kind]
		if !supplied && !slices.ContainsFunc(n.Inventory, func(source watch.Source) bool {
			known, _ := n.types.ForResource(source.Resource.GroupResource())
			return known.Kind == kind.Kind
		}) {
			kinds = append(kinds, kind.String())
		}
	}
	return kinds
}
