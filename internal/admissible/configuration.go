package admissible

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	podsecurity "k8s.io/pod-security-admission/api"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

func checkOwners(metadata doc.Object) error {
	controllers := 0
	for _, owner := range objects(metadata, "ownerReferences") {
		if owner["controller"] == true {
			controllers++
		}
	}
	return demand(controllers < 2, "only one owner can be the controller")
}

func checkSubject(subject doc.Object) error {
	if subject["kind"] != "ServiceAccount" {
		return nil
	}
	return fault(doc.Path{"name"}, schema.Formatted("subdomain").Check(subject["name"]))
}

func checkConfigMap(configMap doc.Object) error {
	for _, key := range sortedKeys(doc.Get[doc.Object](configMap, "data")) {
		if _, twice := doc.Lookup(configMap, "binaryData", key); twice {
			return fmt.Errorf("the key %q is in data and in binaryData", key)
		}
	}
	return nil
}

// secretKeys returns the keys that a type of Secret needs.
func secretKeys(secret doc.Object) []string {
	switch corev1.SecretType(doc.Get[string](secret, "type")) {
	case corev1.SecretTypeTLS:
		return []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}
	case corev1.SecretTypeDockercfg:
		return []string{corev1.DockerConfigKey}
	case corev1.SecretTypeDockerConfigJson:
		return []string{corev1.DockerConfigJsonKey}
	case corev1.SecretTypeSSHAuth:
		return []string{corev1.SSHAuthPrivateKey}
	case corev1.SecretTypeBasicAuth:
		if _, ok := secretValue(secret, corev1.BasicAuthPasswordKey); !ok {
			return []string{corev1.BasicAuthUsernameKey}
		}
	}
	return nil
}

func secretValue(secret doc.Object, key string) ([]byte, bool) {
	if text, ok := doc.Lookup(secret, "stringData", key); ok {
		return fmt.Append(nil, text), true
	}
	encoded, ok := doc.Lookup(secret, "data", key)
	value, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded)) // The field's format refuses what does not decode.
	return value, ok
}

func completeSecret(secret doc.Object, _ *schema.Node) {
	for _, key := range secretKeys(secret) {
		if _, ok := secretValue(secret, key); !ok {
			fill(child(secret, "data"), key, base64.StdEncoding.EncodeToString([]byte("{}")))
		}
	}
	if secret["type"] == string(corev1.SecretTypeServiceAccountToken) {
		fill(child(secret, "metadata", "annotations"), corev1.ServiceAccountNameKey, "default")
	}
}

func checkSecret(secret doc.Object) error {
	for _, key := range secretKeys(secret) {
		value, ok := secretValue(secret, key)
		if !ok || key == corev1.SSHAuthPrivateKey && len(value) == 0 || strings.HasPrefix(key, ".docker") && json.Unmarshal(value, &doc.Object{}) != nil {
			return fmt.Errorf("data: a Secret of type %s needs a valid %s", secret["type"], key)
		}
	}
	return demand(secret["type"] != string(corev1.SecretTypeServiceAccountToken) || kube.Annotations(secret).Get(corev1.ServiceAccountNameKey) != "",
		"metadata.annotations: a token needs "+corev1.ServiceAccountNameKey)
}

func checkPodSecurityLabels(namespace doc.Object) error {
	labels := map[string]string{}
	for key := range kube.Labels(namespace) {
		labels[key] = kube.Labels(namespace).Get(key)
	}
	_, faults := podsecurity.PolicyToEvaluate(labels, podsecurity.Policy{})
	return faults.ToAggregate()
}

func checkTopologyValues(requirement doc.Object) error {
	values := doc.Get[[]any](requirement, "values")
	return demand(sets.New(values...).Len() == len(values), "a value is listed twice")
}

func checkNodeSpec(spec doc.Object) error {
	return cmp.Or(
		demand(!repeated(objects(spec, "taints"), "key", "effect"), "two taints have the same key and effect"),
		demand(len(doc.Get[[]any](spec, "podCIDRs")) < 2, "only one address family is sure to be served"))
}

func checkReviewVersions(webhook doc.Object) error {
	return demand(len(doc.Get[[]any](webhook, "admissionReviewVersions")) == 1, "admissionReviewVersions: v1 is listed twice")
}

func checkWildcards(rule doc.Object) error {
	for _, key := range []string{"operations", "apiGroups", "apiVersions", "resources"} {
		list := doc.Get[[]any](rule, key)
		if len(list) > 1 && slices.ContainsFunc(list, func(entry any) bool { return strings.Contains(fmt.Sprint(entry), "*") }) {
			return fmt.Errorf("%s: a wildcard must stand alone", key)
		}
	}
	return nil
}

const reservedClassPrefix = "system-"

func checkPriorityClass(class doc.Object) error {
	return demand(!strings.HasPrefix(kube.Name(class), reservedClassPrefix), "metadata.name: the prefix system- is reserved")
}
