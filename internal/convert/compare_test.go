package convert

import (
	"testing"

	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

func TestOnlyItsOwnLossExplainsALostController(t *testing.T) {
	for _, c := range []struct {
		note        string
		controllers []string
		want        bool
	}{
		{form.ReplicationControllerAutogen, []string{"ReplicationController"}, true},
		{form.ReplicationControllerAutogen, []string{"Job", "ReplicationController"}, false},
		{"merge-order", []string{"Job"}, false},
	} {
		finding := &Finding{Note: form.Note{Name: c.note, Explains: func(form.Witness) bool { return true }}}
		if got := explains(finding, &diff.Difference{Ability: diff.Autogen, Controllers: c.controllers}); got != c.want {
			t.Errorf("%s explains the loss of %v: %t", c.note, c.controllers, got)
		}
	}
}

func TestNotesSeeWhoMadeTheRequest(t *testing.T) {
	witness := &diff.Witness{Operation: policy.Create, Object: doc.Object{"apiVersion": "v1", "kind": "Secret"}}
	witness.Requester.Username = "someone"
	if got := witnessOf(&diff.Difference{Witness: witness}).Request.User.Username; got != "someone" {
		t.Errorf("the user is %q", got)
	}
}
