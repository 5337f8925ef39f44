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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// ParseCall says what kube-apiserver would take a request for.
func ParseCall(method, address string) (*request.RequestInfo, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	if parsed.Scheme != "" || parsed.Host != "" {
		return nil, fmt.Errorf("%q is not a path of the cluster's API", address)
	}
	parsed.Path = path.Clean("/" + parsed.Path)
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	return parser.NewRequestInfo(&http.Request{Method: method, URL: parsed})
}

// onlyReads is false of a GET that reaches into a Pod or a Service, and true of a review, which stores nothing.
func onlyReads(call *request.RequestInfo) bool {
	if call.Verb == "create" {
		return call.APIGroup == "authorization.k8s.io" || call.APIGroup == "authentication.k8s.io"
	}
	return (call.Verb == "get" || call.Verb == "list") && slices.Contains([]string{"", "status", "scale"}, call.Subresource)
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
	if !onlyReads(call) {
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
		if parsed, err := url.Parse(address); err == nil {
			for key, values := range parsed.Query() {
				for _, value := range values {
					sent.Param(key, value)
				}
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
