package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/scanstate"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

func TestScans(t *testing.T) {
	t.Parallel()
	b := newTestbed(t)
	b.apply(b.sample("good", "no"), b.sample("bad-1", "yes"), b.sample("bad-2", "yes"), b.sample("bad-3", "yes"))
	b.eventually(func() error {
		return b.tryApply(b.object(`{apiVersion: wgpolicyk8s.io/v1alpha2, kind: PolicyReport, scope: {name: left-by-kyverno},
			metadata: {namespace: shop, name: old, labels: {app.kubernetes.io/managed-by: kyverno}}, results: [{source: kyverno, policy: gone, result: fail}]}`))
	})
	// The leader is kept out of the Service, so that every request is another replica's.
	b.replica = b.startAside("--constraint-violations-limit=2", "--decision-log=-", "--lease-duration=30s")
	b.eventually(func() error { return equals(fmt.Sprint(b.replica.leads()), "true") })
	follower := b.start("--lease-duration=30s")
	follower.awaitReady()
	b.enforce(b.read("scanned.yaml")...)
	b.steps(
		step{"reports", reportsInEachLanguage},
		step{"audit", audit},
		step{"nothing new", nothingNew},
		step{"changed objects", changedObjects},
		step{"parameters and exceptions", parametersAndExceptions},
		step{"a kind that may not be listed", unlistedKind},
		step{"admitted by another replica", admittedElsewhere},
		step{"cap", func(b *testbed) {
			follower.signal(syscall.SIGTERM)
			b.replica.signal(syscall.SIGTERM)
			cappedReports(b)
		}},
	)
}

func (b *testbed) sample(name, breaks string) doc.Object {
	return b.labelled("ConfigMap", "shop", name, fmt.Sprintf("breaks: %q", breaks))
}

func (b *testbed) constraint(name string) doc.Object {
	return b.object(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Unbroken, metadata: {name: %s}}`, name)
}

func (b *testbed) list(group, version, resource, namespace string) []doc.Object {
	return must(b.admin.List(b.Context(), schema.GroupVersionResource{Group: group, Version: version, Resource: resource}, namespace))
}

// reportOn returns nil if the ConfigMap of that name has none.
func (b *testbed) reportOn(name string) doc.Object {
	for _, report := range b.list("wgpolicyk8s.io", "v1alpha2", "policyreports", "shop") {
		if doc.Get[string](report, "scope", "name") == name {
			return report
		}
	}
	return nil
}

func equals(got, want string) error {
	if got != want {
		return fmt.Errorf("got  %s\nwant %s", got, want)
	}
	return nil
}

// awaitResults takes them as policy=result, in the report's order.
func (b *testbed) awaitResults(name, want string) {
	b.Helper()
	b.eventually(func() error {
		var got []string
		for _, result := range doc.Get[[]any](b.reportOn(name), "results") {
			got = append(got, doc.Get[string](result, "policy")+"="+doc.Get[string](result, "result"))
		}
		return equals(strings.Join(got, " "), want)
	})
}

func (b *testbed) awaitEvent(namespace, want string) {
	b.Helper()
	b.eventually(func() error {
		var lines []string
		for _, e := range b.list("", "v1", "events", namespace) {
			lines = append(lines, fmt.Sprintln(e["reportingComponent"], e["reason"], doc.Get[string](e, "involvedObject", "name"), e["message"]))
		}
		return contains(lines, want)
	})
}

func (b *testbed) awaitTotal(constraint string, want any) {
	b.Helper()
	b.eventually(func() error {
		return equals(fmt.Sprint(doc.Get[any](b.get(b.constraint(constraint)), "status", "totalViolations")), fmt.Sprint(want))
	})
}

func (b *testbed) awaitScan(check func(*scanstate.Summary) bool) {
	b.Helper()
	b.eventually(func() error {
		summary, err := scanstate.Read(b.Context(), b.admin, "sanmon")
		if err == nil && (summary == nil || !check(summary)) {
			err = fmt.Errorf("the last scan is %+v", summary)
		}
		return err
	})
}

func reportsInEachLanguage(b *testbed) {
	b.awaitResults("bad-1", "cel=fail classic=fail native=fail rego=fail")
	b.awaitResults("good", "cel=pass classic=pass native=pass")
	b.awaitResults("left-by-kyverno", "")
	report, uid := b.reportOn("bad-1"), doc.Get[string](b.get(b.sample("bad-1", "")), "metadata", "uid")
	b.ok(equals(kube.Name(report)+doc.Get[string](report, "metadata", "ownerReferences", "0", "uid"), uid+uid))
	b.ok(equals(fmt.Sprint(report["summary"]), "map[error:0 fail:4 pass:0 skip:0 warn:0]"))
	b.ok(contains(doc.Get[any](report, "results", "1"), "category:Samples message:validation error: it breaks. rule unbroken failed at path /metadata/labels/breaks/ "+
		"policy:classic properties:map[object:bad-1 process:background scan] result:fail rule:unbroken scored:true severity:high source:kyverno timestamp:"))
	b.ok(contains(doc.Get[any](report, "results", "2"), "binding:in-shop"))
	b.awaitEvent("shop", "kyverno-scan PolicyViolation bad-1 policy classic/unbroken fail: validation error: it breaks.")
	b.awaitEvent("default", "gatekeeper-audit PolicyViolation rego ConfigMap shop/bad-1: fail; it breaks")
	b.awaitScan(func(s *scanstate.Summary) bool {
		return len(s.Gaps) == 4 && s.Scans("ValidatingAdmissionPolicy.admissionregistration.k8s.io/native") && s.Interval == time.Hour && s.Alive(time.Now())
	})
}

func audit(b *testbed) {
	b.awaitTotal("rego", 3)
	status := doc.Get[doc.Object](b.get(b.constraint("rego")), "status")
	const entry = "map[enforcementAction:dryrun group: kind:ConfigMap message:it breaks name:%s namespace:shop version:v1]"
	b.ok(equals(fmt.Sprint(status["violations"]), fmt.Sprintf("["+entry+" "+entry+"]", "bad-1", "bad-2")))
	must(time.Parse(time.RFC3339, doc.Get[string](status, "auditTimestamp")))
	// What the status has no room for is among the records.
	beyond := regexp.MustCompile(`"policyId":"rego".*"phase":"inventory-audit","decision":"violation".*"name":"bad-3"`)
	b.eventually(func() error { return equals(fmt.Sprint(beyond.MatchString(b.replica.output("stdout"))), "true") })
	b.eventually(func() error {
		return contains(b.replica.get("/metrics"), `sanmon_scan_results{action="observe",decision="violation"} 12`)
	})
}

// rescan changes what no result depends on.
func (b *testbed) rescan() {
	b.Helper()
	asked := time.Now()
	b.apply(doc.Set(b.read("scanned.yaml")[0], doc.Path{"metadata", "annotations", "touched"}, asked.String()))
	b.awaitScan(func(s *scanstate.Summary) bool { return s.Started.After(asked) })
}

func nothingNew(b *testbed) {
	written := func() string {
		versions := regexp.MustCompile(`sanmon_report_writes_total.*`).FindAllString(b.replica.get("/metrics"), -1)
		for _, object := range append(b.list("wgpolicyk8s.io", "v1alpha2", "policyreports", ""), b.get(b.constraint("rego"))) {
			versions = append(versions, doc.Get[string](object, "metadata", "resourceVersion"))
		}
		return fmt.Sprint(versions)
	}
	before := written()
	// Whatever the first scan would write is written when the second has finished.
	b.rescan()
	b.rescan()
	b.ok(equals(written(), before))
}

func changedObjects(b *testbed) {
	b.apply(b.sample("bad-1", "no"))
	b.awaitResults("bad-1", "cel=pass classic=pass native=pass")
	b.awaitTotal("rego", 2)
	b.remove(b.sample("bad-2", ""))
	b.awaitResults("bad-2", "")
	b.awaitTotal("rego", 1)
}

func parametersAndExceptions(b *testbed) {
	b.apply(b.object(`{apiVersion: v1, kind: ConfigMap, metadata: {name: parameters, namespace: other}, data: {forbidden: "no"}}`))
	b.awaitResults("good", "cel=pass classic=pass native=fail")
	b.enforce(b.object(`{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: for-now, namespace: shop},
		spec: {exceptions: [{policyName: classic, ruleNames: [unbroken]}], match: {any: [{resources: {kinds: [ConfigMap], names: [bad-3]}}]}}}`))
	b.awaitResults("bad-3", "cel=fail classic=skip native=pass rego=fail")
	b.ok(contains(b.reportOn("bad-3"), "exceptions:for-now"))
}

func unlistedKind(b *testbed) {
	b.apply(b.labelled("Secret", "shop", "hidden", `breaks: "yes"`))
	b.enforce(doc.Set(b.constraint("secrets"), doc.Path{"spec"}, b.object(`{apiVersion: v1, kind: Spec,
		spec: {enforcementAction: warn, match: {kinds: [{apiGroups: [""], kinds: [Secret]}]}}}`)["spec"]))
	b.eventually(func() error {
		return contains(b.get(b.constraint("secrets"))["status"], "auditGaps:[listing secrets: secrets is forbidden")
	})
	b.awaitTotal("secrets", nil)
	b.awaitEvent("default", "PolicyError secrets existing objects were not scanned")
	b.eventually(func() error { return contains(b.replica.get("/metrics"), "\nsanmon_scan_unread_resources 1\n") })

	b.apply(
		b.object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: secrets}, rules: [{apiGroups: [""], resources: [secrets], verbs: [list]}]}`),
		b.object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: secrets},
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: secrets}, subjects: [{kind: ServiceAccount, namespace: sanmon, name: sanmon}]}`))
	b.awaitTotal("secrets", 1)
	b.awaitResults("hidden", "secrets=fail")
	b.remove(b.constraint("secrets"))
	b.awaitResults("hidden", "")
}

func admittedElsewhere(b *testbed) {
	policies := b.read("unscanned.yaml")
	b.enforce(policies...)
	b.awaitResults("good", "by-user=skip cel=pass classic=pass native=fail")
	b.ok(contains(b.reportOn("good"), "not scanned: the rule depends on the requesting user"))

	const name, admitted = "new", "by-user=fail cel=pass classic=pass native=fail on-admission=pass"
	b.apply(b.sample(name, "no"))
	b.awaitResults(name, admitted)
	b.ok(contains(b.reportOn(name), "mutated ConfigMap/"+name+" in namespace shop"))
	b.ok(contains(b.tryApply(b.sample("refused", "no")), "not this one"))
	b.awaitEvent("default", "kyverno-admission PolicyViolation on-admission ConfigMap shop/refused: [refuse] fail (blocked); not this one")
	b.ok(contains(b.replica.review("/results/v1", b.sample("good", "")), "HTTP 403"))

	b.rescan()
	b.awaitResults(name, admitted)
	b.remove(policies[1])
	b.awaitResults(name, "by-user=fail cel=pass classic=pass native=fail")
}

func cappedReports(b *testbed) {
	capped := b.start("--report-api=openreports.io", "--max-reports=2", "--report-result=fail")
	b.eventually(func() error { return contains(capped.output("stderr"), "reports were not written") })
	reports := b.list("openreports.io", "v1alpha1", "reports", "")
	if len(reports) != 2 || slices.ContainsFunc(reports, func(report doc.Object) bool { return contains(report, "result:pass") == nil }) {
		b.Errorf("want 2 reports with only failures, got %v", reports)
	}
}
