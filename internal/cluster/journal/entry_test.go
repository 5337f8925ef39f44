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
	spec, err := doc.From(newEntry(request, claims, true))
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
