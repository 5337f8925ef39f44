package native_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/dynamic"

	"sanmon.dev/sanmon/internal/controlplane"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

func TestAgreesWithServer(t *testing.T) {
	plane := controlplane.ForTest(t)
	t.Run("documents", func(t *testing.T) {
		for _, test := range documentCases() {
			if _, err := plane.DryRun(t.Context(), corpustest.Object(t, test.text)); (err == nil) != (test.fault == "") {
				t.Errorf("%s\nthe server says %v, we say %q", test.text, err, test.fault)
			}
		}
	})
	t.Run("decisions", func(t *testing.T) {
		scenarios, world := readScenarios(t)
		install(t, plane, scenarios, world)
		ask := newAsker(t, plane)
		for _, s := range scenarios {
			loaded := loadOffline(t, slices.Concat(world, s.sources(t)))
			for _, test := range s.Cases {
				object := s.object(test.Object)
				ours, theirs := answerOf(loaded.Run(t.Context(), loaded.creation(t, object))), ask(object)
				if ours.Denial != "" && theirs.Denial != "" && (test.OwnWords || strings.Contains(theirs.Denial, ours.Denial)) {
					theirs.Denial = ours.Denial
				}
				if diff := cmp.Diff(theirs, ours); diff != "" {
					t.Errorf("%s, %v: -server +ours\n%s", s.Name, test.Object, diff)
				}
			}
		}
	})
}

// install stores everything, and waits for a last policy of each kind to take effect.
func install(t *testing.T, plane *controlplane.ControlPlane, scenarios []scenario, world []*policy.Source) {
	for _, object := range objectsOf(world) {
		controlplane.Eventually(t, func() error { return plane.Create(t.Context(), object) })
	}
	last := []scenario{
		{Name: "last-mutation", Policy: corpustest.Object(t, `mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{spec: Object.spec{size: 1}}'}}]`)},
		{Name: "last-validation", Policy: corpustest.Object(t, `validations: [{expression: "false"}]`)},
	}
	for _, s := range slices.Concat(scenarios, last) {
		if err := plane.Create(t.Context(), objectsOf(s.sources(t))...); err != nil {
			t.Fatalf("%s: %v", s.Name, err)
		}
	}
	controlplane.Eventually(t, func() error {
		mutated, err := plane.DryRun(t.Context(), last[0].object(doc.Object{"apiVersion": "example.com/v1", "kind": "Widget"}))
		if _, denial := plane.DryRun(t.Context(), last[1].object(nil)); denial == nil || doc.Get[int64](mutated, "spec", "size") != 1 {
			return errors.Join(errors.New("the policies are not in force"), err)
		}
		return nil
	})
}

// answer is what a client can tell of a verdict.
type answer struct {
	Denial, Reason string
	Warnings       []string
	Object         doc.Object
}

func answerOf(verdict engine.Verdict) answer {
	var a answer
	for _, result := range verdict.Results {
		if result.Blocks() && a.Denial == "" {
			a.Denial = result.Message
			if result.Decision == policy.Violation {
				a.Reason = strings.TrimPrefix(result.Status, "Invalid")
			}
		}
		for _, finding := range result.Failures() {
			if result.Acted() && result.Action == policy.ActionWarn {
				a.Warnings = append(a.Warnings, fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': %s",
					result.Rule.Policy.Name, result.Rule.Name, finding.Message))
			}
		}
	}
	if a.Denial == "" {
		a.Object = verdict.Object
	}
	return a
}

type warningList []string

func (w *warningList) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

func newAsker(t *testing.T, plane *controlplane.ControlPlane) func(doc.Object) answer {
	var warnings warningList
	config := *plane.Config
	config.WarningHandler = &warnings
	plane.Client = dynamic.NewForConfigOrDie(&config)
	return func(object doc.Object) answer {
		warnings = nil
		created, err := plane.DryRun(t.Context(), object)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
			denial := answer{Denial: status.ErrStatus.Message, Warnings: warnings}
			if status.ErrStatus.Code == http.StatusForbidden && strings.Contains(denial.Denial, "ValidatingAdmissionPolicy") {
				denial.Reason = string(status.ErrStatus.Reason)
			}
			return denial
		} else if err != nil {
			t.Fatalf("%s: %v", kube.Name(object), err)
		}
		for _, key := range []string{"uid", "creationTimestamp", "managedFields"} {
			created = doc.Delete(created, doc.Path{"metadata", key})
		}
		return answer{Warnings: warnings, Object: created}
	}
}
