// Package journal keeps the requests that a controller's work depends on, from the replica
// that admits them until the leader has seen them take effect and done that work.
//
// Each is a PendingRequest in Sanmon's namespace. They have a fixed number of names,
// so kube-apiserver itself bounds their number, however many replicas write them.
package journal

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kube/secret"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	controllerLabel = names.Group + "/controller"
	// maxObjectBytes is the most of an object that is kept.
	maxObjectBytes = 64 << 10
	maxChanges     = 32
)

func resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: names.Group, Version: names.Version, Resource: "pendingrequests"}
}

// entry is the spec of a PendingRequest.
type entry struct {
	Rules []claim `json:"rules"`
	// Request is an AdmissionRequest. The object of a write that will be stored is cut down to its identity.
	Request doc.Object `json:"request"`
	// Update is set for an UPDATE.
	Update *update `json:"update,omitempty"`
}

// claim is one rule's interest in a request.
type claim struct {
	ID        string  `json:"id"`
	PolicyUID string  `json:"policyUID"`
	Finding   finding `json:"finding"`
}

// finding is what a rule's conditions came to on admission.
type finding string

const (
	applies finding = "applies"
	// undecided is an error or an exception, which the leader will meet again and report.
	undecided finding = "undecided"
	// withdrawn says that the rule applied before the update, and no longer does.
	withdrawn finding = "withdrawn"
)

// update is what an UPDATE is known by once it is stored.
type update struct {
	// From is the resourceVersion that it replaces. Empty says that it changes nothing.
	From  string `json:"from"`
	Empty bool   `json:"empty,omitempty"`
	// Writers is a digest of who wrote the object's fields, and when.
	Writers string   `json:"writers"`
	Changes []change `json:"changes,omitempty"`
	// Data is set if a Secret's data changes.
	Data *seal `json:"data,omitempty"`
}

// seal is a keyed digest of a Secret's data. With a plain one, a reader could try passwords against it.
type seal struct {
	Key    string `json:"key"`
	Digest string `json:"digest"`
}

type signer func(message string) (string, error)

// sealOf returns nil if there is no key. The version keeps equal data from getting equal seals.
func sealOf(sign signer, version string, object doc.Object) *seal {
	data, _ := json.Marshal(doc.Get[doc.Object](object, "data"))
	key, keyErr := sign("journal key")
	digest, err := sign("journal data " + version + " " + string(data))
	if err != nil || keyErr != nil {
		return nil
	}
	return &seal{key, digest}
}

// change is a digest of what a field became.
type change struct {
	Path   doc.Path `json:"path"`
	Digest string   `json:"digest"`
}

func digestOf(value any) string {
	digest := doc.Hash(value)
	return hex.EncodeToString(digest[:8])
}

// newEntry keeps the old object only if it is all that is left of the trigger, or is asked for.
func newEntry(request *policy.Request, claims []claim, withOld bool, sign signer) entry {
	kept := request.WithObject(abridged(request.Object))
	kept.OldObject = abridged(request.OldObject)
	if isStored(request) {
		kept.Object = identity(request.Object)
	}
	if !withOld && request.Operation != policy.Delete {
		kept.OldObject = identity(request.OldObject)
	}
	e := entry{Rules: claims, Request: kept.Document()}
	if request.Operation == policy.Update {
		e.Update = &update{
			From:  kube.ResourceVersion(request.OldObject),
			Empty: !leavesTrace(request), Writers: writersOf(request.Object),
			Changes: changes(nil, content(withoutSecrets(request.OldObject)), content(withoutSecrets(request.Object))),
		}
		e.Update.Changes = e.Update.Changes[:min(len(e.Update.Changes), maxChanges)]
		if isSecret(request.Object) && !doc.Equal(request.OldObject["data"], request.Object["data"]) {
			e.Update.Data = sealOf(sign, e.Update.From, request.Object)
		}
	}
	return e
}

// isStored reports whether a request's object can be read back.
func isStored(request *policy.Request) bool {
	return request.Operation == policy.Update || request.Operation == policy.Create && request.SubResource == ""
}

// decode returns the entry in a PendingRequest, and its request.
func decode(stored doc.Object) (e entry, request *policy.Request, err error) {
	if err := doc.Into(stored["spec"], &e); err != nil {
		return e, nil, err
	}
	if len(e.Rules) == 0 {
		return e, nil, errors.New("it names no rule")
	}
	text, _ := json.Marshal(doc.Object{"apiVersion": admission.Group + "/v1", "kind": "AdmissionReview", "request": doc.Get[any](stored, "spec", "request")})
	review, err := new(admission.Decoder).Decode(string(text), nil)
	return e, review.Request, err
}

func identity(object doc.Object) doc.Object {
	return doc.Get[doc.Object](doc.Select(
		doc.Path{"apiVersion"}, doc.Path{"kind"}, doc.Path{"metadata", "name"}, doc.Path{"metadata", "namespace"},
		doc.Path{"metadata", "uid"}, doc.Path{"metadata", "labels"}, doc.Path{"metadata", "deletionTimestamp"},
	).Apply(doc.OrNull(object)))
}

// abridged returns what may be kept of an object.
func abridged(object doc.Object) doc.Object {
	if object == nil {
		return nil
	}
	object = doc.Delete(withoutSecrets(object), doc.Path{"metadata", "managedFields"})
	for _, kept := range []doc.Object{object, doc.Set(identity(object), doc.Path{"metadata"}, object["metadata"])} {
		if text, _ := json.Marshal(kept); len(text) <= maxObjectBytes {
			return kept
		}
	}
	return identity(object)
}

func isSecret(object doc.Object) bool {
	return kube.KindOf(object).GroupKind() == schema.GroupKind{Kind: "Secret"}
}

// withoutSecrets drops a Secret's data, and the annotations in which tools keep a copy of it.
func withoutSecrets(object doc.Object) doc.Object {
	if !isSecret(object) {
		return object
	}
	telltales := append(secret.Spellings(object), `"data"`, `"stringData"`)
	object = doc.Delete(doc.Delete(object, doc.Path{"data"}), doc.Path{"stringData"})
	for key, value := range kube.Annotations(object) {
		if slices.ContainsFunc(telltales, func(text string) bool { return strings.Contains(doc.Get[string](value), text) }) {
			object = doc.Delete(object, doc.Path{"metadata", "annotations", key})
		}
	}
	return object
}

// content leaves out what kube-apiserver changes along with any write.
func content(object doc.Object) doc.Object {
	for _, field := range []string{"resourceVersion", "managedFields", "generation"} {
		object = doc.Delete(object, doc.Path{"metadata", field})
	}
	return object
}

func writersOf(object doc.Object) string {
	var writers []string
	for _, entry := range doc.Get[[]any](object, "metadata", "managedFields") {
		writers = append(writers, doc.Get[string](entry, "manager")+" "+doc.Get[string](entry, "time"))
	}
	return digestOf(doc.List(slices.Sorted(slices.Values(writers))))
}

// changes returns the fields below path that differ. A list counts as one.
func changes(path doc.Path, before, after any) (found []change) {
	was, wasObject := before.(doc.Object)
	is, isObject := after.(doc.Object)
	switch {
	case doc.Equal(before, after):
		return nil
	case !isObject || !wasObject && before != nil:
		return []change{{path, digestOf(after)}}
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))))) {
		found = append(found, changes(path.Child(key), was[key], is[key])...)
	}
	return found
}

// showsIn reports whether a version of the object has the update's changes. A seal under an earlier key says nothing.
func (u *update) showsIn(version doc.Object, sign signer) bool {
	if u.Data != nil {
		if found := sealOf(sign, u.From, version); found != nil && found.Key == u.Data.Key && found.Digest != u.Data.Digest {
			return false
		}
	}
	version = withoutSecrets(version)
	return !slices.ContainsFunc(u.Changes, func(c change) bool { return digestOf(doc.Get[any](version, c.Path...)) != c.Digest })
}
