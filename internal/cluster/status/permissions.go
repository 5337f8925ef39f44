package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	// A permission that is missing is asked for again sooner than one that was granted.
	missingFor, grantedFor = 5 * time.Second, 10 * time.Minute
	// maxResources keeps a short policy from multiplying into thousands of reviews.
	maxResources = 64
)

type permission struct {
	verb     string
	resource schema.GroupResource
}

// scannable is the fault of the condition RBACPermissionsGranted, and how long it is believed.
type scannable struct {
	fault string
	until time.Time
}

// unscannable says, in Kyverno's words, which of a CEL policy's resources the server may not read.
func (p *pass) unscannable(ctx context.Context, object *feed.Object) string {
	known, asked := p.scannable[object.Fingerprint]
	if !asked {
		known = scannable{until: time.Now().Add(grantedFor)}
		if p.scannable == nil {
			p.scannable = map[doc.Digest]scannable{}
		}
		if missing := p.missing(ctx, object); missing != nil {
			known = scannable{"Policy is not ready for reporting, missing permissions: " + strings.Join(missing, "; ") + ".", time.Now().Add(missingFor)}
		}
		p.scannable[object.Fingerprint] = known
	}
	p.unsettled = p.unsettled || known.fault != ""
	return known.fault
}

func (p *pass) missing(ctx context.Context, object *feed.Object) (missing []string) {
	if !slices.ContainsFunc(p.rules[object.Key], func(rule *policy.Rule) bool { return rule.Policy.Scans }) &&
		!slices.ContainsFunc(p.Compiled.Background, func(rule *policy.Rule) bool { return rule.Policy.Scans && catalog.KeyOf(rule) == object.Key }) {
		return nil
	}
	for _, resource := range resourcesOf(object) {
		// A scan only lists.
		if p.may(ctx, permission{"list", resource.GroupResource()}) {
			continue
		}
		for _, verb := range []string{"get", "list", "watch"} {
			if !p.may(ctx, permission{verb, resource.GroupResource()}) {
				missing = append(missing, fmt.Sprintf("%s %s: ", verb, resource))
			}
		}
	}
	return missing
}

// resourcesOf returns those that a CEL policy names, less subresources.
func resourcesOf(object *feed.Object) (resources []schema.GroupVersionResource) {
	var rules []admissionv1.Rule
	_ = doc.Into(doc.Get[any](object.Stored, "spec", "matchConstraints", "resourceRules"), &rules) // They have compiled.
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, version := range rule.APIVersions {
				for _, resource := range rule.Resources {
					if len(resources) == maxResources {
						return resources
					} else if !strings.Contains(resource, "/") {
						resources = append(resources, schema.GroupVersionResource{Group: group, Version: version, Resource: resource})
					}
				}
			}
		}
	}
	return resources
}

func (p *pass) may(ctx context.Context, wanted permission) bool {
	if _, asked := p.allowed[wanted]; !asked {
		p.allowed[wanted], _ = p.Clients.May(ctx, wanted.verb, wanted.resource, "", "") // It is asked again soon.
	}
	return p.allowed[wanted]
}
