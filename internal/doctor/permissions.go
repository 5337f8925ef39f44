package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// need is a permission, and what for. An empty namespace or name means all.
type need struct {
	verb            string
	resource        schema.GroupResource
	namespace, name string
	purpose         string
}

func (n need) String() string {
	text := strings.TrimSpace(n.verb + " " + n.resource.String() + " " + n.name)
	if n.namespace != "" {
		text += " in " + n.namespace
	}
	return text
}

func watching(resource schema.GroupResource, namespace, purpose string) []need {
	return []need{{"list", resource, namespace, "", purpose}, {"watch", resource, namespace, "", purpose}}
}

// checkPermissions asks kube-apiserver whether each engine may do what it and its policies need.
func (e *exam) checkPermissions(ctx context.Context) error {
	for _, engine := range e.engines() {
		accounts, err := e.accountsOf(ctx, engine)
		if err != nil {
			return err
		}
		for _, account := range accounts {
			if err := e.checkAccount(ctx, account, slices.Concat(e.ownNeeds(engine, account), e.policyNeeds(engine))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *exam) accountsOf(ctx context.Context, engine Engine) (accounts []report.Resource, err error) {
	for _, h := range e.hooks {
		// Kyverno's cleanup controller has webhooks and an account of its own, and decides no admission.
		if h.engine != engine || h.ClientConfig.Service == nil || strings.Contains(h.configuration.Name+h.Name, "cleanup") {
			continue
		}
		b, err := e.readBackend(ctx, serviceOf(h.ClientConfig.Service))
		if err != nil {
			return nil, err
		}
		for _, deployment := range b.deployments {
			if account := accountIn(deployment.Namespace, cmp.Or(deployment.Spec.Template.Spec.ServiceAccountName, "default")); !slices.Contains(accounts, account) {
				accounts = append(accounts, account)
			}
		}
	}
	if len(accounts) == 0 && (engine == Sanmon || engine == SanmonShadow) {
		account, installed, err := e.sanmonAccount(ctx)
		if !installed {
			return nil, err
		}
		accounts = append(accounts, account)
	}
	return accounts, nil
}

func (e *exam) checkAccount(ctx context.Context, account report.Resource, needs []need) error {
	subject := admission.Impersonate(names.User(account.Namespace, account.Name), nil)
	allowed, missing := map[string]bool{}, map[string][]string{}
	for _, n := range needs {
		if _, asked := allowed[n.String()]; !asked {
			decision, _, err := e.api.Authorize(ctx, authorizer.AttributesRecord{
				User: &user.DefaultInfo{Name: subject.Username, Groups: subject.Groups}, ResourceRequest: true,
				Verb: n.verb, APIGroup: n.resource.Group, Resource: n.resource.Resource, Namespace: n.namespace, Name: n.name,
			})
			if err != nil {
				return err
			}
			allowed[n.String()] = decision == authorizer.DecisionAllow
		}
		if !allowed[n.String()] && !slices.Contains(missing[n.purpose], n.String()) {
			missing[n.purpose] = append(missing[n.purpose], n.String())
		}
	}
	for _, purpose := range slices.Sorted(maps.Keys(missing)) {
		e.report(Finding{
			Check: MissingRBAC, Severity: Error, Resource: account, Remedy: "grant it with a role",
			Message: fmt.Sprintf("it may not %s, which it needs for %s", strings.Join(missing[purpose], ", "), purpose),
		})
	}
	return nil
}

// ownNeeds are those that an engine has whatever its policies say.
func (e *exam) ownNeeds(engine Engine, account report.Resource) []need {
	needs := watching(schema.GroupResource{Resource: "namespaces"}, "", "namespace selectors")
	for _, source := range e.sources {
		kind, family := kube.KindOf(source.Object), policy.GatekeeperFamily
		if strings.HasSuffix(kind.Group, "kyverno.io") {
			family = policy.KyvernoFamily
		}
		// Kyverno leaves the deleting kinds to another account.
		decides := !strings.Contains(kind.Kind, "Cleanup") && !strings.Contains(kind.Kind, "Deleting") && kind.Group != "admissionregistration.k8s.io"
		if stored, ok := e.api.Find(kind.GroupKind()); ok && decides && engine.runs(family) {
			needs = append(needs, watching(inspect.Resource(stored).GroupResource(), "", "loading policies")...)
		}
	}
	if engine == Sanmon || engine == SanmonShadow {
		needs = append(needs, watching(schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}, "", "loading policies")...)
		for _, resource := range []string{"validatingwebhookconfigurations", "mutatingwebhookconfigurations"} {
			needs = append(needs, need{"update", schema.GroupResource{Group: "admissionregistration.k8s.io", Resource: resource}, "", string(engine), "registering webhooks"})
		}
		needs = append(needs, need{"update", schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}, account.Namespace, string(engine), "electing a leader"})
	}
	if engine == Sanmon {
		needs = append(needs, need{"create", schema.GroupResource{Group: names.Group, Resource: "probes"}, "", "", "becoming ready"})
	}
	return needs
}

// policyNeeds are what the policies read, as far as their text tells.
func (e *exam) policyNeeds(engine Engine) (needs []need) {
	if engine.runs(policy.GatekeeperFamily) {
		for _, config := range e.syncs {
			for _, kind := range inspect.SyncedKinds(config) {
				if stored, ok := e.api.Find(kind.GroupKind()); ok {
					needs = append(needs, watching(inspect.Resource(stored).GroupResource(), "", resourceOf(config).String())...)
				}
			}
		}
	}
	if !engine.runs(policy.KyvernoFamily) {
		return needs
	}
	for _, entry := range e.entries {
		needs = append(needs, needsOfEntry(entry)...)
	}
	for _, rules := range byPolicy(e.rules) {
		admits := slices.ContainsFunc(rules, func(rule *policy.Rule) bool { return rule.Stage == policy.Mutate || rule.Stage == policy.Validate })
		if stored := rules[0].Policy.Source.Object; admits && rules[0].Executor.Family() == policy.KyvernoFamily {
			for _, n := range lookUps(stored["spec"]) {
				n.namespace, n.purpose = cmp.Or(kube.Namespace(stored), n.namespace), resourceOf(stored).String()
				needs = append(needs, n)
			}
		}
	}
	return needs
}

func needsOfEntry(entry doc.Object) []need {
	purpose := resourceOf(entry).String()
	if listed := doc.Get[doc.Object](entry, "spec", "kubernetesResource"); listed != nil {
		resource := schema.GroupResource{Group: doc.Get[string](listed, "group"), Resource: doc.Get[string](listed, "resource")}
		return watching(resource, doc.Get[string](listed, "namespace"), purpose)
	}
	needs := lookUps(entry["spec"])
	for i := range needs {
		needs[i].purpose = purpose
	}
	return needs
}

var (
	variable = lazyregexp.New(`\{\{.*?\}\}`)
	// resourceCall is resource.Get or List in CEL, with its API version, resource and perhaps namespace as literals.
	resourceCall = lazyregexp.New(`resource\s*\.\s*([gG]et|[lL]ist)\(\s*["']([\w./-]+)["']\s*,\s*["']([\w-]+)["'](?:\s*,\s*["']([\w-]+)["']\s*[,)])?`)
)

// lookUps finds a Kyverno policy's reads of the API. A namespace or name that holds a variable may be any.
func lookUps(node any) (needs []need) {
	literal := func(text string) string {
		if strings.Contains(text, "{") {
			return ""
		}
		return text
	}
	switch node := node.(type) {
	case string:
		for _, call := range resourceCall().FindAllStringSubmatch(node, -1) {
			group := schema.FromAPIVersionAndKind(call[2], "").Group
			needs = append(needs, need{verb: strings.ToLower(call[1]), resource: schema.GroupResource{Group: group, Resource: call[3]}, namespace: call[4]})
		}
	case []any:
		for _, element := range node {
			needs = append(needs, lookUps(element)...)
		}
	case doc.Object:
		path, method := doc.Get[string](node, "apiCall", "urlPath"), doc.Get[string](node, "apiCall", "method")
		if call, err := inspect.ParseCall(method, variable().ReplaceAllString(path, "{}")); err == nil && call.IsResourceRequest &&
			call.Subresource == "" && !strings.Contains(call.APIGroup+call.Resource, "{") {
			needs = append(needs, need{verb: call.Verb, resource: call.GroupResource(), namespace: literal(call.Namespace), name: literal(call.Name)})
		}
		for _, entry := range doc.Get[[]any](node, "context") {
			if named := doc.Get[doc.Object](entry, "configMap"); named != nil {
				namespace := cmp.Or(doc.Get[string](named, "namespace"), "default")
				needs = append(needs, need{verb: "get", resource: schema.GroupResource{Resource: "configmaps"}, namespace: literal(namespace), name: literal(doc.Get[string](named, "name"))})
			}
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			needs = append(needs, lookUps(node[key])...)
		}
	}
	return needs
}
