package gatekeeper

import (
	"errors"
	"maps"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lang/rego"
	"sanmon.dev/sanmon/internal/policy"
)

var errNoObject = errors.New("the request has no object; on DELETE its oldObject is required")

type (
	shownKey       struct{}
	shownToCELKey  struct{}
	wholeReviewKey struct{}
	briefReviewKey struct{}
)

// shown returns the request as Gatekeeper shows it to a template: a Namespace is
// in no namespace, and an implied object has of its parent's request only the operation.
func shown(request *policy.Request) *policy.Request {
	if !request.Implied && (!kube.IsNamespace(request.Kind) || request.Origin == policy.Gator) {
		return request
	}
	return policy.Memo(request, shownKey{}, func(request *policy.Request) *policy.Request {
		if !request.Implied {
			view := request.WithObject(request.Object)
			view.Namespace = ""
			return view
		}
		view := bareRequest(request.World, request.Object)
		if view.Operation = request.Operation; view.Operation == policy.Delete {
			view.Object, view.OldObject = nil, view.Object
		}
		return view
	})
}

// shownToCEL is [shown] less what the client asked for before conversion, which Gatekeeper's CEL does not pass on.
func shownToCEL(request *policy.Request) *policy.Request {
	view := shown(request)
	if view.RequestKind == view.Kind && view.RequestResource == view.Resource && view.RequestSubResource == view.SubResource {
		return view
	}
	return policy.Memo(view, shownToCELKey{}, func(view *policy.Request) *policy.Request {
		converted := view.WithObject(view.Object)
		converted.RequestKind, converted.RequestResource, converted.RequestSubResource = view.Kind, view.Resource, view.SubResource
		return converted
	})
}

// bareRequest is the request that Gatekeeper makes up for an object that came without one.
func bareRequest(world *policy.World, object doc.Object) *policy.Request {
	return &policy.Request{Kind: kube.KindOf(object), Name: kube.Name(object), Namespace: kube.Namespace(object), Object: object, World: world}
}

// briefFields are all that most templates read of a review.
func briefFields() []string { return []string{"object", "oldObject", "operation", "kind"} }

// briefReview returns input.review with only the [briefFields], which is much cheaper than the whole.
func briefReview(request *policy.Request) *rego.Review {
	return policy.Memo(request, briefReviewKey{}, func(request *policy.Request) *rego.Review {
		return rego.NewReview(briefTree(shown(request)))
	})
}

func briefTree(view *policy.Request) doc.Object {
	object := view.Object
	if view.Operation == policy.Delete {
		object = view.OldObject
	}
	return doc.Object{
		"object": doc.OrNull(object), "oldObject": doc.OrNull(view.OldObject), "operation": string(view.Operation),
		"kind": doc.Object{"group": view.Kind.Group, "version": view.Kind.Version, "kind": view.Kind.Kind},
	}
}

func wholeReview(request *policy.Request) *rego.Review {
	return policy.Memo(request, wholeReviewKey{}, func(request *policy.Request) *rego.Review {
		view := shown(request)
		tree := maps.Clone(view.Document())
		maps.Copy(tree, briefTree(view))
		// These are left out of a request that no kube-apiserver sent.
		if view.RequestResource.Empty() {
			delete(tree, "requestResource")
		}
		if view.RequestKind.Empty() {
			delete(tree, "requestKind")
			if !view.DryRun {
				delete(tree, "dryRun")
			}
		}
		tree["namespaceObject"] = doc.Object{}
		if namespace := namespaceObject(request); namespace != nil {
			tree["namespaceObject"] = namespace
		}
		return rego.NewReview(tree)
	})
}

// namespaceObject returns the Namespace that the object is in, or nil.
func namespaceObject(request *policy.Request) doc.Object {
	if subject := target.Of(request); subject.Namespace != "" {
		return subject.NamespaceObject
	}
	return nil
}
