package signature_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
	"sanmon.dev/sanmon/internal/signature/signaturetest"
)

const settings = `
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {mode: strict, size: "1"}
`

func compressed(t *testing.T, content []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	if _, err := writer.Write(content); errors.Join(err, writer.Close()) != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func archived(t *testing.T, text string) []byte {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	headerErr := writer.WriteHeader(&tar.Header{Name: "settings.yaml", Mode: 0o644, Size: int64(len(text))})
	if _, err := writer.Write([]byte(text)); errors.Join(headerErr, err, writer.Close()) != nil {
		t.Fatal(err)
	}
	return compressed(t, out.Bytes())
}

// signedSettings annotates the object as kubectl sigstore does.
func signedSettings(t *testing.T, message []byte, keys ...*signaturetest.Key) doc.Object {
	annotations := doc.Object{"cosign.sigstore.dev/message": base64.StdEncoding.EncodeToString(compressed(t, message))}
	for i, key := range keys {
		annotations["cosign.sigstore.dev/signature"+[]string{"", "_1"}[i]] = base64.StdEncoding.EncodeToString(key.Sign(message))
	}
	return doc.Set(corpustest.Object(t, settings), doc.Path{"metadata"}, doc.Object{"name": "settings", "namespace": "shop", "annotations": annotations})
}

func manifestPolicy(key *signaturetest.Key) string {
	return `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: manifests}
spec:
  rules:
    - name: signed
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      validate:
        failureAction: Enforce
        manifests: {` + by(`{keys: {publicKeys: `+quoted(key.PublicKey())+`}}`) + `, ignoreFields: [{objects: [{kind: ConfigMap}], fields: [data.size]}]}
`
}

type manifestCase struct {
	object  doc.Object
	want    policy.Decision
	message string
}

func manifestCases(t *testing.T, key *signaturetest.Key) map[string]manifestCase {
	stranger, message := signaturetest.NewKey(t), archived(t, settings)
	signed := signedSettings(t, message, key)
	huge := base64.StdEncoding.EncodeToString(compressed(t, make([]byte, 2<<20)))
	return map[string]manifestCase{
		"a log entry too large":    {doc.Set(signed, doc.Path{"metadata", "annotations", "cosign.sigstore.dev/bundle"}, huge), violation, "more than 1 MiB"},
		"signed":                   {signed, allow, "verified manifest signatures; manifest verification succeeded; verifiedCount 1; requiredCount 1"},
		"plain YAML":               {signedSettings(t, []byte(settings), key), allow, ""},
		"the second signature":     {signedSettings(t, message, stranger, key), allow, ""},
		"an ignored field":         {doc.Set(signed, doc.Path{"data", "size"}, "2"), allow, ""},
		"edited":                   {doc.Set(signed, doc.Path{"data", "mode"}, "lax"), violation, `diff found; {"items":[{"key":"data.mode","values":{"after":"lax","before":"strict"}}]}`},
		"a field that is not one":  {doc.Set(signed, doc.Path{"data", "status"}, "x"), violation, "data.status"},
		"an empty element":         {doc.Set(signed, doc.Path{"ingress"}, []any{doc.Object{}}), violation, "ingress.0"},
		"renamed":                  {doc.Set(signed, doc.Path{"metadata", "name"}, "other"), violation, "metadata.name"},
		"signed by another":        {signedSettings(t, message, stranger), violation, "invalid signature"},
		"without a signature":      {signedSettings(t, message), violation, "signature not found"},
		"without a message":        {corpustest.Object(t, settings), violation, "message not found"},
		"with a message too large": {signedSettings(t, make([]byte, 17<<20), key), violation, "more than 16 MiB"},
	}
}

func TestSignedManifests(t *testing.T) {
	t.Parallel()
	key := signaturetest.NewKey(t)
	for name, c := range manifestCases(t, key) {
		t.Run(name, func(t *testing.T) {
			g := newGate(t, signature.Options{}, manifestPolicy(key))
			g.expect(g.admit(c.object), c.want, c.message)
		})
	}
}
