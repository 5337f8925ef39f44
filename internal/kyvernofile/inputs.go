package kyvernofile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// Inputs is what the three files say. The zero value says nothing.
type Inputs struct {
	Values  Values
	User    UserInfo
	Context Context
	// Set holds the variables of kyverno apply --set, which only classic policies see.
	Set doc.Object
}

// UserInfo is a user-info file.
type UserInfo struct {
	Header
	Roles        []string                  `json:"roles"`
	ClusterRoles []string                  `json:"clusterRoles"`
	User         authenticationv1.UserInfo `json:"userInfo"`
	Synchronize  bool                      `json:"synchronize"`
}

// Context is a context file: what CEL policies find in the cluster and in registries.
type Context struct {
	Header
	Spec struct {
		Resources []Object `json:"resources"`
		Images    []Object `json:"images"`
	} `json:"spec"`
}

// Files names the files to read. An empty name is left out.
type Files struct {
	Values, UserInfo, Context string
}

// Read reads the files. Its error holds the faults of all of them.
func Read(files Files) (*Inputs, error) {
	inputs := &Inputs{}
	var errs []error
	read := func(file string, target any) {
		if file != "" {
			errs = append(errs, ReadInto(file, target))
		}
	}
	read(files.Values, &inputs.Values)
	read(files.UserInfo, &inputs.User)
	read(files.Context, &inputs.Context)
	if err := inputs.Values.Validate(); err != nil {
		errs = append(errs, fmt.Errorf("%s: %w", files.Values, err))
	}
	return inputs, errors.Join(errs...)
}

// Objects returns the Namespaces and other objects that the files put into the cluster.
func (i *Inputs) Objects() []doc.Object {
	return slices.Concat(Plain(i.Context.Spec.Resources), i.Values.NamespaceObjects())
}

// Shape gives a request the files' user, if they name one, and makes it a request to a
// subresource if they declare its kind to be one.
func (i *Inputs) Shape(request *policy.Request) {
	if user := i.User.User; user.Username != "" || user.UID != "" || len(user.Groups) > 0 || len(user.Extra) > 0 {
		request.User = user
	}
	if parent, name, ok := i.Values.ParentOf(request.Kind); ok {
		resource := parent.GroupVersion().WithResource(request.World.Cluster.Types().ForKind(parent.GroupKind()).Resource)
		request.Resource, request.RequestResource = resource, resource
		request.SubResource, request.RequestSubResource = name, name
	}
}

// ParentOf returns the kind of which kind is a subresource, and that subresource's name.
func (v *Values) ParentOf(kind schema.GroupVersionKind) (parent schema.GroupVersionKind, name string, found bool) {
	for _, s := range v.Subresources {
		if kind == (schema.GroupVersionKind{Group: s.Subresource.Group, Version: s.Subresource.Version, Kind: s.Subresource.Kind}) {
			_, name, _ = strings.Cut(s.Subresource.Name, "/")
			return schema.GroupVersionKind{Group: s.Parent.Group, Version: s.Parent.Version, Kind: s.Parent.Kind}, name, true
		}
	}
	return parent, "", false
}

// Attach returns a context through which Kyverno's policies see the variables, roles and
// images. An operation, if given, replaces the variable request.operation.
func (i *Inputs) Attach(ctx context.Context, operation policy.Operation) context.Context {
	classic := &kyverno.Inputs{GlobalValues: i.Values.Global, Policies: i.Values.Policies, Overrides: i.Set, Roles: i.User.Roles, ClusterRoles: i.User.ClusterRoles}
	if operation != "" {
		classic.Overrides = doc.Set(i.Set, doc.Path{OperationKey}, string(operation))
	}
	images := make(map[string]doc.Object, len(i.Context.Spec.Images))
	for _, image := range Plain(i.Context.Spec.Images) {
		images[doc.Get[string](image, "image")] = image
	}
	return kyvernocel.WithImageData(kyverno.WithInputs(ctx, classic), images)
}
