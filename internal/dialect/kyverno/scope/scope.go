// Package scope holds the variables of a Kyverno rule: the request, the elements
// of enclosing loops, and context entries, each worked out when it is first named.
package scope

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
)

// Scope is the variables of one rule on one request. The rules of a request
// take turns with the same Scope, so beginning a rule allocates nothing.
type Scope struct {
	Review
	// Target is the object that a mutation of existing objects, or a cleanup, is looking at.
	Target doc.Object

	sent     Review
	env      jmespath.Env
	supplied doc.Object
	// operation is Review.Operation as a document value.
	operation any
	elements  []element
	bindings  []binding
	// loadable bounds the bindings that a query may load: an entry sees only those before it.
	loadable int
	images   imageCache
}

type element struct {
	value any
	index int
}

type scopeKey struct{}

// Begin returns the request's scope, emptied for a rule. It is valid until the next call.
func Begin(ctx context.Context, request *policy.Request, policyName, ruleName string) *Scope {
	s := policy.Memo(request, scopeKey{}, func(request *policy.Request) *Scope {
		inputs, _ := ctx.Value(inputsKey{}).(*Inputs)
		return &Scope{sent: newReview(request, inputs), env: jmespath.Env{Now: request.World.Now, Resolver: request.World.Network}, operation: string(request.Operation)}
	})
	// The roles that the last rule looked up serve the next.
	if s.Request != nil {
		s.sent.roles = s.roles
	}
	s.Review, s.env.Context, s.Target, s.supplied = s.sent, ctx, nil, nil
	s.elements, s.bindings, s.loadable = s.elements[:0], s.bindings[:0], -1
	if s.inputs != nil {
		s.supply(policyName, ruleName)
	}
	return s
}

func (s *Scope) supply(policyName, ruleName string) {
	s.supplied = s.inputs.forObject(policyName, kube.Name(s.Subject()))
	if s.Object != nil {
		s.Object = mergeObjects(s.Object, doc.Get[doc.Object](s.supplied, "request", "object"))
		s.supplied = doc.Delete(s.supplied, doc.Path{"request", "object"})
	}
	if s.OldObject != nil {
		s.OldObject = mergeObjects(s.OldObject, doc.Get[doc.Object](s.supplied, "request", "oldObject"))
		s.supplied = doc.Delete(s.supplied, doc.Path{"request", "oldObject"})
	}
	s.supplied = mergeObjects(s.supplied, s.inputs.forRule(policyName, ruleName))
}

// Context returns the context in which the rule runs.
func (s *Scope) Context() context.Context { return s.env.Context }

// Deleting implements [template.Scope].
func (s *Scope) Deleting() bool { return s.Operation == policy.Delete }

// Search implements [template.Scope].
func (s *Scope) Search(query *template.Query) (any, error) {
	if len(s.bindings) > 0 {
		if err := s.loadMentioned(query); err != nil {
			return nil, err
		}
	}
	return query.Eval(&s.env, (*variables)(s))
}

// Earlier returns the scope of the CREATE of an UPDATE's old object, to learn whether a violation is
// an old one. Who created that object is not known, so the review, for matching, has a user whom no rule names.
func (s *Scope) Earlier() (*Scope, *Review) {
	old := *s
	old.Operation, old.Object, old.OldObject = policy.Create, s.OldObject, doc.Object{}
	old.supplied, old.bindings = doc.Delete(s.supplied, doc.Path{"request", "operation"}), slices.Clone(s.bindings)
	if !s.CLI() {
		for i := range old.bindings {
			old.bindings[i] = binding{entry: old.bindings[i].entry}
		}
	}
	unknown := old.Review
	unknown.Kind, unknown.Subresource = kube.KindOf(old.Object), ""
	unknown.User = &authenticationv1.UserInfo{Username: "kyverno:kyverno-invalid-controller", Groups: []string{"kyverno:invalidgroup"}}
	unknown.roles = &Roles{}
	return &old, &unknown
}

// ShowTrigger makes a deleted object request.object, as Kyverno's background controller does.
func (s *Scope) ShowTrigger() {
	if !s.CLI() {
		s.Object = s.Subject()
	}
}

// Mark is a point to which a scope can return.
type Mark struct{ elements, bindings int }

// Mark returns the present point.
func (s *Scope) Mark() Mark { return Mark{len(s.elements), len(s.bindings)} }

// Reset forgets the elements and entries that were added since mark.
func (s *Scope) Reset(mark Mark) {
	s.elements, s.bindings = s.elements[:mark.elements], s.bindings[:mark.bindings]
}

// Enter makes value the element of a new innermost loop.
func (s *Scope) Enter(value any, index int) { s.elements = append(s.elements, element{value, index}) }

// ElementFacts returns the element of the innermost loop, if there is one.
func (s *Scope) ElementFacts() []policy.Fact {
	if len(s.elements) == 0 {
		return nil
	}
	return []policy.Fact{{Name: "element", Value: s.elements[len(s.elements)-1].value}}
}

// List evaluates the list of a loop. Any other value is a list of one.
func (s *Scope) List(query *template.Query) ([]any, error) {
	value, err := s.Search(query)
	if list, isList := value.([]any); isList || err != nil {
		return list, err
	}
	return []any{value}, nil
}

// Fatal reports whether err says nothing about the request: something could not be
// reached, or time ran out. Where Kyverno passes over an error, it must not be such a one.
func Fatal(err error) bool {
	return errors.Is(err, policy.ErrUnavailable) || errors.Is(err, policy.ErrBudget) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// variables is a Scope as the root of a query.
type variables Scope

func (v *variables) Field(name string) (any, bool, error) {
	s := (*Scope)(v)
	if name == "request" {
		return (*requestVariable)(s), true, nil
	}
	for i := len(s.bindings) - 1; i >= 0; i-- {
		if b := &s.bindings[i]; b.defined && b.entry.name == name {
			return b.value, true, nil
		}
	}
	value, found, err := s.builtin(name)
	if supplied, isSupplied := s.supplied[name]; isSupplied {
		return merge(value, supplied), true, nil
	}
	return value, found, err
}

func (v *variables) Object() (doc.Object, error) {
	names := []string{"serviceAccountName", "serviceAccountNamespace", "target", "element", "elementIndex"}
	for name := range v.supplied {
		names = append(names, name)
	}
	for i := range v.elements {
		names = append(names, "element"+strconv.Itoa(i), "elementIndex"+strconv.Itoa(i))
	}
	for i := range v.bindings {
		names = append(names, v.bindings[i].entry.name)
	}
	object, err := collect(v, names)
	if err == nil {
		object["request"], err = (*requestVariable)(v).Object()
	}
	return object, err
}

func collect(lazy jmespath.Lazy, names []string) (doc.Object, error) {
	object := doc.Object{}
	for _, name := range names {
		if value, found, err := lazy.Field(name); err != nil {
			return nil, err
		} else if found {
			object[name] = value
		}
	}
	return object, nil
}

func (s *Scope) builtin(name string) (any, bool, error) {
	switch name {
	case "images":
		return s.images.of(s.Object)
	case "target":
		return doc.OrNull(s.Target), s.Target != nil, nil
	case "serviceAccountName":
		_, account := serviceAccount(s.User.Username)
		return account, s.knowsUser(), nil
	case "serviceAccountNamespace":
		namespace, _ := serviceAccount(s.User.Username)
		return namespace, s.knowsUser(), nil
	}
	suffix, isElement := strings.CutPrefix(name, "element")
	suffix, isIndex := strings.CutPrefix(suffix, "Index")
	depth := len(s.elements) - 1
	if isElement && suffix != "" {
		var err error
		depth, err = strconv.Atoi(suffix)
		isElement = err == nil
	}
	switch {
	case !isElement || depth < 0 || depth >= len(s.elements):
		return nil, false, nil
	case isIndex:
		return int64(s.elements[depth].index), true, nil
	default:
		return s.elements[depth].value, true, nil
	}
}

// knowsUser is false where the CLI, given no user, leaves the user's variables undefined.
func (s *Scope) knowsUser() bool { return !s.CLI() || !s.Anonymous() }

// requestVariable is a Scope as the variable request.
type requestVariable Scope

func (r *requestVariable) Field(name string) (any, bool, error) {
	value, found, err := r.field(name)
	if r.supplied != nil {
		if supplied, isSupplied := doc.Lookup(r.supplied, "request", name); isSupplied {
			return merge(value, supplied), true, nil
		}
	}
	return value, found, err
}

func (r *requestVariable) field(name string) (any, bool, error) {
	switch name {
	case "object":
		return doc.OrNull(r.Review.Object), r.Review.Object != nil || !r.CLI(), nil
	case "oldObject":
		return doc.OrNull(r.OldObject), r.OldObject != nil || !r.CLI(), nil
	case "operation":
		if r.Operation != r.sent.Operation {
			return string(r.Operation), true, nil
		}
		return r.operation, true, nil
	case "roles", "clusterRoles":
		roles, err := r.Roles(r.env.Context)
		if err != nil {
			return nil, false, err
		}
		names := roles.Namespaced
		if name == "clusterRoles" {
			names = roles.Cluster
		}
		return doc.List(names), len(names) > 0, nil
	}
	// The CLI's request has only a few fields.
	switch {
	case !r.CLI(), name == "userInfo" && (*Scope)(r).knowsUser():
		value, found := r.Request.Document()[name]
		return value, found, nil
	case name == "namespace":
		return kube.Namespace(r.Request.Object), true, nil
	default:
		return nil, false, nil
	}
}

func (r *requestVariable) Object() (doc.Object, error) {
	names := slices.AppendSeq([]string{"roles", "clusterRoles", "namespace"}, maps.Keys(r.Request.Document()))
	return collect(r, slices.AppendSeq(names, maps.Keys(doc.Get[doc.Object](r.supplied, "request"))))
}
