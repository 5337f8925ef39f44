package handover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/coverage"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const constraintKind = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: t.constraints.gatekeeper.sh, creationTimestamp: "2020-01-01T00:00:00Z"},
  spec: {group: constraints.gatekeeper.sh, scope: Cluster, names: {kind: T, plural: t}, versions: [{name: v1beta1, served: true}]}}`

func classic(rule, validate string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p, uid: "1"}, spec: {validationFailureAction: Enforce,
  rules: [{name: r, %s, validate: {cel: {generate: true, expressions: [{expression: "false"}]}, %s}}]}}`, rule, validate)
}

func classicException(spec string) string {
	return "\n---\n{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop}, spec: {exceptions: [{policyName: p, ruleNames: [r]}], " + spec + "}}"
}

func validating(resource, expression, more string) string {
	return fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p, uid: "1"}, spec: {autogen: {validatingAdmissionPolicy: {enabled: true}},
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [%q]}]}, validations: [{expression: %q}], %s}}`, resource, expression, more)
}

func celException(name, spec string) string {
	return fmt.Sprintf("\n---\n{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: %s, namespace: shop}, spec: {policyRefs: [{kind: ValidatingPolicy, name: p}], %s}}", name, spec)
}

func constrained(generate, spec string) string {
	return fmt.Sprintf(`{apiVersion: templates.gatekeeper.sh/v1, kind: ConstraintTemplate, metadata: {name: t, uid: "1"}, spec: {
  crd: {spec: {names: {kind: T}, validation: {openAPIV3Schema: {type: object, properties: {spared: {type: string, default: nobody}}}}}},
  targets: [{target: admission.k8s.gatekeeper.sh, code: [{engine: K8sNativeValidation, source: {
    validations: [{expression: "variables.params != null && variables.anyObject.metadata.name == variables.params.spared"}], %s}}]}]}}
---
{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: T, metadata: {name: c, uid: "2"}, spec: {%s}}`, generate, spec)
}

func newPlanner(t testing.TB, text string) *planner {
	p := &planner{
		Options: Options{Exempt: coverage.NewExempt("sanmon", nil, []string{"nodes"}), ExceptionNamespaces: glob.CompileSet([]string{"shop"})},
		stored:  &feed.Snapshot{Types: kube.NewTypes(corpustest.Object(t, constraintKind))}, now: time.Now(),
	}
	for _, source := range corpustest.Parse(t, text) {
		p.stored.Objects = append(p.stored.Objects, feed.NewObject(kube.KindOf(source.Object).GroupVersion().WithResource("any"), source.Object))
	}
	p.compiled = catalog.NewCompiler(catalog.Options{
		ExceptionNamespaces: p.ExceptionNamespaces, GatekeeperNamespace: "gatekeeper-system", GatekeeperOperations: []policy.Operation{policy.Create},
	}).Compile(p.stored.Objects)
	if len(p.compiled.Faults) > 0 {
		t.Fatal(text, p.compiled.Faults)
	}
	return p
}

// generated returns what is made, compiled as kube-apiserver would, or else the refusals.
func generated(t testing.TB, p *planner) (rules []*policy.Rule, refusals string) {
	var sources []*policy.Source
	for _, o := range p.orders() {
		if o.refusal != nil {
			refusals += o.refusal.Error()
		}
		for _, object := range o.objects() {
			sources = append(sources, &policy.Source{Object: object})
		}
	}
	set, err := load.Standard(load.Options{}).Load(sources)
	if err != nil {
		t.Fatal(err)
	}
	return set.Rules, refusals
}

// denied lists the objects, of several kinds, names and places, that rules do not let be created.
func denied(t testing.TB, p *planner, rules []*policy.Rule) (listed []string) {
	existing := []doc.Object{corpustest.Object(t, constraintKind)}
	for _, object := range p.stored.Objects {
		existing = append(existing, object.Stored)
	}
	var samples []doc.Object
	sample := func(version, kind, namespace, name string) doc.Object {
		labels := doc.Object{"app": name, "kubernetes.io/metadata.name": name}
		return doc.Object{"apiVersion": version, "kind": kind, "metadata": doc.Object{"name": name, "namespace": namespace, "labels": labels}}
	}
	for _, name := range []string{"shop", "shop-2", "web"} {
		existing = append(existing, sample("v1", "Namespace", "", name))
		samples = append(samples, sample("v1", "Namespace", "", name), sample("rbac.authorization.k8s.io/v1", "ClusterRole", "", name))
		for _, namespace := range []string{"shop", "shop-2", "web"} {
			samples = append(samples, sample("v1", "Secret", namespace, name), sample("v1", "Service", namespace, name), sample("apps/v1", "Deployment", namespace, name))
		}
	}
	world, snapshot := inventory.New(existing...).World(), engine.New(rules)
	for _, object := range samples {
		if slices.ContainsFunc(snapshot.Run(t.Context(), policy.NewRequest(world, policy.Create, object)).Results, func(r policy.Result) bool { return r.Blocks() }) {
			listed = append(listed, fmt.Sprint(object["kind"], " ", kube.Namespace(object), "/", kube.Name(object)))
		}
	}
	return listed
}

// some draws some of fields, as the inside of a YAML object.
func some(r *rapid.T, fields ...string) string {
	return strings.Join(slices.DeleteFunc(fields, func(string) bool { return rapid.IntRange(0, 2).Draw(r, "left out") > 0 }), ", ")
}

func oneOf(r *rapid.T, choices ...string) string { return rapid.SampledFrom(choices).Draw(r, "choice") }

func TestWhatIsGeneratedDeniesWhatItsSourceDoes(t *testing.T) {
	filter := func(r *rapid.T, kinds string) string {
		return "{resources: {" + kinds + some(r, "names: [web]", oneOf(r, "namespaces: [shop]", "namespaces: [web, shop-2]"), oneOf(r, "operations: [CREATE]", "operations: [UPDATE]")) + "}}"
	}
	kinds := func(r *rapid.T) string {
		return "kinds: " + oneOf(r, "[Secret]", "[Service, Secret]", "[apps/v1/Deployment]", "[Namespace]", "[ClusterRole]", "['*']") + ", "
	}
	for name, draw := range map[string]func(*rapid.T) string{
		"classic": func(r *rapid.T) string {
			first := filter(r, kinds(r)+oneOf(r, "", "", "selector: {matchLabels: {app: web}}, ", "namespaceSelector: {matchLabels: {app: shop}}, "))
			match := "match: {any: [" + first + oneOf(r, "", ", "+filter(r, kinds(r))) + "]}"
			exclude := oneOf(r, "", ", exclude: {any: ["+filter(r, oneOf(r, "", kinds(r)))+"]}")
			return classic(match+exclude, "") + oneOf(r, "", classicException("match: {any: [{resources: {"+oneOf(r, kinds(r)+"names: [shop]", "namespaces: [web]")+"}}]}"))
		},
		"cel": func(r *rapid.T) string {
			conditions := func() string {
				return "matchConditions: [" + some(r, `{name: a, expression: "object.metadata.name == 'web' // A comment"}`, `{name: b, expression: "request.namespace != 'shop'"}`) + "]"
			}
			return validating("secrets", "object.metadata.name in exceptions.allowedValues", conditions()) +
				oneOf(r, "", celException("whole", conditions())) + oneOf(r, "", celException("values", "allowedValues: [shop, web], "+conditions()))
		},
		"gatekeeper": func(r *rapid.T) string {
			match := some(r, oneOf(r, "kinds: [{kinds: [Secret, Namespace]}]", "kinds: [{apiGroups: [apps]}, {apiGroups: [''], kinds: [Service]}]", "kinds: [{apiGroups: [apps], kinds: [Secret]}]"),
				oneOf(r, "namespaces: [shop]", "namespaces: ['shop*']"), oneOf(r, "excludedNamespaces: ['*-2']", "excludedNamespaces: [shop]"), oneOf(r, "name: web", "name: 'sh*'"),
				oneOf(r, "scope: Cluster", "scope: Namespaced"), "labelSelector: {matchLabels: {app: web}}", "namespaceSelector: {matchLabels: {app: shop}}")
			const config = "\n---\n{apiVersion: config.gatekeeper.sh/v1alpha1, kind: Config, metadata: {name: config, namespace: gatekeeper-system}, spec: {match: [{processes: [%s], excludedNamespaces: ['we*']}]}}"
			return constrained("generateVAP: true", "match: {"+match+"}, "+some(r, "parameters: {spared: shop-2}")) + oneOf(r, "", fmt.Sprintf(config, "webhook"), fmt.Sprintf(config, "audit"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			denying := 0
			corpustest.Check(t, 80, func(r *rapid.T) {
				text := draw(r)
				p := newPlanner(t, text)
				native, refusals := generated(t, p)
				if refusals != "" {
					return
				}
				got, want := denied(t, p, native), denied(t, p, p.compiled.Rules)
				if denying += min(len(want), 1); !slices.Equal(got, want) {
					r.Fatalf("%s\ndenies %v\n  want %v", text, got, want)
				}
			})
			if denying < 10 {
				t.Errorf("only %d policies were generated that deny anything", denying)
			}
		})
	}
}

func TestWhatIsNotGeneratedSaysWhy(t *testing.T) {
	const secrets = "match: {any: [{resources: {kinds: [Secret]}}]}"
	const scoped = "enforcementAction: scoped, scopedEnforcementActions: [{action: deny, enforcementPoints: [{name: vap.k8s.io}]}]"
	for text, want := range map[string]string{
		classic(secrets+", preconditions: {all: []}", ""):                                                                                             "preconditions",
		classic(secrets, "failureActionOverrides: [{action: Audit, namespaces: [a]}]"):                                                                "same action",
		classic("match: {any: [{resources: {kinds: [Secret], names: ['a*']}}]}", ""):                                                                  "wildcards",
		classic("match: {any: [{resources: {kinds: [Secret]}, clusterRoles: [a]}]}", ""):                                                              "clusterRoles",
		classic("match: {any: [{resources: {kinds: [Widget]}}]}", ""):                                                                                 "no kind Widget",
		classic(secrets, "") + classicException(secrets+", conditions: {}"):                                                                           "in the exception e, conditions",
		classic(secrets+", exclude: {any: [{resources: {kinds: [autoscaling/v2/HorizontalPodAutoscaler]}}]}", ""):                                     "one version",
		validating("secrets", "false", "failurePolicy: Ignore") + celException("e", "matchConditions: [{name: a, expression: object.data.a == 'x'}]"): "would lift",
		validating("pods", "false", ""):                                                             "autogen",
		validating("secrets", "false", "evaluation: {admission: {enabled: false}}"):                 "admission",
		validating("secrets", "false", "") + celException("e", "expiresAt: '2999-01-01T00:00:00Z'"): "no clock",
		constrained("generateVAP: false", scoped):                                                   "generateVAP: false",
		constrained("generateVAP: true", "parameters: {}"):                                          "defaults",
		constrained("generateVAP: true", "match: {source: Generated}"):                              "expands",
	} {
		if rules, refusals := generated(t, newPlanner(t, text)); len(rules) > 0 || !strings.Contains(refusals, want) {
			t.Errorf("%s\ngives %d rules and %q, want %q", text, len(rules), refusals, want)
		}
	}
}

func TestNamesOwnersAndActions(t *testing.T) {
	const secrets = "match: {any: [{resources: {kinds: [Secret]}}]}"
	scoped := func(point string) string {
		return "enforcementAction: scoped, scopedEnforcementActions: [{action: warn, enforcementPoints: [{name: '" + point + "'}]}]"
	}
	for text, want := range map[string]string{
		classic(secrets, "failureAction: Audit"):                          "cpol-p of ClusterPolicy by kyverno; cpol-p-binding of ClusterPolicy by kyverno Audit Warn; ",
		validating("secrets", "false", "validationActions: [Deny, Warn]"): "vpol-p of ValidatingPolicy by kyverno; vpol-p-binding of ValidatingPolicy by kyverno Deny; ",
		constrained("generateVAP: true", "enforcementAction: dryrun"):     "gatekeeper-t of ConstraintTemplate by ; gatekeeper-t-c of T by  Audit; ",
		constrained("generateVAP: true", scoped("audit.gatekeeper.sh")):   "gatekeeper-t of ConstraintTemplate by ; ",
		constrained("", scoped("vap.k8s.io")):                             "gatekeeper-t of ConstraintTemplate by ; gatekeeper-t-c of T by  Warn; ",
		constrained("", scoped("*")):                                      "",
		constrained("", ""):                                               "",
	} {
		got := ""
		for _, o := range newPlanner(t, text).orders() {
			for _, object := range o.objects() {
				got += fmt.Sprint(kube.Name(object), " of ", doc.Get[string](ownersOf(object), "0", "kind"), " by ", kube.Labels(object).Get("app.kubernetes.io/managed-by"))
				for _, action := range doc.Get[[]any](object, "spec", "validationActions") {
					got += fmt.Sprint(" ", action)
				}
				got += "; "
			}
		}
		if got != want {
			t.Errorf("%s\ngives %q, want %q", text, got, want)
		}
	}
}

func TestABindingSparesWhatIsExemptOrBypassed(t *testing.T) {
	p := newPlanner(t, validating("*", "object.metadata.name != 'web' || object.kind != 'Secret'", ""))
	p.Exempt.Namespaces = append(p.Exempt.Namespaces, "shop-2")
	p.bypasses = bypass.List{{Namespaces: []string{"shop"}}, {Policies: []string{"other"}}}
	rules, _ := generated(t, p)
	if got := denied(t, p, rules); !slices.Equal(got, []string{"Secret web/web"}) {
		t.Errorf("denies %v", got)
	}
	if got := p.orders()[0].binding.Spec.MatchResources.ExcludeResourceRules; len(got) != 1 || got[0].Resources[0] != "nodes" {
		t.Errorf("excludes %v, want the nodes", got)
	}
	p.bypasses = bypass.List{{Policies: []string{"p"}}}
	if _, refusals := generated(t, p); refusals != errBypassed.Error() {
		t.Errorf("under a bypass of the whole policy: %q", refusals)
	}
}

func TestTheWebhookBehindAGeneratedPolicy(t *testing.T) {
	const pods, strongerHere = "match: {any: [{resources: {kinds: [Pod]}}]}", `enforcementAction: scoped, scopedEnforcementActions: [
  {action: deny, enforcementPoints: [{name: validation.gatekeeper.sh}]}, {action: warn, enforcementPoints: [{name: vap.k8s.io}]}]`
	for _, c := range []struct{ text, kind, before, after string }{
		{validating("secrets", "false", ""), "Secret", "violation deny on Fail", "violation deny on Ignore"},
		{validating("secrets", "object.data.a == 1", ""), "Secret", "error deny on Fail", "error deny on Ignore"},
		{validating("secrets", "false", "validationActions: [Warn]"), "Secret", "violation warn on Fail", "violation observe on Ignore"},
		// To Kyverno an absent object is empty, and to kube-apiserver null.
		{validating("secrets", "oldObject == null", ""), "Secret", "violation deny on Fail", "allow deny on Ignore"},
		{classic(pods, ""), "Pod", "violation deny on Fail", "violation deny on Ignore"},
		{classic(pods, ""), "ReplicationController", "violation deny on Fail", "violation deny on Fail"},
		{constrained("generateVAP: true", ""), "Secret", "violation deny on Fail", "violation deny on Ignore"},
		{constrained("", strongerHere), "Secret", "violation deny on Fail", "violation deny on Fail"},
	} {
		p := newPlanner(t, c.text)
		for _, want := range []string{c.before, c.after} {
			object := corpustest.Object(t, "{apiVersion: v1, kind: "+c.kind+", metadata: {name: a, namespace: shop}}")
			rules := NewBackstop(p.Options).Rules(p.stored, p.compiled)
			result := engine.New(rules).Run(t.Context(), policy.NewRequest(inventory.New().World(), policy.Create, object)).Results[0]
			got := fmt.Sprint(result.Decision, " ", result.Action, " on ", cmp.Or(result.Rule.FailurePolicy, policy.Fail))
			if got != want || result.Blocks() != (result.Decision != policy.Allow && result.Action == policy.ActionDeny) {
				t.Errorf("%s\na %s gets %q and blocks=%t, want %q", c.text, c.kind, got, result.Blocks(), want)
			}
			for _, stored := range p.stored.Objects {
				stored.Generated = true
			}
		}
	}
}
