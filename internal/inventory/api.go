package inventory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// apiPath is a parsed /api/v1/namespaces/NAMESPACE/RESOURCE/NAME or its like.
type apiPath struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

// unsupportedCall is an [errors.ErrUnsupported] that only a cluster could answer.
type unsupportedCall struct{ method, path string }

func (u unsupportedCall) Error() string {
	return u.method + " " + u.path + " needs a cluster; the inventory can only get and list objects"
}

func (unsupportedCall) Unwrap() error { return errors.ErrUnsupported }

// Call implements [policy.Cluster]. It can get and list objects, nothing else.
func (s *Store) Call(ctx context.Context, method, path string, _ any) (any, error) {
	path, rawQuery, _ := strings.Cut(path, "?")
	target, ok := parseAPIPath(path)
	if !ok || method != http.MethodGet && method != "" {
		return nil, fmt.Errorf("%w: %w", policy.ErrUnavailable, unsupportedCall{method, path})
	}
	found, known := s.types.ForResource(target.resource.GroupResource())
	if !known {
		// Nothing of it was supplied, so the resource's name has to stand in for the kind.
		found = kube.Type{Kind: target.resource.Resource}
	}
	kind := target.resource.GroupVersion().WithKind(found.Kind)
	if target.name != "" {
		object, err := s.Get(ctx, kind, target.namespace, target.name)
		if object == nil && err == nil {
			err = apierrors.NewNotFound(target.resource.GroupResource(), target.name)
		}
		return doc.OrNull(object), err
	}
	objects, err := s.List(ctx, kind, target.namespace)
	if err != nil {
		return nil, err
	}
	items, err := selectItems(objects, rawQuery)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return doc.Object{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List", "metadata": doc.Object{}, "items": items}, nil
}

func parseAPIPath(path string) (target apiPath, ok bool) {
	steps := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case len(steps) >= 3 && steps[0] == "api":
		target.resource.Version, steps = steps[1], steps[2:]
	case len(steps) >= 4 && steps[0] == "apis":
		target.resource.Group, target.resource.Version, steps = steps[1], steps[2], steps[3:]
	default:
		return target, false
	}
	if len(steps) >= 3 && steps[0] == "namespaces" {
		target.namespace, steps = steps[1], steps[2:]
	}
	target.resource.Resource = steps[0]
	if len(steps) == 2 {
		target.name = steps[1]
	}
	return target, len(steps) <= 2
}

func selectItems(objects []doc.Object, rawQuery string) ([]any, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, err
	}
	byLabel, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, err
	}
	byField, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return nil, err
	}
	objects = slices.DeleteFunc(slices.Clone(objects), func(object doc.Object) bool {
		return !byLabel.Matches(kube.Labels(object)) || !byField.Matches(objectFields(object))
	})
	if limit, _ := strconv.Atoi(query.Get("limit")); limit > 0 && limit < len(objects) {
		objects = objects[:limit]
	}
	return doc.List(objects), nil
}

// objectFields lets a field selector read an object.
type objectFields doc.Object

func (f objectFields) Has(field string) bool { return f.Get(field) != "" }

func (f objectFields) Get(field string) string {
	if value, _ := doc.Lookup(doc.Object(f), strings.Split(field, ".")...); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}
