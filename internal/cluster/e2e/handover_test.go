package e2e_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/doc"
)

// generatedPolicy follows a policy to kube-apiserver and back, while a violation is tried without pause.
func generatedPolicy(b *testbed) {
	source := b.celPolicy("handed", "", "limitranges", "false", "autogen: {validatingAdmissionPolicy: {enabled: true}}")
	native := b.object(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: vpol-handed}}`)
	violation := b.object(`{apiVersion: v1, kind: LimitRange, metadata: {name: sample, namespace: shop}}`)
	b.enforce(source)

	var trying sync.WaitGroup
	var done atomic.Bool
	stop := func() {
		done.Store(true)
		trying.Wait()
	}
	defer stop()
	trying.Go(func() {
		for ; !done.Load(); time.Sleep(10 * time.Millisecond) {
			if _, err := b.try(violation); contains(err, "handed says no") != nil {
				b.Errorf("a gap: %v", err)
				return
			}
		}
	})
	const byNative = `limitranges "sample" is forbidden: ValidatingAdmissionPolicy 'vpol-handed' with binding 'vpol-handed-binding' denied request: handed says no`
	const byWebhook = `admission webhook "validate-fail.sanmon.dev" denied the request: Policy handed failed: handed says no`
	deniedBy := func(want string) error {
		if _, err := b.try(violation); fmt.Sprint(err) != want {
			return fmt.Errorf("got %w, want %s", err, want)
		}
		return nil
	}
	sentOnlyTo := func(webhook, other string) error {
		registered := b.webhooks("sanmon")
		if contains(registered[other].Rules, "limitranges") == nil {
			return errors.New(other + " is still called")
		}
		return contains(registered[webhook].Rules, "limitranges")
	}

	// The status is a promise, so the denial is not waited for.
	b.eventually(func() error { return contains(b.get(source)["status"], "generated:true") })
	b.ok(deniedBy(byNative))
	b.eventually(func() error { return sentOnlyTo("validate-ignore", "validate-fail") })

	// Without its owner the edited policy is someone else's, and is not put right.
	edited := doc.Delete(doc.Set(b.get(native), doc.Path{"spec", "validations", "0", "expression"}, "true"), doc.Path{"metadata", "ownerReferences"})
	must(b.client(native).Update(b.Context(), &unstructured.Unstructured{Object: edited}, metav1.UpdateOptions{}))
	b.eventually(func() error {
		status := b.get(source)["status"]
		return errors.Join(contains(status, "generated:false"), contains(status, "was not generated from it"), sentOnlyTo("validate-fail", "validate-ignore"), deniedBy(byWebhook))
	})

	b.remove(native)
	b.eventually(func() error {
		return errors.Join(contains(b.get(source)["status"], "generated:true"), deniedBy(byNative))
	})

	b.apply(doc.Delete(source, doc.Path{"spec", "autogen"}))
	b.eventually(func() error { return errors.Join(contains(b.get(native) == nil, "true"), deniedBy(byWebhook)) })
}
