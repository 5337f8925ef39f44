package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Call is a request that a policy has written, as kube-apiserver would take it.
type Call struct {
	*request.RequestInfo
	Query url.Values
}

// ParseCall cleans the path, so that what is checked is what is sent. The method is GET by default.
func ParseCall(method, address string) (Call, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return Call{}, err
	}
	if parsed.Scheme != "" || parsed.Host != "" {
		return Call{}, fmt.Errorf("%q is not a path of the cluster's API", address)
	}
	parsed.Path = path.Clean("/" + parsed.Path)
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(&http.Request{Method: cmp.Or(method, http.MethodGet), URL: parsed})
	return Call{info, parsed.Query()}, err
}

// GroupResource returns what the call is about.
func (c Call) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: c.APIGroup, Resource: c.Resource}
}

// URI returns the path and the query to send.
func (c Call) URI() string { return (&url.URL{Path: c.Path, RawQuery: c.Query.Encode()}).String() }

// Reads is false of a GET that reaches into a Pod or a Service.
func (c Call) Reads() bool {
	return (c.Verb == "get" || c.Verb == "list") && slices.Contains([]string{"", "status", "scale"}, c.Subresource)
}

// isReview is true of a POST that stores nothing.
func (c Call) isReview() bool {
	return c.Verb == "create" && (c.APIGroup == "authorization.k8s.io" || c.APIGroup == "authentication.k8s.io")
}

// isFailure is false of an answer that would be the same for anyone, at any time.
func isFailure(err error) bool {
	return err != nil && !apierrors.IsNotFound(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err)
}

// Call implements [policy.Cluster]. The credentials are a person's, so a policy may only read with them.
func (c *Cluster) Call(ctx context.Context, method, address string, body any) (any, error) {
	method = cmp.Or(method, http.MethodGet)
	call, err := ParseCall(method, address)
	if err != nil {
		return nil, err
	}
	if !call.Reads() && !call.isReview() {
		return nil, fmt.Errorf("%w: %s %s is not made, since this command only reads the cluster", policy.ErrUnavailable, method, call.Path)
	}
	supplied, err := c.supplied.Call(ctx, method, address, nil)
	if err == nil && call.Verb == "get" {
		return supplied, nil
	}
	payload, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	question := method + " " + address
	if method == http.MethodPost {
		question += fmt.Sprintf(" with a body whose hash is %x", doc.Hash(body))
	}
	return ask(ctx, c, question, func(ctx context.Context) (any, error) {
		sent := c.api.REST.Verb(method).AbsPath(call.Path).SetHeader("Accept", "application/json")
		for key, values := range call.Query {
			for _, value := range values {
				sent.Param(key, value)
			}
		}
		if method == http.MethodPost {
			sent.SetHeader("Content-Type", "application/json").Body(payload)
		}
		result := sent.Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		text, _ := result.Raw() // Its error is the one above.
		stored, err := doc.Decode(string(text))
		return withItems(stored, supplied), err
	})
}

// withItems adds to a stored list the items of a supplied one.
func withItems(stored, supplied any) any {
	list, ok := stored.(doc.Object)
	if !ok || len(items(supplied)) == 0 {
		return stored
	}
	return doc.Set(list, doc.Path{"items"}, doc.List(join(items(supplied), items(stored))))
}

func items(list any) (objects []doc.Object) {
	for _, item := range doc.Get[[]any](list, "items") {
		objects = append(objects, doc.Get[doc.Object](item))
	}
	return objects
}
