package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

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

// address is a parsed API path. Only path and query are set for one that names no resource.
type address struct {
	watch.Source
	subresource string
	path        string
	query       url.Values
}

// parseAddress cleans the path, so that what is checked is what is sent.
func parseAddress(written string) (address, error) {
	parsed, err := url.Parse(written)
	if err != nil || parsed.Host != "" || parsed.Scheme != "" {
		return address{}, fmt.Errorf("%q is not a path of the cluster's API", written)
	}
	a := address{path: path.Clean("/" + parsed.Path), query: parsed.Query()}
	steps := strings.Split(a.path[1:], "/")
	switch {
	case len(steps) > 2 && steps[0] == "api":
		a.Resource.Version, steps = steps[1], steps[2:]
	case len(steps) > 3 && steps[0] == "apis":
		a.Resource.Group, a.Resource.Version, steps = steps[1], steps[2], steps[3:]
	default:
		return a, nil
	}
	if steps[0] == "watch" || a.query.Has("watch") {
		return address{}, errors.New("a policy cannot watch")
	}
	if len(steps) > 2 && steps[0] == "namespaces" {
		a.Namespace, steps = steps[1], steps[2:]
	}
	steps = append(steps, "", "")
	a.Resource.Resource, a.Name, a.subresource = steps[0], steps[1], steps[2]
	return a, nil
}

func (a address) String() string {
	return (&url.URL{Path: a.path, RawQuery: a.query.Encode()}).String()
}

func (a *api) call(ctx context.Context, method, written string, body any, dryRun bool) (any, error) {
	target, err := parseAddress(written)
	if method = cmp.Or(method, http.MethodGet); err == nil && method != http.MethodGet {
		if err = permitWrite(target.Resource.GroupResource()); dryRun || a.dryRun {
			target.query.Set("dryRun", metav1.DryRunAll)
		}
	}
	if err != nil {
		return nil, err
	}
	request := a.client.Verb(method).RequestURI(target.String()).SetHeader("Accept", "application/json, */*").MaxRetries(0)
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		request.SetHeader("Content-Type", "application/json").Body(encoded)
	}
	result := request.Do(ctx)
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
