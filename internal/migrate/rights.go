package migrate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

// revocationLag is how long kube-apiserver's authorizer may take to see that a role binding is gone.
const revocationLag = 3 * time.Second

// addAccount leaves out the default account of a namespace that others may share.
func (e *installation) addAccount(namespace, name string) {
	account := report.Resource{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}
	if name == "default" && !strings.Contains(namespace, e.engine) {
		e.tell("NOTE", "%s keeps its rights, since other Pods may use it", account)
	} else if !slices.Contains(e.accounts, account) {
		e.accounts = append(e.accounts, account)
	}
}

// roleBindings returns those of both kinds.
func (r *run) roleBindings(ctx context.Context) ([]doc.Object, error) {
	everywhere, err := r.cluster.API.All(ctx, schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"})
	local, localErr := r.cluster.API.All(ctx, schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"})
	return append(everywhere, local...), errors.Join(err, localErr)
}

func (e *installation) readBindings(ctx context.Context) error {
	bindings, err := e.roleBindings(ctx)
	e.bindings = slices.DeleteFunc(bindings, func(binding doc.Object) bool {
		return len(e.otherSubjects(binding)) == len(doc.Get[[]any](binding, "subjects"))
	})
	return err
}

func (e *installation) otherSubjects(binding doc.Object) []any {
	return slices.DeleteFunc(slices.Clone(doc.Get[[]any](binding, "subjects")), func(subject any) bool {
		kind, namespace, name := doc.Get[string](subject, "kind"), doc.Get[string](subject, "namespace"), doc.Get[string](subject, "name")
		if namespace == "" {
			namespace = kube.Namespace(binding)
		}
		return slices.ContainsFunc(e.accounts, func(account report.Resource) bool {
			return kind == rbacv1.ServiceAccountKind && namespace == account.Namespace && name == account.Name ||
				kind == rbacv1.UserKind && name == serviceaccount.MakeUsername(account.Namespace, account.Name)
		})
	})
}

// revocations keeps a binding that has other subjects too.
func (e *installation) revocations() (all []change) {
	for _, binding := range e.bindings {
		if len(e.otherSubjects(binding)) == 0 {
			all = append(all, changes(state.Delete, binding)...)
		} else {
			all = append(all, edits([]doc.Object{binding}, func(stored doc.Object) doc.Object {
				return doc.Set(stored, doc.Path{"subjects"}, e.otherSubjects(stored))
			})...)
		}
	}
	return all
}

// rightsLeft returns what an account may do, of the things that only an engine or a migration has reason to.
func (r *run) rightsLeft(ctx context.Context, account report.Resource) (left []string, err error) {
	subject := admission.Impersonate(serviceaccount.MakeUsername(account.Namespace, account.Name), nil)
	for _, right := range []authorizer.AttributesRecord{
		{Verb: "create", APIGroup: admissionGroup, Resource: "validatingwebhookconfigurations"},
		{Verb: "create", APIGroup: admissionGroup, Resource: "mutatingwebhookconfigurations"},
		{Verb: "create", APIGroup: admissionGroup, Resource: "validatingadmissionpolicybindings"},
		{Verb: "list", APIGroup: "kyverno.io", Resource: "clusterpolicies"},
		{Verb: "list", APIGroup: "templates.gatekeeper.sh", Resource: "constrainttemplates"},
		{Verb: "list", Resource: "pods"}, {Verb: "list", Resource: "secrets"}, {Verb: "get", Resource: "secrets", Namespace: account.Namespace},
	} {
		right.User, right.ResourceRequest = &user.DefaultInfo{Name: subject.Username, Groups: subject.Groups}, true
		decision, _, err := r.Clients.Authorize(ctx, right)
		if err != nil {
			return nil, err
		}
		if decision == authorizer.DecisionAllow {
			left = append(left, right.Verb+" "+right.Resource)
		}
	}
	return left, nil
}

func (e *installation) confirmRevoked(ctx context.Context) error {
	if len(e.deployments) == 0 {
		e.tell("WARNING", "the cluster has no Deployment of %s, so its accounts are not known; stop it and revoke its rights yourself", e.engine)
	}
	for _, account := range e.accounts {
		err := await(ctx, revocationLag, 0, func() error {
			left, err := e.rightsLeft(ctx, account)
			if err != nil || left == nil {
				return err
			}
			return refuse("%s may still %s, through a group or another authorizer; revoke that, and run this step again", account, strings.Join(left, ", "))
		})
		if err != nil {
			return err
		}
		text := "access reviews confirm that " + account.String() + " has lost its rights"
		e.tell("REVIEW", "%s", text)
		if err := e.record(state.Entry{Event: state.Probe, Text: text}); err != nil {
			return err
		}
	}
	return nil
}

// listLeft names the engine's Secrets and definitions. Deleting a definition deletes its objects, so that is the user's to decide.
func (e *installation) listLeft(ctx context.Context) {
	var namespaces []string
	for _, deployment := range e.deployments {
		namespaces = append(namespaces, kube.Namespace(deployment))
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		secrets, err := e.Clients.List(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), namespace)
		if err != nil {
			e.tell("WARNING", "%v", err)
		}
		for _, secret := range secrets {
			if strings.Contains(namespace+"/"+kube.Name(secret), e.engine) {
				e.tell("LEFT", "Secret %s/%s", namespace, kube.Name(secret))
			}
		}
	}
	definitions, err := e.definitions(ctx)
	if err != nil {
		e.tell("WARNING", "%v", err)
	}
	for _, definition := range definitions {
		if strings.Contains(definition.Name, e.engine+".") {
			e.tell("LEFT", "CustomResourceDefinition %s", definition.Name)
		}
	}
	e.tell("NOTE", "deleting a definition deletes its objects, also the policies that Sanmon runs")
}
