package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/probe"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

// change is one write.
type change struct {
	verb state.Event
	// object is what to create, or else the stored object as it was last seen.
	object doc.Object
	// edit makes a patch's result of whatever is stored when it is sent.
	edit func(doc.Object) doc.Object
	// subresource, if set, is where a patch is sent.
	subresource []string
	// overruled says that the step has dealt with the object's owner.
	overruled bool
}

func changes(verb state.Event, objects ...doc.Object) (all []change) {
	for _, object := range objects {
		all = append(all, change{verb: verb, object: object})
	}
	return all
}

func edits(objects []doc.Object, edit func(doc.Object) doc.Object) (all []change) {
	for _, object := range objects {
		all = append(all, change{verb: state.Patch, object: object, edit: edit})
	}
	return all
}

func (c change) isIdle() bool { return c.verb == state.Patch && doc.Equal(c.object, c.edit(c.object)) }

// patch returns the JSON merge patch of an edit.
func (c change) patch() doc.Object {
	// Trees always encode, and these two are objects.
	before, _ := json.Marshal(c.object)
	after, _ := json.Marshal(c.edit(c.object))
	text, _ := jsonpatch.CreateMergePatch(before, after)
	patch, _ := doc.Decode(string(text))
	return doc.Get[doc.Object](patch)
}

// owner returns who would undo the change.
func (c change) owner() (owner.Owner, bool) {
	switch {
	case c.overruled, c.verb == state.Create:
		return owner.Owner{}, false
	case c.verb == state.Delete:
		return owner.Of(c.object, doc.Path{})
	default:
		return owner.Of(c.object, leaves(c.patch(), nil)...)
	}
}

func (c change) isOwned() bool {
	_, owned := c.owner()
	return owned
}

func leaves(patch doc.Object, at doc.Path) (paths []doc.Path) {
	for key, value := range patch {
		if below, isObject := value.(doc.Object); isObject {
			paths = append(paths, leaves(below, at.Child(key))...)
		} else {
			paths = append(paths, at.Child(key))
		}
	}
	return paths
}

func (c change) String() string { return string(c.verb) + " " + report.ResourceOf(c.object).String() }

// details returns a line for each field that a patch changes.
func (c change) details() (lines []string) {
	if c.verb != state.Patch {
		return nil
	}
	if isSecret(c.object) {
		return []string{"its content is not shown"}
	}
	after := c.edit(c.object)
	for _, operation := range doc.Diff(c.object, after) {
		path := doc.Path(strings.Split(doc.Get[string](operation, "path"), "/")[1:])
		for i, key := range path {
			path[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(key)
		}
		lines = append(lines, fmt.Sprintf("%s: %s -> %s", path, brief(doc.Get[any](c.object, path...)), brief(operation["value"])))
	}
	return lines
}

func brief(value any) string {
	const longest = 60
	if value == nil {
		return "unset"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A tree always encodes.
	if runes := []rune(text.String()); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return strings.TrimSpace(text.String())
}

// client returns nil for a kind that is not served.
func (r *run) client(object doc.Object) dynamic.ResourceInterface {
	kind := kube.KindOf(object)
	stored, served := r.cluster.API.Find(kind.GroupKind())
	if !served {
		return nil
	}
	return r.Clients.Dynamic.Resource(kind.GroupVersion().WithResource(stored.Resource)).Namespace(kube.Namespace(object))
}

// get returns what is stored now under an object's name, or nil.
func (r *run) get(ctx context.Context, object doc.Object) (doc.Object, error) {
	client := r.client(object)
	if client == nil {
		return nil, nil
	}
	stored, err := client.Get(ctx, kube.Name(object), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return stored.Object, nil
}

// send makes a change as it stands. A patch or a deletion fails if the object is no longer the one that was seen.
func (r *run) send(ctx context.Context, c change, dryRun ...string) (result *unstructured.Unstructured, err error) {
	client, name := r.client(c.object), kube.Name(c.object)
	switch c.verb {
	case state.Create:
		return client.Create(ctx, &unstructured.Unstructured{Object: c.object},
			metav1.CreateOptions{DryRun: dryRun, FieldManager: owner.Manager, FieldValidation: metav1.FieldValidationStrict})
	case state.Delete:
		uid := types.UID(doc.Get[string](c.object, "metadata", "uid"))
		return nil, client.Delete(ctx, name, metav1.DeleteOptions{DryRun: dryRun, Preconditions: &metav1.Preconditions{UID: &uid}})
	default:
		patch := c.patch()
		if dryRun == nil {
			patch = doc.Set(patch, doc.Path{"metadata", "resourceVersion"}, doc.Get[string](c.object, "metadata", "resourceVersion"))
		}
		text, _ := json.Marshal(patch) // A tree always encodes.
		return client.Patch(ctx, name, types.MergePatchType, text, metav1.PatchOptions{DryRun: dryRun, FieldManager: owner.Manager}, c.subresource...)
	}
}

// apply makes the changes that are still needed, in order, each after its entry in the journal.
func (r *run) apply(ctx context.Context, all ...change) error {
	for _, c := range all {
		if c.verb == state.Create {
			if err := r.awaitKind(ctx, c.object); err != nil {
				return err
			}
		}
		// An engine that writes a status makes a conflict.
		backoff := retry.DefaultBackoff
		backoff.Steps, backoff.Factor = 12, 1.5
		if err := retry.RetryOnConflict(backoff, func() error { return r.attempt(ctx, c) }); err != nil {
			return r.explain(c, err)
		}
	}
	return nil
}

func (r *run) attempt(ctx context.Context, c change) error {
	stored, err := r.get(ctx, c.object)
	switch {
	case err != nil:
		return err
	case stored == nil && c.verb == state.Delete:
		return nil
	case stored == nil && c.verb == state.Patch:
		return errors.New("it was deleted meanwhile")
	case c.verb != state.Create:
		c.object = stored
	}
	if c.isIdle() {
		return nil
	}
	if found, owned := c.owner(); owned {
		return refuse("%s has taken it over", found)
	}
	entry := state.Entry{Event: c.verb, Resource: report.ResourceOf(c.object)}
	if c.verb == state.Patch && !isSecret(c.object) {
		entry.Patch = c.patch()
	}
	if err := r.record(entry); err != nil {
		return err
	}
	if _, err := r.send(ctx, c); err != nil && (c.verb != state.Delete || !apierrors.IsNotFound(err)) {
		return err
	}
	if !kube.Labels(c.object).Has(census.CanaryLabel) {
		r.tell("DONE", "%s", strings.Join(append([]string{c.String()}, c.details()...), "; "))
	}
	return nil
}

// awaitKind waits for an engine to define the kind of a new template.
func (r *run) awaitKind(ctx context.Context, object doc.Object) error {
	return await(ctx, patience, 0, func() (err error) {
		if r.client(object) == nil {
			if r.cluster.API, err = inspect.Discover(ctx, r.Clients); err != nil {
				return stop{err}
			}
		}
		if r.client(object) == nil {
			return refuse("the cluster does not serve the kind %s; see the status of its template or definition", kube.KindOf(object).GroupKind())
		}
		return nil
	})
}

// explain says what to do about a change that failed.
func (r *run) explain(c change, err error) error {
	if webhook := probe.Outage(dryrun.Denials(err.Error())); webhook != "" {
		return refuse("cannot %s: %s", c, r.outageAdvice(webhook))
	}
	return fmt.Errorf("cannot %s: %w", c, err)
}

func (r *run) outageAdvice(webhook string) string {
	advice := "the webhook " + webhook + " does not answer, and fails closed. Bring it back"
	configuration, index, found := r.cluster.Webhooks.Find(webhook)
	if !found {
		return advice
	}
	return fmt.Sprintf("%s, or let it fail open; no webhook can block that edit:\n"+
		`kubectl patch %s %s --type json -p '[{"op":"replace","path":"/webhooks/%d/failurePolicy","value":"Ignore"}]'`,
		advice, strings.ToLower(configuration.Kind), configuration.Name, index)
}
