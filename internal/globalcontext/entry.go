package globalcontext

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
)

const defaultRefreshInterval = 10 * time.Minute

// entry is the spec of a GlobalContextEntry.
type entry struct {
	KubernetesResource *resourceList `json:"kubernetesResource"`
	APICall            *apiCall      `json:"apiCall"`
	Projections        []projection  `json:"projections"`
}

type resourceList struct {
	Group     string `json:"group"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace"`
}

type apiCall struct {
	URLPath string `json:"urlPath"`
	Method  string `json:"method"`
	Data    []struct {
		Key   string `json:"key"`
		Value any    `json:"value"`
	} `json:"data"`
	Service *struct {
		URL      string `json:"url"`
		CABundle string `json:"caBundle"`
		Headers  []struct {
			Key   string `json:"key"`
			Value string `json:"value"`
		} `json:"headers"`
	} `json:"service"`
	RefreshInterval metav1.Duration `json:"refreshInterval"`
	// RetryLimit has no effect: a failure is tried again whenever the entry is next read.
	RetryLimit int `json:"retryLimit"`
}

type projection struct {
	Name     string `json:"name"`
	JMESPath string `json:"jmesPath"`

	program *jmespath.Program
}

// Check reports what is wrong with the spec of a GlobalContextEntry.
func Check(spec any) error {
	_, err := parse(spec)
	return err
}

func parse(spec any) (*entry, error) {
	var e entry
	var build policy.Build
	source := &policy.Source{Object: doc.Object{"spec": spec}}
	if build.Decode(source, doc.Path{"spec"}, &e) && e.APICall != nil {
		build.OneOf(source, doc.Path{"spec", "apiCall", "method"}, e.APICall.Method, http.MethodGet, http.MethodPost)
	}
	if err := build.Err(); err != nil {
		return nil, err
	}
	if (e.KubernetesResource == nil) == (e.APICall == nil) {
		return nil, errors.New("exactly one of kubernetesResource and apiCall must be set")
	}
	if e.APICall != nil && (e.APICall.URLPath == "") == (e.APICall.Service == nil) {
		return nil, errors.New("apiCall: exactly one of urlPath and service must be set")
	}
	for i := range e.Projections {
		p := &e.Projections[i]
		if p.Name == "" {
			return nil, errors.New("a projection needs a name")
		}
		var err error
		if p.program, err = jmespath.Compile(p.JMESPath); err != nil {
			return nil, fmt.Errorf("projection %q: %w", p.Name, err)
		}
	}
	return &e, nil
}

func (e *entry) load(ctx context.Context, world *policy.World) (map[string]any, error) {
	fetch := e.KubernetesResource.fetch
	if e.APICall != nil {
		fetch = e.APICall.fetch
	}
	whole, err := fetch(ctx, world)
	if err != nil {
		return nil, err
	}
	data := map[string]any{"": whole}
	for _, p := range e.Projections {
		if data[p.Name], err = p.program.Eval(&jmespath.Env{Context: ctx, Now: world.Now}, whole); err != nil {
			return nil, fmt.Errorf("failed to apply projection %q: %w", p.Name, err)
		}
	}
	return data, nil
}

func (r *resourceList) fetch(ctx context.Context, world *policy.World) (any, error) {
	found, known := world.Cluster.Types().ForResource(schema.GroupResource{Group: r.Group, Resource: r.Resource})
	if !known {
		// The name stands in for the kind, so that the cluster can note what was missed.
		found.Kind = r.Resource
	}
	objects, err := world.Cluster.List(ctx, schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: found.Kind}, r.Namespace)
	return doc.List(objects), err
}

func (c *apiCall) interval() time.Duration {
	return cmp.Or(c.RefreshInterval.Duration, defaultRefreshInterval)
}

func (c *apiCall) fetch(ctx context.Context, world *policy.World) (any, error) {
	method := cmp.Or(c.Method, http.MethodGet)
	var body doc.Object
	if method == http.MethodPost {
		body = doc.Object{}
		for _, field := range c.Data {
			body[field.Key] = field.Value
		}
	}
	if c.Service == nil {
		return world.Cluster.Call(ctx, method, c.URLPath, doc.OrNull(body))
	}
	call := policy.HTTPCall{Method: method, URL: c.Service.URL, CABundle: c.Service.CABundle, Header: http.Header{}}
	for _, header := range c.Service.Headers {
		call.Header.Add(header.Key, header.Value)
	}
	if body != nil {
		var err error
		if call.Body, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	reply, err := world.Network.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	if reply.Status/100 != 2 {
		return nil, fmt.Errorf("%w: HTTP %d from %s", policy.ErrUnavailable, reply.Status, call.URL)
	}
	return doc.Decode(string(reply.Body))
}
