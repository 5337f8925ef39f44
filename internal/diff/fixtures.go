package diff

import (
	"errors"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/diff/trial"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Fixture is a given request, which is replayed before any is made up.
type Fixture struct {
	*policy.Request
	Location policy.Location
}

// Fixtures turns objects, AdmissionReviews and the events of an audit log into requests.
// It counts the events of writes that cannot be replayed because they were logged without their object.
func Fixtures(sources []*policy.Source) (fixtures []Fixture, bodiless int, err error) {
	world := inventory.New().World()
	var build policy.Build
	for _, source := range sources {
		request := policy.NewRequest(world, policy.Create, source.Object)
		var err error
		switch kind := kube.KindOf(source.Object); {
		case admission.IsReview(source.Object):
			if request, err = admission.FromObject(source.Object); err == nil {
				err = admission.Complete(request, world)
			}
		case kind.Group == "audit.k8s.io" && kind.Kind == "Event":
			request, err = fromAuditEvent(source.Object, world)
		}
		if err == nil && request != nil {
			_, _, err = defaults.Normalize(request.Subject(), world.Cluster.Types())
		}
		switch {
		case errors.Is(err, errBodiless):
			bodiless++
		case err != nil:
			build.Errorf(source, nil, "%v", err)
		case request != nil && request.Subject() != nil:
			fixtures = append(fixtures, Fixture{Request: request, Location: source.Location})
		}
	}
	return fixtures, bodiless, build.Err()
}

var errBodiless = errors.New("the event has no object")

// fromAuditEvent returns nil for an event that is not the end of a write.
func fromAuditEvent(event doc.Object, world *policy.World) (*policy.Request, error) {
	verb := doc.Get[string](event, "verb")
	operation := map[string]policy.Operation{"create": policy.Create, "update": policy.Update, "patch": policy.Update, "delete": policy.Delete}[verb]
	if operation == "" || event["stage"] == "RequestReceived" {
		return nil, nil
	}
	// The body of a patch or a deletion is not the object; the response is, unless it is a refusal.
	object := doc.Get[doc.Object](event, "requestObject")
	if verb == "patch" || verb == "delete" {
		object = doc.Get[doc.Object](event, "responseObject")
	}
	if kind := kube.KindOf(object).Kind; kind == "" || kind == "Status" {
		return nil, errBodiless
	}
	reference := func(key string) string { return doc.Get[string](event, "objectRef", key) }
	if reference("namespace") != "" && !kube.IsNamespace(kube.KindOf(object)) {
		object = doc.Set(object, doc.Path{"metadata", "namespace"}, reference("namespace"))
	}
	request := policy.NewRequest(world, operation, object)
	if reference("resource") != "" {
		request.Resource = schema.GroupVersionResource{Group: reference("apiGroup"), Version: reference("apiVersion"), Resource: reference("resource")}
	}
	request.SubResource = reference("subresource")
	user := event["user"]
	if impersonated := event["impersonatedUser"]; impersonated != nil {
		user = impersonated
	}
	return request, doc.Into(user, &request.User)
}

func (f Fixture) trial(subjects *trial.Subjects) trial.Trial {
	namespaced := subjects.Types.ForKind(f.Kind.GroupKind()).Namespaced || f.Namespace != "" && !kube.IsNamespace(f.Kind)
	t := trial.Trial{Subject: subjects.At(f.Kind, f.Resource, f.SubResource, namespaced), Operation: f.Operation, Tree: doc.Object{trial.Object: f.asSent(f.Subject())}}
	if f.Operation == policy.Update && f.OldObject != nil {
		t.Tree[trial.OldObject] = f.asSent(f.OldObject)
	}
	if user := userTree(f.User); len(user) > 0 {
		t.Tree[trial.User] = user
	}
	return t
}

// asSent drops the kind, which is the subject's, and the bulk that no client writes.
func (f Fixture) asSent(object doc.Object) doc.Object {
	for _, path := range []string{"apiVersion", "kind", "metadata.managedFields"} {
		object = doc.Delete(object, strings.Split(path, "."))
	}
	if kube.Namespace(object) == "" && f.Namespace != "" && !kube.IsNamespace(f.Kind) {
		object = doc.Set(object, doc.Path{"metadata", "namespace"}, f.Namespace)
	}
	return object
}

func userTree(user authenticationv1.UserInfo) doc.Object {
	tree := doc.Object{}
	if user.Username != "" {
		tree["username"] = user.Username
	}
	if len(user.Groups) > 0 {
		tree["groups"] = doc.List(user.Groups)
	}
	return tree
}
