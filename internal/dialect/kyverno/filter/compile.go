package filter

import (
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Compile compiles the block at path, which may be nil.
func Compile(c *scope.Compiler, path doc.Path, written *spec.Match, use Use) *Block {
	if written == nil {
		return nil
	}
	listed := len(written.Any)+len(written.All) > 0
	if len(written.Any) > 0 && len(written.All) > 0 {
		c.Errorf(path, "any and all cannot be used together")
	}
	if listed && !written.Resources.Empty() {
		c.Errorf(path.Child("resources"), "cannot be used together with any or all")
	}
	if listed && written.NamesUsers() {
		c.Build.Warnf(c.Source, path, "roles, clusterRoles and subjects beside any or all are ignored")
	}
	if !listed && use == Standalone {
		c.Errorf(path, "any or all is required")
	}
	block := &Block{use: use, all: len(written.Any) == 0}
	for i, entry := range written.Filters() {
		at := path
		if listed && block.all {
			at = path.Child("all").Index(i)
		} else if listed {
			at = path.Child("any").Index(i)
		}
		if use == Match && len(entry.Resources.Kinds) == 0 {
			c.Errorf(at.Child("resources"), "kinds is required")
		}
		block.filters = append(block.filters, compileFilter(c, at, &entry))
		if c.Build.Trace != nil {
			block.origins = append(block.origins, origin{at, entry})
		}
	}
	return block
}

func compileFilter(c *scope.Compiler, path doc.Path, written *spec.Filter) filter {
	resources, at := &written.Resources, path.Child("resources")
	compiled := filter{
		names: glob.CompileSet(resources.Names), namespaces: glob.CompileSet(resources.Namespaces),
		selector:          compileSelector(c, at.Child("selector"), resources.Selector),
		namespaceSelector: CompileNamespaceSelector(c, at.Child("namespaceSelector"), resources.NamespaceSelector),
		roles:             written.Roles, clusterRoles: written.ClusterRoles,
		namesResources: !resources.Empty(), namesUsers: written.NamesUsers(),
	}
	if slices.ContainsFunc(slices.Concat(resources.Kinds, resources.Names, resources.Namespaces, []string{resources.Name}), template.HasVariable) {
		c.Errorf(at, "variables cannot be used here")
	}
	for i, entry := range resources.Kinds {
		selector := spec.ParseKind(entry)
		if meant := misspeltKind(selector); meant != "" {
			c.Build.Warnf(c.Source, at.Child("kinds").Index(i), "%q matches no built-in kind; did you mean %q?", entry, meant)
		}
		compiled.kinds = append(compiled.kinds, compileKind(selector))
	}
	for i, operation := range resources.Operations {
		c.Build.OneOf(c.Source, at.Child("operations").Index(i), operation, "CREATE", "UPDATE", "DELETE", "CONNECT")
		compiled.operations = append(compiled.operations, policy.Operation(operation))
	}
	if resources.Name != "" {
		compiled.name = glob.CompileSet([]string{resources.Name})
	}
	for key, value := range resources.Annotations {
		compiled.annotations = append(compiled.annotations, pair{glob.Compile(key), glob.Compile(value)})
		c.Usage.ReadsObject(doc.Path{"metadata", "annotations"})
	}
	for i, subject := range written.Subjects {
		c.Build.OneOf(c.Source, path.Child("subjects").Index(i).Child("kind"), subject.Kind, rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind)
		compiled.addSubject(subject)
	}
	c.Usage.Roles = c.Usage.Roles || len(written.Roles)+len(written.ClusterRoles) > 0
	return compiled
}

var builtInTypes = sync.OnceValue(func() *kube.Types { return kube.NewTypes() })

// misspeltKind returns the built-in kind that k names in the wrong case or in the plural.
// Such a rule would quietly match nothing.
func misspeltKind(k spec.KindSelector) (meant string) {
	for known := range builtInTypes().All() {
		switch {
		case known.Kind == k.Kind:
			return ""
		case glob.Match(k.Group, known.Group) && (strings.EqualFold(k.Kind, known.Kind) || strings.EqualFold(k.Kind, known.Resource)):
			meant = known.Kind
		}
	}
	return meant
}

func compileKind(k spec.KindSelector) kind {
	compiled := kind{group: glob.Compile(k.Group), version: glob.Compile(k.Version), kind: glob.Compile(k.Kind), subresource: glob.Compile(k.Subresource)}
	if k.Subresource != "" {
		compiled.parentResource = builtInTypes().ForKind(schema.GroupKind{Kind: k.Kind}).Resource
		compiled.onlySubresources = k.Kind != "*" || k.Subresource != "*"
	}
	return compiled
}

// CompileNamespaceSelector compiles the selector at path, which may be nil.
func CompileNamespaceSelector(c *scope.Compiler, path doc.Path, written *metav1.LabelSelector) *Selector {
	if written != nil {
		c.LooksUp(schema.GroupKind{Kind: "Namespace"})
	}
	return compileSelector(c, path, written)
}

func compileSelector(c *scope.Compiler, path doc.Path, written *metav1.LabelSelector) *Selector {
	if written == nil {
		return nil
	}
	selector, err := CompileSelector(written)
	if err != nil && path[len(path)-1] == "selector" && len(selector.wildcards) == 0 {
		c.Errorf(path, "%v", err)
	} else if err != nil {
		// Kyverno checks neither namespace selectors nor those with wildcards.
		c.Build.Warnf(c.Source, path, "this selector matches nothing: %v", err)
		selector.exact = labels.Nothing()
	}
	return selector
}

// Scope returns a scope that holds every request that a rule's match can match.
func Scope(match *spec.Match) policy.Scope {
	var result policy.Scope
	anyKind, anyOperation := false, false
	for _, entry := range match.Filters() {
		anyKind = anyKind || len(entry.Resources.Kinds) == 0
		anyOperation = anyOperation || len(entry.Resources.Operations) == 0
		for _, written := range entry.Resources.Kinds {
			// The request for a subresource has a kind of its own.
			selector := spec.ParseKind(written)
			anyKind = anyKind || selector.Subresource != "" || glob.HasWildcard(selector.Kind)
			result.Kinds = append(result.Kinds, selector.Kind)
		}
		for _, operation := range entry.Resources.Operations {
			result.Operations = append(result.Operations, policy.Operation(operation))
		}
	}
	slices.Sort(result.Kinds)
	slices.Sort(result.Operations)
	result.Kinds, result.Operations = slices.Compact(result.Kinds), slices.Compact(result.Operations)
	if anyKind {
		result.Kinds = nil
	}
	if anyOperation {
		result.Operations = nil
	}
	return result
}
