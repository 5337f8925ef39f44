package kyvernocel

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyvernocel/library"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

var (
	builtinTypes = sync.OnceValue(func() *kube.Types { return kube.NewTypes() })
	// literalLookup finds the apiVersion and the resource of a look-up that spells them out.
	literalLookup = lazyregexp.New(`\bresource\s*\.\s*(?:[Gg]et|[Ll]ist)\(\s*['"]([\w./-]+)['"]\s*,\s*['"](\w+)`)
)

// reads returns what a rule depends on besides its request.
func (u *unit) reads(compiler *validation.Compiler, selected *matcher) policy.Reads {
	reads := policy.Reads{
		// A loop's variable may be called resource too.
		Inventory: compiler.Mentions(library.Resource, library.GlobalContext) && compiler.Mentions("Get", "get", "List", "list", "Post", "post"),
		Network:   compiler.Mentions(library.HTTP),
		User:      compiler.ReadsUser(),
		Registry:  compiler.Mentions("GetMetadata", "getMetadata"),
	}
	if compiler.Mentions(library.Resource) {
		reads.Kinds = lookedUp(u.source.Object["spec"])
	}
	if compiler.Mentions("namespaceObject") || selected.resources.ReadsNamespace() {
		reads.Kinds = append(reads.Kinds, schema.GroupKind{Kind: "Namespace"})
	}
	slices.SortFunc(reads.Kinds, func(a, b schema.GroupKind) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Kind, b.Kind))
	})
	reads.Kinds = slices.Compact(reads.Kinds)
	return reads
}

// lookedUp returns the built-in kinds that the expressions in a spec get or list.
func lookedUp(spec any) (kinds []schema.GroupKind) {
	switch spec := spec.(type) {
	case doc.Object:
		for _, field := range spec {
			kinds = append(kinds, lookedUp(field)...)
		}
	case []any:
		for _, element := range spec {
			kinds = append(kinds, lookedUp(element)...)
		}
	case string:
		for _, call := range literalLookup().FindAllStringSubmatch(spec, -1) {
			version, _ := schema.ParseGroupVersion(call[1])
			if known, ok := builtinTypes().ForResource(version.WithResource(call[2]).GroupResource()); ok {
				kinds = append(kinds, schema.GroupKind{Group: known.Group, Kind: known.Kind})
			}
		}
	}
	return kinds
}
