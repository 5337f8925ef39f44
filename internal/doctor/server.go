package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/report"
)

// leaseSlack allows for a clock that differs from the leader's.
const leaseSlack = time.Minute

// sanmonAccount returns the service account that the chart has bound, which a process outside the cluster uses too.
func (e *exam) sanmonAccount(ctx context.Context) (account report.Resource, installed bool, err error) {
	for _, name := range []string{"sanmon:core", "sanmon:webhooks"} {
		binding, err := e.api.Get(ctx, rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), "", name)
		if subject := doc.Get[doc.Object](binding, "subjects", "0"); subject != nil || err != nil {
			return accountIn(doc.Get[string](subject, "namespace"), doc.Get[string](subject, "name")), err == nil, err
		}
	}
	return account, false, nil
}

func accountIn(namespace, name string) report.Resource {
	return report.Resource{APIVersion: "v1", Kind: "ServiceAccount", Namespace: namespace, Name: name}
}

// checkServer finds a Sanmon that is installed but not at work.
func (e *exam) checkServer(ctx context.Context) error {
	account, installed, err := e.sanmonAccount(ctx)
	if !installed {
		return err
	}
	const remedy = "read the log of sanmon serve"
	led := false
	for _, name := range []string{names.Enforcing, names.Shadow} {
		lease, err := e.api.Get(ctx, coordinationv1.SchemeGroupVersion.WithResource("leases"), account.Namespace, name)
		if err != nil {
			return err
		}
		renewed := kube.TimeAt(lease, "spec", "renewTime")
		term := time.Duration(doc.Get[int64](lease, "spec", "leaseDurationSeconds")) * time.Second
		held := doc.Get[string](lease, "spec", "holderIdentity") != "" && e.now.Sub(renewed) < term+leaseSlack
		// A shadow without policies has nothing to register.
		led = led || held && name == names.Shadow
		if !held && slices.Contains(e.engines(), Engine(name)) {
			e.report(Finding{
				Check: Server, Severity: Error, Remedy: remedy,
				Resource: report.Resource{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: account.Namespace, Name: name},
				Message:  "no replica leads, so the webhooks, the policies' status and the certificate are not kept up to date",
			})
		}
	}
	if engines := e.engines(); !led && !slices.Contains(engines, Sanmon) && !slices.Contains(engines, SanmonShadow) {
		e.report(Finding{Check: Server, Severity: Error, Resource: account, Message: "Sanmon is installed but has registered no webhook", Remedy: remedy})
	}
	return nil
}

// checkReach has kube-apiserver call Sanmon for a dry run, which proves the network and the certificate too.
func (e *exam) checkReach(ctx context.Context) error {
	i := slices.IndexFunc(e.hooks, func(h hook) bool { return h.engine == Sanmon })
	if i < 0 {
		return nil
	}
	_, err := registration.Probe(ctx, e.api.Clients)
	if err == nil || apierrors.IsForbidden(err) {
		return err
	}
	e.report(Finding{
		Check: Server, Severity: Error, Resource: e.hooks[i].configuration, Message: err.Error(),
		Remedy: "see that sanmon serve runs, and that nothing between kube-apiserver and its port drops the call",
	})
	return nil
}

func (e *exam) checkBypasses(ctx context.Context) error {
	bypasses, err := e.api.All(ctx, schema.GroupKind{Group: names.Group, Kind: "Bypass"})
	for _, bypass := range bypasses {
		duration, _ := time.ParseDuration(doc.Get[string](bypass, "spec", "duration")) // kube-apiserver has validated it.
		if expires := kube.Created(bypass).Add(duration); expires.After(e.now) && !kube.Terminating(bypass) {
			e.report(Finding{
				Check: OpenBypass, Severity: Warning, Resource: resourceOf(bypass), Remedy: "kubectl delete bypass " + kube.Name(bypass),
				Message: fmt.Sprintf("%q opened it until %s: %s",
					doc.Get[string](bypass, "spec", "openedBy"), expires.UTC().Format(time.RFC3339), doc.Get[string](bypass, "spec", "reason")),
			})
		}
	}
	return err
}

func resourceOf(object doc.Object) report.Resource {
	resource := report.ResourceOf(object)
	resource.UID = ""
	return resource
}
