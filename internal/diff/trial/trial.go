// Package trial makes the requests with which diff looks for a counter-example.
//
// A trial holds only what the search chose. The fields that kube-apiserver requires
// are added when it is built, so whatever survives shrinking is what matters.
package trial

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// The keys of [Trial.Tree].
const (
	Object    = "object"
	OldObject = "oldObject"
	Namespace = "namespace"
	User      = "user"
	Inventory = "inventory"
)

// Trial is a request and the world in which it is made. It is a value: changing one makes another.
type Trial struct {
	Subject   *Subject
	Operation policy.Operation
	// Tree holds the object without its kind; on UPDATE the old object, if it differs; the
	// metadata of the Namespace; the user; and a list of the objects that exist already.
	Tree doc.Object
	// Parameters indexes the parameter sets that the policies were compiled with.
	Parameters int
}

// Key is the same for two trials that are.
type Key struct {
	subject    *Subject
	operation  policy.Operation
	tree       doc.Digest
	parameters int
}

// Key identifies t.
func (t Trial) Key() Key { return Key{t.Subject, t.Operation, doc.Hash(t.Tree), t.Parameters} }

func (t Trial) with(path doc.Path, value any) Trial {
	t.Tree = doc.Set(t.Tree, path, value)
	return t
}

func (t Trial) without(path ...string) Trial {
	t.Tree = doc.Delete(t.Tree, path)
	return t
}

// Built is a trial made whole.
type Built struct {
	// Request has no world yet.
	Request policy.Request
	// Object and OldObject are as a client would send them.
	Object, OldObject doc.Object
	// Inventory is what must exist, the request's Namespace first if it has one.
	Inventory []doc.Object
	// Refusal tells why kube-apiserver would not let the request reach admission, or nil.
	// It costs as much as deciding the request, and few trials need it.
	Refusal func() error
}

// Builder makes trials whole.
type Builder struct {
	Types *kube.Types
	// Namespace is that of objects which name none.
	Namespace string
	// Raw leaves out kube-apiserver's defaults.
	Raw bool
	// Stamps is metadata that the server sets, such as a UID.
	Stamps doc.Object
}

// Build returns an error for an object that kube-apiserver could not even decode.
func (b Builder) Build(t Trial) (Built, error) {
	subject := t.Subject
	built := Built{Object: b.complete(subject, doc.Get[doc.Object](t.Tree, Object))}
	request := &built.Request
	*request = policy.Request{
		Operation: t.Operation, Kind: subject.Kind, Resource: subject.Resource, SubResource: subject.SubResource,
		Name: cmp.Or(kube.Name(built.Object), "example"), Namespace: kube.Namespace(built.Object), User: userOf(t),
	}
	// Ephemeral containers come only through their own subresource.
	ephemeral := doc.Path{"spec", "ephemeralContainers"}
	unchanged := false
	switch old, changed := t.Tree[OldObject].(doc.Object); {
	case t.Operation == policy.Create && subject.Kind.Kind == "Pod" && len(doc.Get[[]any](built.Object, ephemeral...)) > 0:
		request.Operation, request.SubResource, built.OldObject = policy.Update, "ephemeralcontainers", doc.Delete(built.Object, ephemeral)
	case t.Operation == policy.Update && changed:
		for _, key := range []string{"name", "namespace"} {
			old = doc.Set(old, doc.Path{"metadata", key}, doc.Get[string](built.Object, "metadata", key))
		}
		built.OldObject = b.complete(subject, old)
	case t.Operation == policy.Update:
		built.OldObject, unchanged = built.Object, true
	}
	object, old, subResource := built.Object, built.OldObject, request.SubResource
	built.Refusal = sync.OnceValue(func() error {
		if old != nil {
			return admissible.CheckUpdate(old, object, subResource, b.Types)
		}
		return admissible.Check(object, b.Types)
	})

	var objectErr, oldErr error
	request.Object, objectErr = b.served(built.Object, t.Operation)
	if unchanged {
		request.OldObject = request.Object
	} else {
		request.OldObject, oldErr = b.served(built.OldObject, t.Operation)
	}
	switch t.Operation {
	case policy.Delete:
		request.Object, request.OldObject = nil, request.Object
	case policy.Connect:
		request.Object = doc.Delete(request.Object, doc.Path{"metadata"})
	}
	request.RequestKind, request.RequestResource, request.RequestSubResource = request.Kind, request.Resource, request.SubResource
	request.Options = admission.Options(request.Operation)
	built.Inventory = b.inventory(t, request.Namespace)
	if kube.IsNamespace(subject.Kind) {
		request.Namespace = request.Name
	}
	return built, errors.Join(objectErr, oldErr)
}

func (b Builder) complete(subject *Subject, sparse doc.Object) doc.Object {
	object := make(doc.Object, len(sparse)+3)
	maps.Copy(object, sparse)
	object["apiVersion"], object["kind"] = subject.Kind.GroupVersion().String(), subject.Kind.Kind
	if path := (doc.Path{"metadata", "namespace"}); !subject.Namespaced {
		object = doc.Delete(object, path)
	} else if kube.Namespace(object) == "" {
		object = doc.Set(object, path, b.Namespace)
	}
	return admissible.Complete(object, b.Types)
}

func (b Builder) served(object doc.Object, operation policy.Operation) (doc.Object, error) {
	if object == nil || b.Raw {
		return object, nil
	}
	status, hasStatus := object["status"]
	object, _, err := defaults.Apply(object, b.Types)
	if err != nil {
		return nil, err
	}
	// Creating an object resets its status, but one that exists may have any.
	if hasStatus && operation != policy.Create {
		if object, _, err = defaults.Normalize(doc.Set(object, doc.Path{"status"}, status), b.Types); err != nil {
			return nil, err
		}
	}
	return b.stamped(object), nil
}

func (b Builder) stamped(object doc.Object) doc.Object {
	for key, value := range b.Stamps {
		if _, stamped := doc.Lookup(object, "metadata", key); !stamped {
			object = doc.Set(object, doc.Path{"metadata", key}, value)
		}
	}
	return object
}

func (b Builder) inventory(t Trial, namespace string) []doc.Object {
	var objects []doc.Object
	if namespace != "" {
		metadata := doc.Set(doc.Get[doc.Object](t.Tree, Namespace), doc.Path{"labels", "kubernetes.io/metadata.name"}, namespace)
		metadata["name"] = namespace
		objects = append(objects, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
	}
	for _, existing := range doc.Get[[]any](t.Tree, Inventory) {
		object := doc.Get[doc.Object](existing)
		// Nothing exists in a namespace that cannot.
		if b.Types.ForKind(kube.KindOf(object).GroupKind()).Namespaced && len(validation.IsDNS1123Label(kube.Namespace(object))) > 0 {
			object = doc.Set(object, doc.Path{"metadata", "namespace"}, cmp.Or(namespace, b.Namespace))
		}
		objects = append(objects, b.stamped(admissible.Complete(object, b.Types)))
	}
	return objects
}

// defaultUser makes the requests in which the search chose no other.
const defaultUser = "someone"

func userOf(t Trial) authenticationv1.UserInfo {
	var groups []string
	for _, group := range doc.Get[[]any](t.Tree, User, "groups") {
		groups = append(groups, doc.Get[string](group))
	}
	return admission.Impersonate(cmp.Or(doc.Get[string](t.Tree, User, "username"), defaultUser), groups)
}

// walk visits the value at path and all below it, parents first and in a fixed order. Visit must not keep its path.
func (t Trial) walk(visit func(doc.Path, any), path ...string) {
	const usualDepth, usualWidth = 16, 8
	var descend func(at doc.Path, value any)
	descend = func(at doc.Path, value any) {
		visit(at, value)
		switch value := value.(type) {
		case doc.Object:
			keys := make([]string, 0, usualWidth)
			for key := range value {
				keys = append(keys, key)
			}
			slices.Sort(keys)
			for _, key := range keys {
				descend(append(at, key), value[key])
			}
		case []any:
			for i, element := range value {
				descend(append(at, strconv.Itoa(i)), element)
			}
		}
	}
	descend(append(make(doc.Path, 0, usualDepth), path...), doc.Get[any](t.Tree, path...))
}

// paths lists what the search may take away: all but the identity of the existing objects.
func (t Trial) paths() []doc.Path {
	var paths []doc.Path
	t.walk(func(path doc.Path, _ any) {
		if len(path) > 0 && (len(path) != 3 || path[0] != Inventory || path[2] != "apiVersion" && path[2] != "kind") {
			paths = append(paths, slices.Clone(path))
		}
	})
	return paths
}

// Size counts the trial's values.
func (t Trial) Size() int { return sizeOf(t.Tree) }

func sizeOf(value any) int {
	size := 1
	switch value := value.(type) {
	case doc.Object:
		for _, child := range value {
			size += sizeOf(child)
		}
	case []any:
		for _, child := range value {
			size += sizeOf(child)
		}
	}
	return size
}
