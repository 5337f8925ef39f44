package filter

import (
	"context"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// origin is a filter as it is written, or as autogen has rewritten it. Only traced rules keep it.
type origin struct {
	path    doc.Path
	written spec.Filter
}

// Explain adds the criteria of the filters that settle whether b matches.
func (b *Block) Explain(ctx context.Context, review *scope.Review, criteria *policy.Criteria) {
	matches, _ := b.Matches(ctx, review)
	for i, from := range b.origins {
		if own, _ := b.filters[i].matches(ctx, review, b.use); own != matches {
			continue
		}
		if b.filters[i].explain(ctx, review, b.use, from, criteria); matches && !b.all {
			return
		}
	}
}

// ExplainExclusion adds one criterion, that b, which may be nil, does not match.
func (b *Block) ExplainExclusion(ctx context.Context, review *scope.Review, criteria *policy.Criteria) {
	if b == nil || len(b.origins) == 0 {
		return
	}
	parts := &policy.Criteria{Source: criteria.Source}
	b.Explain(ctx, review, parts)
	excluded, _ := b.Matches(ctx, review)
	path := b.origins[0].path
	criteria.Add(path[:slices.Index(path, "exclude")+1], "not excluded", !excluded)
	criteria.Steps[len(criteria.Steps)-1].Steps = parts.Steps
}

// explain asks each part of f as a filter of its own.
func (f *filter) explain(ctx context.Context, review *scope.Review, use Use, from origin, criteria *policy.Criteria) {
	alone := func(part filter) bool {
		part.namesResources = true
		matches, _ := part.matches(ctx, review, use)
		return matches
	}
	object, at := review.Subject(), from.path.Child("resources")
	if kinds := from.written.Resources.Kinds; len(kinds) > 0 {
		kind := strings.TrimSuffix(review.Kind.GroupVersion().String()+"/"+review.Kind.Kind+"/"+review.Subresource, "/")
		criteria.Add(at.Child("kinds"), "kinds: "+doc.Brief(doc.List(kinds)), alone(filter{kinds: f.kinds}), policy.Fact{Name: "kind", Value: kind})
	}
	name := policy.Fact{Name: "name", Value: kube.Name(object)}
	criteria.AddWritten(at.Child("operations"), alone(filter{operations: f.operations}), policy.Fact{Name: "operation", Value: string(review.Operation)})
	criteria.AddWritten(at.Child("name"), alone(filter{name: f.name}), name)
	criteria.AddWritten(at.Child("names"), alone(filter{names: f.names}), name)
	criteria.AddWritten(at.Child("namespaces"), alone(filter{namespaces: f.namespaces}), policy.Fact{Name: "namespace", Value: namespaceOf(object)})
	criteria.AddWritten(at.Child("annotations"), alone(filter{annotations: f.annotations}), policy.Fact{Name: "annotations", Value: doc.Object(kube.Annotations(object))})
	criteria.AddWritten(at.Child("selector"), alone(filter{selector: f.selector}), policy.LabelsFact(object))
	labels := policy.NamespaceLabelsFact(review.Request)
	if isNamespace(object) && use != Standalone {
		labels = policy.Fact{Name: "kind, which no namespaceSelector matches", Value: "Namespace"}
	}
	criteria.AddWritten(at.Child("namespaceSelector"), alone(filter{namespaceSelector: f.namespaceSelector}), labels)

	user := policy.Fact{Name: "user", Value: review.Request.UserDocument(), Absent: review.Anonymous()}
	criteria.AddWritten(from.path.Child("subjects"), alone(filter{namesUsers: true, namesSubjects: f.namesSubjects, usernames: f.usernames, groups: f.groups}), user)
	criteria.AddWritten(from.path.Child("roles"), alone(filter{namesUsers: true, roles: f.roles}), user)
	criteria.AddWritten(from.path.Child("clusterRoles"), alone(filter{namesUsers: true, clusterRoles: f.clusterRoles}), user)
}
