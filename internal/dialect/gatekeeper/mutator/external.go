package mutator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/provider"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const fromUsername = "Username"

type externalData struct {
	Provider      string `json:"provider"`
	DataSource    string `json:"dataSource"`
	FailurePolicy string `json:"failurePolicy"`
	Default       string `json:"default"`
}

// fetcher assigns what a provider answers for the value at the location, or for the user.
type fetcher struct {
	externalData
	walk walk
	// settled keeps a request's later passes from asking the provider again.
	settled provider.Cache[question, string]
}

type question struct{ requestUID, key string }

func (c compiler) setExternal(spec externalData) {
	path := parameterPath("assign", "externalData")
	if spec.Provider == "" {
		c.errorf(path, "provider is required")
	}
	c.OneOf(c.source, path.Child("dataSource"), spec.DataSource, "ValueAtLocation", fromUsername)
	c.OneOf(c.source, path.Child("failurePolicy"), spec.FailurePolicy, "Fail", "Ignore", "UseDefault")
	if spec.FailurePolicy == "UseDefault" && spec.Default == "" {
		c.errorf(path, "failurePolicy UseDefault needs a default")
	}
	c.leaf, c.external = fetchedShape, true
	c.prepare = (&fetcher{externalData: spec, walk: c.walk}).prepare
}

// prepare walks the object once to learn the keys, so that the provider is called once for all.
func (f *fetcher) prepare(ctx context.Context, request *policy.Request) (change, error) {
	keyOf := func(current any) string {
		if f.DataSource == fromUsername {
			return request.User.Username
		}
		text, _ := current.(string)
		return text
	}
	now := request.World.Now()
	values := map[string]string{}
	var unknown []string
	survey := f.walk
	survey.change = func(current any, exists bool) (any, bool, error) {
		if _, isText := current.(string); exists && !isText {
			return nil, false, fmt.Errorf("external data replaces only a string, but found %s", doc.TypeName(current))
		}
		key := keyOf(current)
		if value, ok := f.settled.Get(question{request.UID, key}, now); ok {
			values[key] = value
		} else if !slices.Contains(unknown, key) {
			unknown = append(unknown, key)
		}
		return nil, false, nil
	}
	if _, _, err := survey.apply(request.Object); err != nil {
		return nil, err
	}
	if err := f.fetch(ctx, request, unknown, values); err != nil {
		return nil, fmt.Errorf("%w: provider %s: %w", policy.ErrUnavailable, f.Provider, err)
	}
	return func(current any, _ bool) (any, bool, error) { return values[keyOf(current)], true, nil }, nil
}

// fetch adds to values the answer for each of keys, or what the failure policy puts in its place.
func (f *fetcher) fetch(ctx context.Context, request *policy.Request, keys []string, values map[string]string) error {
	if len(keys) == 0 {
		return nil
	}
	items, callErr := f.ask(ctx, request.World, keys)
	for _, key := range keys {
		value, err := "", callErr
		if err == nil {
			value, err = textFor(items, key)
		}
		switch {
		case err == nil:
		case f.FailurePolicy == "Ignore":
			value = key
		case f.FailurePolicy == "UseDefault":
			value = f.Default
		default:
			return err
		}
		values[key] = value
		f.settle(request, key, value)
	}
	return nil
}

// settle remembers an answer, and that it is its own answer, as the provider has promised.
func (f *fetcher) settle(request *policy.Request, key, value string) {
	// These may be slices of the request's body, which the cache must not keep alive.
	uid, key, value := strings.Clone(request.UID), strings.Clone(key), strings.Clone(value)
	expires := request.World.Now().Add(policy.RequestTimeout)
	f.settled.Put(question{uid, key}, value, expires)
	if f.DataSource != fromUsername {
		f.settled.Put(question{uid, value}, value, expires)
	}
}

func (f *fetcher) ask(ctx context.Context, world *policy.World, keys []string) ([]provider.Item, error) {
	endpoint, err := provider.Find(ctx, world.Cluster, f.Provider)
	if err != nil {
		return nil, err
	}
	response, err := endpoint.Ask(ctx, world.Network, keys)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimSpace(response.SystemError) != "":
		return nil, errors.New(response.SystemError)
	case !response.Idempotent:
		return nil, errors.New("a mutator needs a response that is marked idempotent")
	}
	return response.Items, nil
}

func textFor(items []provider.Item, key string) (string, error) {
	i := slices.IndexFunc(items, func(item provider.Item) bool { return item.Key == key })
	if i < 0 {
		return "", fmt.Errorf("no answer for %q", key)
	}
	if items[i].Error != "" {
		return "", fmt.Errorf("%q: %s", key, items[i].Error)
	}
	text, isText := items[i].Value.(string)
	if !isText {
		return "", fmt.Errorf("the answer for %q is of type %s, not a string", key, doc.TypeName(items[i].Value))
	}
	return text, nil
}
