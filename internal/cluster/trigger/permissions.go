package trigger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
)

const (
	// maxNeeds bounds the reviews that one policy can cause.
	maxNeeds = 64
	// A role that is applied together with its policy takes a moment to be aggregated.
	aggregationWait, aggregationPoll = time.Second, 200 * time.Millisecond
)

// need is rights that a rule's controller must have.
type need struct {
	path                         doc.Path
	kind                         schema.GroupVersionKind
	subresource, namespace, name string
	verbs                        []string
	// lacking, if set, is what comes of not having them, which is then only a warning.
	lacking string
}

// triggers notes that the controller reads a rule's triggers, be it only to see whether a request took effect.
func (v *vetting) triggers(rule *Rule) {
	verb := "get"
	if rule.Watched() || rule.Existing && !rule.Untriggered {
		verb = "list"
	}
	for _, resource := range rule.Resources {
		known, _ := v.types.ForResource(resource.GroupResource())
		v.needs = append(v.needs, need{kind: resource.GroupVersion().WithKind(known.Kind), verbs: []string{verb}, lacking: "these triggers set nothing off"})
	}
}

func (v *vetting) permissions(ctx context.Context, host *background.Host) {
	deadline, asked := time.Now().Add(aggregationWait), map[string]bool{}
	for _, n := range v.needs {
		key := fmt.Sprint(n.kind, n.subresource, n.namespace, n.name, n.verbs)
		if asked[key] || len(asked) >= maxNeeds {
			continue
		}
		asked[key] = true
		missing, err := v.missing(ctx, host, n)
		for n.lacking == "" && err == nil && missing != nil && time.Now().Before(deadline) {
			time.Sleep(aggregationPoll)
			missing, err = v.missing(ctx, host, n)
		}
		resource := strings.TrimSuffix(n.kind.GroupVersion().String()+"/"+n.kind.Kind+"/"+n.subresource, "/")
		message := fmt.Sprintf("%s requires permissions %s for resource %s", host.User, strings.Join(missing, ","), resource)
		switch {
		case err != nil:
			v.warnings = append(v.warnings, fmt.Sprintf("the permissions of %s could not be checked: %v", host.User, err))
			return
		case missing == nil:
		case n.lacking != "":
			v.warnings = append(v.warnings, message+", or "+n.lacking)
		default:
			v.refuse(n.path, "%s; grant them in a ClusterRole with the label rbac.sanmon.dev/aggregate-to-%s", message, host.Name)
		}
	}
}

// missing asks about all namespaces and names where the rule does not spell one out.
func (v *vetting) missing(ctx context.Context, host *background.Host, n need) (verbs []string, err error) {
	literal := func(text string) string {
		if template.HasVariable(text) || glob.HasWildcard(text) {
			return ""
		}
		return text
	}
	known, namespace := v.types.ForKind(n.kind.GroupKind()), literal(n.namespace)
	if n.lacking == "" {
		namespace = cmp.Or(v.home, namespace)
	}
	resource := schema.GroupResource{Group: known.Group, Resource: strings.TrimSuffix(known.Resource+"/"+n.subresource, "/")}
	verbs = slices.DeleteFunc(slices.Clone(n.verbs), func(verb string) bool {
		may, failure := host.Clients.May(ctx, verb, resource, namespace, literal(n.name))
		err = cmp.Or(err, failure)
		return may
	})
	if len(verbs) == 0 {
		return nil, err
	}
	return verbs, err
}
