package rego

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/scope"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// inputOf returns Rego's input for the requests that p sees.
func (t *translator) inputOf(p *form.Policy) value {
	var settings *schema.Node
	if p.Parameters != nil {
		settings = schema.FromOpenAPI(p.Parameters.Schema)
		if p.Parameters.Values != nil {
			settings = describing(settings, []any{p.Parameters.Values})
		}
	}
	if kindsOfNode(settings) != objectKind {
		settings = &schema.Node{Form: schema.Object}
	}
	parameters := value(typed(expr.Params(settings)))
	if t.withValues {
		parameters = fromAST(ast.NewTerm(ast.MustInterfaceToValue(p.Parameters.Values)))
	}
	return assemble(objectKind, []value{constant("parameters"), parameters, constant("review"), t.review(p.Scope)})
}

func (t *translator) review(seen form.Scope) *stream {
	request := typed(expr.Request())
	operation := request.e.Field("operation")
	hasOld := expr.Eq(operation, expr.Lit("UPDATE"))
	if len(seen.ResourceRules) == 0 || seen.Sees(admissionv1.Delete) {
		hasOld = expr.Or(hasOld, expr.Eq(operation, expr.Lit("DELETE")))
	}
	nodes := t.in.Schemas(eachVersion(seen, t.in))
	if t.namesCustomKind() {
		nodes = append(slices.DeleteFunc(nodes, func(node *schema.Node) bool { return node == nil }), expr.Object().Schemas()[0])
	}
	field := func(p path, key string) []solution {
		switch key {
		case "object":
			return p.yields(t.resource(expr.Ident(key), nodes))
		case "oldObject":
			return slices.Concat(p.yields(t.resource(expr.Ident(key), nodes), hasOld), p.yields(constant(nil), expr.Not(hasOld)))
		case "namespaceObject":
			namespace := expr.Ident(key)
			known := expr.Ne(namespace, expr.Lit(nil))
			namespace = expr.Dyn(namespace)
			return slices.Concat(p.yields(t.resource(namespace, []*schema.Node{t.schemaOf("v1", "Namespace")}), known), p.yields(assemble(objectKind, nil), expr.Not(known)))
		case "namespace":
			// Gatekeeper shows a Namespace as being in none.
			if len(nodes) == 0 || slices.ContainsFunc(nodes, func(node *schema.Node) bool { return node == nil || node.Type == "" || node.Type == "Namespace" }) {
				kind := request.e.Field("kind")
				return p.yields(typed(request.e.Field(key)), expr.Or(expr.Ne(kind.Field("kind"), expr.Lit("Namespace")), expr.Ne(kind.Field("group"), expr.Lit(""))))
			}
		case "uid", "_unstable":
			t.refuse("input.review.%s", key)
		case "options":
			return p.yields(typed(request.e.Field(key)))
		}
		if request.nodes()[0].Fields[key] == nil {
			return nil
		}
		return t.field(p, request, constant(key))
	}
	return &stream{kind: objectKind, field: field, members: func(path, value, bool) []solution {
		t.refuse("a loop over input.review, or a computed field of it,")
		return nil
	}}
}

// eachVersion returns a scope with a rule for each version, since their fields differ.
func eachVersion(seen form.Scope, in *form.Input) (split form.Scope) {
	for _, rule := range seen.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				versions := rule.APIVersions
				if known, _ := in.Types.ForResource(runtimeschema.GroupResource{Group: group, Resource: resource}); len(known.Versions) > 0 && slices.Contains(versions, "*") {
					versions = known.Versions
				}
				for _, version := range versions {
					split.ResourceRules = append(split.ResourceRules, form.ResourceRule(nil, []string{group}, []string{version}, resource))
				}
			}
		}
	}
	return split
}

// namesCustomKind reports whether a constraint matches a kind of which nothing is known, not even a namesake.
// Its fields may be called like those of a built-in kind and yet have other types.
func (t *translator) namesCustomKind() bool {
	known := map[any]bool{"*": true}
	for builtIn := range t.in.Types.All() {
		known[builtIn.Kind] = true
	}
	for _, subresource := range scope.GatekeeperSubresources() {
		known[subresource.Kind] = true
	}
	for _, constraint := range t.in.Related {
		for _, entry := range doc.Get[[]any](constraint.Object, "spec", "match", "kinds") {
			if slices.ContainsFunc(doc.Get[[]any](entry, "kinds"), func(kind any) bool { return !known[kind] }) {
				return true
			}
		}
	}
	return false
}

// fittingSamples loosens schemas as far as the policy's own test objects need. Those often lack what a cluster demands.
func (t *translator) fittingSamples(nodes []*schema.Node) []*schema.Node {
	return transform(nodes, func(node *schema.Node) *schema.Node {
		if t.fitted[node] != nil {
			return t.fitted[node]
		}
		given := node
		for _, sample := range t.in.Samples {
			object := sample.Object
			if object["kind"] == "AdmissionReview" {
				object = doc.Get[doc.Object](object, "request", "object")
			}
			if node.Type == "" && node.Fields["spec"] != nil || object["kind"] == node.Type {
				node = fitting(node, object)
			}
		}
		t.fitted[given] = node
		return node
	})
}

func (t *translator) schemaOf(apiVersion, kind string) *schema.Node {
	return schema.Of(runtimeschema.FromAPIVersionAndKind(apiVersion, kind), t.in.Types)
}

// resource returns e as an object of one of some kinds, of which nil is an unknown one.
func (t *translator) resource(e *expr.Expr, nodes []*schema.Node) *term {
	assumed := len(nodes) == 0 || slices.Contains(nodes, nil)
	if assumed {
		t.loss("assumed-types", "some matched kinds have no known schema: a field of theirs is taken to have the type that it has in Kubernetes' own kinds, and one that has another may fail the check")
		nodes = []*schema.Node{t.commonShape()}
	}
	return &term{e: e.As(transform(t.fittingSamples(nodes), withHeader)...), kinds: objectKind, assumed: assumed}
}

// withHeader makes required what kube-apiserver fills in before it validates.
func withHeader(kind *schema.Node) *schema.Node {
	whole := *kind
	whole.Required = slices.Concat(kind.Required, []string{"apiVersion", "kind"})
	if kind.Fields["metadata"] != nil {
		metadata := *kind.Fields["metadata"]
		metadata.Required = []string{"name"}
		whole.Fields, whole.Required = maps.Clone(kind.Fields), append(whole.Required, "metadata")
		whole.Fields["metadata"] = &metadata
	}
	return &whole
}
