// Package handover generates ValidatingAdmissionPolicies for the policies that ask for them.
//
// kube-apiserver runs those before any validating webhook, and stops at a denial. So the webhook
// can go on deciding behind them: no request is denied twice, and none gets through while a
// generated policy is missing, edited or out of date. Once kube-apiserver is known to enforce one,
// only the webhook's failure policy and its warnings give way.
package handover

import (
	"cmp"
	"errors"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// Options are the server's settings that a generated policy must respect.
type Options struct {
	Exempt              coverage.Exempt
	ExceptionNamespaces glob.Set
}

// order is what one stored object asks for: a template a policy, a constraint a binding, a Kyverno policy both.
type order struct {
	source  *feed.Object
	policy  *admissionv1.ValidatingAdmissionPolicy
	binding *admissionv1.ValidatingAdmissionPolicyBinding
	// refusal says why there is neither.
	refusal error
	// template is the order that has a constraint's policy.
	template *order
	// lasting keeps what was generated earlier when this order fails, since no webhook would take its place.
	lasting bool
	// notBefore is when kube-apiserver will know the kind of the parameters. Until then a binding would deny all that it matches.
	notBefore time.Time
}

// planner works out the orders of one state.
type planner struct {
	Options
	stored   *feed.Snapshot
	compiled *catalog.Catalog
	bypasses bypass.List
	now      time.Time
	// rules are those that run on admission, by the key of their object.
	rules map[string][]*policy.Rule
}

var (
	errBroken   = errors.New("the policy is not enforced as written")
	errBypassed = errors.New("a bypass is open")
)

// orders lists templates before their constraints.
func (p *planner) orders() (orders []*order) {
	p.rules = p.compiled.RulesByKey()
	for _, object := range p.stored.Objects {
		switch {
		case object.Kind.Group == feed.TemplateGroup:
			orders = append(orders, p.gatekeeper(object)...)
		case asks(object) && (object.Kind.Group == feed.KyvernoGroup || object.Kind.Group == feed.KyvernoCELGroup):
			orders = append(orders, p.kyverno(object))
		}
	}
	return orders
}

// asks reports whether an object itself says that it wants a native policy.
func asks(object *feed.Object) bool {
	spec := object.Stored["spec"]
	switch object.Kind.Group {
	case feed.KyvernoGroup:
		return slices.ContainsFunc(doc.Get[[]any](spec, "rules"), func(rule any) bool { return doc.Get[bool](rule, "validate", "cel", "generate") })
	case feed.KyvernoCELGroup:
		return doc.Get[bool](spec, "autogen", "validatingAdmissionPolicy", "enabled") || doc.Get[bool](spec, "autogen", "mutatingAdmissionPolicy", "enabled")
	case feed.TemplateGroup:
		return gatekeeper.CELOf(object.Stored)["generateVAP"] == true
	case feed.ConstraintGroup:
		return len(scopedActions(object.Stored, gatekeeper.NativePoint)) > 0
	default:
		return false
	}
}

func (p *planner) kyverno(source *feed.Object) *order {
	o := &order{source: source}
	var err error
	switch family, _ := api.Family(source.Kind.Kind); {
	case family == api.MutatingKind:
		err = errors.New("only ValidatingAdmissionPolicies are generated, so the webhook applies this policy")
	case kube.Namespace(source.Stored) != "":
		err = errors.New("a native policy holds for the whole cluster, and this one is namespaced")
	case p.compiled.Faults[source.Key] != nil:
		err = errBroken
	case p.rules[source.Key] == nil:
		err = errors.New("the policy does not run on admission")
	case family == api.ValidatingKind:
		err = p.validatingPolicy(o)
	case family == "ClusterPolicy":
		err = p.clusterPolicy(o)
	default:
		err = errors.New("this kind has no native form")
	}
	if err = cmp.Or(err, p.finish(o)); err != nil {
		return &order{source: source, refusal: err}
	}
	return o
}

// exceptions returns the PolicyExceptions of an API group that count.
func (p *planner) exceptions(group string) []*feed.Object {
	return slices.DeleteFunc(p.stored.Of(group, api.ExceptionKind), func(exception *feed.Object) bool {
		return p.compiled.Faults[exception.Key] != nil || !p.ExceptionNamespaces.Match(kube.Namespace(exception.Stored))
	})
}
