package e2e_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
)

// repository stands for one that Argo CD keeps the cluster in step with.
type repository struct {
	*testbed
	manifests map[string]doc.Object
}

func (r repository) sync(objects ...doc.Object) {
	for _, object := range objects {
		r.manifests[kube.KindOf(object).Kind] = object
		r.applyAs("argocd-controller", object)
	}
}

// commit merges an emitted folder.
func (r repository) commit(folder string) {
	r.Helper()
	read := func(name string) doc.Object {
		return must(manifest.ParseFile(filepath.Join(r.work, "out", r.namespace, folder, name)))[0].Source.Object
	}
	component := read("Kustomization")
	for _, name := range doc.Get[[]any](component, "resources") {
		r.sync(read(doc.Get[string](name)))
	}
	for _, entry := range doc.Get[[]any](component, "patches") {
		patch := read(doc.Get[string](entry, "path"))
		if patch["$patch"] == "delete" {
			r.delete(patch)
			continue
		}
		merged := must(jsonpatch.MergePatch(must(json.Marshal(r.manifests[kube.KindOf(patch).Kind])), must(json.Marshal(patch))))
		r.sync(doc.Get[doc.Object](must(doc.Decode(string(merged)))))
	}
}

func TestEmit(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "emit")
	old, updated := b.read("gatekeeper.yaml"), b.read("vap.yaml")
	git := repository{b, map[string]doc.Object{}}
	git.sync(old...)
	b.enforce("argocd-controller", nil)
	skip := []string{"--skip-gate", "all", "--because", "a test", "--emit", "out"}

	b.migrate(0, b.step("shadow", "--new", b.copy("vap.yaml"), "--emit", "out"), "shadow-1-observe")
	b.isGone(updated...)
	b.migrate(1, b.ungated("cutover"), "the cluster lacks ValidatingAdmissionPolicy emit")
	git.commit("shadow-1-observe")
	b.migrate(0, b.step("status"), "DENY gatekeeper/emit", "observe vap/emit", "written by argocd")

	b.migrate(1, b.ungated("cutover"), "nothing was changed", "argocd owns Owneremit emit", "--emit DIR")
	b.migrate(0, b.step("cutover", skip...))
	b.has(updated[2], "[Audit]", "spec", "validationActions")
	b.has(old[1], "deny", "spec", "enforcementAction")
	git.commit("cutover-1-new-denies")
	b.awaitDenial(b.deployment("bad", ""), "ValidatingAdmissionPolicy 'emit'")
	git.commit("cutover-2-old-observes")
	b.migrate(1, b.step("shadow", "--apply", "--new", b.copy("cel.yaml")), "gatekeeper/emit no longer denies")
	b.migrate(0, b.ungated("cutover"), "already so", "vap/emit is the only denier")

	b.migrate(0, b.step("rollback", "--emit", "out"), `spec.enforcementAction: "dryrun" -> "deny"`, "rollback-2-old-denies")
	b.migrate(1, b.ungated("retire"), "argocd owns")
	b.migrate(0, b.step("retire", skip...))
	git.commit("retire-1-policies")
	b.isGone(old[1])
	for _, object := range updated {
		if err := contains(b.get(object)["metadata"], "sanmon-migrate"); err == nil {
			t.Errorf("a step has written %s", object["kind"])
		}
	}
}

// Sanmon makes a native policy and a binding of a ValidatingPolicy with this, and writes them back if they are changed.
const generate = "spec:\n  autogen: {podControllers: {controllers: []}, validatingAdmissionPolicy: {enabled: true}}"

func TestRetireAGenerator(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "source")
	old, generated := b.read("cel.yaml", "spec:", generate), b.read("vap.yaml", "Binding\nmetadata: {name: NAME", "Binding\nmetadata: {name: vpol-NAME-binding", "{name: NAME}", "{name: vpol-NAME}")[1:]
	b.apply(old...)
	b.awaitDenial(b.deployment("bad", ""), "vpol-source-binding")
	b.enforce("kubectl", nil)
	b.stream()
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("gatekeeper.yaml")))
	b.migrate(0, b.ungated("cutover"), "kyverno-cel/source hides what gatekeeper/source says", "gatekeeper/source is the only denier")
	b.migrate(0, b.ungated("retire", "--watch", "1s"), "delete ValidatingAdmissionPolicyBinding vpol-source-binding", "is retired")
	b.isGone(append(generated, old...)...)
}

func TestGeneratedBinding(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "generated")
	binding := b.read("vap.yaml", "{name: NAME}", "{name: vpol-NAME-binding}")[2]
	b.enforce("kubectl", b.read("gatekeeper.yaml"))
	traffic := b.stream()
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("cel.yaml", "spec:", generate)))
	b.migrate(0, b.ungated("cutover"))
	b.awaitDenial(b.deployment("bad", ""), "vpol-generated-binding")
	b.migrate(0, b.step("status"), "DENY kyverno-cel/generated ")

	traffic.inGap(func() { b.migrate(0, b.step("rollback", "--apply"), "patch ValidatingPolicy generated") })
	b.awaitDenial(b.deployment("bad", ""), "[generated]")
	if stored := b.get(binding); contains(stored, "sanmon-migrate") == nil || contains(doc.Get[any](stored, "spec", "validationActions"), "Deny") == nil {
		t.Errorf("the generated binding was edited, or still denies: %v", stored)
	}
}

func TestRecreatedBinding(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "again")
	widen := []string{"matchLabels: {kubernetes.io/metadata.name: NAME}", "matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [NAME, kube-system]}]"}
	old := b.read("vap.yaml", widen...)
	b.enforce("kubectl", old)
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("cel.yaml", widen...)))
	b.migrate(0, b.ungated("cutover"), "which the engine of kyverno-cel/again exempts: kube-system\n")

	// An operator that nothing gives away puts the binding back as soon as its policy is gone too.
	output, _ := b.intercept(b.ungated("retire", "--watch", "20s"), func(write bool, path string) bool {
		if write && strings.HasSuffix(path, "validatingadmissionpolicies/again") {
			b.applyAs("binding-operator", old[2])
		}
		return false
	})
	b.ok(contains(output, "ValidatingAdmissionPolicyBinding again was re-created by binding-operator, and is set to deny"))
	b.migrate(1, b.step("verify"), "the retirement was not finished")

	// One that names its source is not fought at all.
	source := doc.Object{"apiVersion": "v1", "kind": "Namespace", "name": "again", "controller": true}
	source["uid"] = doc.Get[string](b.get(doc.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": doc.Object{"name": "again"}}), "metadata", "uid")
	b.applyAs("binding-operator", doc.Set(old[2], doc.Path{"metadata", "ownerReferences"}, []any{source}))
	b.migrate(1, b.ungated("retire"), "the generator Namespace/again owns ValidatingAdmissionPolicyBinding again")
	if b.get(old[2]) == nil {
		t.Fatal("the generator's binding was deleted")
	}
	b.delete(old[2])
	b.migrate(0, b.ungated("retire", "--watch", "0s"), "vap/again is retired")
}
