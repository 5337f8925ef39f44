package check

import (
	"cmp"
	"errors"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Requests makes the request that kube-apiserver would send for an object in a file.
type Requests struct {
	World *policy.World
	// Operation is by default UPDATE for an object that is among Old, else CREATE.
	Operation policy.Operation
	Old       []*policy.Source
	// Namespace is that of namespaced objects which name none.
	Namespace string
	User      authenticationv1.UserInfo
	// Raw leaves out the API server's defaults.
	Raw bool
	// Shape, if set, has the last word on a request that is made from an object.
	Shape func(*policy.Request)
}

// For returns source's request, or nil after reporting to build why there is none.
func (r *Requests) For(source *policy.Source, build *policy.Build) *policy.Request {
	if admission.IsReview(source.Object) {
		request, err := admission.FromObject(source.Object)
		if err == nil {
			err = admission.Complete(request, r.World)
		}
		if err != nil {
			build.Errorf(source, nil, "%v", err)
			return nil
		}
		return request
	}

	old := r.oldOf(source.Object)
	operation := cmp.Or(r.Operation, policy.Create)
	if r.Operation == "" && old != nil {
		operation = policy.Update
	}
	object := r.prepare(source, operation, build)
	request := policy.NewRequest(r.World, operation, object)
	request.User, request.Options = r.User, admission.Options(operation)
	if r.Shape != nil {
		r.Shape(request)
	}
	switch {
	case operation == policy.Update && old != nil:
		request.OldObject = r.prepare(old, operation, build)
	case operation == policy.Update:
		build.Warnf(source, nil, "no --old-object has this name, so the update changes nothing")
		request.OldObject = object
	}
	if build.Failed() {
		return nil
	}
	return request
}

func (r *Requests) prepare(source *policy.Source, operation policy.Operation, build *policy.Build) doc.Object {
	object, types := r.placed(source.Object), r.World.Cluster.Types()
	checkKind(source, types, build)
	if r.Raw {
		return object
	}
	complete := defaults.Normalize
	if operation == policy.Create {
		complete = defaults.Apply
	}
	object, unknown, err := complete(object, types)
	if invalid, ok := errors.AsType[*defaults.ValueError](err); ok {
		build.Errorf(source, invalid.Path, "%s", invalid.Cause)
	} else if err != nil {
		build.Errorf(source, nil, "%v", err)
	}
	for _, path := range unknown {
		siblings := defaults.Siblings(kube.KindOf(source.Object), path, types)
		build.Warnf(source, path, "unknown field, which kube-apiserver drops or refuses (--raw keeps it)%s", policy.Suggest(path[len(path)-1], siblings))
	}
	return object
}

// checkKind warns of a slip in a built-in kind or its group, by which an object escapes the policies about it.
func checkKind(source *policy.Source, types *kube.Types, build *policy.Build) {
	kind := kube.KindOf(source.Object)
	if types.ForKind(kind.GroupKind()).Versions != nil || strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io") {
		return
	}
	var siblings []string
	for known := range types.All() {
		switch {
		case known.Versions == nil:
		case known.Group == kind.Group:
			siblings = append(siblings, known.Kind)
		case known.Kind == kind.Kind && !strings.Contains(kind.Group, "."):
			right := schema.GroupVersion{Group: known.Group, Version: known.Versions[0]}
			build.Warnf(source, doc.Path{"apiVersion"}, "%q has no kind %s; did you mean %q?", kind.GroupVersion(), kind.Kind, right)
			return
		}
	}
	if suggestion := policy.Suggest(kind.Kind, siblings); suggestion != "" {
		build.Warnf(source, doc.Path{"kind"}, "%s has no kind %q%s", kind.GroupVersion(), kind.Kind, suggestion)
	}
}

// placed gives an object the namespace that it would be created in.
func (r *Requests) placed(object doc.Object) doc.Object {
	path := doc.Path{"metadata", "namespace"}
	kind := r.World.Cluster.Types().ForKind(kube.KindOf(object).GroupKind())
	if !kind.Namespaced {
		return doc.Delete(object, path)
	}
	if written, _ := doc.Lookup(object, path...); written == nil || written == "" {
		return doc.Set(object, path, cmp.Or(r.Namespace, "default"))
	}
	return object
}

// identity is what an object keeps through an update.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (r *Requests) identityOf(object doc.Object) identity {
	return identity{kube.KindOf(object).GroupKind(), kube.Namespace(r.placed(object)), kube.Name(object)}
}

func (r *Requests) oldOf(object doc.Object) *policy.Source {
	for _, old := range r.Old {
		if kube.Name(old.Object) == kube.Name(object) && r.identityOf(old.Object) == r.identityOf(object) {
			return old
		}
	}
	return nil
}

// UnusedOld warns of each old object that is not the earlier state of one of objects.
func (r *Requests) UnusedOld(objects []*policy.Source) []policy.Diagnostic {
	if len(r.Old) == 0 {
		return nil
	}
	present := make(map[identity]bool, len(objects))
	for _, source := range objects {
		present[r.identityOf(source.Object)] = true
	}
	var build policy.Build
	for _, old := range r.Old {
		if !present[r.identityOf(old.Object)] {
			build.Warnf(old, nil, "no object to check has this kind, namespace and name, so this old one is not used")
		}
	}
	return build.Diagnostics
}
