package census

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/doctor"
	"sanmon.dev/sanmon/internal/kube"
)

// Workload is a Deployment of Kyverno, Gatekeeper or Sanmon.
type Workload struct {
	Engine doctor.Engine
	Object doc.Object
}

// Workloads returns those of all engines, known by their charts' labels or by their images.
func (c *Census) Workloads(ctx context.Context) ([]Workload, error) {
	if c.workloads != nil {
		return c.workloads, nil
	}
	deployments, err := c.API.All(ctx, schema.GroupKind{Group: "apps", Kind: "Deployment"})
	if err != nil {
		return nil, err
	}
	c.workloads = []Workload{}
	for _, deployment := range deployments {
		if engine := engineOf(deployment); engine != "" {
			c.workloads = append(c.workloads, Workload{engine, deployment})
		}
	}
	return c.workloads, nil
}

func engineOf(deployment doc.Object) doctor.Engine {
	controllers := []string{"admission-controller", "background-controller", "cleanup-controller", "reports-controller"}
	labels := kube.Labels(deployment)
	switch {
	case labels.Get("app.kubernetes.io/name") == string(doctor.Sanmon):
		return doctor.Sanmon
	case labels.Get("gatekeeper.sh/system") == "yes":
		return doctor.Gatekeeper
	case strings.Contains(labels.Get("app.kubernetes.io/part-of"), "kyverno") && slices.Contains(controllers, labels.Get("app.kubernetes.io/component")):
		return doctor.Kyverno
	}
	// Only the first container counts, and only under its maker's name: other software has sidecars and images that are called the same.
	image, _, _ := strings.Cut(doc.Get[string](deployment, "spec", "template", "spec", "containers", "0", "image"), "@")
	maker, name := path.Split(image)
	name, _, _ = strings.Cut(name, ":")
	switch maker = path.Base(maker); {
	case name == "gatekeeper" && (maker == "openpolicyagent" || maker == "open-policy-agent"):
		return doctor.Gatekeeper
	case maker == "kyverno" && (name == "kyverno" || slices.Contains(controllers, name)):
		return doctor.Kyverno
	default:
		return ""
	}
}

// Flag returns the values of a flag that takes one.
func (w Workload) Flag(name string) (values []string) {
	arguments := doc.Get[[]any](w.Object, "spec", "template", "spec", "containers", "0", "args")
	for i, argument := range arguments {
		word := strings.TrimLeft(doc.Get[string](argument), "-")
		if value, found := strings.CutPrefix(word, name+"="); found {
			values = append(values, value)
		} else if word == name && i+1 < len(arguments) {
			values = append(values, doc.Get[string](arguments[i+1]))
		}
	}
	return values
}

// Account returns the name of its service account.
func (w Workload) Account() string {
	return cmp.Or(doc.Get[string](w.Object, "spec", "template", "spec", "serviceAccountName"), "default")
}
