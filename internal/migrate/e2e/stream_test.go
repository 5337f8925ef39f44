package e2e_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
)

// stream sends good and bad Deployments as dry runs until the test ends, and fails it for a wrong answer.
type stream struct {
	mutex sync.Mutex
	// gap allows bad ones in. round counts how often that changed, so that a request across a change is not judged.
	gap   bool
	round int
	// judged counts the pairs that had to be answered right.
	judged int
}

func (b *testbed) stream() *stream {
	s, good := &stream{}, b.deployment("good", "team@example.com")
	bad := []doc.Object{b.deployment("nobodys", ""), b.deployment("foreign", "team@example.org")}
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			s.mutex.Lock()
			round := s.round
			s.mutex.Unlock()
			goodErr, badErr := b.try(good), b.try(bad[i%len(bad)])
			s.mutex.Lock()
			strict := !s.gap && round == s.round
			if strict {
				s.judged++
			}
			s.mutex.Unlock()
			if goodErr != nil {
				b.Errorf("a good request was refused: %v", goodErr)
				return
			}
			if err := contains(badErr, "-owner: "); err != nil && (strict || badErr != nil) {
				b.Errorf("at %s a bad request was not denied: %v", time.Now().UTC().Format(time.StampMilli), err)
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	})
	b.Cleanup(func() {
		cancel()
		running.Wait()
		if b.Logf("the stream judged %d good and %d bad requests", s.judged, s.judged); s.judged == 0 {
			b.Error("the stream judged no request")
		}
	})
	return s
}

// inGap runs a rollback, in which a bad request may get through.
func (s *stream) inGap(rollback func()) {
	for _, gap := range []bool{true, false} {
		s.mutex.Lock()
		s.gap, s.round = gap, s.round+1
		s.mutex.Unlock()
		if gap {
			rollback()
		}
	}
}

func (b *testbed) create(object doc.Object) {
	b.Helper()
	_, err := b.client(object).Create(b.Context(), &unstructured.Unstructured{Object: object}, metav1.CreateOptions{FieldManager: "kubectl-create"})
	b.ok(err)
}

func (b *testbed) delete(object doc.Object) {
	b.Helper()
	b.ok(b.client(object).Delete(b.Context(), kube.Name(object), metav1.DeleteOptions{}))
}

// has fails unless a field of the stored object reads as want.
func (b *testbed) has(object doc.Object, want string, path ...string) {
	b.Helper()
	if got := fmt.Sprint(doc.Get[any](b.get(object), path...)); got != want {
		b.Fatalf("%s of %s %s is %s, want %s", doc.Path(path), object["kind"], kube.Name(object), got, want)
	}
}

func (b *testbed) isGone(objects ...doc.Object) {
	b.Helper()
	for _, object := range objects {
		if b.get(object) != nil {
			b.Fatalf("%s %s is stored", object["kind"], kube.Name(object))
		}
	}
}

// migrate runs a step that must end with code and print some words.
func (b *testbed) migrate(code int, args []string, words ...string) {
	b.Helper()
	b.ok(contains(b.sanmon(code, append([]string{"migrate"}, args...)...), words...))
}

// step returns the arguments of a step on the test's policy.
func (b *testbed) step(name string, flags ...string) []string {
	return append([]string{name, b.namespace}, flags...)
}

// ungated is step with --apply and without gates.
func (b *testbed) ungated(name string, flags ...string) []string {
	return b.step(name, append(flags, "--apply", "--skip-gate", "all", "--because", "a test")...)
}

// enforce stores the old policy, waits until it denies, and freezes.
func (b *testbed) enforce(manager string, objects []doc.Object) {
	b.Helper()
	b.applyAs(manager, objects...)
	b.awaitDenial(b.deployment("bad", ""), "-owner: ")
	b.migrate(0, []string{"freeze"}, "FROZEN    "+b.namespace+" ")
}
