package kyverno_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/engine"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

var (
	peerCommand = flag.String("kyverno", "", "the command that runs Kyverno's CLI, to compare with on generated input")
	peerSeed    = flag.Uint64("seed", 1, "the seed of the generated input")
)

func encode(value any) string {
	text, _ := json.Marshal(value) // A tree always encodes.
	return string(text)
}

// askPeer runs kyverno apply, and returns its results by policy and object.
func askPeer(t *testing.T, policies, objects []object, args ...string) map[[2]string]any {
	t.Helper()
	if *peerCommand == "" {
		t.Skip("skipped: give -kyverno to compare with Kyverno's CLI")
	}
	folder := t.TempDir()
	write := func(name string, documents []object) string {
		var text bytes.Buffer
		for _, document := range documents {
			text.WriteString("---\n" + encode(document) + "\n")
		}
		if err := os.WriteFile(filepath.Join(folder, name), text.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(folder, name)
	}
	words := slices.Concat(strings.Fields(*peerCommand),
		[]string{"apply", write("policies.yaml", policies), "-r", write("objects.yaml", objects), "-p", "--output-format", "json", "--continue-on-fail"}, args)
	var complaints bytes.Buffer
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Stderr = &complaints
	output, _ := command.Output() // It exits 1 on a violation.
	results := map[[2]string]any{}
	for line := range strings.Lines(string(output)) {
		report, _ := doc.Decode(line[max(0, strings.Index(line, "{")):])
		for _, result := range doc.Get[[]any](report, "results") {
			results[[2]string{doc.Get[string](result, "policy"), doc.Get[string](result, "resources", "0", "name")}] = result
		}
	}
	if len(results) == 0 {
		t.Fatalf("no results in: %s\n%.2000s", output[max(0, len(output)-500):], &complaints)
	}
	return results
}

func runOne(t *testing.T, rules []*policy.Rule, request *policy.Request) policy.Outcome {
	t.Helper()
	if results := engine.New(rules).Run(t.Context(), request).Results; len(results) > 0 {
		return results[0].Outcome
	}
	return policy.Outcome{Decision: policy.NoMatch}
}

func peerDecision(result any) policy.Decision {
	return map[string]policy.Decision{
		"": policy.NoMatch, "pass": policy.Allow, "fail": policy.Violation, "skip": policy.Skip, "error": policy.Error,
	}[doc.Get[string](result, "result")]
}

func TestValidationBesidePeer(t *testing.T) {
	for i, operation := range []policy.Operation{policy.Create, policy.Update, policy.Delete} {
		t.Run(string(operation), func(t *testing.T) {
			g := generator{rand.New(rand.NewPCG(*peerSeed, uint64(i)))}
			var policies, widgets []object
			for i := range 250 {
				policies = append(policies, clusterPolicy(fmt.Sprint("p", i), g.validateRule()))
			}
			for i := range 30 {
				widgets = append(widgets, g.widget(fmt.Sprint("w", i)))
			}
			compareValidation(t, policies, widgets, operation)
		})
	}
}

// TestOperandsBesidePeer tries every operator, and every kind of leaf, on every pair of operands.
func TestOperandsBesidePeer(t *testing.T) {
	operands := append(scalars(), []any{}, []any{"a"}, []any{"a*", "5"}, []any{int64(5), int64(90)}, object{"a": "b"})
	var policies, widgets []object
	add := func(validate object) {
		rule := object{"name": "rule", "match": object{"resources": object{"kinds": []any{"Widget"}}}, "validate": validate}
		policies = append(policies, clusterPolicy(fmt.Sprint("p", len(policies)), rule))
	}
	for _, operator := range append(operators(), "In", "NotIn") {
		key := "{{ request.object.spec.a }}"
		if strings.HasSuffix(operator, "In") && len(operator) <= len("NotIn") {
			// These two crash Kyverno on a list that holds a number.
			key = "{{ request.object.spec.a[?type(@) == 'string'] || to_string(request.object.spec.a) }}"
		}
		add(object{"deny": object{"conditions": []any{object{"key": key, "operator": operator, "value": "{{ request.object.spec.b }}"}}}})
	}
	add(object{"pattern": object{"spec": object{"a": "{{ request.object.spec.b }}"}}})
	add(object{"pattern": object{"spec": object{"a": "!{{ request.object.spec.b }}"}}})
	add(object{"pattern": object{"spec": object{"a": ">={{ request.object.spec.b }}"}}})
	for _, a := range operands {
		for _, b := range operands {
			widgets = append(widgets, object{"apiVersion": "example.com/v1", "kind": "Widget",
				"metadata": object{"name": fmt.Sprint("w", len(widgets))}, "spec": object{"a": a, "b": b}})
		}
	}
	compareValidation(t, policies, widgets, policy.Create)
}

func compareValidation(t *testing.T, policies, widgets []object, operation policy.Operation) {
	t.Helper()
	theirs := askPeer(t, policies, widgets, "--set", "request.operation="+string(operation))
	counts := map[string]int{}
	for _, written := range policies {
		rules := compile(t, []*policy.Source{{Object: written}})
		for _, widget := range widgets {
			ours, result := runOne(t, rules, withOperation(cliRequest(widget), operation)), theirs[[2]string{kube.Name(written), kube.Name(widget)}]
			message := doc.Get[string](result, "message")
			difference := "same " + string(ours.Decision)
			if ours.Decision != peerDecision(result) {
				difference = "other decision"
			} else if ours.Decision == policy.Violation && ours.Message != message {
				difference = "other message"
			}
			counts[difference]++
			if strings.HasPrefix(difference, "other") {
				t.Logf("%s: %s %s\n  rule   %s\n  spec   %s\n  ours   %s %s\n  theirs %s %s", difference, kube.Name(written), kube.Name(widget),
					encode(doc.Get[any](written, "spec", "rules", "0")), encode(widget["spec"]), ours.Decision, ours.Message, peerDecision(result), message)
			}
		}
	}
	tolerate(t, counts, counts["other decision"], len(policies)*len(widgets))
}

// tolerate leaves room for the deliberate differences, which the log shows.
func tolerate(t *testing.T, counts map[string]int, different, total int) {
	t.Helper()
	if t.Logf("counts: %v", counts); different*100 > total {
		t.Errorf("%d of %d differ", different, total)
	}
}

func withOperation(request *policy.Request, operation policy.Operation) *policy.Request {
	if request.Operation = operation; operation != policy.Create {
		request.OldObject = request.Object
	}
	if operation == policy.Delete {
		request.Object = nil
	}
	return request
}

func TestMutationBesidePeer(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(*peerSeed, 0))}
	counts := map[string]int{}
	const batches, size = 12, 30
	for range batches {
		var policies, pods []object
		for i := range size {
			name := fmt.Sprint("p", i)
			policies, pods = append(policies, clusterPolicy(name, g.mutateRule(name))), append(pods, g.pod(name))
		}
		output := filepath.Join(t.TempDir(), "mutated.yaml")
		theirs := askPeer(t, policies, pods, "-o", output)
		mutated := map[string]object{}
		documents, err := manifest.ParseFile(output)
		if err != nil {
			t.Fatal(err)
		}
		for _, document := range documents {
			mutated[kube.Name(document.Source.Object)] = document.Source.Object
		}
		for i, pod := range pods {
			name := kube.Name(pod)
			ours, result := runOne(t, compile(t, []*policy.Source{{Object: policies[i]}}), cliRequest(pod)), theirs[[2]string{name, name}]
			if ours.Decision == peerDecision(result) && (ours.Patched == nil || doc.Equal(ours.Patched, mutated[name])) {
				counts["same "+string(ours.Decision)]++
				continue
			}
			counts["other"]++
			t.Logf("other: %s\n  rule   %s\n  pod    %s\n  ours   %s %s\n  theirs %s %s\n  from ours to theirs %s", name, encode(doc.Get[any](policies[i], "spec", "rules", "0", "mutate")),
				encode(pod), ours.Decision, ours.Message, peerDecision(result), doc.Get[string](result, "message"), encode(doc.Diff(firstObject(ours.Patched, pod), mutated[name])))
		}
	}
	tolerate(t, counts, counts["other"], batches*size)
}

func firstObject(preferred, fallback object) object {
	if preferred != nil {
		return preferred
	}
	return fallback
}

func TestSubresourcesBesidePeer(t *testing.T) {
	targets := []struct{ parentVersion, parent, resource, name, version, kind string }{
		{"v1", "Pod", "pods", "exec", "v1", "PodExecOptions"},
		{"v1", "Pod", "pods", "eviction", "policy/v1", "Eviction"},
		{"apps/v1", "Deployment", "deployments", "scale", "autoscaling/v1", "Scale"},
	}
	var policies, objects []object
	for i, kind := range strings.Fields(`Pod Pod/* Pod/exec Pod.exec v1/Pod/exec */exec */* * PodExecOptions Scale */scale
		Deployment/scale apps/v1/Deployment/scale apps/*/Deployment/* v1/*/eviction Pod/e* Deployment`) {
		rule := object{"name": "rule", "match": object{"resources": object{"kinds": []any{kind}}}, "validate": object{"deny": object{}}}
		policies = append(policies, doc.Set(clusterPolicy(fmt.Sprint("p", i), rule), doc.Path{"metadata", "annotations", "pod-policies.kyverno.io/autogen-controllers"}, "none"))
	}
	var declared []any
	for _, target := range targets {
		objects = append(objects, object{"apiVersion": target.version, "kind": target.kind, "metadata": object{"name": target.name, "namespace": "shop"}})
		own, parent := kube.KindOf(objects[len(objects)-1]), kube.KindOf(object{"apiVersion": target.parentVersion})
		declared = append(declared, object{
			"subresource":    object{"name": target.resource + "/" + target.name, "group": own.Group, "version": own.Version, "kind": own.Kind},
			"parentResource": object{"name": target.resource, "group": parent.Group, "version": parent.Version, "kind": target.parent},
		})
	}
	values := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(values, []byte(encode(object{"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Values", "subresources": declared})), 0o600); err != nil {
		t.Fatal(err)
	}
	theirs := askPeer(t, policies, objects, "-f", values)
	for _, written := range policies {
		for i, target := range targets {
			request := cliRequest(objects[i])
			request.Resource = kube.KindOf(object{"apiVersion": target.parentVersion}).GroupVersion().WithResource(target.resource)
			request.SubResource = target.name
			ours := runOne(t, compile(t, []*policy.Source{{Object: written}}), request)
			if want := peerDecision(theirs[[2]string{kube.Name(written), target.name}]); ours.Decision != want {
				t.Errorf("%s on %s: got %s, want %s", encode(doc.Get[any](written, "spec", "rules", "0", "match")), target.name, ours.Decision, want)
			}
		}
	}
}
