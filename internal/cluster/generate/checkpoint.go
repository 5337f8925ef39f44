package generate

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const (
	// rootCheckpoint is empty. Its age tells a first start from a restart.
	rootCheckpoint = "generate"
	// savePause gathers a burst of work into one write.
	savePause = time.Second
	// startSlack covers the time between the server's being ready and the controller's first write.
	startSlack = 2 * time.Second
)

func checkpoints() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: names.Group, Version: names.Version, Resource: "checkpoints"}
}

// checkpoint is the spec of a Checkpoint. Its size does not depend on the number of triggers.
type checkpoint struct {
	Policy struct {
		metav1.GroupVersionResource
		// Definition is the UID of the CustomResourceDefinition under which it was last seen.
		Definition string `json:"definition"`
		Key        string `json:"key"`
		Namespace  string `json:"namespace,omitempty"`
		Name       string `json:"name"`
	} `json:"policy"`
	Rules []*record `json:"rules"`

	// saved is what kube-apiserver has.
	saved any
}

// record is how far one rule has come, and what to do once it is gone.
type record struct {
	Name string `json:"name,omitempty"`
	// Since is when the rule began to match what Selection is a digest of.
	Selection string `json:"selection"`
	Since     mark   `json:"since"`
	// Seen has, for each resource of triggers, a point before which all work is done.
	Seen map[string]mark `json:"seen,omitempty"`
	// First is the edition of the policy in which the rule was first seen, and Settled the last that has been applied to all that existed.
	First   string `json:"first"`
	Settled string `json:"settled,omitempty"`
	// Makes has the resources of what it keeps synchronized. With Removes that goes with the rule.
	Makes   []metav1.GroupVersionResource `json:"makes,omitempty"`
	Removes bool                          `json:"removes,omitempty"`
}

func (c *checkpoint) owner(r *record) owner { return owner{c.Policy.Namespace, c.Policy.Name, r.Name} }

// learn reports whether the resource is new.
func (r *record) learn(resource schema.GroupVersionResource) bool {
	if slices.Contains(r.Makes, metav1.GroupVersionResource(resource)) {
		return false
	}
	r.Makes = append(r.Makes, metav1.GroupVersionResource(resource))
	return true
}

func (r *record) resources() (resources []schema.GroupVersionResource) {
	for _, resource := range r.Makes {
		resources = append(resources, schema.GroupVersionResource(resource))
	}
	return resources
}

// loadCheckpoints tries until it succeeds or ctx ends: without them, work would be lost or done twice.
func (t *term) loadCheckpoints(ctx context.Context) {
	for pause, reported := firstRelist, ""; ctx.Err() == nil; pause = min(2*pause, lastRelist) {
		err := t.readCheckpoints(ctx)
		if err == nil {
			return
		}
		t.host.Failed()
		if err.Error() != reported && ctx.Err() == nil {
			t.host.Log.Error("nothing is generated until the Checkpoints can be read", "error", err)
		}
		reported = err.Error()
		watch.Sleep(ctx, pause)
	}
}

func (t *term) readCheckpoints(ctx context.Context) error {
	root, err := t.write(ctx, rootCheckpoint, doc.Object{})
	if err != nil {
		return err
	}
	t.firstRan, t.checkpoints = historyOf(root).created.Add(-startSlack), map[string]*checkpoint{}
	t.secret = kube.UID(root)
	stored, err := t.host.Clients.List(ctx, checkpoints(), t.host.Namespace)
	for _, object := range stored {
		c := &checkpoint{saved: object["spec"]}
		if err := doc.Into(c.saved, c); err != nil {
			t.host.Log.Error("a Checkpoint cannot be read, so its policy starts afresh", "name", kube.Name(object), "error", err)
		} else if kube.Name(object) == checkpointName(c.Policy.Key) {
			c.Rules = slices.DeleteFunc(c.Rules, func(r *record) bool { return r == nil })
			t.checkpoints[c.Policy.Key] = c
		}
	}
	return err
}

func checkpointName(key string) string {
	digest := doc.Hash(key)
	return rootCheckpoint + "-" + hex.EncodeToString(digest[:10])
}

func (t *term) write(ctx context.Context, name string, spec any) (doc.Object, error) {
	stored, err := t.host.Clients.Dynamic.Resource(checkpoints()).Namespace(t.host.Namespace).Apply(ctx, name, &unstructured.Unstructured{Object: doc.Object{
		"apiVersion": checkpoints().GroupVersion().String(), "kind": "Checkpoint", "metadata": doc.Object{"name": name}, "spec": spec,
	}}, metav1.ApplyOptions{FieldManager: names.Enforcing, Force: true})
	if err != nil {
		return nil, err
	}
	return stored.Object, nil
}

// recordFor returns a rule's record, which starts afresh if the rule is new or matches other things than it did.
func (t *term) recordFor(rule *trigger.Rule) *record {
	stored, c := t.rules.Stored(rule.Key), t.checkpoints[rule.Key]
	if c == nil {
		c = &checkpoint{}
		t.checkpoints[rule.Key] = c
	}
	c.Policy.GroupVersionResource, c.Policy.Key = metav1.GroupVersionResource(stored.Resource), rule.Key
	c.Policy.Namespace, c.Policy.Name = rule.Policy.Namespace, rule.Policy.Name
	c.Policy.Definition = kube.UID(t.types().ForKind(stored.Kind).Definition)
	i := slices.IndexFunc(c.Rules, func(r *record) bool { return r.Name == rule.Name })
	if i < 0 {
		i, c.Rules = len(c.Rules), append(c.Rules, &record{Name: rule.Name, First: trigger.Edition(rule.Policy.Source.Object)})
	}
	r, digest := c.Rules[i], doc.Hash([]any{kube.UID(stored.Stored), hex.EncodeToString(rule.Selection[:]), rule.Watched()})
	if selection := hex.EncodeToString(digest[:8]); r.Selection != selection {
		r.Selection, r.Seen = selection, nil
		r.Since = mark{watch.VersionOf(stored.Stored), latest(t.firstRan, rule.Policy.Created)}
	}
	r.Removes = rule.Synchronize && !rule.Orphan
	return r
}

// advance moves a rule's record up to its oldest unfinished work.
func (t *term) advance(rule *tracked) {
	settled, seen := len(rule.unswept) == 0, map[schema.GroupResource]mark{}
	for _, resource := range rule.Resources {
		if running := t.streams[resource]; rule.Watched() && rule.caughtUp.Has(resource) && running != nil && running.passed.Load() != nil {
			seen[resource.GroupResource()] = *running.passed.Load()
		}
	}
	for key, waiting := range t.tasks[ownerOf(rule.Rule)] {
		causes := waiting.causes | waiting.taken
		settled = settled && causes&(existing|edited|probe) == 0
		if at, followed := seen[key.resource]; followed && causes&(created|updated|changed) != 0 && waiting.before.Version < at.Version {
			seen[key.resource] = waiting.before
		}
	}
	for resource, at := range seen {
		if rule.record.Seen == nil {
			rule.record.Seen = map[string]mark{}
		}
		if at.Version > rule.record.Seen[resource.String()].Version {
			rule.record.Seen[resource.String()] = at
		}
	}
	if settled {
		rule.record.Settled = rule.edition
	}
}

// save cleans up after a policy's rules that are gone, and writes its Checkpoint if that has changed.
func (t *term) save(ctx context.Context, key string) bool {
	err := t.retireRules(ctx, key)
	t.mutex.Lock()
	c := t.checkpoints[key]
	if c == nil {
		t.mutex.Unlock()
		return true
	}
	for _, r := range c.Rules {
		if rule := t.tracked[c.owner(r)]; rule != nil {
			t.advance(rule)
		}
	}
	spec, _ := doc.From(c) // It has nothing that does not encode.
	empty := len(c.Rules) == 0
	t.mutex.Unlock()

	var unsaved error
	if empty {
		unsaved = t.host.Clients.Dynamic.Resource(checkpoints()).Namespace(t.host.Namespace).Delete(ctx, checkpointName(key), metav1.DeleteOptions{})
	} else if !doc.Equal(spec, c.saved) {
		_, unsaved = t.write(ctx, checkpointName(key), spec)
	}
	if unsaved == nil || empty && apierrors.IsNotFound(unsaved) {
		t.mutex.Lock()
		c.saved, unsaved = spec, nil
		if empty && len(c.Rules) == 0 {
			delete(t.checkpoints, key)
		}
		t.mutex.Unlock()
	}
	if err = errors.Join(err, unsaved); err != nil && ctx.Err() == nil && !errors.Is(err, trigger.ErrOutdated) {
		t.host.Failed()
		t.host.Log.Error("a write failed and will be tried again", "policy", key, "error", err)
	}
	return err == nil
}
