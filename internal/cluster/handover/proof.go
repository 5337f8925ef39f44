package handover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/names"
	"sanmon.dev/sanmon/internal/cluster/registration"
)

const (
	proofPrefix = names.Enforcing + "-probe-"
	// proofLimit is generous: kube-apiserver loads what has changed once a second.
	proofLimit = 15 * time.Second
	proofPause = 100 * time.Millisecond
)

// prove marks records once kube-apiserver enforces all that is stored. It learns of policies and of bindings
// in the order of their writing. So one more of each is written, about one Probe, and that is tried until they deny it.
func (t *term) prove(ctx context.Context, records []*record) error {
	ctx, cancel := context.WithTimeout(ctx, proofLimit)
	defer cancel()
	name := proofPrefix + strings.ToLower(rand.Text()[:10])
	meta, rule := metav1.ObjectMeta{Name: name, Annotations: map[string]string{names.GeneratedAnnotation: ""}}, newRule(names.Group, names.Version, []string{"probes"}, admissionv1.Create)
	rule.ResourceNames = []string{name}
	last := order{
		policy: newPolicy(meta, admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []resourceRule{rule}}, Validations: []admissionv1.Validation{{Expression: "false"}},
		}),
		binding: newBinding(meta, admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}}),
	}
	for _, object := range last.objects() {
		if err := t.write(ctx, nil, object); err != nil {
			return err
		}
	}
	for ; ctx.Err() == nil; time.Sleep(proofPause) {
		if err := registration.SendProbe(ctx, t.host.Clients, name); strings.Contains(fmt.Sprint(err), policyKind+" '"+name+"'") {
			for _, r := range records {
				r.proven = true
			}
			t.proving.delay = 0
			return nil
		}
	}
	return errors.New("kube-apiserver is not seen to enforce native policies")
}
