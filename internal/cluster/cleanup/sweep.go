package cleanup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/inspect/survey"
	"sanmon.dev/sanmon/internal/cluster/judge"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	judgeLimit = 10 * time.Second
	// attempts is how often an object that keeps changing is judged in one sweep.
	attempts = 3
)

// sweeper is one run of one policy.
type sweeper struct {
	*Controller
	rule  *policy.Rule
	judge *judge.Judge
	// passing is the first failure that may go away by itself, and lasting the first of the others.
	passing, lasting error
}

// sweep returns an error if trying again may help. It reports the other failures itself.
func (c *Controller) sweep(ctx context.Context, rule *policy.Rule) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case c.sweeps <- struct{}{}:
		defer func() { <-c.sweeps }()
	}
	api, err := inspect.Discover(ctx, c.Clients)
	if err != nil {
		return err
	}
	state, _ := c.State()
	s := &sweeper{Controller: c, rule: rule, judge: state.Judges.Apart(state.Exclusions.Restrict([]*policy.Rule{rule}), c.Cluster)}
	kinds, gaps := survey.Kinds(api, []*policy.Rule{rule})
	for _, gap := range gaps {
		s.note(gap.Err)
	}
	for _, kind := range kinds {
		s.note(c.Clients.Each(ctx, connect.Query{Resource: kind.Listed, Namespace: rule.Policy.Namespace}, func(object doc.Object) error {
			s.note(s.consider(ctx, kind.Listed, object))
			return ctx.Err()
		}))
	}
	if s.lasting != nil && ctx.Err() == nil {
		c.Log.Warn("a cleanup left objects out", "policy", catalog.KeyOf(rule), "first", s.lasting)
	}
	return errors.Join(s.passing, ctx.Err())
}

func (s *sweeper) note(err error) {
	first := &s.lasting
	if isPassing(err) {
		first = &s.passing
	}
	if *first == nil {
		*first = err
	}
}

// consider deletes object if the policy selects it.
func (s *sweeper) consider(ctx context.Context, resource schema.GroupVersionResource, object doc.Object) error {
	for attempt, uid := 1, kube.UID(object); object != nil && kube.UID(object) == uid; attempt++ {
		selected, err := s.selects(ctx, object)
		if selected {
			err = s.remove(ctx, resource, object, doc.Get[string](s.rule.Policy.Source.Object, "spec", "deletionPropagationPolicy"))
		}
		switch {
		case !selected && err == nil, selected && apierrors.IsNotFound(err):
			return nil
		case err == nil:
			s.deleted.WithLabelValues("policy").Inc()
			s.Log.Info("deleted", "object", inspect.Key(object), "uid", uid, "policy", catalog.KeyOf(s.rule))
			s.Events.Deleted(s.rule.Policy, object, nil)
			return nil
		case !apierrors.IsConflict(err) || attempt == attempts:
			if ctx.Err() == nil {
				s.Events.Deleted(s.rule.Policy, object, err)
			}
			return err
		}
		if object, err = s.Clients.Get(ctx, resource, kube.Namespace(object), kube.Name(object)); err != nil {
			return err
		}
	}
	return nil
}

// errUndecided marks a rule's error, which the next attempt would only repeat.
var errUndecided = errors.New("the policy could not be evaluated")

func (s *sweeper) selects(ctx context.Context, object doc.Object) (bool, error) {
	if s.spares(object) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, judgeLimit)
	defer cancel()
	var verdict engine.Verdict
	if err := s.judge.Run(ctx, &verdict, policy.NewRequest(s.judge.World(), policy.Create, object), policy.Cleanup); err != nil || len(verdict.Results) == 0 {
		return false, err
	}
	if result := verdict.Results[0]; result.Decision == policy.Error {
		return false, fmt.Errorf("%w for %s: %s", errUndecided, inspect.Key(object), result.Message)
	}
	return verdict.Results[0].Decision == policy.Violation, nil
}

// isPassing reports whether err is neither nil nor a refusal that waiting will not change.
func isPassing(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err)
	}
	return err != nil && !errors.Is(err, errUndecided)
}
