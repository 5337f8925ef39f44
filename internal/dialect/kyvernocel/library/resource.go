package library

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	lang "sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// collection is the objects of one resource in one namespace, or in all.
type collection struct {
	host                            *Host
	apiVersion, resource, namespace string
}

func resourceFunctions(namespaced bool) []cel.EnvOption {
	self, gvr := hostType(Resource), cel.OpaqueType("schema.GroupVersionResource")
	byName, byGVR := []*cel.Type{self, cel.StringType, cel.StringType}, []*cel.Type{self, gvr}
	// The arguments are the resource, then perhaps a namespace, then those of the verb.
	verb := func(name string, resource []*cel.Type, takesNamespace bool, call func(collection, []ref.Val) ref.Val, own ...*cel.Type) cel.EnvOption {
		parameters := slices.Clone(resource)
		if takesNamespace {
			parameters = append(parameters, cel.StringType)
		}
		return method(name, overload{slices.Concat(parameters, own), objectType(), func(args ...ref.Val) ref.Val {
			target := collection{host: unwrap[*Host](args[0])}
			if mapped, ok := args[1].Value().(schema.GroupVersionResource); ok {
				target.apiVersion, target.resource = mapped.GroupVersion().String(), mapped.Resource
			} else {
				target.apiVersion, target.resource = text(args[1]), text(args[2])
			}
			target.namespace = target.host.Namespace
			if takesNamespace {
				target.namespace = text(args[len(resource)])
			}
			return call(target, args[len(parameters):])
		}})
	}
	options := []cel.EnvOption{
		cel.Variable(Resource, self),
		verb("Post", byName, false, collection.post, objectType()),
		method("ToGVR", overload{byName, gvr, func(args ...ref.Val) ref.Val {
			version, err := schema.ParseGroupVersion(text(args[1]))
			if err != nil {
				return explained("failed to map kind to resource", nil, err)
			}
			found := unwrap[*Host](args[0]).World.Cluster.Types().ForKind(version.WithKind(text(args[2])).GroupKind())
			return opaque[schema.GroupVersionResource]{gvr, version.WithResource(found.Resource)}
		}}),
	}
	if !namespaced {
		options = append(options, verb("Post", byName, true, collection.post, objectType()))
	}
	for _, resource := range [][]*cel.Type{byName, byGVR} {
		options = append(options,
			verb("Get", resource, !namespaced, collection.get, cel.StringType),
			verb("List", resource, !namespaced, collection.list),
			verb("List", resource, !namespaced, collection.list, stringMapType()))
	}
	return options
}

func (c collection) get(args []ref.Val) ref.Val {
	const failure = "failed to get resource"
	name := text(args[0])
	switch {
	case name != "":
	case c.host.Origin == policy.KyvernoCLI:
		return types.NullValue
	default:
		return types.NewErr(failure + ": name is required")
	}
	object, err := c.call(http.MethodGet, name, "", nil)
	if apierrors.IsNotFound(err) {
		return types.NullValue
	}
	return explained(failure, object, err)
}

func (c collection) list(args []ref.Val) ref.Val {
	query := ""
	if len(args) > 0 {
		selector, err := native[map[string]string](args[0])
		if err != nil {
			return types.WrapErr(err)
		}
		query = "?labelSelector=" + url.QueryEscape(labels.Set(selector).String())
	}
	list, err := c.call(http.MethodGet, "", query, nil)
	return explained("failed to list resource", withKinds(list), err)
}

// withKinds gives the items of a list their apiVersion and kind, which kube-apiserver leaves out for its own types.
func withKinds(list any) any {
	items := slices.Clone(doc.Get[[]any](list, "items"))
	if len(items) == 0 || doc.Get[string](items[0], "kind") != "" {
		return list
	}
	for i, item := range items {
		typed := doc.Set(doc.Get[doc.Object](item), doc.Path{"kind"}, strings.TrimSuffix(doc.Get[string](list, "kind"), "List"))
		typed["apiVersion"], items[i] = doc.Get[string](list, "apiVersion"), typed
	}
	return doc.Set(doc.Get[doc.Object](list), doc.Path{"items"}, items)
}

func (c collection) post(args []ref.Val) ref.Val {
	body, err := lang.Document(args[0])
	if err != nil {
		return types.WrapErr(err)
	}
	name := ""
	if strings.Contains(c.resource, "/") {
		name = kube.Name(doc.Get[doc.Object](body))
	}
	created, err := c.call(http.MethodPost, name, "", body)
	return explained("failed to create resource", created, err)
}

func (c collection) call(method, name, query string, body any) (any, error) {
	path, err := c.path(name)
	if err != nil {
		return nil, err
	}
	answer, err := c.host.World.Cluster.Call(c.host.Context, method, path+query, body)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		err = fmt.Errorf("permission denied: %w", err)
	}
	return answer, err
}

// path checks each step, because any may come from the request, and because a
// namespaced policy must not find its way into another namespace.
func (c collection) path(name string) (string, error) {
	version, err := schema.ParseGroupVersion(c.apiVersion)
	if err != nil {
		return "", err
	}
	resource, subresource, _ := strings.Cut(c.resource, "/")
	if version.Version == "" || resource == "" {
		return "", fmt.Errorf("%q and %q do not name a resource", c.apiVersion, c.resource)
	}
	named := version.WithResource(resource).GroupResource()
	if found, known := c.host.World.Cluster.Types().ForResource(named); known && !found.Namespaced && c.namespace != "" {
		return "", apierrors.NewNotFound(named, name)
	}
	steps := []string{"api", version.Version}
	if version.Group != "" {
		steps = []string{"apis", version.Group, version.Version}
	}
	if c.namespace != "" {
		steps = append(steps, "namespaces", c.namespace)
	}
	steps = slices.DeleteFunc(append(steps, resource, name, subresource), func(step string) bool { return step == "" })
	for _, step := range steps {
		if step == "." || step == ".." || strings.ContainsAny(step, "/%?#") {
			return "", fmt.Errorf("invalid name %q", step)
		}
	}
	return "/" + strings.Join(steps, "/"), nil
}
