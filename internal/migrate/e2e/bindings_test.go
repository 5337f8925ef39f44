package e2e_test

import (
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func TestEachBindingCounts(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "each")
	old, renamed := b.read("vap.yaml"), []string{"{name: NAME}", "{name: NAME-new}", "policyName: NAME", "policyName: NAME-new"}
	second := "\n---\n" + strings.Split(b.text("vap.yaml", "{name: NAME}", "{name: NAME-second}", renamed[2], renamed[3]), "---\n")[2]
	b.enforce("kubectl", old)
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("vap.yaml", append(renamed, "parameterNotFoundAction: Deny}", "parameterNotFoundAction: Deny}"+second)...)))
	b.migrate(0, b.ungated("cutover"))

	// The other binding of the new policy still denies the probe.
	binding := b.get(doc.Set(old[2], doc.Path{"metadata", "name"}, "each-second"))
	b.delete(binding)
	b.migrate(1, b.step("verify"), "each-second does not deny any more")
	b.migrate(1, b.ungated("retire"), "each-second does not deny any more")
	b.create(doc.Delete(binding, doc.Path{"metadata", "resourceVersion"}))

	// An old binding that went before its policy is still there to go back to.
	b.delete(old[2])
	b.migrate(1, b.ungated("cutover"), "no longer has ValidatingAdmissionPolicyBinding each")
	b.migrate(0, b.ungated("retire", "--watch", "0s"))

	// A rollback that ends halfway can be given up.
	b.intercept(b.step("rollback", "--apply"), func(write bool, path string) bool { return write && strings.HasSuffix(path, "each-new") })
	b.migrate(0, b.ungated("cutover"), "is the only denier")
	b.migrate(0, b.step("rollback", "--apply"))
	b.has(old[2], "[Deny]", "spec", "validationActions")
}

// Offline the constraint refuses the deletion too, but its engine is not sent one.
func TestADeletionThatOnlyTheOldSideSees(t *testing.T) {
	t.Parallel()
	b := newTestbed(t, "deletion")
	b.enforce("kubectl", b.read("vap.yaml", "[CREATE, UPDATE]", "[CREATE, UPDATE, DELETE]", `"object.metadata`, `"(object != null ? object : oldObject).metadata`))
	b.migrate(0, b.step("shadow", "--apply", "--new", b.copy("gatekeeper.yaml")))
	b.migrate(1, b.step("cutover"), "CLOSED    diff", "DELETE of Deployment")
}
