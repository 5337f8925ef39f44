package scratch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"sanmon.dev/sanmon/internal/cluster/dryrun"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Setup is what a [Copy] is made of. All objects are as the contract has them.
type Setup struct {
	// Policies are the documents that Rules were compiled from.
	Policies []doc.Object
	Rules    []*policy.Rule
	// Inventory has Namespaces, whose labels and annotations are copied, and the parameters of native policies.
	Inventory []doc.Object
	// Stored are namespaced objects that exist before the policies do.
	Stored []doc.Object
	// Missing are parameters that are left out. The copy looks for them in a scratch namespace, not in their own.
	Missing []doc.Object
	// Subjects are the objects that will be sent. Either all have a namespace or none.
	Subjects []doc.Object
	// Down makes the evaluator unavailable.
	Down bool
}

// Copy is policies that are in force for their own namespaces. The caller must [Copy.Close] it, whatever else happens.
type Copy struct {
	store
	place
	Setup
	lab *Lab
	// owner is a reference to a scratch namespace, so that deleting it cleans up after a test that was killed.
	owner     doc.Object
	installed []doc.Object
}

// NewCopy changes nothing in the cluster.
func (l *Lab) NewCopy(setup Setup) *Copy {
	c := &Copy{store: store{api: l.api, patience: l.patience}, place: place{tag: newTag(), namespaces: map[string]string{}}, Setup: setup, lab: l}
	c.byLabel = !l.IsNamespaced(setup.Subjects[0])
	for _, object := range slices.Concat(setup.Subjects, setup.Stored, setup.Missing, c.parameters(), setup.Policies) {
		if name := cmp.Or(kube.Namespace(object), corev1.NamespaceDefault); kube.Namespace(object) != "" || l.IsNamespaced(object) || len(c.namespaces) == 0 {
			c.namespaces[name] = cmp.Or(c.namespaces[name], "sanmon-"+strconv.Itoa(len(c.namespaces))+"-"+c.tag)
		}
	}
	return c
}

// IsNamespaced reports whether the cluster keeps such objects in namespaces.
func (l *Lab) IsNamespaced(object doc.Object) bool {
	known, _ := l.api.Find(kube.KindOf(object).GroupKind())
	return known.Namespaced
}

// Close takes everything out of the cluster again.
func (c *Copy) Close(ctx context.Context) error { return c.remove(ctx) }

// Enact follows [Copy.Furnish], and returns once the copy is known to be in force.
func (c *Copy) Enact(ctx context.Context) error {
	regoOnly := slices.ContainsFunc(c.Rules, func(rule *policy.Rule) bool { return rule.Executor == policy.GatekeeperRego })
	for _, original := range c.Policies {
		if c.Down {
			original = Silence(original)
		}
		c.installed = append(c.installed, c.policy(audible(original, regoOnly)))
	}
	if err := c.supplyParameters(ctx); err != nil {
		return err
	}
	if err := c.enact(ctx, slices.Concat(c.installed, witnesses(c.installed))); err != nil {
		return err
	}
	if err := c.awaitCanaries(ctx); err != nil || !c.Down {
		return err
	}
	return c.disconnect(ctx)
}

// placed returns a fixture or a piece of inventory as it is sent.
func (c *Copy) placed(object doc.Object) doc.Object {
	namespace := c.namespaceOf(object)
	for _, key := range []string{"uid", "resourceVersion", "managedFields", "namespace"} {
		object = doc.Delete(object, doc.Path{"metadata", key})
	}
	if !c.lab.IsNamespaced(object) {
		return doc.Set(object, doc.Path{"metadata", "labels", Label}, c.tag)
	}
	return doc.Set(object, doc.Path{"metadata", "namespace"}, namespace)
}

// enact creates policies before their bindings, and waits until their engine calls them ready.
func (c *Copy) enact(ctx context.Context, objects []doc.Object) error {
	for _, bindings := range []bool{false, true} {
		for _, object := range objects {
			if (object["kind"] == nativeBinding || isConstraint(object)) != bindings {
				continue
			}
			if kube.Namespace(object) == "" {
				object = doc.Set(object, doc.Path{"metadata", "ownerReferences"}, []any{c.owner})
			}
			if _, err := c.create(ctx, object); err != nil {
				return err
			}
		}
	}
	for _, object := range objects {
		err := c.await(ctx, func() error {
			stored, err := c.get(ctx, object)
			if err == nil && !isReady(object, stored["status"]) {
				err = fmt.Errorf("no engine has made the %s ready; its status is %v", c.restore(doc.Get[string](object, "kind")), stored["status"])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func isReady(object doc.Object, status any) bool {
	switch {
	case isConstraint(object):
		pods := doc.Get[[]any](status, "byPod")
		return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod any) bool { return !doc.Get[bool](pod, "enforced") })
	case isClassic(object):
		return slices.ContainsFunc(doc.Get[[]any](status, "conditions"), func(condition any) bool {
			return doc.Get[string](condition, "type") == "Ready" && doc.Get[string](condition, "status") == "True"
		})
	case isKyvernoCEL(object):
		// The policy as a whole is not ready until the reports controller, which may be absent, has its rights.
		return slices.ContainsFunc(doc.Get[[]any](status, "conditionStatus", "conditions"), func(condition any) bool {
			return doc.Get[string](condition, "type") == "WebhookConfigured" && doc.Get[string](condition, "status") == "True"
		})
	default:
		return true
	}
}

// Send makes a dry run in the scratch namespaces. It also returns the copy's own voices, in the contract's names.
func (c *Copy) Send(ctx context.Context, request dryrun.Request) (answer dryrun.Answer, own []dryrun.Voice, err error) {
	request.Object, request.Resource = c.placed(request.Object), c.resourceOf(request.Object)
	if request.Operation == policy.Update {
		stored, err := c.get(ctx, request.Object)
		if stored == nil {
			return answer, nil, errors.Join(errors.New("the old object is gone"), err)
		}
		// Only custom resources insist on it, and a controller may change a built-in one at any moment.
		if kube.NewTypes().ForKind(kube.KindOf(stored).GroupKind()).Versions == nil {
			request.Object = doc.Set(request.Object, doc.Path{"metadata", "resourceVersion"}, doc.Get[string](stored, "metadata", "resourceVersion"))
		}
	}
	answer, err = dryrun.Send(ctx, c.api.Clients, request)
	if len(answer.Denials()) == 0 && isOverQuota(answer.Refusal) {
		answer.Admitted, answer.Refusal = true, nil
	}
	for _, voice := range answer.Voices {
		if strings.Contains(voice.Policy+voice.Webhook, c.tag) {
			voice.Rule, voice.Message = c.restore(strings.TrimSuffix(voice.Rule, witnessSuffix)), c.restore(voice.Message)
			own = append(own, voice)
		}
	}
	return answer, own, err
}
