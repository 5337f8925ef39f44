// Package provider asks Gatekeeper's external data Providers for the values of keys.
package provider

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const defaultTimeout = 5 * time.Second

// Kind returns the kind of the objects that say where a provider listens.
func Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: "externaldata.gatekeeper.sh", Version: "v1beta1", Kind: "Provider"}
}

// Item is a provider's answer for one key: a value or an error.
type Item struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
	Error string `json:"error"`
}

// Response is a provider's answer to one call.
type Response struct {
	// Idempotent promises that asking about a returned value returns that value.
	Idempotent  bool   `json:"idempotent"`
	Items       []Item `json:"items"`
	SystemError string `json:"systemError"`
	Status      int    `json:"-"`
}

// Endpoint is where and how a provider is called.
type Endpoint struct {
	name, url, caBundle string
	timeout             time.Duration
}

// Find returns the endpoint of the Provider called name.
func Find(ctx context.Context, cluster policy.Cluster, name string) (Endpoint, error) {
	object, err := cluster.Get(ctx, Kind(), "", name)
	if err != nil {
		return Endpoint{}, err
	}
	if object == nil {
		return Endpoint{}, fmt.Errorf("the Provider %q is not known; supply it with --inventory", name)
	}
	endpoint := Endpoint{name: name, url: doc.Get[string](object, "spec", "url")}
	if !strings.HasPrefix(endpoint.url, "https://") {
		return Endpoint{}, fmt.Errorf("the Provider %q needs an https URL", name)
	}
	bundle, err := base64.StdEncoding.DecodeString(doc.Get[string](object, "spec", "caBundle"))
	if err != nil || len(bundle) == 0 {
		return Endpoint{}, fmt.Errorf("the Provider %q needs a caBundle in base64", name)
	}
	endpoint.caBundle = string(bundle)
	endpoint.timeout = cmp.Or(time.Duration(max(doc.Get[int64](object, "spec", "timeout"), 0))*time.Second, defaultTimeout)
	return endpoint, nil
}

// Ask calls the provider once for all of keys.
func (e Endpoint) Ask(ctx context.Context, network policy.Network, keys []string) (Response, error) {
	body, err := json.Marshal(doc.Object{
		"apiVersion": Kind().GroupVersion().String(), "kind": "ProviderRequest", "request": doc.Object{"keys": keys},
	})
	if err != nil {
		return Response{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	reply, err := network.Do(ctx, policy.HTTPCall{
		Method: http.MethodPost, URL: e.url, Header: http.Header{"Content-Type": {"application/json"}}, Body: body, CABundle: e.caBundle,
	})
	if err != nil {
		return Response{}, fmt.Errorf("failed to send external data request: %w", err)
	}
	var envelope struct {
		Response *Response `json:"response"`
	}
	if err = json.Unmarshal(reply.Body, &envelope); err == nil && envelope.Response == nil {
		err = errors.New("it has no field \"response\"")
	}
	if err != nil {
		return Response{}, fmt.Errorf("failed to unmarshal external data response: %w", err)
	}
	envelope.Response.Status = reply.Status
	return *envelope.Response, nil
}
