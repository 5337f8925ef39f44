package engine

import (
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// index finds the rules of one stage that a request can match.
// It may find too many, never too few.
type index struct {
	rules  []*policy.Rule
	global shelf
	// byNamespace holds the rules that name their namespaces, so that their number
	// costs other namespaces nothing. anyNamespace holds them all once more, for
	// requests that are in no namespace.
	byNamespace  map[string]*shelf
	anyNamespace shelf
}

type shelf struct {
	anyKind            *bucket
	byKind, byResource map[string]*bucket
}

type bucket struct {
	// positions are ascending indexes into index.rules.
	positions []int32
	fields    *doc.Selection
}

// headerFields are decoded for every rule; see [policy.Reads].
func headerFields() *doc.Selection {
	return doc.Select(doc.Path{"apiVersion"}, doc.Path{"kind"}, doc.Path{"metadata", "name"},
		doc.Path{"metadata", "generateName"}, doc.Path{"metadata", "namespace"}, doc.Path{"metadata", "labels"})
}

func (x *index) add(rule *policy.Rule, fields *doc.Selection) {
	position := int32(len(x.rules))
	x.rules = append(x.rules, rule)
	if len(rule.Scope.Namespaces) == 0 {
		x.global.add(rule.Scope, position, fields)
		return
	}
	x.anyNamespace.add(rule.Scope, position, fields)
	if x.byNamespace == nil {
		x.byNamespace = map[string]*shelf{}
	}
	for _, namespace := range rule.Scope.Namespaces {
		if x.byNamespace[namespace] == nil {
			x.byNamespace[namespace] = &shelf{}
		}
		x.byNamespace[namespace].add(rule.Scope, position, fields)
	}
}

func (s *shelf) add(scope policy.Scope, position int32, fields *doc.Selection) {
	if scope.AllKinds() {
		s.anyKind = s.anyKind.with(position, fields)
	}
	s.byKind = addToEach(s.byKind, scope.Kinds, position, fields)
	s.byResource = addToEach(s.byResource, scope.Resources, position, fields)
}

func addToEach(buckets map[string]*bucket, names []string, position int32, fields *doc.Selection) map[string]*bucket {
	if buckets == nil && len(names) > 0 {
		buckets = map[string]*bucket{}
	}
	for _, name := range names {
		buckets[name] = buckets[name].with(position, fields)
	}
	return buckets
}

func (b *bucket) with(position int32, fields *doc.Selection) *bucket {
	if b == nil {
		return &bucket{positions: []int32{position}, fields: fields}
	}
	if b.positions[len(b.positions)-1] != position {
		b.positions, b.fields = append(b.positions, position), b.fields.Union(fields)
	}
	return b
}

// buckets returns those that request falls into; some are nil. A policy may name
// the kind that the client sent or the one that the request was converted to.
func (x *index) buckets(request *policy.Request) (found [10]*bucket) {
	local := x.byNamespace[request.Namespace]
	if request.Namespace == "" || kube.IsNamespace(request.Kind) {
		local = &x.anyNamespace
	}
	for i, s := range [...]*shelf{&x.global, local} {
		if s == nil {
			continue
		}
		slots := found[i*5:]
		slots[0], slots[1], slots[2] = s.anyKind, s.byKind[request.Kind.Kind], s.byResource[request.Resource.Resource]
		if request.RequestKind.Kind != request.Kind.Kind {
			slots[3] = s.byKind[request.RequestKind.Kind]
		}
		if request.RequestResource.Resource != request.Resource.Resource {
			slots[4] = s.byResource[request.RequestResource.Resource]
		}
	}
	return found
}

// candidates returns the positions of request's rules in order. The caller must not change them.
func (x *index) candidates(request *policy.Request) []int32 {
	var positions []int32
	merged := false
	for _, b := range x.buckets(request) {
		switch {
		case b == nil:
		case positions == nil:
			positions = slices.Clip(b.positions)
		default:
			positions, merged = append(positions, b.positions...), true
		}
	}
	if merged {
		slices.Sort(positions)
		return slices.Compact(positions)
	}
	return positions
}

// coversOperation is true of a request with no operation, so that the evaluator decides that case.
func coversOperation(rule *policy.Rule, operation policy.Operation) bool {
	return len(rule.Scope.Operations) == 0 || operation == "" || slices.Contains(rule.Scope.Operations, operation)
}
