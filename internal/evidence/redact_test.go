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
	} {
		if got := informed().Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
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

func TestObject(t *testing.T) {
	for text, want := range map[string]string{
		`{kind: Secret, data: {a: c2VzYW1l}, metadata: {annotations: {copy: sesame}}}`: `{kind: Secret, data: {a: redacted}, metadata: {annotations: {copy: redacted}}}`,
		`{metadata: {annotations: {owner: bob@corp.example, example.com/created-by: dave, app.kubernetes.io/managed-by: Helm}}}`: `{metadata: {annotations: {
  owner: redacted@corp.example, example.com/created-by: redacted, app.kubernetes.io/managed-by: Helm}}}`,
		`{env: [{name: DB_PASSWORD, value: x}, {name: MODE, value: x}], args: [--token, x, run], automountServiceAccountToken: false, secret: {secretName: db}}`: `{env: [
  {name: DB_PASSWORD, value: redacted}, {name: MODE, value: x}], args: [--token, redacted, run], automountServiceAccountToken: false, secret: {secretName: db}}`,
		`{subjects: [{kind: User, name: erin}, {kind: Group, name: ops}]}`: `{subjects: [{kind: User, name: redacted}, {kind: Group, name: ops}]}`,
	} {
		object := corpustest.Object(t, text)
		if got := informed().Object(object); !doc.Equal(got, corpustest.Object(t, want)) || !doc.Equal(object, corpustest.Object(t, text)) {
			t.Errorf("got  %v\nwant %s", got, want)
		}
	}
}
