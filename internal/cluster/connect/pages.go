package connect

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/doc"
)

const pageSize = "500"

// Query is objects to list. Namespace "" means all, and Labels is a selector or "".
type Query struct {
	Resource          schema.GroupVersionResource
	Namespace, Labels string
	MetadataOnly      bool
}

// Page is some hundreds of objects, still as JSON, which takes a tenth of the memory of their trees.
type Page struct {
	Items            []string
	apiVersion, kind string
}

// Object decodes an item. It shares nothing with the page.
func (p *Page) Object(i int) (doc.Object, error) {
	decoder := doc.NewDecoder(strings.Clone(p.Items[i]))
	object := decoder.Object(nil)
	// The items of a built-in kind leave these to their list.
	if object != nil && object["kind"] == nil {
		object["apiVersion"], object["kind"] = p.apiVersion, p.kind
	}
	return object, decoder.Close()
}

// Path returns where kube-apiserver serves a resource. Namespace "" means all, or none.
func Path(resource schema.GroupVersionResource, namespace string) string {
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(root, resource.Group, resource.Version, namespace, resource.Resource)
}

// Texts hands the objects of a query to use, a page at a time.
func (c *Clients) Texts(ctx context.Context, query Query, use func(*Page) error) error {
	// A policy may have taken it from a request, and "a/../b" would lead elsewhere.
	if len(rest.IsValidPathSegmentName(query.Namespace)) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("%q is not a namespace", query.Namespace))
	}
	for next := ""; ; {
		page, after, err := c.page(ctx, query, next)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.Status().Continue != "" {
			// A slow reader outlives etcd's history. The rest comes from a later state.
			next = status.Status().Continue
			continue
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", query.Resource.GroupResource(), err)
		}
		if err := use(page); err != nil || after == "" {
			return err
		}
		next = after
	}
}

func (c *Clients) page(ctx context.Context, query Query, from string) (_ *Page, next string, err error) {
	request := c.REST.Get().AbsPath(Path(query.Resource, query.Namespace)).Param("limit", pageSize).SetHeader("Accept", "application/json")
	if query.MetadataOnly {
		request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	}
	if query.Labels != "" {
		request.Param("labelSelector", query.Labels)
	}
	if from != "" {
		request.Param("continue", from)
	}
	answer := request.Do(ctx)
	if err := answer.Error(); err != nil {
		return nil, "", err
	}
	text, _ := answer.Raw() // The error is the one above.
	page, decoder := &Page{apiVersion: query.Resource.GroupVersion().String()}, doc.NewDecoder(string(text))
	decoder.Fields(func(key string) {
		switch key {
		case "kind":
			page.kind = strings.Clone(strings.TrimSuffix(decoder.Text(), "List"))
		case "metadata":
			next = strings.Clone(doc.Get[string](decoder.Value(nil), "continue"))
		case "items":
			decoder.Elements(func() { page.Items = append(page.Items, decoder.Skip()) })
		default:
			decoder.Skip()
		}
	})
	return page, next, decoder.Close()
}
