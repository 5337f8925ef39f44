package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sanmon.dev/sanmon/internal/report/page/pagetest"
)

const markup = `</script><img src=x onerror=alert(1)><!--`

// labelPolicy wants a label on every ConfigMap, and quotes the name of one that lacks it.
func labelPolicy(name, label, action string) string {
	return fmt.Sprintf(`---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %s}
spec:
  rules:
  - name: labelled
    match: {any: [{resources: {kinds: [ConfigMap]}}]}
    validate:
      failureAction: %s
      message: "<b>{{ request.object.metadata.name }}</b> has no label"
      deny: {conditions: {all: [{key: "{{ request.object.metadata.labels.%s || '' }}", operator: Equals, value: ""}]}}
`, name, action, label)
}

func TestPagesInABrowser(t *testing.T) {
	t.Parallel()
	var objects strings.Builder
	fmt.Fprintf(&objects, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "namespace": "<i>"}}`, markup+"\u202e")
	for i := range 10000 {
		fmt.Fprintf(&objects, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c%d", "namespace": "n%d", "labels": {"team": "a"}}}`+"\n", i, i%10)
	}
	folder := inFolder(t, "objects.json", objects.String(),
		"old.yaml", labelPolicy("team", "team", "Enforce")+labelPolicy("tier", "tier", "Audit"),
		"new.yaml", labelPolicy("team", "squad", "Enforce")+labelPolicy("tier", "tier", "Audit"))

	tab := pagetest.Open(t, outputOf(t, folder, 1, "check -p old.yaml -o html objects.json"))
	shows := func(selector string, want ...string) {
		t.Helper()
		if diff := cmp.Diff(want, tab.Texts(selector)); diff != "" {
			t.Errorf("%s: %s", selector, diff)
		}
	}
	shows("#status, #count", "failed", "20,002 of 20,002")
	shows("#legend button", "1blocked", "10,001violation", "10,000allow")
	shows("#chart .name", "team", "tier")
	shown := len(tab.Rows())
	if tab.Click("#more"); shown == 0 || len(tab.Rows()) != 2*shown {
		t.Errorf("%d rows, then %d", shown, len(tab.Rows()))
	}
	for _, step := range [][3]string{{"namespace", "n3", "2,000"}, {"decision", "violation", "1,000"}, {"policy", "team", "0"}, {"namespace", "<i>", "1"}} {
		tab.Choose(step[0], step[1])
		shows("#count", step[2]+" of 20,002")
	}
	shows("tbody", `blocked deny team labelled ConfigMap <i>/`+markup+`\u202e objects.json:1 <b>`+markup+`\u202e</b> has no label`)
	tab.Click("#clear")
	tab.Click("#legend .good:not([hidden])")
	tab.Choose("search", "C9999")
	shows("tbody td:nth-child(3)", "ConfigMap n9/c9999 objects.json:10000")

	tab.Load(outputOf(t, folder, 1, "diff old.yaml new.yaml --budget 300 -o html"))
	shows("#legend button", "1weaker", "1stricter", "1no difference found")
	tab.Choose("policy", "tier")
	shows("tbody .badge", "no difference found")
	tab.Choose("policy", "")
	tab.Choose("decision", "violation")
	tab.Choose("namespace", "default")
	shows("tbody .badge, .verdict b", "weaker", "violation", "allow", "stricter", "allow", "violation")
	if row := tab.Rows()[0]; !strings.Contains(row, "squad:") || !strings.Contains(row, "</b> has no label") {
		t.Errorf("no witness or message in %q", row)
	}

	// A page is read without its exit code.
	tab.Load(outputOf(t, folder, 4, "check -p old.yaml -o html new.yaml"))
	shows("#status", "nothing was checked")
	tab.Load(outputOf(t, folder, 2, "check -p old.yaml -o html <img>.yaml"))
	shows("#status, #errors li", "incomplete: bad input", "<img>.yaml: no such file or directory")
}
