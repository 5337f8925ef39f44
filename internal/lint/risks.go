package lint

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

const (
	narrowWrite = "Narrow what it matches and take no value from the request; then silence this check for the policy."
	narrowSync  = "Copy only what each namespace may read, to namespaces that are chosen by name; then silence this check for the policy."
)

func privilegedKinds() []string {
	return strings.Fields("Role ClusterRole RoleBinding ClusterRoleBinding ServiceAccount MutatingWebhookConfiguration ValidatingWebhookConfiguration")
}

// checkWrites finds a mutation, written at path, that can hand out rights which the requester lacks.
func (d *document) checkWrites(path doc.Path, s subject, mentions []mention) {
	for _, kind := range s.kinds() {
		if slices.Contains(privilegedKinds(), kind) {
			d.report(PrivilegedWrite, path, "the rule mutates a "+kind+", and so can grant rights or turn a check off", narrowWrite)
			return
		}
	}
	for _, m := range mentions {
		for _, written := range m.paths {
			field := written[len(written)-1]
			isAccount := len(written) > 1 && written[len(written)-2] == "spec" && (field == "serviceAccountName" || field == "serviceAccount")
			if m.writes && (isAccount || s.open && len(written) == 1 && slices.Contains([]string{"subjects", "roleRef", "rules", "webhooks"}, field)) {
				d.reportAt(PrivilegedWrite, m.at, "the rule sets "+field+", and so can grant rights that the requester lacks", narrowWrite)
				return
			}
		}
	}
}

// checkGenerated looks at the kind, written at path, of what a rule makes or keeps as a copy.
func (d *document) checkGenerated(path doc.Path, kind string, isCopy bool) {
	switch {
	case slices.Contains(privilegedKinds(), kind):
		d.report(PrivilegedWrite, path, "the rule generates a "+kind+" with the engine's rights, for whoever can make its trigger", narrowWrite)
	case kind == "Secret" && isCopy:
		d.report(SecretSync, path, "the rule copies Secrets to whoever can make its trigger", narrowSync)
	}
}

func (d *document) checkFailOpen(path doc.Path) {
	if d.text(path) == "Ignore" {
		d.report(FailOpen, path, "with failurePolicy: Ignore, a request that causes an error or a time-out is admitted unchecked", "Write Fail.")
	}
}
