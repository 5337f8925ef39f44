// Package vetting refuses what Kyverno refuses to store although it has a meaning. Such a policy
// still runs from a file, or if it is stored already. Refusing it when it is applied keeps a
// cluster's policies fit for either engine.
package vetting

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// maxName is what fits in a label's value.
	maxName    = 63
	maxTimeout = 30
)

type vetter struct {
	policy.Build
	source *policy.Source
	types  *kube.Types
	// namespaced is set for a Policy.
	namespaced bool
}

// Vet checks an object that is being applied and that compiles. The error holds every refusal.
func Vet(object doc.Object, types *kube.Types) (warnings []string, err error) {
	kind := kube.KindOf(object)
	if kind.Group == feed.KyvernoCELGroup && doc.Get[string](object, "spec", "evaluation", "mode") == api.JSONMode && doc.Get[any](object, "spec", "matchConstraints") == nil {
		return nil, errors.New("spec.matchConstraints: is required in a cluster, where a policy for JSON payloads has no effect")
	}
	if kind.Group != feed.KyvernoGroup {
		return nil, nil
	}
	v := &vetter{source: &policy.Source{Object: object}, types: types, namespaced: kind.Kind == "Policy"}
	switch kind.Kind {
	case "ClusterPolicy", "Policy":
		var written spec.Policy
		if err := doc.Into(object["spec"], &written); err != nil {
			return nil, fmt.Errorf("spec: %w", err)
		}
		written.DropEmptyActions()
		v.policy(&written)
	case "PolicyException":
		var written spec.Exception
		if err := doc.Into(object["spec"], &written); err != nil {
			return nil, fmt.Errorf("spec: %w", err)
		}
		v.exception(&written)
	case "GlobalContextEntry":
		v.globalEntry(object["spec"])
	}
	for _, diagnostic := range v.Diagnostics {
		if diagnostic.Warning {
			warnings = append(warnings, diagnostic.Message)
		}
	}
	return warnings, v.Err()
}

func (v *vetter) refuse(path doc.Path, format string, args ...any) {
	v.Errorf(v.source, path, format, args...)
}

func (v *vetter) warn(path doc.Path, format string, args ...any) {
	v.Warnf(v.source, path, format, args...)
}

func (v *vetter) policy(written *spec.Policy) {
	path := doc.Path{"spec"}
	if len(kube.Name(v.source.Object)) > maxName {
		v.refuse(doc.Path{"metadata", "name"}, "may have at most %d characters", maxName)
	}
	if kube.Annotations(v.source.Object).Get(spec.ControllersAnnotation) == "all" {
		v.refuse(doc.Path{"metadata", "annotations", spec.ControllersAnnotation}, `"all" is no longer accepted; remove the annotation, or list the kinds`)
	}
	v.timeout(path.Child("webhookTimeoutSeconds"), written.WebhookTimeoutSeconds)
	if webhook := written.WebhookConfiguration; webhook != nil {
		v.timeout(path.Child("webhookConfiguration", "timeoutSeconds"), webhook.TimeoutSeconds)
		if webhook.TimeoutSeconds != nil && written.WebhookTimeoutSeconds != nil {
			v.refuse(path.Child("webhookTimeoutSeconds"), "remove this, as webhookConfiguration.timeoutSeconds is set")
		}
		if webhook.FailurePolicy != "" && written.FailurePolicy != "" {
			v.refuse(path.Child("failurePolicy"), "remove this, as webhookConfiguration.failurePolicy is set")
		}
	}
	if written.GenerateExistingOnPolicyUpdate != nil {
		v.refuse(path.Child("generateExistingOnPolicyUpdate"), "is no longer accepted; set generateExisting in the rule")
	}
	v.action(path.Child("validationFailureAction"), written.ValidationFailureAction)
	v.overrides(path.Child("validationFailureActionOverrides"), written.ValidationFailureActionOverrides)
	if v.namespaced && len(written.ValidationFailureActionOverrides) > 0 {
		v.refuse(path.Child("validationFailureActionOverrides"), "can be used only in a ClusterPolicy")
	}
	for i := range written.Rules {
		v.rule(path.Child("rules").Index(i), &written.Rules[i], isOn(written.Background))
	}
	v.withoutUser(written)
	v.controllerAccounts(path.Child("rules"))
}

// controllerAccounts warns of rules that know Kyverno's controllers by name, and not Sanmon's.
func (v *vetter) controllerAccounts(rules doc.Path) {
	var theirs doc.Path
	ours := false
	v.texts(rules, func(at doc.Path, text string) {
		if ours = ours || strings.Contains(text, "sanmon"); strings.HasSuffix(text, "kyverno-background-controller") || strings.HasSuffix(text, "kyverno-cleanup-controller") {
			theirs = at
		}
	})
	if theirs != nil && !ours {
		v.warn(theirs, "Sanmon writes as sanmon-generate, sanmon-mutate-existing and sanmon-cleanup; name those accounts too")
	}
}

func (v *vetter) exception(written *spec.Exception) {
	path := doc.Path{"spec"}
	for at, filter := range filters(path.Child("match"), &written.Match) {
		v.filter(at, filter)
		if isOn(written.Background) && filter.NamesUsers() {
			v.refuse(at, "a scan has no user, so roles, clusterRoles and subjects need spec.background: false")
		}
	}
	for i, entry := range written.Exceptions {
		if entry.PolicyName == "" {
			v.refuse(path.Child("exceptions").Index(i), "policyName is required")
		}
	}
	v.exclusions(path.Child("podSecurity"), written.PodSecurity, "")
}

func (v *vetter) globalEntry(written any) {
	path, call := doc.Path{"spec"}, doc.Get[doc.Object](written, "apiCall")
	if listed := doc.Get[doc.Object](written, "kubernetesResource"); listed != nil &&
		(listed["version"] == "" || listed["resource"] == "" || doc.Get[string](listed, "group") == "" && listed["version"] != "v1") {
		v.refuse(path.Child("kubernetesResource"), "version and resource are required, and so is group unless the version is v1")
	}
	if interval, err := time.ParseDuration(doc.Get[string](call, "refreshInterval")); err == nil && interval <= 0 {
		v.refuse(path.Child("apiCall", "refreshInterval"), "must be longer than 0s")
	}
	if call["data"] != nil && call["method"] != http.MethodPost {
		v.refuse(path.Child("apiCall", "data"), "is sent only with method: POST")
	}
	for i, projection := range doc.Get[[]any](written, "projections") {
		if name := doc.Get[string](projection, "name"); name == "" || name == kube.Name(v.source.Object) {
			v.refuse(path.Child("projections").Index(i), "needs a name that is not the entry's")
		}
	}
}

func (v *vetter) timeout(path doc.Path, seconds *int32) {
	if seconds != nil && (*seconds < 1 || *seconds > maxTimeout) {
		v.refuse(path, "the timeout value must be between 1 and %d seconds", maxTimeout)
	}
}

func isOn(setting *bool) bool { return ptr.Deref(setting, true) }

// texts calls visit with every key and string below the policy's field at path.
func (v *vetter) texts(path doc.Path, visit func(at doc.Path, text string)) {
	switch node := doc.Get[any](v.source.Object, path...).(type) {
	case string:
		visit(path, node)
	case []any:
		for i := range node {
			v.texts(path.Index(i), visit)
		}
	case doc.Object:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			visit(path, key)
			v.texts(path.Child(key), visit)
		}
	}
}
