package signedyaml

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

const domain = "cosign.sigstore.dev"

func compressed(tb testing.TB, content []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	if _, err := writer.Write(content); errors.Join(err, writer.Close()) != nil {
		tb.Fatal("cannot compress")
	}
	return out.Bytes()
}

func archived(tb testing.TB, text string) []byte {
	var out bytes.Buffer
	writer := tar.NewWriter(&out)
	headerErr := writer.WriteHeader(&tar.Header{Name: "a.yaml", Size: int64(len(text))})
	if _, err := writer.Write([]byte(text)); errors.Join(headerErr, err, writer.Close()) != nil {
		tb.Fatal("cannot archive")
	}
	return out.Bytes()
}

func annotated(message []byte) doc.Object {
	text := base64.StdEncoding.EncodeToString(message)
	return doc.Object{"metadata": doc.Object{"annotations": doc.Object{domain + "/message": text, domain + "/signature": "", domain + "/bundle": text}}}
}

// FuzzSignedCopy holds that a message survives its annotation, and covers each of its objects but no addition to one.
func FuzzSignedCopy(f *testing.F) {
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: v}}"
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}], nodeSelector: {}}}"
	f.Add([]byte(settings+"\n---\n"+pod), "status")
	f.Add([]byte("kind: {a: [1]}"), "")
	f.Add(archived(f, pod), "metadata.uid")
	f.Add(compressed(f, archived(f, settings)), "0")
	f.Add(compressed(f, []byte(settings))[:20], "*")
	types := kube.NewTypes()
	f.Fuzz(func(t *testing.T, message []byte, key string) {
		if blobs, err := Signatures(annotated(message), domain); err == nil && (len(blobs) != 1 || len(blobs[0].LogEntry) > max(maxProofBytes, len(message))) {
			t.Errorf("got %d signatures, or a log entry above the limit", len(blobs))
		}
		blobs, err := Signatures(annotated(compressed(t, message)), domain)
		if len(message) > 0 && len(message) <= maxProofBytes && (err != nil || !bytes.Equal(blobs[0].Message, message)) {
			t.Errorf("the message did not come back: %v", err)
		}
		objects, _ := documents(message)
		for _, object := range objects {
			if object["added"] != nil {
				return
			}
		}
		for _, object := range objects[:min(len(objects), 3)] {
			if err := Compare(message, object, types, domain, nil); err != nil {
				t.Errorf("%v is not its own copy: %v", object, err)
			}
			if Compare(message, doc.Set(object, doc.Path{"added", key}, "x"), types, domain, nil) == nil {
				t.Errorf("the key %q can be added to %v", key, object)
			}
		}
	})
}
