// Package dryrun sends kube-apiserver a request that it does not store, and tells from the answer who objected.
//
// An answer has every warning but only one denial. A native policy that denies ends the request before
// any validating webhook is called, and of two webhooks that deny, either may be the one that is named.
package dryrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/client-go/rest"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// UserAgent tells these requests from real ones in an audit log.
const UserAgent = "sanmon-dry-run"

// Request is a write. Only Object is required.
type Request struct {
	// Operation is by default a CREATE. An UPDATE or a DELETE needs a stored object of that name.
	Operation policy.Operation
	// Object is in "default" if it is of a namespaced kind and names no namespace.
	Object doc.Object
	// Resource is by default that of a built-in kind, or a guess. If it is set, Object's namespace is taken as it stands.
	Resource    schema.GroupVersionResource
	SubResource string
	// User is impersonated, if it has a name.
	User authenticationv1.UserInfo
}

// Answer is what came of a request.
type Answer struct {
	Admitted bool
	// AuditID is the request's in kube-apiserver's audit log.
	AuditID string
	// Voices has the denials first.
	Voices []Voice
	// Refusal is why the request was not admitted. If no voice denies, admission control had no part in it.
	Refusal error
}

// Denials returns the voices that refused the request.
func (a Answer) Denials() []Voice {
	return slices.DeleteFunc(slices.Clone(a.Voices), func(voice Voice) bool { return voice.Action != policy.ActionDeny })
}

// Of returns the voices of some rules.
func (a Answer) Of(rules ...*policy.Rule) []Voice {
	return slices.DeleteFunc(slices.Clone(a.Voices), func(voice Voice) bool { return !slices.ContainsFunc(rules, voice.IsOf) })
}

// Send makes a server-side dry run. Its error says that kube-apiserver gave no answer.
func Send(ctx context.Context, clients *connect.Clients, request Request) (Answer, error) {
	call, err := request.call(clients.REST)
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{AuditID: string(uuid.NewUUID())}
	result := call.SetHeader(audit.HeaderAuditID, answer.AuditID).SetHeader("User-Agent", UserAgent).Do(ctx)
	switch status, answered := errors.AsType[*apierrors.StatusError](result.Error()); {
	case result.Error() == nil:
		answer.Admitted = true
	case !answered:
		return Answer{}, fmt.Errorf("a dry run got no answer: %w", result.Error())
	default:
		answer.Voices = Denials(status.ErrStatus.Message)
		// The name is found to be taken only after admission.
		if answer.Admitted = len(answer.Voices) == 0 && apierrors.IsAlreadyExists(status); !answer.Admitted {
			answer.Refusal = status
		}
	}
	for _, warning := range result.Warnings() {
		if voice, ok := Warning(warning.Text); ok {
			answer.Voices = append(answer.Voices, voice)
		}
	}
	return answer, nil
}

func (r Request) call(client rest.Interface) (*rest.Request, error) {
	operation := cmp.Or(r.Operation, policy.Create)
	method, possible := map[policy.Operation]string{policy.Create: http.MethodPost, policy.Update: http.MethodPut, policy.Delete: http.MethodDelete}[operation]
	if !possible {
		return nil, fmt.Errorf("there is no dry run of %s", operation)
	}
	resource, namespace := r.Resource, kube.Namespace(r.Object)
	if resource.Empty() {
		kind := kube.KindOf(r.Object)
		known := kube.NewTypes(r.Object).ForKind(kind.GroupKind())
		if resource, namespace = kind.GroupVersion().WithResource(known.Resource), cmp.Or(namespace, "default"); !known.Namespaced {
			namespace = ""
		}
	}
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = path.Join("/api", resource.Version)
	}
	call := client.Verb(method).AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		Param("dryRun", metav1.DryRunAll).SetHeader("Accept", "application/json")
	if operation != policy.Create || r.SubResource != "" {
		call.Name(kube.Name(r.Object))
	}
	if r.SubResource != "" {
		call.SubResource(r.SubResource)
	}
	impersonate(call, r.User)
	if operation == policy.Delete {
		return call, nil
	}
	body, err := json.Marshal(r.Object)
	return call.SetHeader("Content-Type", "application/json").Body(body), err
}

func impersonate(call *rest.Request, user authenticationv1.UserInfo) {
	if user.Username == "" {
		return
	}
	call.SetHeader(authenticationv1.ImpersonateUserHeader, user.Username).SetHeader(authenticationv1.ImpersonateGroupHeader, user.Groups...)
	if user.UID != "" {
		call.SetHeader(authenticationv1.ImpersonateUIDHeader, user.UID)
	}
	for key, values := range user.Extra {
		call.SetHeader(authenticationv1.ImpersonateUserExtraHeaderPrefix+url.QueryEscape(key), values...)
	}
}
