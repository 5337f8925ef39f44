package status

import (
	"context"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
)

// shape words an object's status as a merge patch. The fault is "" if the object is enforced.
type shape func(ctx context.Context, p *pass, object *feed.Object, fault string) doc.Object

// shapeOf returns nil for the kinds that have no status to wait on.
func shapeOf(object *feed.Object) shape {
	if object.Kind.Kind == "PolicyException" {
		return nil
	}
	switch object.Kind.Group {
	case feed.KyvernoGroup:
		return classicStatus
	case feed.KyvernoCELGroup:
		return celStatus
	case feed.TemplateGroup, feed.ConstraintGroup, feed.MutationGroup, feed.ExpansionGroup:
		return gatekeeperStatus
	default:
		return nil
	}
}

// condition is true unless there is a fault. It keeps its time from among earlier while that stays so.
func condition(object *feed.Object, earlier []any, kind, success, fault string) doc.Object {
	c := doc.Object{
		"type": kind, "status": "True", "reason": "Succeeded", "message": success,
		"observedGeneration": generation(object), "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	if fault != "" {
		c["status"], c["reason"], c["message"] = "False", "Failed", fault
	}
	for _, old := range earlier {
		if at := doc.Get[string](old, "lastTransitionTime"); at != "" && doc.Get[string](old, "type") == kind && doc.Get[string](old, "status") == c["status"] {
			c["lastTransitionTime"] = at
		}
	}
	return c
}

func classicStatus(_ context.Context, _ *pass, object *feed.Object, fault string) doc.Object {
	status := doc.Object{"conditions": []any{condition(object, doc.Get[[]any](object.Stored, "status", "conditions"), "Ready", "Ready", fault)}}
	if rules := doc.Get[[]any](object.Stored, "spec", "rules"); rules != nil {
		counts := doc.Object{}
		for _, action := range []string{"validate", "mutate", "generate", "verifyImages"} {
			having := slices.DeleteFunc(slices.Clone(rules), func(rule any) bool { return doc.Get[any](rule, action) == nil })
			counts[strings.ToLower(action)] = int64(len(having))
		}
		status["rulecount"] = counts
	}
	return status
}

func celStatus(ctx context.Context, p *pass, object *feed.Object, fault string) doc.Object {
	earlier := doc.Get[[]any](object.Stored, "status", "conditionStatus", "conditions")
	conditions := []any{condition(object, earlier, "WebhookConfigured", "Webhook configured.", fault)}
	if len(earlier) == 2 && doc.Equal(earlier[0], conditions[0]) {
		// Permissions are asked for once a generation, not on every pass.
		conditions = earlier
	} else {
		conditions = append(conditions, condition(object, earlier, "RBACPermissionsGranted", "Policy is ready for reporting.", p.unlistable(ctx, object)))
	}
	status := doc.Object{"ready": fault == "", "conditions": conditions, "message": nil}
	if fault != "" {
		status["message"] = fault
	}
	return doc.Object{"conditionStatus": status}
}

// unlistable names the first resource of a policy whose existing objects the server may not scan.
func (p *pass) unlistable(ctx context.Context, object *feed.Object) string {
	for _, rule := range p.rules[object.Key] {
		for _, target := range coverage.Of(rule, p.Stored.Types) {
			if resource := target.GroupResource(); rule.Policy.Scans && target.Subresource == "" && !p.mayList(ctx, resource) {
				return "existing objects cannot be scanned without permission to list " + resource.String()
			}
		}
	}
	return ""
}

func (p *pass) mayList(ctx context.Context, resource schema.GroupResource) bool {
	if _, asked := p.listable[resource]; !asked {
		reviews := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
		review, err := p.Clients.Dynamic.Resource(reviews).Create(ctx, &unstructured.Unstructured{Object: doc.Object{
			"apiVersion": reviews.GroupVersion().String(), "kind": "SelfSubjectAccessReview",
			"spec": doc.Object{"resourceAttributes": doc.Object{"verb": "list", "group": resource.Group, "resource": resource.Resource}},
		}}, metav1.CreateOptions{})
		p.listable[resource] = err == nil && doc.Get[bool](review.Object, "status", "allowed")
	}
	return p.listable[resource]
}

// gatekeeperStatus has one entry in byPod, which speaks for every replica.
func gatekeeperStatus(_ context.Context, _ *pass, object *feed.Object, fault string) doc.Object {
	uid := doc.Get[string](object.Stored, "metadata", "uid")
	entry := doc.Object{"id": names.Enforcing, "observedGeneration": generation(object), "operations": []any{"webhook"}}
	status, problem := doc.Object{"byPod": []any{entry}}, doc.Object{"message": fault}
	switch object.Kind.Group {
	case feed.TemplateGroup:
		entry["templateUID"], problem["code"], status["created"] = uid, "ingest_error", fault == ""
	case feed.ConstraintGroup:
		entry["constraintUID"], problem["code"], entry["enforced"] = uid, "ingest_error", fault == ""
	case feed.MutationGroup:
		entry["mutatorUID"], entry["operations"], entry["enforced"] = uid, []any{"mutation-webhook"}, fault == ""
	default:
		entry["templateUID"] = uid
	}
	if fault != "" {
		entry["errors"] = []any{problem}
	}
	return status
}
