package native_test

import (
	"fmt"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/dialect/native"
	"sanmon.dev/sanmon/internal/load"
)

const (
	anyConfigMap = `matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]}`
	alwaysTrue   = `validations: [{expression: "true"}]`
	noPatch      = `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/kind', value: 'a'}]"}}]`
)

// document is an object named "p" whose spec starts at line 5, with one field on each line.
func document(version, kind string, fields ...string) string {
	return fmt.Sprintf("---\n{apiVersion: admissionregistration.k8s.io/%s, kind: %s,\nmetadata: {name: p},\nspec: {\n%s}}\n", version, kind, strings.Join(fields, ",\n"))
}

func vap(fields ...string) string { return document("v1", "ValidatingAdmissionPolicy", fields...) }

func vapBinding(fields ...string) string {
	return document("v1", "ValidatingAdmissionPolicyBinding", append(fields, "policyName: p")...)
}

func mutating(fields ...string) string {
	return document("v1beta1", "MutatingAdmissionPolicy", fields...)
}

func mutatingBinding(fields ...string) string {
	return document("v1beta1", "MutatingAdmissionPolicyBinding", append(fields, "policyName: p")...)
}

// documentCase is a document and a part of the error that it gets, if any. The real server is asked too.
type documentCase struct{ text, fault string }

func documentCases() []documentCase {
	rule := func(fields string) string {
		return vap(`matchConstraints: {resourceRules: [{`+fields+`}]}`, alwaysTrue)
	}
	resources := func(list string) string {
		return rule(`apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [` + list + `]`)
	}
	validation := func(fields string) string { return vap(anyConfigMap, `validations: [{`+fields+`}]`) }
	with := func(fields ...string) string { return vap(append(fields, anyConfigMap, alwaysTrue)...) }
	const deny, never = `validationActions: [Deny]`, `reinvocationPolicy: Never`
	return []documentCase{
		{with(), ""},
		{strings.Replace(with(), "name: p", "name: Upper", 1), `test.yaml:3: metadata.name: "Upper" is not valid`},
		{vap(alwaysTrue), "spec.matchConstraints.resourceRules: is required"},
		{vap(anyConfigMap), "validations or auditAnnotations must have an entry"},
		{with(`failurePolicy: Ignored`), `test.yaml:5: spec.failurePolicy: "Ignored" is not one of Fail, Ignore; did you mean "Ignore"?`},
		{with(`paramKind: {kind: ConfigMap}`), "spec.paramKind.apiVersion: is required"},
		{with(`paramKind: {apiVersion: a/b/c, kind: ConfigMap}`), "is not valid"},
		{with(`matchConditions: [{expression: "true"}]`), "spec.matchConditions[0].name: is required"},
		{with(`matchConditions: [{name: a, expression: "true"}, {name: a, expression: "true"}]`), "used twice"},
		{with(`variables: [{name: a, expression: "true"}]`, `matchConditions: [{name: a, expression: "variables.a"}]`), "test.yaml:6: spec.matchConditions[0].expression"},
		{with(`variables: [{name: a-b, expression: "1"}]`), "is not valid"},
		{with(`variables: [{name: namespace, expression: "1"}]`), "reserved word"},
		{with(`variables: [{name: a, expression: "1"}, {name: a, expression: "2"}]`), ""},
		{with(`variables: [{name: a, expression: "variables.b"}, {name: b, expression: "2"}]`), "undefined field 'b'"},
		{with(`auditAnnotations: [{key: a/b, valueExpression: "'a'"}]`), "is not valid"},
		{with(`auditAnnotations: [{key: a, valueExpression: "1"}]`), "must evaluate to one of"},
		{validation(`expression: ""`), "spec.validations[0].expression"},
		{validation(`expression: "1"`), "must evaluate to bool"},
		{validation(`expression: "object.data"`), "must evaluate to bool"},
		{validation(`expression: "true &&\ntrue"`), ""},
		{validation(`expression: "params == null"`), "undeclared reference to 'params'"},
		{validation(`expression: "[1, 'a'] == []"`), "expected type 'int'"},
		{validation(`expression: "authorizer.path('/').check('get').allowed()"`), ""},
		{validation(`expression: "true", messageExpression: "authorizer.path('/').check('get').reason()"`), "undeclared reference to 'authorizer'"},
		{validation(`expression: "true", message: "a\nb"`), "one line"},
		{validation(`expression: "true", message: "a\n"`), ""},
		{validation(`expression: "true", message: " "`), "one line"},
		{validation(`expression: "true", reason: Unauthorized`), "is not one of"},
		{validation(`expression: "true", reason: RequestEntityTooLarge`), ""},
		{rule(`apiGroups: [""], apiVersions: [v1], resources: [pods]`), "operations: is required"},
		{rule(`apiGroups: [""], apiVersions: [v1], operations: [PATCH], resources: [pods]`), "is not one of"},
		{rule(`apiGroups: ["*", apps], apiVersions: [v1], operations: [CREATE], resources: [pods]`), "must stand alone"},
		{rule(`apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Global`), "is not one of"},
		{rule(`apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], resourceNames: [a, a]`), "listed twice"},
		{resources(`"*", pods`), "already covered"},
		{resources(`pods, "*"`), ""},
		{resources(`"*", pods/log`), ""},
		{resources(`pods/*, pods/log`), "already covered"},
		{resources(`pods/log, pods/*, pods`), ""},
		{resources(`"*/*", pods`), "must stand alone"},
		{vapBinding(deny), ""},
		{vapBinding(), "spec.validationActions: is required"},
		{vapBinding(`validationActions: [Deny, Warn]`), "both Deny and Warn"},
		{vapBinding(`validationActions: [Enforce]`), "is not one of"},
		{vapBinding(deny, `paramRef: {name: a}`), "parameterNotFoundAction: is required"},
		{vapBinding(deny, `paramRef: {name: a, selector: {}, parameterNotFoundAction: Deny}`), "either a name or a selector"},
		{vapBinding(deny, `matchResources: {objectSelector: {matchExpressions: [{key: a, operator: In}]}}`), "test.yaml:6: spec.matchResources.objectSelector"},
		{mutating(anyConfigMap, never, noPatch), ""},
		{mutating(anyConfigMap, noPatch), "spec.reinvocationPolicy: is required"},
		{mutating(anyConfigMap, never), "spec.mutations: must have an entry"},
		{mutating(anyConfigMap, never, `mutations: [{patchType: JSONPatch, applyConfiguration: {expression: "Object{}"}}]`), "needs patchType"},
		{mutating(anyConfigMap, never, `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "Object{}"}}]`), "must evaluate to list(JSONPatch)"},
		{mutating(anyConfigMap, never, `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[]"}}]`), "must evaluate to list(JSONPatch)"},
		{mutating(anyConfigMap, never, noPatch, `variables: [{name: a, expression: "Object{}"}]`), "undeclared reference to 'Object'"},
		{mutating(anyConfigMap, never, noPatch, `variables: [{name: a, expression: "true"}]`, `matchConditions: [{name: a, expression: "variables.a"}]`), "spec.matchConditions[0].expression"},
		{mutating(strings.Replace(anyConfigMap, `"*"`, "DELETE", 1), never, noPatch), "a DELETE cannot be mutated"},
		{mutatingBinding(), ""},
		{mutatingBinding(`paramRef: {name: a}`), "parameterNotFoundAction: is required"},
		{mutatingBinding(`matchResources: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}]}`), "a DELETE cannot be mutated"},
	}
}

func TestDocumentsAreChecked(t *testing.T) {
	for _, test := range append(documentCases(),
		documentCase{vap(anyConfigMap, `validation: []`), `test.yaml:6: spec.validation: unknown field; did you mean "validations"?`},
		documentCase{document("v2", "ValidatingAdmissionPolicy", anyConfigMap, alwaysTrue), `"v2" is not one of`},
		documentCase{document("v1alpha1", "ValidatingAdmissionPolicyBinding", "policyName: p", "validationActions: [Deny]", "paramRef: {name: a}"), ""},
	) {
		_, err := load.New(native.New()).Load(corpustest.Parse(t, test.text))
		if (err == nil) != (test.fault == "") || err != nil && !strings.Contains(err.Error(), test.fault) {
			t.Errorf("%s\ngot  %v\nwant %s", test.text, err, test.fault)
		}
	}
}
