package status

import (
	"cmp"
	"context"
	"strings"
	"time"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/handover"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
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
		"observedGeneration": kube.Generation(object.Stored), "lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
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

func classicStatus(_ context.Context, p *pass, object *feed.Object, fault string) doc.Object {
	status := doc.Object{"conditions": []any{condition(object, doc.Get[[]any](object.Stored, "status", "conditions"), "Ready", "Ready", fault)}}
	if store, kept := p.Globals.(*globalcontext.Store); kept && object.Kind == globalcontext.Kind().GroupKind() {
		if answered := store.Answered(kube.Name(object.Stored)); !answered.IsZero() {
			status["lastRefreshTime"] = answered.UTC().Format(time.RFC3339)
		}
	}
	if object.Kind.Kind != "ClusterPolicy" && object.Kind.Kind != "Policy" {
		return status
	}
	counts := doc.Object{}
	for _, action := range []string{"validate", "mutate", "generate", "verifyImages"} {
		var having int64
		for _, rule := range doc.Get[[]any](object.Stored, "spec", "rules") {
			written := len(doc.Get[doc.Object](rule, action))+len(doc.Get[[]any](rule, action)) > 0
			if written && !strings.HasPrefix(doc.Get[string](rule, "name"), spec.AutogenPrefix) {
				having++
			}
		}
		counts[strings.ToLower(action)] = having
	}
	outcome := p.Generation(object)
	status["rulecount"], status["autogen"] = counts, autogenPatch(object, classicAutogen(object.Stored))
	status["validatingadmissionpolicy"] = doc.Object{"generated": outcome.State == handover.Generated, "message": whyNotGenerated(object, outcome)}
	return status
}

func celStatus(ctx context.Context, p *pass, object *feed.Object, fault string) doc.Object {
	earlier, evaluation := doc.Get[[]any](object.Stored, "status", "conditionStatus", "conditions"), doc.Get[any](object.Stored, "spec", "evaluation")
	var conditions []any
	if fault != "" || doc.Get[any](evaluation, "admission", "enabled") != false || strings.HasSuffix(object.Kind.Kind, api.GeneratingKind) {
		conditions = append(conditions, condition(object, earlier, "WebhookConfigured", "Webhook configured.", fault))
	}
	granted, missing := "Background scanning disabled; reporting permissions not required.", ""
	if doc.Get[any](evaluation, "background", "enabled") != false {
		granted, missing = "Policy is ready for reporting.", clipped(p.unscannable(ctx, object))
	}
	conditions = append(conditions, condition(object, earlier, "RBACPermissionsGranted", granted, missing))
	outcome, summary := p.Generation(object), doc.Object{"ready": fault == "", "conditions": conditions, "message": nil}
	if message := cmp.Or(fault, whyNotGenerated(object, outcome)); message != "" {
		summary["message"] = message
	}
	status := doc.Object{"conditionStatus": summary}
	if derived := celAutogen(object.Stored, p.Stored.Types); derived != nil {
		status["autogen"], status["generated"] = autogenPatch(object, derived), outcome.State == handover.Generated
	}
	return status
}

// whyNotGenerated is "" for a policy that has its native one, or asks for none.
func whyNotGenerated(object *feed.Object, outcome handover.Outcome) string {
	kind := "ValidatingAdmissionPolicy"
	if strings.HasSuffix(object.Kind.Kind, api.MutatingKind) {
		kind = "MutatingAdmissionPolicy"
	}
	switch outcome.State {
	case handover.Failed:
		return clipped("skip generating " + kind + ": " + outcome.Message + ".")
	case handover.Waiting:
		return clipped("generating " + kind + ": " + outcome.Message + ".")
	default:
		return ""
	}
}

// gatekeeperStatus has one entry in byPod, which speaks for every replica.
func gatekeeperStatus(_ context.Context, p *pass, object *feed.Object, fault string) doc.Object {
	uid := kube.UID(object.Stored)
	entry := doc.Object{"id": names.Enforcing, "observedGeneration": kube.Generation(object.Stored), "operations": []any{"webhook"}}
	outcome := p.Generation(object)
	status, problem := doc.Object{"byPod": []any{entry}}, doc.Object{"message": fault}
	switch object.Kind.Group {
	case feed.TemplateGroup:
		entry["templateUID"], problem["code"], status["created"] = uid, "ingest_error", fault == ""
	case feed.ConstraintGroup:
		entry["constraintUID"], problem["code"] = uid, "ingest_error"
		entry["enforced"] = fault == "" && (outcome.State == handover.Generated || !handover.OnlyNative(object.Stored))
		if p.Scans {
			entry["operations"] = []any{"audit", "webhook"}
		}
	case feed.MutationGroup:
		entry["mutatorUID"], entry["operations"], entry["enforced"] = uid, []any{"mutation-webhook"}, fault == ""
	default:
		entry["templateUID"] = uid
	}
	if fault != "" {
		entry["errors"] = []any{problem}
	}
	addGeneration(entry, object, outcome)
	return status
}

// addGeneration tells in a template's or a constraint's entry of the native policy or the binding that it asks for.
func addGeneration(entry doc.Object, object *feed.Object, outcome handover.Outcome) {
	if outcome.State == "" {
		return
	}
	told, messageKey := doc.Object{"state": string(outcome.State), "observedGeneration": kube.Generation(object.Stored)}, "warning"
	if object.Kind.Group == feed.TemplateGroup {
		entry["vapGenerationStatus"] = told
	} else {
		entry["enforcementPointsStatus"], told["enforcementPoint"], messageKey = []any{told}, gatekeeper.NativePoint, "message"
	}
	if outcome.Message != "" {
		told[messageKey] = clipped(outcome.Message)
	}
}
