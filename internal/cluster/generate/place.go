package generate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// finish gives an object what the controller finds it by. A copy may have come with the marks of its source's maker.
func (j *job) finish(object doc.Object) doc.Object {
	labels := doc.Object{policyNamespaceLabel: j.pair.namespace}
	for key, value := range kube.Labels(object) {
		// A lone variable keeps its type. Kyverno then drops all of the rule's labels.
		switch value.(type) {
		case bool, int64, float64:
			labels[key] = fmt.Sprint(value)
		}
	}
	if !j.rule.Classic() {
		labels[ruleLabel] = nil
	}
	if name := kube.Labels(object).Get(triggerPrefix + "name"); j.rule.Classic() || validation.IsValidLabelValue(name) != nil {
		labels[triggerPrefix+"name"] = nil
	}
	annotations := doc.Object{}
	if name := j.pair.trigger.name; name != "" {
		annotations[triggerAnnotation] = name
	}
	if source := j.sources[kube.Labels(object).Get(sourceLabel)]; source != "" {
		annotations[sourceAnnotation] = source
	}
	if j.rule.Varies && j.event != "" {
		annotations[eventAnnotation] = j.event
	}
	object = withEntries(withEntries(withoutOwnAnnotations(object), "labels", labels), "annotations", annotations)
	for _, field := range []string{"generation", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		object = doc.Delete(object, doc.Path{"metadata", field})
	}
	if known := j.rules.State.Stored.Types.ForKind(kube.KindOf(object).GroupKind()); !known.Namespaced && known.Versions != nil {
		object = doc.Delete(object, doc.Path{"metadata", "namespace"})
	}
	return object
}

// place creates or updates one object, and returns it unless it is not the pair's.
func (j *job) place(ctx context.Context, object doc.Object) (stored doc.Object, err error) {
	if err := j.rules.Reach(j.rule.Rule, kube.KindOf(object), kube.Namespace(object)); err != nil {
		if !j.fired && kube.Namespace(object) == j.host.Namespace {
			return nil, nil
		}
		return nil, err
	}
	resource := j.rules.ResourceOf(kube.KindOf(object))
	var current doc.Object
	if kube.Name(object) != "" {
		if current, err = j.host.Clients.Get(ctx, resource, kube.Namespace(object), kube.Name(object)); err != nil {
			return nil, trigger.WriteError("reading", object, err)
		}
	}
	if current == nil && j.rule.Varies && !j.edited {
		if current, err = j.standIn(ctx, object); err != nil {
			return nil, err
		} else if current != nil {
			object = doc.Set(object, doc.Path{"metadata", "name"}, kube.Name(current))
			object = withEntries(object, "annotations", doc.Object{eventAnnotation: kube.Annotations(current)[eventAnnotation]})
		}
	}
	if j.rule.Synchronize {
		object = withEntries(object, "annotations", doc.Object{sealAnnotation: j.seal(j.pair, j.refOf(object), object)})
		j.learn(ctx, j.rule, resource)
	}
	switch {
	case current == nil:
		stored, err = j.put(ctx, object, nil)
	case !j.owns(current):
		j.standBack(current)
	case kube.Terminating(current) && j.follows:
		j.index.put(j.refOf(current), j.pair, current, j.standingOf(j.pair, j.refOf(current), current))
	case !j.rule.Synchronize && j.rule.Classic(), j.isRight(current, object):
		stored = current
	default:
		stored, err = j.put(ctx, object, current)
	}
	if stored != nil {
		j.wanted.Insert(j.refOf(stored))
		if j.follows {
			j.index.put(j.refOf(stored), j.pair, stored, right)
		}
	}
	return stored, err
}

// standIn returns what an earlier attempt made in object's place, under a name that it made up.
func (j *job) standIn(ctx context.Context, object doc.Object) (found doc.Object, err error) {
	selector := policyLabel + "=" + j.pair.policy + "," + triggerPrefix + "uid=" + kube.UID(j.trigger)
	err = j.eachLabelled(ctx, j.rules.ResourceOf(kube.KindOf(object)), kube.Namespace(object), selector, func(other doc.Object) error {
		answers := j.event == "" || kube.Annotations(other).Get(eventAnnotation) == j.event
		if found == nil && answers && claimant(other, j.exists) == j.pair.owner && !j.wanted.Has(j.refOf(other)) &&
			kube.Labels(other).Get(sourceLabel) == kube.Labels(object).Get(sourceLabel) {
			found = other
		}
		return nil
	})
	// Kyverno's roles need not let it list what it generates.
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return found, err
}

// owns reports whether the pair may overwrite an object: it made it, or its policy did under Kyverno or an earlier rule.
func (j *job) owns(current doc.Object) bool {
	if m, isMember := j.members[j.refOf(current)]; isMember && m.uid == kube.UID(current) {
		return true
	}
	claimed := claimant(current, j.exists)
	if claimed.policy != j.pair.policy || claimed.namespace != j.pair.namespace || claimed != j.pair.owner && j.exists(claimed) {
		return false
	}
	sameTrigger := kube.Labels(current).Get(triggerPrefix+"uid") == kube.UID(j.trigger) || triggerOf(current, j.rules.State.Stored.Types) == j.pair.trigger
	// Among a classic rule's triggers, the last to set it off wins.
	return sameTrigger || j.fired && j.rule.Classic()
}

// standBack leaves an object to its owner. A synchronizing rule says so, and waits for the name to be free.
func (j *job) standBack(current doc.Object) {
	if j.follows {
		j.index.read(j.pair, j.refOf(current))
	}
	if j.rule.Synchronize && j.fired {
		j.Failed(j.rule.Rule, j.trigger, fmt.Errorf("%s exists and was not generated for this trigger by this rule, so it is left alone", trigger.Describe(current)))
	}
}

// isRight reports whether current needs no write. Kyverno, running beside us, takes the annotations off, which is not worth a fight.
func (j *job) isRight(current, object doc.Object) bool {
	return fingerprint(current) == fingerprint(object) && (j.drifted && j.members[j.refOf(current)].sealed ||
		!slices.ContainsFunc([]string{triggerAnnotation, sourceAnnotation, sealAnnotation}, func(key string) bool {
			return kube.Annotations(current).Get(key) != kube.Annotations(object).Get(key)
		}))
}

// put writes object on the condition that current, which may be nil, is still what is there.
func (j *job) put(ctx context.Context, object, current doc.Object) (doc.Object, error) {
	if err := j.confirm(ctx); err != nil {
		return nil, err
	}
	client := j.host.Clients.Dynamic.Resource(j.rules.ResourceOf(kube.KindOf(object))).Namespace(kube.Namespace(object))
	// No object has the first resourceVersion, and an apply that creates ignores it.
	version := "1"
	if current != nil {
		version = kube.ResourceVersion(current)
	}
	guarded := &unstructured.Unstructured{Object: doc.Set(object, doc.Path{"metadata", "resourceVersion"}, version)}
	var stored *unstructured.Unstructured
	var err error
	switch {
	case j.rule.ServerSide && kube.Name(object) != "":
		stored, err = client.Apply(ctx, kube.Name(object), guarded, metav1.ApplyOptions{FieldManager: trigger.GenerateManager, Force: true})
	case current == nil:
		stored, err = client.Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{FieldManager: trigger.GenerateManager})
	default:
		guarded.Object = keeping(guarded.Object, current)
		stored, err = client.Update(ctx, guarded, metav1.UpdateOptions{FieldManager: trigger.GenerateManager})
	}
	switch {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), apierrors.IsNotFound(err) && current == nil && !j.fired:
		return nil, nil
	case apierrors.IsInvalid(err) && includes(current, object):
		// It has fields that cannot change once they are filled in, and differs only in those.
		return current, nil
	case err != nil:
		return nil, trigger.WriteError("writing", object, err)
	}
	if current == nil || watch.VersionOf(stored.Object) != watch.VersionOf(current) {
		j.wrote = true
		j.host.Events.Generated(j.rule.Rule.Rule, stored.Object)
	}
	return stored.Object, nil
}

// keeping adds to a replacement what Kubernetes' own controllers would only put back.
func keeping(object, current doc.Object) doc.Object {
	if finalizers := doc.Get[any](current, "metadata", "finalizers"); finalizers != nil && doc.Get[any](object, "metadata", "finalizers") == nil {
		object = doc.Set(object, doc.Path{"metadata", "finalizers"}, finalizers)
	}
	scaled := slices.ContainsFunc(doc.Get[[]any](current, "metadata", "managedFields"), func(writer any) bool { return doc.Get[string](writer, "subresource") == "scale" })
	if replicas := doc.Get[any](current, "spec", "replicas"); scaled && replicas != nil && doc.Get[any](object, "spec", "replicas") == nil {
		object = doc.Set(object, doc.Path{"spec", "replicas"}, replicas)
	}
	return withEntries(withEntries(object, "labels", statusEntries(current, "labels")), "annotations", statusEntries(current, "annotations"))
}

// includes reports whether whole has all of part.
func includes(whole, part any) bool {
	switch part := part.(type) {
	case doc.Object:
		for key, value := range part {
			if !includes(doc.Get[any](whole, key), value) {
				return false
			}
		}
		return true
	case []any:
		return slices.EqualFunc(doc.Get[[]any](whole), part, includes)
	default:
		return doc.Equal(whole, part)
	}
}
