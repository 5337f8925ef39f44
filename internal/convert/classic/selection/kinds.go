package selection

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

// EphemeralContainers is the subresource through which a running Pod gets another container.
const EphemeralContainers = "pods/ephemeralcontainers"

// LeaveOutDebugging stops the rules for Pods from matching the requests that add an ephemeral container.
func LeaveOutDebugging(scope *form.Scope) {
	for i, rule := range scope.ResourceRules {
		if slices.Contains(rule.Resources, "pods") {
			scope.ResourceRules[i].Resources = slices.DeleteFunc(slices.Clone(rule.Resources), func(name string) bool { return name == EphemeralContainers })
		}
	}
}

// resource is one thing that an entry of kinds names. Any part may be *.
type resource struct {
	kube.Type
	version, subresource string
	// guessed says that no definition of the kind is at hand.
	guessed bool
	written spec.KindSelector
}

func resolve(types *kube.Types, kinds []string) []resource {
	var found []resource
	for _, kind := range kinds {
		written := spec.ParseKind(kind)
		r := resource{version: orAny(written.Version), subresource: orAny(written.Subresource), written: written}
		if glob.HasWildcard(written.Kind) {
			r.Type = kube.Type{Group: orAny(written.Group), Kind: "*", Resource: "*"}
			found = append(found, r)
			continue
		}
		before := len(found)
		for known := range types.All() {
			if known.Kind == written.Kind && glob.Match(written.Group, known.Group) {
				r.Type, r.version = known, orAny(written.Version)
				if r.version == "*" && (known.Group == "" || known.Group == "apps") {
					r.version = "v1"
				}
				found = append(found, r)
			}
		}
		if len(found) == before && written.Kind != "" {
			r.Type, r.guessed = types.ForKind(runtimeschema.GroupKind{Group: orAny(written.Group), Kind: written.Kind}), true
			found = append(found, r)
		}
	}
	return found
}

func orAny(pattern string) string {
	if glob.HasWildcard(pattern) {
		return "*"
	}
	return pattern
}

// isWider reports whether the resource rule takes in more than the policy wrote.
func (r resource) isWider() bool {
	return r.onlySubresources() || slices.ContainsFunc([]string{r.written.Group, r.written.Version, r.written.Kind, r.written.Subresource}, func(part string) bool {
		return part != "*" && glob.HasWildcard(part)
	})
}

// onlySubresources is true of Pod/*, which leaves out the Pod itself where pods/* takes it in.
func (r resource) onlySubresources() bool {
	return r.written.Subresource == "*" && r.written.Kind != "*"
}

func (r resource) isPod() bool { return r.Group == "" && r.Kind == "Pod" && r.subresource == "" }

func (r resource) isNamespaced() bool { return r.Namespaced && !r.guessed }

func (r resource) names() []string {
	switch {
	case r.isPod():
		return []string{r.Resource, EphemeralContainers}
	case r.subresource == "":
		return []string{r.Resource}
	}
	return []string{r.Resource + "/" + r.subresource}
}

// takes reports whether kube-apiserver ever sends such a request for r.
func (r resource) takes(operation admissionv1.OperationType) bool {
	switch r.subresource {
	case "*":
		return true
	case "exec", "attach", "portforward", "proxy":
		return operation == admissionv1.Connect
	}
	return operation != admissionv1.Connect
}

// covers reports whether every request for other is one for r.
func (r resource) covers(other resource) bool {
	same := func(own, others string) bool { return own == "*" || own == others }
	return !r.isWider() && same(r.written.Kind, other.Kind) && same(r.written.Group, other.Group) && same(r.written.Version, other.version) &&
		same(r.subresource, other.subresource)
}

func (r resource) overlaps(other resource) bool {
	meet := func(own, others string) bool { return own == "*" || others == "*" || own == others }
	return meet(r.Kind, other.Kind) && meet(r.Group, other.Group) && meet(r.version, other.version) && meet(r.subresource, other.subresource)
}

// addRule adds r to a rule that differs only in its resources, or else to a new one.
func addRule(rules []admissionv1.NamedRuleWithOperations, r resource, operations []admissionv1.OperationType) []admissionv1.NamedRuleWithOperations {
	i := slices.IndexFunc(rules, func(rule admissionv1.NamedRuleWithOperations) bool {
		// kube-apiserver takes a wildcard only in a list of its own.
		return rule.APIGroups[0] == r.Group && rule.APIVersions[0] == r.version && slices.Equal(rule.Operations, operations) &&
			(slices.Contains(rule.Resources, r.names()[0]) || !slices.ContainsFunc(slices.Concat(rule.Resources, r.names()), glob.HasWildcard))
	})
	if i < 0 {
		i, rules = len(rules), append(rules, form.ResourceRule(operations, []string{r.Group}, []string{r.version}))
	}
	for _, name := range r.names() {
		if !slices.Contains(rules[i].Resources, name) {
			rules[i].Resources = append(rules[i].Resources, name)
		}
	}
	return rules
}

// isKind tells whether a request is for one of wanted. It asks only what tells those in play apart.
func (t *translator) isKind(wanted []resource) *expr.Expr {
	if !slices.ContainsFunc(t.resources, func(r resource) bool {
		return !slices.ContainsFunc(wanted, func(w resource) bool { return w.covers(r) })
	}) {
		return expr.Lit(true)
	}
	var tests []*expr.Expr
	for _, w := range wanted {
		if slices.ContainsFunc(t.resources, w.overlaps) {
			tests = append(tests, t.isResource(w))
		}
	}
	return expr.Or(tests...)
}

func (t *translator) isResource(w resource) *expr.Expr {
	if t.use == cleanup {
		return compare.Wildcard(t.env.Object().Field("kind"), expr.Lit(w.written.Kind))
	}
	request := t.env.Request()
	unlessSettled := func(wanted string, field *expr.Expr, of func(resource) string) *expr.Expr {
		if !slices.ContainsFunc(t.resources, func(r resource) bool { return (r.Kind == w.Kind || r.Kind == "*" || w.Kind == "*") && of(r) != wanted }) {
			return expr.Lit(true)
		}
		return compare.Wildcard(field, expr.Lit(wanted))
	}
	kind := compare.Wildcard(request.Field("kind", "kind"), expr.Lit(w.written.Kind))
	if w.subresource != "" && w.Kind != "*" {
		kind = expr.Eq(request.Field("resource", "resource"), expr.Lit(w.Resource))
	}
	if w.onlySubresources() {
		kind = expr.And(kind, expr.Ne(request.Field("subResource").Or(expr.Lit("")), expr.Lit("")))
	}
	return expr.And(kind,
		unlessSettled(w.written.Group, request.Field("resource", "group"), func(r resource) string { return r.Group }),
		unlessSettled(w.written.Version, request.Field("resource", "version"), func(r resource) string { return r.version }),
		unlessSettled(w.written.Subresource, request.Field("subResource").Or(expr.Lit("")), func(r resource) string { return r.subresource }))
}
