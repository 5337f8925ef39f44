package mocks

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// AddNamespaces supplies those of objects. A classic policy is given them unasked.
func (s *Scene) AddNamespaces(objects []doc.Object) {
	for _, object := range objects {
		name := kube.Namespace(object)
		if name != "" && !slices.ContainsFunc(s.Values.NamespaceObjects(), func(known doc.Object) bool { return kube.Name(known) == name }) {
			s.Values.Namespaces = append(s.Values.Namespaces, doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": name}})
		}
	}
}

// AddBindings supplies the bindings that give the user the roles which the test names. Kyverno's
// tests cannot list a kind of which they have no object, so each kind also gets one that binds nobody.
func (s *Scene) AddBindings() {
	add := func(kind, namespace, roleKind, role string, subjects ...any) {
		metadata := doc.Object{"name": role}
		if namespace != "" {
			metadata["namespace"] = namespace
		}
		s.Objects = append(s.Objects, doc.Object{
			"apiVersion": rbacv1.SchemeGroupVersion.String(), "kind": kind, "metadata": metadata, "subjects": append([]any{}, subjects...),
			"roleRef": doc.Object{"apiGroup": rbacv1.GroupName, "kind": roleKind, "name": role},
		})
	}
	add("ClusterRoleBinding", "", "ClusterRole", "unused")
	add("RoleBinding", "default", "Role", "unused")
	if len(s.User.Roles)+len(s.User.ClusterRoles) > 0 {
		s.User.User.Username = cmp.Or(s.User.User.Username, "someone")
	}
	user := doc.Object{"apiGroup": rbacv1.GroupName, "kind": rbacv1.UserKind, "name": s.User.User.Username}
	for _, role := range s.User.ClusterRoles {
		add("ClusterRoleBinding", "", "ClusterRole", role, user)
	}
	for _, role := range s.User.Roles {
		if namespace, name, qualified := strings.Cut(role, ":"); qualified {
			add("RoleBinding", namespace, "Role", name, user)
		}
	}
}

// Definitions returns one for each custom kind among objects whose plural Kyverno's tests would guess
// wrongly, as meshs for Mesh. A classic policy names the kind, but a CEL policy names the resource.
func Definitions(objects []doc.Object) []doc.Object {
	var definitions []doc.Object
	types := kube.NewTypes()
	for _, object := range objects {
		kind := kube.KindOf(object)
		known := types.ForKind(kind.GroupKind())
		guessed, _ := meta.UnsafeGuessKindToResource(kind)
		name := known.Resource + "." + kind.Group
		if len(known.Versions) > 0 || guessed.Resource == known.Resource || slices.ContainsFunc(definitions, func(d doc.Object) bool { return kube.Name(d) == name }) {
			continue
		}
		open := doc.Object{"openAPIV3Schema": doc.Object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
		definitions = append(definitions, doc.Object{
			"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": doc.Object{"name": name},
			"spec": doc.Object{
				"group": kind.Group, "scope": map[bool]string{true: "Cluster", false: "Namespaced"}[kube.Namespace(object) == ""],
				"names":    doc.Object{"kind": kind.Kind, "plural": known.Resource, "singular": strings.ToLower(kind.Kind)},
				"versions": []any{doc.Object{"name": kind.Version, "served": true, "storage": true, "schema": open}},
			},
		})
	}
	return definitions
}
