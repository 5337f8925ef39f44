package native

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/match"
	"sanmon.dev/sanmon/internal/policy"
)

// paramRef finds a binding's parameters, by name if it has one and else by selector.
type paramRef struct {
	name, namespace string
	selector        match.Selector
	optional        bool
}

// parameters are the values of params with which a policy runs, once each. The usual
// case, a single one, needs no slice. A nil object is null.
type parameters struct {
	first doc.Object
	rest  []doc.Object
	found bool
}

func (p *parameters) add(object doc.Object) {
	if p.found {
		p.rest = append(p.rest, object)
	} else {
		p.first, p.found = object, true
	}
}

func (p *parameters) len() int {
	if !p.found {
		return 0
	}
	return 1 + len(p.rest)
}

func (p *parameters) at(i int) any {
	if i == 0 {
		return doc.OrNull(p.first)
	}
	return p.rest[i-1]
}

func compileParamRef(check checker, spec *admissionv1.ParamRef) *paramRef {
	if spec == nil {
		return nil
	}
	check.paramRef(spec)
	return &paramRef{
		name: spec.Name, namespace: spec.Namespace,
		selector: match.CompileSelector(check.build, check.source, specPath("paramRef", "selector"), spec.Selector),
		optional: spec.ParameterNotFoundAction != nil && *spec.ParameterNotFoundAction == admissionv1.AllowAction,
	}
}

func (r *paramRef) collect(ctx context.Context, kind schema.GroupVersionKind, request *policy.Request) (params parameters, err error) {
	switch {
	case r == nil || kind.Empty():
		params.add(nil)
	case request.Origin == policy.KyvernoCLI:
		params, err = r.findAsKyvernoCLI(ctx, kind, request)
	default:
		params, err = r.find(ctx, kind, request)
	}
	if err == nil && !params.found && !r.optional {
		err = errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	return params, err
}

func (r *paramRef) find(ctx context.Context, kind schema.GroupVersionKind, request *policy.Request) (params parameters, err error) {
	cluster, namespace := request.World.Cluster, r.namespace
	switch namespaced := cluster.Types().ForKind(kind.GroupKind()).Namespaced; {
	case !namespaced && namespace != "":
		return params, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	case namespaced && namespace == "":
		if namespace = request.Namespace; namespace == "" {
			return params, errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
		}
	}
	if r.name != "" {
		object, err := cluster.Get(ctx, kind, namespace, r.name)
		return parameters{first: object, found: object != nil}, unavailable(err)
	}
	objects, err := cluster.List(ctx, kind, namespace)
	for _, object := range objects {
		if r.selector.Matches(object) {
			params.add(object)
		}
	}
	return params, unavailable(err)
}

// findAsKyvernoCLI pays no heed to namespaces, and makes one list of all that a selector finds.
func (r *paramRef) findAsKyvernoCLI(ctx context.Context, kind schema.GroupVersionKind, request *policy.Request) (params parameters, err error) {
	objects, err := request.World.Cluster.List(ctx, kind, "")
	var items []any
	for _, object := range objects {
		if r.name == "" && r.selector.Matches(object) {
			items = append(items, object)
		} else if r.name != "" && r.name == kube.Name(object) && !params.found {
			params.add(object)
		}
	}
	if items != nil {
		params.add(doc.Object{"items": items})
	}
	return params, unavailable(err)
}

func unavailable(err error) error {
	if err == nil || errors.Is(err, policy.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", policy.ErrUnavailable, err)
}
