package status

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const maxAutogenBytes = 256 << 10

// classicAutogen is status.autogen of a ClusterPolicy or Policy: its rules as they apply to Pod controllers.
func classicAutogen(stored doc.Object) doc.Object {
	var written spec.Policy
	if doc.Into(stored["spec"], &written) != nil {
		return doc.Object{}
	}
	if written.DropEmptyActions(); !written.CanAutogen() {
		return doc.Object{}
	}
	controllers := spec.PodControllers()
	if named, isSet := kube.Annotations(stored).Lookup(spec.ControllersAnnotation); isSet && named != "all" {
		controllers = strings.Split(named, ",")
	}
	var rules []any
	for i := range written.Rules {
		variants, _ := written.Rules[i].Autogen(controllers) // The Ready condition has the fault.
		for _, variant := range variants {
			if tree, err := doc.From(variant); err == nil {
				dropBlanks(tree, false)
				rules = append(rules, tree)
			}
		}
	}
	if rules == nil {
		return doc.Object{}
	}
	return doc.Object{"rules": rules}
}

// dropBlanks takes from a rule the fields that its author left out. In a literal, such as
// a pattern, an empty text means something. A null does too, but no merge patch can store one.
func dropBlanks(tree any, literal bool) {
	literals := []string{"pattern", "anyPattern", "patchStrategicMerge", "key", "value", "default", "annotations", "matchLabels", "reportProperties"}
	for _, element := range doc.Get[[]any](tree) {
		dropBlanks(element, literal)
	}
	object := doc.Get[doc.Object](tree)
	for key, value := range object {
		literal := literal || slices.Contains(literals, key)
		dropBlanks(value, literal)
		if value == nil || value == "" && !literal {
			delete(object, key)
		}
	}
}

// celAutogen is status.autogen of a CEL policy, or nil if its kind has none.
func celAutogen(stored doc.Object, types *kube.Types) doc.Object {
	configs := doc.Object{}
	switch family, _ := api.Family(kube.KindOf(stored).Kind); family {
	case api.ValidatingKind:
		var written api.ValidatingSpec
		if doc.Into(stored["spec"], &written) == nil {
			for _, workloads := range written.Autogen.PodControllers.Workloads(written.MatchConstraints) {
				addConfig(configs, workloads, written.For(workloads), types)
			}
		}
	case api.ImageValidatingKind:
		var written api.ImageValidatingSpec
		if doc.Into(stored["spec"], &written) == nil {
			for _, workloads := range written.Autogen.PodControllers.Workloads(written.MatchConstraints) {
				moved := written
				moved.ValidatingSpec = written.For(workloads)
				addConfig(configs, workloads, moved, types)
			}
		}
	case api.MutatingKind:
		var written api.MutatingSpec
		if doc.Into(stored["spec"], &written) == nil && !written.TargetMatchConstraints.IsSet() {
			for _, workloads := range written.Autogen.PodControllers.Workloads(written.MatchConstraints) {
				addConfig(configs, workloads, written.For(workloads), types)
			}
		}
	default:
		return nil
	}
	if len(configs) == 0 {
		return doc.Object{}
	}
	return doc.Object{"configs": configs}
}

func addConfig[Spec any](configs doc.Object, workloads api.Workloads, variant Spec, types *kube.Types) {
	name, targets := "defaults", []any{}
	for _, rule := range workloads.Match.ResourceRules {
		for _, resource := range rule.Resources {
			known, _ := types.ForResource(schema.GroupResource{Group: rule.APIGroups[0], Resource: resource})
			targets = append(targets, doc.Object{"group": known.Group, "version": rule.APIVersions[0], "resource": resource, "kind": known.Kind})
		}
		if slices.Contains(rule.Resources, "cronjobs") {
			name = "cronjobs"
		}
	}
	if tree, err := doc.From(variant); err == nil {
		configs[name] = doc.Object{"spec": tree, "targets": targets}
	}
}

// autogenPatch leaves out what is so large that the status might not be stored.
func autogenPatch(object *feed.Object, derived doc.Object) doc.Object {
	if text, err := json.Marshal(derived); err != nil || len(text) > maxAutogenBytes {
		derived = nil
	}
	return replacing(doc.Get[any](object.Stored, "status", "autogen"), derived)
}

// replacing returns the merge patch that turns stored into wanted.
func replacing(stored any, wanted doc.Object) doc.Object {
	patch := doc.Object{}
	for key := range doc.Get[doc.Object](stored) {
		patch[key] = nil
	}
	for key, value := range wanted {
		if nested, isObject := value.(doc.Object); isObject {
			value = replacing(doc.Get[any](stored, key), nested)
		}
		patch[key] = value
	}
	return patch
}
