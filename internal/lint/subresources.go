package lint

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// checkScale finds a check of replicas that kubectl scale goes round. Matchers are the documents that say what it matches.
// A Scale has little but a name and the replicas, so a check that needs more cannot be mended and is passed over.
func (d *document) checkScale(s subject, mentions []mention, matchers ...*document) {
	scales := slices.ContainsFunc(s.kinds(), func(kind string) bool { return kind == "Deployment" || kind == "StatefulSet" || kind == "ReplicaSet" })
	for _, word := range []string{"/scale", "/*", "Scale", "selector", "labelSelector", "objectSelector"} {
		scales = scales && !slices.ContainsFunc(matchers, func(matcher *document) bool { return matcher.says(spec(), word) })
	}
	onlyOfScale := !slices.ContainsFunc(mentions, func(m mention) bool {
		return !slices.Contains([]string{"kind", "metadata", "metadata.name", "metadata.namespace", "spec", "spec.replicas"}, m.paths[0].String())
	})
	if i := slices.IndexFunc(mentions, func(m mention) bool { return m.paths[0].String() == "spec.replicas" }); i >= 0 && scales && onlyOfScale {
		d.reportAt(MatchQuirk, mentions[i].at, "kubectl scale and autoscalers change replicas through the scale subresource, which is not matched",
			"Match it too: deployments/scale, in a classic policy Deployment/scale, and in Gatekeeper the kind Scale of the group autoscaling.")
	}
}

// checkEphemeralContainers is for native match rules. Kyverno's classic ones for Pods and Gatekeeper's cover the subresource.
func (d *document) checkEphemeralContainers(rules doc.Path) {
	selectors := d.resourceSelectors(rules)
	pods := slices.IndexFunc(selectors, func(s selector) bool { return s.name == "pods" && s.subresource == "" })
	covered := slices.ContainsFunc(selectors, func(s selector) bool { return s.subresource == "*" || s.subresource == "ephemeralcontainers" })
	reads := slices.ContainsFunc(d.expressions(spec()), func(e expression) bool { return strings.Contains(d.text(e.at), "ephemeralContainers") })
	if pods < 0 || covered || !reads {
		return
	}
	fix := "Match that too."
	if d.group != nativeGroup {
		fix = "Match that too; in a copy of the policy, if you want to keep autogen."
	}
	d.report(MatchQuirk, selectors[pods].at, "the policy checks ephemeralContainers, but kubectl debug adds them through pods/ephemeralcontainers, which is not matched", fix)
}

// checkConnect finds subresources that the operations at path never meet.
func (d *document) checkConnect(path doc.Path, selectors []selector) {
	for _, entry := range selectors {
		if slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, entry.subresource) && !lists(d.texts(path), "CONNECT") {
			d.report(NeverMatches, path, "a request for "+d.text(entry.at)+" is a CONNECT, whatever its verb in RBAC", "Add CONNECT.")
			return
		}
	}
}
