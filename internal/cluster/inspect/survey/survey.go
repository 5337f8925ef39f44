package survey

import (
	"context"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// batchSize is how many objects are held as trees at a time.
const batchSize = 64

// Examine decides one stored object. After an error nothing is known of it. It is safe for concurrent use.
type Examine func(context.Context, doc.Object) ([]policy.Result, error)

// Survey is a way to decide stored objects.
type Survey struct {
	Clients *connect.Clients
	// Namespaces, if set, are the only ones in which namespaced kinds are read.
	Namespaces []string
	Examine    Examine
}

// Found is an object with the result of each rule that matched it.
type Found struct {
	Object  doc.Object
	Results []policy.Result
}

// Run hands all objects of kinds to use, in order and some dozens at a time. It returns what
// it could not read or decide, and goes on with the next kind.
func (s *Survey) Run(ctx context.Context, kinds []*Kind, use func([]Found)) (gaps []Gap) {
	for _, kind := range kinds {
		namespaces := s.Namespaces
		if len(namespaces) == 0 || !kind.Namespaced {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			err := s.Clients.Texts(ctx, connect.Query{Resource: kind.Listed, Namespace: namespace}, func(page *connect.Page) error {
				return s.page(ctx, kind, page, use)
			})
			// A kind that is no longer defined has no objects.
			if err != nil && !apierrors.IsNotFound(err) {
				gaps = append(gaps, Gap{kind, err})
			}
		}
	}
	return gaps
}

func (s *Survey) page(ctx context.Context, kind *Kind, page *connect.Page, use func([]Found)) error {
	for first := 0; first < len(page.Items); first += batchSize {
		batch := make([]Found, min(batchSize, len(page.Items)-first))
		var workers errgroup.Group
		workers.SetLimit(runtime.GOMAXPROCS(0))
		for i := range batch {
			workers.Go(func() (err error) {
				if batch[i].Object, err = page.Object(first + i); err == nil {
					batch[i].Results, err = s.Decide(ctx, kind, batch[i].Object)
				}
				return err
			})
		}
		if err := workers.Wait(); err != nil {
			return err
		}
		use(batch)
	}
	return nil
}

// Decide takes an object in the listed version. Each rule answers once, for the version that it names.
func (s *Survey) Decide(ctx context.Context, kind *Kind, object doc.Object) ([]policy.Result, error) {
	results, err := s.Examine(ctx, object)
	results = kind.only("", results)
	for _, version := range slices.Compact(slices.Sorted(maps.Values(kind.elsewhere))) {
		var converted doc.Object
		if err == nil {
			converted, err = s.Clients.Get(ctx, kind.Listed.GroupResource().WithVersion(version), kube.Namespace(object), kube.Name(object))
		}
		if converted != nil {
			var more []policy.Result
			more, err = s.Examine(ctx, converted)
			results = append(results, kind.only(version, more)...)
		}
	}
	if err == nil {
		// Rules that were cut short report errors that say nothing about the object.
		err = ctx.Err()
	}
	return results, err
}

// only keeps the results of the rules that name a version; "" is the listed one.
func (k *Kind) only(version string, results []policy.Result) []policy.Result {
	if len(k.elsewhere) == 0 {
		return results
	}
	return slices.DeleteFunc(results, func(result policy.Result) bool { return k.elsewhere[nameOf(result.Rule)] != version })
}
