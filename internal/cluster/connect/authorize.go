package connect

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/doc"
)

// Authorize asks kube-apiserver whether a user may make a request. It implements [authorizer.UnconditionalAuthorizer].
func (c *Clients) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	user, extra := request.GetUser(), doc.Object{}
	for key, values := range user.GetExtra() {
		extra[key] = doc.List(values)
	}
	spec := doc.Object{"user": user.GetName(), "uid": user.GetUID(), "groups": doc.List(user.GetGroups()), "extra": extra}
	if request.IsResourceRequest() {
		// Selectors are left out. They could only turn a refusal into a permission.
		spec["resourceAttributes"] = doc.Object{
			"verb": request.GetVerb(), "group": request.GetAPIGroup(), "version": request.GetAPIVersion(), "resource": request.GetResource(),
			"subresource": request.GetSubresource(), "namespace": request.GetNamespace(), "name": request.GetName(),
		}
	} else {
		spec["nonResourceAttributes"] = doc.Object{"verb": request.GetVerb(), "path": request.GetPath()}
	}
	resource := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "subjectaccessreviews"}
	review, err := c.Dynamic.Resource(resource).Create(ctx, &unstructured.Unstructured{Object: doc.Object{
		"apiVersion": resource.GroupVersion().String(), "kind": "SubjectAccessReview", "spec": spec,
	}}, metav1.CreateOptions{})
	if err != nil {
		return authorizer.DecisionNoOpinion, "", err
	}
	decision, status := authorizer.DecisionNoOpinion, review.Object["status"]
	if doc.Get[bool](status, "allowed") {
		decision = authorizer.DecisionAllow
	} else if doc.Get[bool](status, "denied") {
		decision = authorizer.DecisionDeny
	}
	return decision, doc.Get[string](status, "reason"), nil
}

// May asks kube-apiserver whether the clients' own user has a right. The resource may end
// in a subresource, as in pods/status. An empty namespace or name means all.
func (c *Clients) May(ctx context.Context, verb string, resource schema.GroupResource, namespace, name string) (bool, error) {
	plural, subresource, _ := strings.Cut(resource.Resource, "/")
	reviews := schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "selfsubjectaccessreviews"}
	review, err := c.Dynamic.Resource(reviews).Create(ctx, &unstructured.Unstructured{Object: doc.Object{
		"apiVersion": reviews.GroupVersion().String(), "kind": "SelfSubjectAccessReview",
		"spec": doc.Object{"resourceAttributes": doc.Object{
			"verb": verb, "group": resource.Group, "resource": plural, "subresource": subresource, "namespace": namespace, "name": name,
		}},
	}}, metav1.CreateOptions{})
	return err == nil && doc.Get[bool](review.Object, "status", "allowed"), err
}
