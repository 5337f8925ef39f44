package signedyaml

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/defaults"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
)

type difference struct {
	Key    string         `json:"key"`
	Values map[string]any `json:"values"`
}

// Compare reports whether object is one of those in a message, as signed or with kube-apiserver's defaults.
func Compare(message []byte, object doc.Object, types *kube.Types, domain string, ignored []spec.IgnoredFields) error {
	candidates, err := documents(message)
	if err != nil {
		return fmt.Errorf("failed to read YAMLs in the gzipped message: %w", err)
	}
	ignores := ignoring(object, domain, ignored)
	var nearest []difference
	for _, signed := range candidates {
		if !doc.Equal(signed["kind"], object["kind"]) {
			continue
		}
		forms := []doc.Object{signed}
		if stored, _, err := defaults.Normalize(signed, types); err == nil {
			forms = append(forms, stored)
		}
		for _, form := range forms {
			found := slices.DeleteFunc(differences(nil, "", form, object), func(d difference) bool { return ignores(d.Key) })
			if len(found) == 0 {
				return nil
			}
			if nearest == nil || len(found) < len(nearest) {
				nearest = found
			}
		}
	}
	if nearest == nil {
		return errors.New("YAML manifest not found for this resource: failed to find a YAML manifest in the gzipped message")
	}
	text, _ := json.Marshal(map[string]any{"items": nearest}) // Documents always encode.
	return fmt.Errorf("failed to verify signature. diff found; %s", text)
}

// differences lists the leaves that differ. An empty object or list has none, unless it means "all".
func differences(found []difference, key string, before, after any) []difference {
	old, updated := children(before), children(after)
	if was, is := leaf(key, before), leaf(key, after); !doc.Equal(was, is) {
		found = append(found, difference{key, map[string]any{"before": was, "after": is}})
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(updated))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = differences(found, strings.TrimPrefix(key+"."+name, "."), old[name], updated[name])
	}
	return found
}

func leaf(key string, value any) any {
	switch value := value.(type) {
	case doc.Object:
		_, err := strconv.Atoi(key[strings.LastIndex(key, ".")+1:])
		if isElement := err == nil; len(value) == 0 && (isElement || strings.HasSuffix(strings.ToLower(key), "selector")) {
			return value
		}
		return nil
	case []any:
		return nil
	default:
		return value
	}
}

func children(value any) doc.Object {
	list, isList := value.([]any)
	if !isList {
		return doc.Get[doc.Object](value)
	}
	byIndex := make(doc.Object, len(list))
	for i, element := range list {
		byIndex[strconv.Itoa(i)] = element
	}
	return byIndex
}

// ignoring returns whether a field may differ. The policy's patterns count from any level. The built-in ones count
// from the top of the object or of its Pod template, where Kyverno would overlook any key that has "status" in it.
func ignoring(object doc.Object, domain string, ignored []spec.IgnoredFields) func(key string) bool {
	kind := kube.KindOf(object)
	var patterns []string
	for _, entry := range ignored {
		if len(entry.Objects) == 0 || slices.ContainsFunc(entry.Objects, func(o spec.ObjectPattern) bool {
			return fits(o.Group, kind.Group) && fits(o.Version, kind.Version) && fits(o.Kind, kind.Kind) && fits(o.Namespace, kube.Namespace(object)) && fits(o.Name, kube.Name(object))
		}) {
			for _, field := range entry.Fields {
				patterns = append(patterns, field+"*", "*."+field+"*")
			}
		}
	}
	for _, name := range []string{"message", "signature*", "certificate*", "bundle*"} {
		patterns = append(patterns, "metadata.annotations."+domain+"/"+name)
	}
	for _, field := range strings.Fields(clusterFields("") + " " + clusterFields(kind.Kind)) {
		for _, template := range []string{"", "spec.template.", "spec.jobTemplate.spec.template."} {
			patterns = append(patterns, template+field, template+field+".*")
		}
	}
	return glob.CompileSet(patterns).Match
}

func fits(pattern, value string) bool { return glob.Match(cmp.Or(pattern, "*"), value) }

// clusterFields lists what Kyverno lets a cluster and its tools change in a kind, or with "" in all.
func clusterFields(kind string) string {
	switch kind {
	case "":
		return `status metadata.namespace metadata.uid metadata.generation metadata.resourceVersion metadata.selfLink metadata.creationTimestamp
			metadata.managedFields metadata.finalizers metadata.labels.app.kubernetes.io/instance metadata.annotations.namespace
			metadata.annotations.kubectl.kubernetes.io/last-applied-configuration metadata.annotations.deployment.kubernetes.io/revision
			metadata.annotations.deprecated.daemonset.template.generation metadata.annotations.control-plane.alpha.kubernetes.io/leader
			spec.dnsPolicy spec.restartPolicy spec.schedulerName spec.terminationGracePeriodSeconds
			spec.containers.*.imagePullPolicy spec.containers.*.terminationMessagePath spec.containers.*.terminationMessagePolicy`
	case "Pod":
		return `spec.enableServiceLinks spec.preemptionPolicy spec.priority spec.serviceAccount spec.serviceAccountName spec.tolerations
			spec.volumes.*.name spec.volumes.*.projected spec.volumes.*.configMap.defaultMode spec.containers.*.volumeMounts`
	case "Deployment":
		return "spec.progressDeadlineSeconds spec.revisionHistoryLimit spec.strategy spec.securityContext spec.containers.*.ports.*.protocol spec.containers.*.resources"
	case "Service":
		return "spec.type spec.clusterIP spec.clusterIPs spec.ports.*.nodePort spec.sessionAffinity spec.ipFamilies spec.ipFamilyPolicy spec.internalTrafficPolicy"
	case "ServiceAccount":
		return "secrets.*.name imagePullSecrets.*.name"
	case "CustomResourceDefinition":
		return "spec.conversion.strategy spec.names.listKind"
	case "ClusterPolicy", "Policy":
		return "spec.background spec.failurePolicy spec.validationFailureAction metadata.annotations.pod-policies.kyverno.io/autogen-controllers"
	case "Route":
		return "spec.host"
	default:
		return ""
	}
}
