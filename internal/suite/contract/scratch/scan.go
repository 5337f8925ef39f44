package scratch

import (
	"context"
	"errors"
	"fmt"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

// AwaitScan returns the violation that the engine's own scan puts on record for a stored object.
func (c *Copy) AwaitScan(ctx context.Context, object doc.Object) (found evidence.Record, err error) {
	var sources []*policy.Source
	for _, installed := range c.installed {
		sources = append(sources, &policy.Source{Object: installed})
	}
	set, err := load.Standard(load.Options{}).Load(sources)
	if err != nil {
		return found, err
	}
	err = c.await(ctx, func() error {
		records, _, err := evidence.Scans(ctx, c.api, set.Rules, c.namespaceOf(object))
		for _, record := range records {
			if record.Decision == policy.Violation && record.Resource.Kind == object["kind"] && record.Resource.Name == kube.Name(object) {
				found, found.Message = record, c.restore(record.Message)
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no scan has reported the existing violation within %v", c.patience))
	})
	return found, err
}
