package journal

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/policy"
)

func signerWith(key string) signer {
	return func(message string) (string, error) { return digestOf(key + message), nil }
}

// storedDeletion returns the PendingRequest for the deletion of a Secret whose annotations repeat its password.
func storedDeletion(t *testing.T, claims ...claim) doc.Object {
	const password = `correct "horse"`
	object := doc.Object{
		"apiVersion": "v1", "kind": "Secret", "data": doc.Object{"password": base64.StdEncoding.EncodeToString([]byte(password + "\n"))},
		"metadata": doc.Object{"name": "a", "namespace": "shop", "annotations": doc.Object{
			"plain": password, "quoted": fmt.Sprintf("%q", password+"\n"), "owner": "ann",
		}},
	}
	request := policy.NewRequest(inventory.New().World(), policy.Delete, object)
	request.UID, request.Object, request.OldObject = "1", nil, object
	spec, err := doc.From(newEntry(request, claims, true, signerWith("a")))
	if err != nil {
		t.Fatal(err)
	}
	return doc.Object{"spec": spec}
}

func TestNoSpellingOfASecretIsKept(t *testing.T) {
	_, request, err := decode(storedDeletion(t, claim{ID: "a"}))
	if err != nil {
		t.Fatal(err)
	}
	if kept := fmt.Sprint(request.OldObject); strings.Contains(kept, "horse") || strings.Contains(kept, "password") || !strings.Contains(kept, "ann") {
		t.Errorf("kept %s", kept)
	}
}

func TestAnEntryWithoutRulesIsRefused(t *testing.T) {
	if _, _, err := decode(storedDeletion(t)); err == nil {
		t.Error("it was decoded")
	}
}

// kube-apiserver admits an update twice if it first tried it on a stale version, and may reject it after that.
func TestAnUpdateOfASecretIsKnownByItsData(t *testing.T) {
	version := func(value string) doc.Object {
		return doc.Object{"apiVersion": "v1", "kind": "Secret", "metadata": doc.Object{"name": "a", "resourceVersion": "7"}, "data": doc.Object{"password": value}}
	}
	request := policy.NewRequest(inventory.New().World(), policy.Update, version("bmV3"))
	request.OldObject = version("b2xk")
	e := newEntry(request, nil, true, signerWith("a"))
	if kept := fmt.Sprint(e.Request, *e.Update, *e.Update.Data); strings.Contains(kept, "bmV3") || strings.Contains(kept, "b2xk") {
		t.Errorf("kept %s", kept)
	}
	if !e.Update.showsIn(version("bmV3"), signerWith("a")) || e.Update.showsIn(version("b3RoZXI="), signerWith("a")) {
		t.Error("the update is not told from another")
	}
	if !e.Update.showsIn(version("bmV3"), signerWith("rotated")) {
		t.Error("the update is lost in a rotation of the key")
	}
}
