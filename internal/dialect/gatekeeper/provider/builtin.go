package provider

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/outbound"
	"sanmon.dev/sanmon/internal/policy"
)

const itemLifetime = 3 * time.Minute

// Builtin is Rego's external_data function, with its cache. The zero Builtin is ready.
type Builtin struct {
	items Cache[itemKey, Item]
}

// itemKey holds the whole endpoint, so that an edited Provider is asked afresh.
type itemKey struct {
	endpoint Endpoint
	key      string
}

// Call returns the value of external_data. A provider that cannot be reached is
// part of that value, because it is for the policy to say what follows from it.
// The error is for one that cannot be looked up or may not be called, and that Gatekeeper would have heard from.
func (b *Builtin) Call(ctx context.Context, world *policy.World, name string, keys []string) (doc.Object, error) {
	if len(keys) == 0 {
		return render(Response{}), nil
	}
	endpoint, err := Find(ctx, world.Cluster, name)
	if errors.Is(err, policy.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		return failure(http.StatusBadRequest, err), nil
	}
	var known []Item
	var unknown []string
	for _, key := range keys {
		if item, ok := b.items.Get(itemKey{endpoint, key}, world.Now()); ok {
			known = append(known, item)
		} else {
			unknown = append(unknown, key)
		}
	}
	// Gatekeeper reports status 0 here, so a policy that wants 200 fails on every second request.
	response := Response{Status: http.StatusOK}
	if len(unknown) > 0 {
		response, err = endpoint.Ask(ctx, world.Network, unknown)
		if _, refused := errors.AsType[outbound.NotAllowedError](err); refused {
			return nil, err
		} else if err != nil {
			return failure(http.StatusInternalServerError, err), nil
		}
	}
	if response.Status == http.StatusOK && response.SystemError == "" {
		for _, item := range response.Items {
			b.items.Put(itemKey{endpoint, item.Key}, item, world.Now().Add(itemLifetime))
		}
	}
	response.Items = append(known, response.Items...)
	return render(response), nil
}

func render(response Response) doc.Object {
	values, errs := []any{}, []any{}
	for _, item := range response.Items {
		if item.Error != "" {
			errs = append(errs, []any{item.Key, item.Error})
		} else {
			values = append(values, []any{item.Key, item.Value})
		}
	}
	return doc.Object{"responses": values, "errors": errs, "status_code": int64(response.Status), "system_error": response.SystemError}
}

func failure(status int64, err error) doc.Object {
	return doc.Object{"responses": nil, "errors": nil, "status_code": status, "system_error": err.Error()}
}
