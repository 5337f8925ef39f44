package admissible

import (
	"errors"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

func templateLabels(spec doc.Object) doc.Object {
	return doc.Get[doc.Object](spec, "template", "metadata", "labels")
}

func labelTemplate(spec doc.Object, key string, value any) {
	fill(child(spec, "template", "metadata", "labels"), key, value)
}

// agree copies wanted labels to the template. If there are none, it wants one of the template's.
func agree(wanted, spec doc.Object) {
	if keys := sortedKeys(templateLabels(spec)); len(wanted) == 0 && len(keys) > 0 {
		fill(wanted, keys[0], templateLabels(spec)[keys[0]])
	} else if len(wanted) == 0 {
		fill(wanted, "app", exampleName)
	}
	for key, value := range wanted {
		labelTemplate(spec, key, value)
	}
}

func completeSelector(spec doc.Object, _ *schema.Node) {
	selector := doc.Get[doc.Object](spec, "selector")
	requirements := objects(selector, "matchExpressions")
	if len(requirements) == 0 || len(doc.Get[doc.Object](selector, "matchLabels")) > 0 {
		agree(child(selector, "matchLabels"), spec)
	}
	for _, requirement := range requirements {
		key, values := doc.Get[string](requirement, "key"), doc.Get[[]any](requirement, "values")
		if requirement["operator"] == "Exists" {
			labelTemplate(spec, key, exampleName)
		} else if requirement["operator"] == "In" && len(values) > 0 {
			labelTemplate(spec, key, values[0])
		}
	}
}

func checkSelector(spec doc.Object) error {
	var given metav1.LabelSelector
	if err := doc.Into(spec["selector"], &given); err != nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(&given)
	if err != nil {
		return err
	}
	return matchesTemplate(selector, spec)
}

func matchesTemplate(selector labels.Selector, spec doc.Object) error {
	return demand(!selector.Empty() && selector.Matches(kube.StringMap(templateLabels(spec))), "selector must select the template's labels, and not everything")
}

func completeLabelSet(spec doc.Object, _ *schema.Node) {
	if wanted := doc.Get[doc.Object](spec, "selector"); len(wanted) > 0 {
		agree(wanted, spec)
	} else {
		agree(doc.Object{}, spec)
	}
}

func checkLabelSet(spec doc.Object) error {
	wanted := labels.Set{}
	for key, value := range doc.Get[doc.Object](spec, "selector") {
		wanted[key] = fmt.Sprint(value)
	}
	return matchesTemplate(labels.SelectorFromValidatedSet(wanted), spec)
}

func completeJob(spec doc.Object, node *schema.Node) {
	if spec["selector"] != nil {
		completeSelector(spec, node)
	}
}

func checkJob(spec doc.Object) error {
	if spec["selector"] != nil {
		return checkSelector(spec)
	}
	generated := route{{"job-name", "controller-uid", batchv1.JobNameLabel, batchv1.ControllerUidLabel}}
	return demand(!generated.reaches(templateLabels(spec), func(any) bool { return true }), "the template has a label that the server generates")
}

// checkIndexedName leaves room in the host names of an indexed Job's Pods.
func checkIndexedName(job doc.Object) error {
	if doc.Get[string](job, "spec", "completionMode") != "Indexed" {
		return nil
	}
	return fault(doc.Path{"metadata", "name"}, schema.Formatted("label").Check(fmt.Sprintf("%s-%d", kube.Name(job), doc.Get[int64](job, "spec", "completions"))))
}

// atLeast fills in an upper bound with the lower one.
func atLeast(upper, lower string) func(doc.Object, *schema.Node) {
	return func(object doc.Object, _ *schema.Node) {
		if least, ok := object[lower].(int64); ok {
			fill(object, upper, least)
		}
	}
}

func checkScaleTarget(spec doc.Object) error {
	target := doc.Get[doc.Object](spec, "scaleTargetRef")
	if target["kind"] != "ReplicationController" && !strings.Contains(doc.Get[string](target, "apiVersion"), "/") {
		return errors.New("scaleTargetRef.apiVersion needs a group")
	}
	return nil
}
