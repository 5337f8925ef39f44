package native_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// scenario is a policy with a binding, and objects for it. Both specs are completed so that
// they see every creation of the scenario's own objects and no other, since all share one server.
type scenario struct {
	Name    string     `json:"name"`
	Policy  doc.Object `json:"policy"`
	Binding doc.Object `json:"binding"`
	Cases   []struct {
		// Object is a ConfigMap unless it says otherwise.
		Object doc.Object `json:"object"`
		// Want is the start of the verdict's summary. It is empty if no rule matches.
		Want string `json:"want"`
		// OwnWords says that the server denies too, but with another message.
		OwnWords bool `json:"ownWords"`
		// Becomes is a part of the object after mutation.
		Becomes doc.Object `json:"becomes"`
	} `json:"cases"`
}

func readScenarios(t *testing.T) (scenarios []scenario, world []*policy.Source) {
	for _, file := range []string{"testdata/validating.yaml", "testdata/mutating.yaml"} {
		documents, err := manifest.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, document := range documents {
			var build policy.Build
			var decoded scenario
			if !build.Decode(document.Source, nil, &decoded) {
				t.Fatal(build.Err())
			}
			scenarios = append(scenarios, decoded)
		}
	}
	return scenarios, corpustest.Read(t, "testdata/world.yaml")
}

func (s scenario) sources(t *testing.T) []*policy.Source {
	spec := corpustest.Object(t, `matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}`)
	binding := doc.Object{"policyName": s.Name, "validationActions": []any{"Deny"}}
	version, kind := "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
	if s.Policy["mutations"] != nil {
		version, kind = "admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy"
		spec["reinvocationPolicy"] = "Never"
		delete(binding, "validationActions")
	}
	maps.Copy(spec, s.Policy)
	maps.Copy(binding, s.Binding)
	spec = doc.Set(spec, doc.Path{"matchConstraints", "objectSelector", "matchLabels", "scenario"}, s.Name)
	metadata := doc.Object{"name": s.Name}
	return []*policy.Source{
		{Object: doc.Object{"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}},
		{Object: doc.Object{"apiVersion": version, "kind": kind + "Binding", "metadata": metadata, "spec": binding}},
	}
}

func (s scenario) object(fields doc.Object) doc.Object {
	object := doc.Object{"apiVersion": "v1", "kind": "ConfigMap"}
	maps.Copy(object, fields)
	if doc.Get[string](object, "metadata", "name") == "" {
		object = doc.Set(object, doc.Path{"metadata", "name"}, "subject")
	}
	return doc.Set(object, doc.Path{"metadata", "labels", "scenario"}, s.Name)
}

func TestScenarios(t *testing.T) {
	scenarios, world := readScenarios(t)
	for _, s := range scenarios {
		t.Run(s.Name, func(t *testing.T) {
			loaded := loadOffline(t, slices.Concat(world, s.sources(t)))
			for _, test := range s.Cases {
				verdict := loaded.Run(t.Context(), loaded.creation(t, s.object(test.Object)))
				if got := summary(verdict); !strings.HasPrefix(got, test.Want) || test.Want == "" && got != "" {
					t.Errorf("%v:\ngot  %s\nwant %s", test.Object, got, test.Want)
				}
				if !contains(verdict.Object, test.Becomes) {
					t.Errorf("%v:\ngot  %v\nwant %v", test.Object, verdict.Object, test.Becomes)
				}
			}
		})
	}
}

// contains is equality, except that objects may have more fields. A null stands for an absent one.
func contains(got, want any) bool {
	switch want := want.(type) {
	case doc.Object:
		for key, field := range want {
			if value, _ := doc.Lookup(got, key); !contains(value, field) {
				return false
			}
		}
		return true
	case []any:
		return slices.EqualFunc(doc.Get[[]any](got), want, contains)
	default:
		return doc.Equal(got, want)
	}
}
