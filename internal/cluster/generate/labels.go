package generate

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/trigger"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// Kyverno's labels, which the rules put on what they make.
const (
	labelPrefix          = "generate.kyverno.io/"
	policyLabel          = labelPrefix + "policy-name"
	policyNamespaceLabel = labelPrefix + "policy-namespace"
	ruleLabel            = labelPrefix + "rule-name"
	triggerPrefix        = labelPrefix + "trigger-"
	sourceLabel          = labelPrefix + "source-uid"
)

// The annotations have what those labels lack: the names of the trigger and of the
// source and, where a rule makes up names, a digest of the event that it answered.
// Anyone can write or copy all of that, but not the seal.
const (
	triggerAnnotation = names.Group + "/trigger-name"
	sourceAnnotation  = names.Group + "/source"
	sealAnnotation    = names.Group + "/seal"
	eventAnnotation   = names.Group + "/event"
)

// ref is an object. As something that a rule has read, it may lack a name or a namespace, and then means all.
type ref struct {
	resource        schema.GroupResource
	namespace, name string
}

func refOf(resource schema.GroupVersionResource, object doc.Object) ref {
	return ref{resource.GroupResource(), kube.Namespace(object), kube.Name(object)}
}

// owner is a rule as the labels name it. That of a GeneratingPolicy has no name.
type owner struct{ namespace, policy, rule string }

func ownerOf(rule *trigger.Rule) owner {
	return owner{rule.Policy.Namespace, rule.Policy.Name, rule.Name}
}

// pair is a rule and one of its triggers: the unit of work.
type pair struct {
	owner
	trigger ref
}

// claimant returns the rule that an object's labels name. Kyverno does not say whether a
// GeneratingPolicy has a namespace, so exists must tell whether there is one without.
func claimant(object doc.Object, exists func(owner) bool) owner {
	labels := kube.Labels(object)
	claimed := owner{labels.Get(policyNamespaceLabel), labels.Get(policyLabel), labels.Get(ruleLabel)}
	if tenant := (owner{kube.Namespace(object), claimed.policy, ""}); claimed.rule == "" && !labels.Has(policyNamespaceLabel) && !exists(claimed) && exists(tenant) {
		return tenant
	}
	return claimed
}

// triggerOf returns the trigger that an object's labels name. Kyverno's classic rules leave out its name.
func triggerOf(object doc.Object, types *kube.Types) ref {
	labels := kube.Labels(object)
	known := types.ForKind(schema.GroupKind{Group: labels.Get(triggerPrefix + "group"), Kind: labels.Get(triggerPrefix + "kind")})
	named := ref{schema.GroupResource{Group: known.Group, Resource: known.Resource}, labels.Get(triggerPrefix + "namespace"), kube.Annotations(object).Get(triggerAnnotation)}
	if named.name == "" {
		named.name = labels.Get(triggerPrefix + "name")
	}
	return named
}

// seal returns what shows that this controller has made an object for a pair.
func (t *term) seal(p pair, key ref, object doc.Object) string {
	mac := hmac.New(sha256.New, []byte(t.secret))
	fmt.Fprintf(mac, "%q", []string{
		p.namespace, p.policy, p.rule, p.trigger.resource.String(), p.trigger.namespace, p.trigger.name,
		kube.Labels(object).Get(triggerPrefix + "uid"), key.resource.String(), key.namespace, key.name,
	})
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// standingOf returns how far the labels that put an object with a pair can be believed.
func (t *term) standingOf(p pair, key ref, object doc.Object) standing {
	switch {
	case hmac.Equal([]byte(kube.Annotations(object).Get(sealAnnotation)), []byte(t.seal(p, key, object))):
		return sealed
	case historyOf(object).written.Before(t.firstRan.Add(startSlack)):
		return inherited
	default:
		return labelled
	}
}

// withEntries returns object with some labels or annotations set. A nil value removes one.
func withEntries(object doc.Object, field string, entries doc.Object) doc.Object {
	merged := doc.Object{}
	maps.Copy(merged, doc.Get[doc.Object](object, "metadata", field))
	maps.Copy(merged, entries)
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	if len(merged) == 0 {
		return doc.Delete(object, doc.Path{"metadata", field})
	}
	return doc.Set(object, doc.Path{"metadata", field}, merged)
}

func withoutOwnAnnotations(object doc.Object) doc.Object {
	return withEntries(object, "annotations", doc.Object{triggerAnnotation: nil, sourceAnnotation: nil, eventAnnotation: nil, sealAnnotation: nil})
}

// statusEntries returns the labels or annotations that were written through the status subresource.
func statusEntries(object doc.Object, field string) doc.Object {
	entries := doc.Object{}
	for _, writer := range doc.Get[[]any](object, "metadata", "managedFields") {
		for name := range doc.Get[doc.Object](writer, "fieldsV1", "f:metadata", "f:"+field) {
			if key, named := strings.CutPrefix(name, "f:"); named && doc.Get[string](writer, "subresource") == "status" {
				entries[key] = doc.Get[any](object, "metadata", field, key)
			}
		}
	}
	return entries
}

// fingerprint changes with an object, but not with its status or with what kube-apiserver assigns.
func fingerprint(object doc.Object) doc.Digest {
	content := withoutOwnAnnotations(doc.Delete(object, doc.Path{"status"}))
	for _, field := range []string{"labels", "annotations"} {
		for key := range statusEntries(object, field) {
			content = withEntries(content, field, doc.Object{key: nil})
		}
	}
	metadata := maps.Clone(doc.Get[doc.Object](content, "metadata"))
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		delete(metadata, field)
	}
	return doc.Hash(doc.Set(content, doc.Path{"metadata"}, metadata))
}

// history is what an object tells of the writes to it.
type history struct {
	// written is when anything but its status last was.
	created, written, statusWritten time.Time
	// generated says that a generate rule created it, and ownWrite that a controller alone made the last write.
	generated, ownWrite bool
}

func historyOf(object doc.Object) history {
	writers := doc.Get[[]any](object, "metadata", "managedFields")
	h := history{created: kube.Created(object), generated: kube.Labels(object).Has(policyLabel)}
	var own, foreign time.Time
	for _, writer := range writers {
		last := &foreign
		if doc.Get[string](writer, "subresource") == "status" {
			last = &h.statusWritten
		} else if slices.Contains(trigger.Managers(), doc.Get[string](writer, "manager")) {
			last = &own
		}
		*last = latest(*last, kube.TimeAt(writer, "time"))
	}
	h.written, h.ownWrite = latest(h.created, own, foreign), own.After(foreign)
	if len(writers) == 0 {
		h.ownWrite = h.generated
	} else if own.IsZero() {
		h.generated = false
	}
	return h
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
