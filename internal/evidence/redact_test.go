package evidence

import (
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/report"
)

func informed() *Redactor {
	r := NewRedactor()
	for _, user := range []string{"admin", "https://id.example#carol", "system:kube-scheduler"} {
		r.LearnUser(user)
	}
	r.Learn(doc.Object{"kind": "Secret", "data": doc.Object{"key": "aHVudGVyMg=="}})
	return r
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"owner must end with @example.com, not bob.b@corp.example":    "owner must end with @example.com, not [redacted]",
		"admin, of the administration, and carol":                     "[redacted], of the administration, and [redacted]",
		"by system:serviceaccount:ci:deployer.":                       "by [redacted].",
		"hunter2 is aHVudGVyMg==":                                     "[redacted] is [redacted]",
		"Authorization: Bearer abc.def-12345 eyJhbGciOiJub25l.e30.xy": "Authorization: Bearer [redacted] [redacted]",
		`--password=x1 {"apiKey": "k"} token: a1b2c3d4e5f6`:           `--password=[redacted] {"apiKey": "[redacted]"} token: [redacted]`,
		"postgres://u:p@db.example/x":                                 "postgres://db.example/x",
		"-----BEGIN EC PRIVATE KEY-----\nabc":                         "[redacted]",
		"the token must not be mounted; image web@sha256:0123":        "the token must not be mounted; image web@sha256:0123",

		"password: Summer2024":                                  "password: [redacted]",
		"secret: abc, DB_PASS=a SECRET_KEY_BASE = b pass: c":    "secret: [redacted], DB_PASS=[redacted] SECRET_KEY_BASE = [redacted] pass: [redacted]",
		`password: "two words" and token='x y'`:                 `password: "[redacted]" and token='[redacted]'`,
		"Authorization: Basic dTpw":                             "Authorization: Basic [redacted]",
		"login --password Summer24 <apiKey>k</apiKey>":          "login --password [redacted] <apiKey>[redacted]</apiKey>",
		"https://x.example/?key=a&access_token=b&c=d":           "https://x.example/?key=a&access_token=[redacted]&c=d",
		`{"password":1234,"credentials":{"id":"a"}}`:            `{"password":"[redacted]","credentials":"[redacted]"}`,
		`[{"name":"PGPASSWORD","value":"a"}] {\"token\":\"b\"}`: `[{"name":"PGPASSWORD","value":"[redacted]"}] {\"token\":\"[redacted]\"}`,
		"db:\n  password: correct horse\n  port: 1\n":           "db:\n  password: [redacted]\n  port: 1\n",
		"token: |\n  a\n\n  b\ncredentials:\n  id: c\nport: 1":  "token: [redacted]\ncredentials: [redacted]\nport: 1",
		"- name: DB_PASS\n  value: a\n- name: B\n  value: b":    "- name: DB_PASS\n  value: [redacted]\n- name: B\n  value: b",
	} {
		if got := informed().Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTextKeepsWhatIsNoCredential(t *testing.T) {
	for _, text := range []string{
		"no-token: the token must not be mounted",
		"automountServiceAccountToken: false, secretName: db, TOKEN_FILE=/run/token, bypass=all",
		"registry.example/external-secret:v1.2.3",
		"token := input.token\nsecret == other",
	} {
		if got := informed().Text(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

func TestExport(t *testing.T) {
	record := Record{User: "unheard-of", Record: report.Record{Message: "the key is xyzzy", Resource: report.Resource{Kind: "Secret", Namespace: "carol-dev"}}}
	if got := informed().Export(record); got.User != hidden || got.Message != hidden || got.Resource.Namespace != hidden+"-dev" || got.Version != Version {
		t.Errorf("got %+v", got)
	}
	if got := (*Redactor)(nil).Export(record); got.User != record.User || got.Message != record.Message {
		t.Errorf("without a redactor: got %+v", got)
	}
}

// references is what a Pod says of credentials without holding one.
const references = `{labels: {rbac.authorization.k8s.io/aggregate-to: view, external-secrets.io/owner: shop}, runAsUser: 1000, imagePullSecrets: [{name: pull}],
  secretKeyRef: {name: db, key: password}, secret: {secretName: db, defaultMode: 420, items: [{key: a, path: b, mode: 256}]},
  sources: [{serviceAccountToken: {audience: api, expirationSeconds: 3607, path: token}}, {secret: {name: db, items: [{key: a, path: b}]}}]}`

func TestObject(t *testing.T) {
	for text, want := range map[string]string{
		`{kind: Secret, data: {a: c2VzYW1l}, metadata: {annotations: {copy: sesame}}}`: `{kind: Secret, data: {a: redacted}, metadata: {annotations: {copy: redacted}}}`,
		`{metadata: {annotations: {owner: bob@corp.example, example.com/created-by: dave, app.kubernetes.io/managed-by: Helm}}}`: `{metadata: {annotations: {
  owner: redacted@corp.example, example.com/created-by: redacted, app.kubernetes.io/managed-by: Helm}}}`,
		`{env: [{name: DB_PASSWORD, value: x}, {name: MODE, value: x}], args: [--token, x, run], automountServiceAccountToken: false, secret: {secretName: db}}`: `{env: [
  {name: DB_PASSWORD, value: redacted}, {name: MODE, value: x}], args: [--token, redacted, run], automountServiceAccountToken: false, secret: {secretName: db}}`,
		`{subjects: [{kind: User, name: erin}, {kind: Group, name: ops}]}`: `{subjects: [{kind: User, name: redacted}, {kind: Group, name: ops}]}`,

		`{httpHeaders: [{name: Authorization, value: Basic dTpw}, {key: X-Api-Key, value: x}]}`: `{httpHeaders: [{name: Authorization, value: redacted}, {key: X-Api-Key, value: redacted}]}`,
		`{SECRET_KEY_BASE: x, DB_PASS: x, dbPassword2: x, TOKEN_FILE: x, pass: 3}`:              `{SECRET_KEY_BASE: redacted, DB_PASS: redacted, dbPassword2: redacted, TOKEN_FILE: x, pass: 3}`,
		`{credentials: {id: x, more: [{key: x}], type: basic}, password: 123456}`:               `{credentials: {id: redacted, more: [{key: redacted}], type: basic}, password: 0}`,
		`{createdBy: {name: dave, team: ops}, args: [--token=x, run, -password, x]}`:            `{createdBy: {name: redacted, team: ops}, args: [--token=redacted, run, -password, redacted]}`,
		references: references,
	} {
		object := corpustest.Object(t, text)
		if got := informed().Object(object); !doc.Equal(got, corpustest.Object(t, want)) || !doc.Equal(object, corpustest.Object(t, text)) {
			t.Errorf("got  %v\nwant %s", got, want)
		}
	}
}
