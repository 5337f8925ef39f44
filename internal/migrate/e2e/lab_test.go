package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func TestGatekeeperToVAP(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "lab")
	b.create(b.deployment("running", "team@example.com"))
	old, updated := b.read("gatekeeper.yaml"), b.read("vap.yaml")
	constraint, parameter, native, binding := old[1], updated[0], updated[1], updated[2]
	b.enforce("kubectl", old)
	traffic := b.stream()
	b.migrate(1, b.step("cutover", "--apply"), "has no shadow", "migrate shadow lab")

	b.migrate(0, b.step("shadow", "--new", b.copy("vap.yaml")), "create ValidatingAdmissionPolicyBinding lab", "Nothing was changed")
	b.isGone(updated...)
	b.migrate(0, b.step("shadow", "--new", "vap.yaml", "--apply"), "migrate cutover lab")
	uid := doc.Get[string](b.get(native), "metadata", "uid")
	b.migrate(0, b.step("status"), "DENY gatekeeper/lab", "observe vap/lab")
	b.migrate(1, b.step("retire", "--apply"), "has not been handed over")

	// A binding that only audits would refuse the stream's good requests now, were it installed as written.
	b.delete(parameter)
	b.migrate(1, b.step("cutover", "--skip-gate", "diff", "--because", "a test"), "CLOSED    contract", "CLOSED    parameters  the cluster lacks ConfigMap lab/owners")
	b.migrate(1, b.ungated("cutover"), "nothing was changed", "would refuse every object")
	b.migrate(0, b.step("shadow", "--new", "vap.yaml", "--apply"), "create ConfigMap lab/owners")

	b.migrate(1, b.step("cutover", "--skip-gate", "diff", "--because", "a test", "--audit-log", b.emptyFile()), "CLOSED    shadow", "the log has no request to compare")

	b.migrate(0, b.step("record"))
	b.migrate(0, b.step("report", "--audit-log", b.auditLog))
	b.migrate(0, b.step("cutover", "--apply", "--audit-log", b.auditLog),
		"PASSED    contract", "PASSED    diff", "PASSED    shadow", "PASSED    scans", "kube-apiserver follows ConfigMaps", "vap/lab is the only denier")
	b.has(constraint, "dryrun", "spec", "enforcementAction")
	b.has(binding, "Deny", "spec", "paramRef", "parameterNotFoundAction")
	b.has(native, "Fail", "spec", "failurePolicy")
	b.has(native, "<nil>", "spec", "matchConditions")
	b.migrate(0, b.step("status"), "DENY vap/lab", "observe gatekeeper/lab", "scan sanmon", "migrate retire lab")
	b.migrate(1, b.step("shadow", "--new", "vap.yaml", "--apply"), "without a denier")

	traffic.inGap(func() {
		b.migrate(0, b.step("rollback", "--apply"), "gatekeeper/lab denies a bad Deployment, and vap/lab does not", "GAP")
	})
	b.has(constraint, "deny", "spec", "enforcementAction")
	b.has(binding, "[Audit]", "spec", "validationActions")

	b.migrate(0, b.ungated("cutover"), "SKIPPED   diff", "vap/lab is the only denier")
	b.has(native, uid, "metadata", "uid")
	b.migrate(0, b.step("verify"), "vap/lab is the only denier", "sanmon scans with vap/lab", "0 failed")
	b.migrate(0, b.step("retire", "--apply", "--watch", "1s"), "PASSED    scans", "gatekeeper/lab is retired")
	b.isGone(old...)
	b.migrate(0, b.step("verify"), "nothing re-created it")
	b.checkFinalBundle()
	b.requirePrivateFolder()
	b.ok(contains(string(must(os.ReadFile(filepath.Join(b.work, ".sanmon", "journal.jsonl")))),
		`{"version":1,`, `"event":"gate-skipped","policyId":"lab","name":"shadow","because":"a test"`, `"patch":{"spec":{"enforcementAction":"dryrun"}}`))
}

// requirePrivateFolder wants all of the state folder closed to others, since policies may hold credentials.
func (b *testbed) requirePrivateFolder() {
	b.ok(filepath.Walk(filepath.Join(b.work, ".sanmon"), func(path string, info os.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			b.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func (b *testbed) emptyFile() string {
	b.ok(os.WriteFile(filepath.Join(b.work, "empty"), nil, 0o600))
	return "empty"
}

func TestClassicToCEL(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "classic")
	old := b.read("classic.yaml")
	b.enforce("kubectl", old)
	traffic := b.stream()

	// This rewrite forgot a negation, and so refuses what is good.
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("cel.yaml", "expression: ", "expression: false == ")))
	b.migrate(1, b.step("cutover", "--apply"), "CLOSED    diff", "STRICTER")
	b.migrate(1, b.ungated("cutover"), "would refuse every object")

	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("cel.yaml")), "patch ValidatingPolicy classic")
	b.migrate(0, b.step("cutover", "--apply", "--skip-gate", "contract,shadow,scans", "--because", "a test"), "PASSED    diff", "kyverno-cel/classic is the only denier")
	b.has(old[0], "Audit", "spec", "rules", "0", "validate", "failureAction")

	// Without the old actions, a rollback could only take the new denial away.
	saved := filepath.Join(b.work, ".sanmon", "policies", "classic", "old.yaml")
	b.ok(os.Rename(saved, saved+".away"))
	b.migrate(2, b.step("rollback", "--apply"), "old.yaml is missing")
	b.ok(os.Rename(saved+".away", saved))

	b.migrate(0, b.ungated("retire", "--watch", "0s"))
	b.isGone(old...)
	traffic.inGap(func() {
		b.migrate(0, b.step("rollback", "--apply"), "create ClusterPolicy classic", "kyverno/classic denies")
	})
	b.has(old[0], "Enforce", "spec", "rules", "0", "validate", "failureAction")
}

// The new policy's parameter goes stale between the search for probes and the hand-over, which only a live probe can tell.
func TestCutoverUndoesItself(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "undo")
	updated := b.read("vap.yaml")
	b.enforce("kubectl", b.read("classic.yaml"))
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("vap.yaml")))
	output, _ := b.intercept(b.ungated("cutover"), func(write bool, _ string) bool {
		if write {
			b.apply(b.read("vap.yaml", "@example.com", "@example.org")[0])
		}
		return false
	})
	b.ok(contains(output, "refuses a good Deployment", "The cut-over was undone"))
	b.has(updated[2], "[Audit]", "spec", "validationActions")
	b.has(updated[1], "<nil>", "spec", "matchConditions")
	b.migrate(0, b.step("status"), "DENY kyverno/undo ")

	// Once it fails closed it refuses the bad object for an error, which confirms nothing.
	b.apply(updated[0])
	broken := false
	output, _ = b.intercept(b.ungated("cutover"), func(write bool, _ string) bool {
		if write && !broken && doc.Get[string](b.get(updated[1]), "spec", "failurePolicy") == "Fail" {
			broken = true
			b.apply(b.read("vap.yaml", "variables.owner != ''", "variables.owner.endsWith('@example.com') || object.nothing == 1")[1])
		}
		return false
	})
	b.ok(contains(output, "for an error, not for its violation", "The cut-over was undone"))
}

// Here it vanishes. The new policy is silent then, and must not be made to fail closed.
func TestCutoverWithoutItsParameter(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "vanish")
	updated := b.read("vap.yaml")
	b.enforce("kubectl", b.read("classic.yaml"))
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("vap.yaml")))
	b.stream()
	output, _ := b.intercept(b.ungated("cutover"), func(write bool, _ string) bool {
		if write && b.get(updated[0]) != nil {
			b.delete(updated[0])
		}
		return false
	})
	b.ok(contains(output, "does not deny a Deployment that it should", "The cut-over was undone"))
}

func TestRollbackWhileAWebhookIsDown(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "down")
	old, binding := b.read("gatekeeper.yaml"), b.read("vap.yaml")[2]
	b.enforce("kubectl", old)
	// Its owner makes the old policy deny only after the shadow, and a rollback leaves that alone.
	b.apply(doc.Set(old[1], doc.Path{"spec", "enforcementAction"}, "warn"))
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("vap.yaml")))
	b.apply(old[1])
	b.migrate(0, b.step("rollback", "--apply"), "gatekeeper/down denies")
	b.has(old[1], "deny", "spec", "enforcementAction")
	b.migrate(0, b.ungated("cutover"))

	dead := b.read("dead-webhook.yaml", "ADDRESS", freeAddress())[0]
	b.apply(dead)
	b.awaitDenial(b.deployment("good", "team@example.com"), "requests.example.com")
	b.migrate(1, b.step("rollback", "--apply"), "nothing was changed", "the webhook edits.example.com does not answer",
		`kubectl patch validatingwebhookconfiguration down --type json -p '[{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]'`)
	b.has(binding, "[Deny]", "spec", "validationActions")

	b.apply(doc.Set(dead, doc.Path{"webhooks", "0", "failurePolicy"}, "Ignore"))
	b.migrate(0, b.step("rollback", "--apply"), "good requests are refused too: the webhook requests.example.com", "/webhooks/1/failurePolicy")
	b.has(binding, "[Audit]", "spec", "validationActions")
	b.has(old[1], "deny", "spec", "enforcementAction")
}
