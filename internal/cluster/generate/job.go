package generate

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// job is one attempt at a pair's work.
type job struct {
	*term
	pair    pair
	rules   *trigger.Rules
	rule    *tracked
	trigger doc.Object
	// members are the pair's as the job began.
	members map[ref]member
	// event names what set the rule off.
	event string

	// fired says that something set the rule off. Otherwise the job only repairs.
	fired, edited, drifted bool
	// follows says that what it makes goes into the index.
	follows bool
	// prunes says that members which the rule no longer makes are deleted.
	prunes bool

	// sources has, by UID, the namespace/name of what the rule has read. wanted has what it makes.
	sources          map[string]string
	wanted           sets.Set[ref]
	confirmed, wrote bool
}

// generate writes what the rule makes, and then sees to the members that it no longer does.
func (j *job) generate(ctx context.Context, asked trigger.Evaluation) error {
	j.sources, j.wanted = map[string]string{}, sets.New[ref]()
	asked.Through = func(cluster policy.Cluster) policy.Cluster { return &reader{cluster, j} }
	outcome := j.rules.Evaluate(ctx, j.rule.Rule, asked)
	if trigger.Declines(outcome) {
		return nil
	}
	if j.fired && j.follows {
		j.index.vouch(j.pair)
	}
	made, err := outcome.Generated, trigger.ErrorOf(outcome)
	for i, object := range made {
		made[i] = j.finish(object)
		j.wanted.Insert(j.refOf(made[i]))
	}
	outcome.Generated = nil
	for _, object := range made {
		stored, failure := j.place(ctx, object)
		if err = trigger.Worse(err, failure); stored != nil {
			outcome.Generated = append(outcome.Generated, stored)
		}
	}
	for key, m := range j.members {
		if !j.wanted.Has(key) && !m.gone && outcome.Reason != policy.Excepted {
			err = trigger.Worse(err, j.dispose(ctx, key, m, outcome.Decision != policy.Error))
		}
	}
	if j.fired {
		j.rules.Report(j.rule.Rule, asked.Request, outcome, err)
	}
	return err
}

func (j *job) refOf(object doc.Object) ref {
	return refOf(j.rules.ResourceOf(kube.KindOf(object)), object)
}

// dispose sees to a member that the rule has not made this time. Unless its answer is complete, it may only have failed to.
func (j *job) dispose(ctx context.Context, key ref, m member, complete bool) error {
	resource := j.rules.ResourceOf(m.kind)
	if namespace, name, copied := strings.Cut(m.source, "/"); copied {
		source, err := j.host.Clients.Get(ctx, resource, namespace, name)
		if err != nil {
			return err
		} else if source == nil {
			return j.remove(ctx, key, m)
		}
	}
	switch {
	case complete && j.prunes:
		return j.remove(ctx, key, m)
	case complete && j.edited && j.rule.Classic():
		return j.release(ctx, key, m)
	default:
		return nil
	}
}

// withdraw deletes all that the pair has made.
func (j *job) withdraw(ctx context.Context) (err error) {
	for key, m := range j.members {
		err = trigger.Worse(err, j.remove(ctx, key, m))
	}
	if err == nil {
		j.index.forget(j.pair)
	}
	return err
}

// confirm comes before the job's first write.
func (j *job) confirm(ctx context.Context) (err error) {
	if !j.confirmed {
		err = j.rules.Confirm(ctx, j.rule.Rule)
	}
	j.confirmed = err == nil
	return err
}

// remove only lets go of an object that has nothing but labels to show: it may be a copy, or someone's way to have it deleted.
func (j *job) remove(ctx context.Context, key ref, m member) error {
	if !m.sealed {
		j.index.remove(key)
		return nil
	}
	if err := j.confirm(ctx); err != nil {
		return err
	}
	if err := j.delete(ctx, j.rules.ResourceOf(m.kind), key, m.uid); err != nil {
		return err
	}
	j.index.remove(key)
	return nil
}

// release takes the labels off an object that an edited classic rule no longer names, as Kyverno does.
func (j *job) release(ctx context.Context, key ref, m member) error {
	resource := j.rules.ResourceOf(m.kind)
	current, err := j.host.Clients.Get(ctx, resource, key.namespace, key.name)
	if err == nil && kube.UID(current) == m.uid {
		freed := withEntries(withoutOwnAnnotations(current), "labels", doc.Object{policyLabel: nil, policyNamespaceLabel: nil, ruleLabel: nil})
		_, err = j.host.Clients.Dynamic.Resource(resource).Namespace(key.namespace).
			Update(ctx, &unstructured.Unstructured{Object: freed}, metav1.UpdateOptions{FieldManager: trigger.GenerateManager})
		err = trigger.WriteError("releasing", current, err)
	}
	if err == nil {
		j.index.remove(key)
	}
	return err
}

// reader notes what a rule reads, before it does, so that no change to a source is missed.
type reader struct {
	policy.Cluster
	job *job
}

func (r *reader) asks(resource schema.GroupResource, namespace, name string) {
	if known, _ := r.Types().ForResource(resource); !known.Namespaced {
		namespace = ""
	}
	if r.job.follows {
		r.job.index.read(r.job.pair, ref{resource, namespace, name})
	}
}

func (r *reader) found(object any) {
	if stored := doc.Get[doc.Object](object); kube.UID(stored) != "" {
		r.job.sources[kube.UID(stored)] = kube.Namespace(stored) + "/" + kube.Name(stored)
	}
}

func (r *reader) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (doc.Object, error) {
	r.asks(r.job.rules.ResourceOf(kind).GroupResource(), namespace, name)
	object, err := r.Cluster.Get(ctx, kind, namespace, name)
	r.found(object)
	return object, err
}

func (r *reader) List(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]doc.Object, error) {
	r.asks(r.job.rules.ResourceOf(kind).GroupResource(), namespace, "")
	objects, err := r.Cluster.List(ctx, kind, namespace)
	for _, object := range objects {
		r.found(object)
	}
	return objects, err
}

func (r *reader) Call(ctx context.Context, method, path string, body any) (any, error) {
	if call, err := inspect.ParseCall(method, path); err == nil && call.IsResourceRequest {
		r.asks(call.GroupResource(), call.Namespace, call.Name)
	}
	answer, err := r.Cluster.Call(ctx, method, path, body)
	for _, object := range append([]any{answer}, doc.Get[[]any](answer, "items")...) {
		r.found(object)
	}
	return answer, err
}
