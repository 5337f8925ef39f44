package gatekeeper_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/policy"
)

const (
	pod        = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {tier: front}}, spec: {size: 1000000}}`
	strayPod   = `{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: unknown}}`
	role       = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}`
	shop       = `{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {zone: eu}}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: Web, namespace: shop}, spec: {template: {spec: {hostIPC: true}}}}`
	always     = `violation[{"msg": "hit"}] { true }`
)

// template returns a template for the kind Check with some fields of its validation and its target.
func template(validation, target string) string {
	return `---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: check}
spec:
  crd: {spec: {names: {kind: Check}, validation: {` + validation + `}}}
  targets: [{target: admission.k8s.gatekeeper.sh, ` + target + "}]\n"
}

func regoField(rules string) string { return "rego: " + strconv.Quote("package check\n"+rules) }

func celField(source string) string {
	return "code: [{engine: K8sNativeValidation, source: {" + source + "}}]"
}

func regoTemplate(rules string) string { return template("legacySchema: true", regoField(rules)) }

func celTemplate(source string) string { return template("legacySchema: true", celField(source)) }

// regoShowing and celShowing return a template whose one violation is the value of an expression.
func regoShowing(expression string) string {
	return regoTemplate(`violation[{"msg": sprintf("%v", [` + expression + `])}] { true }`)
}

func celShowing(expression string) string {
	return celTemplate(`validations: [{expression: "false", messageExpression: ` + strconv.Quote("string("+expression+")") + "}]")
}

func constraint(spec string) string {
	return document("constraints.gatekeeper.sh/v1beta1", "Check", "c", spec)
}

func document(apiVersion, kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", apiVersion, kind, name, spec)
}

// scene is some policies and one request, in a world that has the Namespace shop.
type scene struct {
	options  gatekeeper.Options
	policies string
	// object is a Pod in shop, and operation CREATE, unless they are set.
	object, old string
	operation   policy.Operation
	adjust      func(*policy.Request)
}

func inGator(r *policy.Request) { *r = *gatekeeper.NewGatorRequest(r.World, r.Object) }

func inAudit(r *policy.Request) { r.Operation = "" }

func (s scene) run(t *testing.T) engine.Verdict {
	t.Helper()
	set, err := load.New(gatekeeper.New(s.options)).Load(corpustest.Parse(t, s.policies))
	if err != nil {
		t.Fatal(err)
	}
	existing := []doc.Object{corpustest.Object(t, shop)}
	for _, source := range set.Inventory {
		existing = append(existing, source.Object)
	}
	request := policy.NewRequest(inventory.New(existing...).World(), cmp.Or(s.operation, policy.Create), corpustest.Object(t, cmp.Or(s.object, pod)))
	request.User.Username = "alice"
	if s.old != "" {
		request.OldObject = corpustest.Object(t, s.old)
	}
	if s.adjust != nil {
		s.adjust(request)
	}
	return engine.New(set.Rules).Run(t.Context(), request)
}

// summary renders results as "decision action: message", joined by " | ". With none it is "no match".
func summary(verdict engine.Verdict) string {
	var parts []string
	for _, result := range verdict.Results {
		part := string(result.Decision)
		if result.Message != "" {
			part += " " + string(result.Action) + ": " + result.Message
		}
		parts = append(parts, part)
	}
	return cmp.Or(strings.Join(parts, " | "), "no match")
}

type example struct {
	name string
	scene
	// want is the summary, or its beginning if it ends in "...".
	want string
}

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			got := summary(e.run(t))
			if start, open := strings.CutSuffix(e.want, "..."); got != e.want && (!open || !strings.HasPrefix(got, start)) {
				t.Errorf("got  %s\nwant %s", got, e.want)
			}
		})
	}
}
