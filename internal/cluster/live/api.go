package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// api makes the calls whose path a policy wrote.
type api struct {
	client       rest.Interface
	ownNamespace string
	dryRun       bool
}

func newAPI(options Options) (*api, error) {
	config := options.Clients.Config
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	// The transport adds our token to every request, and a proxied Service can redirect anywhere.
	client := *shared
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return errors.New("redirects are not followed") }
	raw, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), &client)
	return &api{client: raw, ownNamespace: options.OwnNamespace, dryRun: options.DryRun}, err
}

func (a *api) call(ctx context.Context, method, written string, body any, dryRun bool) (any, error) {
	method = cmp.Or(method, http.MethodGet)
	target, err := inspect.ParseCall(method, written)
	if err != nil {
		return nil, err
	}
	if target.IsResourceRequest && (target.Verb == "watch" || target.Query.Has("watch")) {
		return nil, errors.New("a policy cannot watch")
	}
	if method != http.MethodGet {
		if err := permitWrite(target.GroupResource()); err != nil {
			return nil, err
		}
		if dryRun || a.dryRun {
			target.Query.Set("dryRun", metav1.DryRunAll)
		}
	}
	sent := a.client.Verb(method).RequestURI(target.URI()).SetHeader("Accept", "application/json, */*").MaxRetries(0)
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		sent.SetHeader("Content-Type", "application/json").Body(encoded)
	}
	result := sent.Do(ctx)
	if err := result.Error(); watch.IsRefusal(err) {
		return nil, err
	} else if err != nil {
		return nil, unavailable(err)
	}
	text, _ := result.Raw() // The error is the one above.
	answer, err := doc.Decode(string(text))
	a.withhold(doc.Get[doc.Object](answer))
	return answer, err
}

// permitWrite keeps policies from the rights that the server has for its own work.
func permitWrite(resource schema.GroupResource) error {
	own := []string{"admissionregistration.k8s.io", "apiextensions.k8s.io", "coordination.k8s.io", names.Group}
	if slices.Contains(own, resource.Group) || names.HoldsResults(resource.Group) || resource == (schema.GroupResource{Resource: "secrets"}) {
		return apierrors.NewForbidden(resource, "", errors.New("policies cannot write this resource"))
	}
	return nil
}

// withhold removes the data from a Secret in the server's own namespace. Nobody else may hold object yet.
func (a *api) withhold(object doc.Object) {
	for _, secret := range secretsIn(object) {
		if kube.Namespace(secret) == a.ownNamespace {
			delete(secret, "data")
			delete(doc.Get[doc.Object](secret, "metadata"), "annotations")
		}
	}
}
