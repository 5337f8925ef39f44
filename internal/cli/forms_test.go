package cli_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"sanmon.dev/sanmon/internal/corpustest"
)

// examplesAs copies the project's examples, passing each file's name and text through change.
func examplesAs(t *testing.T, change func(name, text string) (string, string), more ...string) string {
	t.Helper()
	examples := os.DirFS(filepath.Join(corpustest.Root(), "examples"))
	err := fs.WalkDir(examples, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(examples, name)
		name, changed := change(name, string(text))
		more = append(more, name, changed)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return inFolder(t, more...)
}

func asWritten(name, text string) (string, string) { return name, text }

// documentsAsJSON returns each document of text on a line.
func documentsAsJSON(t *testing.T, text string) (lines []string) {
	for _, source := range corpustest.Parse(t, text) {
		encoded, _ := json.Marshal(source.Object)
		lines = append(lines, string(encoded))
	}
	return lines
}

var place = regexp.MustCompile(`(?i)[\w/.-]+\.(ya?ml|json)(:\d+)?`)

func TestEveryFormGivesTheSameVerdicts(t *testing.T) {
	t.Parallel()
	const command = "check -v -p policies manifests"
	want := place.ReplaceAllString(string(outputOf(t, examplesAs(t, asWritten), 1, command)), "")
	rewrite := func(change func(string) string) func(string, string) (string, string) {
		return func(name, text string) (string, string) { return name, change(text) }
	}
	for name, form := range map[string]struct {
		change func(name, text string) (string, string)
		more   []string
		note   string
	}{
		"extensions": {change: func(name, text string) (string, string) { return strings.Replace(name, ".yaml", ".YML", 1), text }},
		"JSON documents": {change: func(name, text string) (string, string) {
			return strings.Replace(name, ".yaml", ".json", 1), strings.Join(documentsAsJSON(t, text), "")
		}},
		"Lists, long lines and merge keys": {change: rewrite(func(text string) string {
			return "# " + strings.Repeat("x", 1<<20) + "\napiVersion: v1\nkind: List\nitems:\n- &first {<<: " + strings.Join(documentsAsJSON(t, text), "}\n- {<<: ") + "}\n- *first"
		})},
		"everything twice": {change: rewrite(func(text string) string { return text + "---\n" + text })},
		"Helm output": {change: rewrite(func(text string) string {
			return strings.ReplaceAll("---\n"+text+"---\n", "---\n", "---\n# Source: shop/templates/a.yaml\n")
		})},
		"other YAML": {
			change: asWritten, more: []string{"manifests/Chart.yaml", "apiVersion: v2\nname: shop", "policies/ci.yml", "on: [push]\n---\n- a\n"},
			note: "3 documents left out as not Kubernetes YAML (, , ).\n",
		},
		"kustomizations": {
			change: rewrite(func(text string) string { return strings.ReplaceAll(text, "namespace: shop", "namespace: other") }),
			more: []string{
				"manifests/kustomization.yaml", "{resources: [mailer.yaml, shop.yaml], namespace: shop}",
				"policies/kustomization.yaml", "resources: [gatekeeper.yaml, kyverno-cel.yaml, kyverno.yaml, vap.yaml]",
			},
		},
	} {
		got := place.ReplaceAllString(string(outputOf(t, examplesAs(t, form.change, form.more...), 1, command)), "")
		if diff := cmp.Diff(want+form.note, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestEveryCommandReadsWhatWindowsSaves(t *testing.T) {
	t.Parallel()
	const suite = `{"kind": "Suite", "apiVersion": "test.gatekeeper.sh/v1alpha1", "tests": [{"name": "t", "template": "t.yaml", "constraint": "c.yaml",
		"cases": [{"name": "c", "object": "../manifests/mailer.yaml", "assertions": [{"violations": yes}]}]}]}`
	policies, err := os.ReadFile(filepath.Join(corpustest.Root(), "examples/policies/gatekeeper.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	halves := strings.Split(string(policies), "\n---\n")
	save := func(change func(name, text string) (string, string)) string {
		var more []string
		for name, text := range map[string]string{"gator/suite.yaml": suite + "\n", "gator/t.yaml": halves[0] + "\n", "gator/c.yaml": halves[1]} {
			name, text = change(name, text)
			more = append(more, name, text)
		}
		return examplesAs(t, change, more...)
	}
	clean, windows := save(asWritten), save(func(name, text string) (string, string) {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text+"---\n# nothing\n---\n", "\n", "\r\n"))
		return name, text
	})
	timing := regexp.MustCompile(`[\d.]+[µm]?s\b`)
	for command, code := range map[string]int{
		"check -v -p policies --inventory manifests --old-object manifests manifests":                    1,
		"explain -p policies manifests/mailer.yaml":                                                      1,
		"lint policies/gatekeeper.yaml":                                                                  0,
		"test -v tests gator replica-floor":                                                              0,
		"diff replica-floor/kyverno replica-floor/vap --budget 0 --fixtures replica-floor/fixtures":      1,
		"convert policies/gatekeeper.yaml --to vap --out - --budget 100 --accept-loss scans --because x": 0,
		"kyverno apply policies/kyverno.yaml --resource manifests":                                       1,
		"kyverno test tests":                                      0,
		"kyverno jp query -i gator/c.yaml kind":                   0,
		"gator test -f gator/t.yaml -f gator/c.yaml -f manifests": 0,
		"gator verify -v gator/suite.yaml":                        0,
	} {
		output := func(folder string) string {
			return timing.ReplaceAllString(strings.ReplaceAll(string(outputOf(t, folder, code, command)), strings.TrimPrefix(folder, "/"), ""), "")
		}
		if want := output(clean); want == "" || output(windows) != want {
			t.Errorf("%s: %s", command, cmp.Diff(want, output(windows)))
		}
	}
}

// An object's name reaches every format, and by a policy's message a second time.
func TestTextStaysText(t *testing.T) {
	t.Parallel()
	const name = "a\x1b[2J\u009b\u202e\n::error::b\r##[error]c ]]></failure> [d](https://example.com)"
	folder := inFolder(t, "plain.yaml", labelPolicy("team", "team", "Enforce"), "policy.yaml", labelPolicy("team", "team", "Enforce")+`  - name: marked
    match: {any: [{resources: {kinds: [ConfigMap]}}]}
    mutate: {patchStrategicMerge: {data: {b: c}}}
`, "map.yaml", fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %+q}, data: {a: "x\n::error::e\n\u202e"}, %+[1]q: 1}`, name))
	driving := regexp.MustCompile(`(?m)[\x1b\r\x{9b}\x{202e}]|^\s*::error::|##\[`)
	for command, want := range map[string]string{
		"check -p policy.yaml map.yaml":           `a\x1b[2J\u009b\u202e ::error::b #\x23[error]c`,
		"check -p policy.yaml map.yaml -o github": `a\x1b[2J\u009b\u202e%0A::error::b%0D#\x23[error]c`,
		"check -p policy.yaml map.yaml -o junit":  `]]&gt;&lt;/failure&gt;`,
		"check -p policy.yaml map.yaml -o sarif":  `\\[d\\](https://example.com)`,
		"kyverno apply plain.yaml -r map.yaml":    `a\x1b[2J`,
		"kyverno apply plain.yaml -r map.yaml -t": `a\x1b[2J`,
	} {
		stdout, stderr := outputsOf(t, folder, 1, command)
		if !strings.Contains(stdout, want) {
			t.Errorf("%s: no %s in\n%q", command, want, stdout)
		}
		// XML and JSON are read by parsers, which take any character for text.
		if strings.Contains(command, "junit") || strings.Contains(command, "sarif") {
			stdout = ""
		}
		if found := driving.FindString(stdout + stderr); found != "" {
			t.Errorf("%s: %q in\n%q", command, found, stdout+stderr)
		}
	}
	// The server logs the unknown field before it misses its certificate.
	_, log := outputsOf(t, folder, 2, "serve --policies plain.yaml --inventory map.yaml --tls-cert absent --tls-key absent")
	if !strings.Contains(log, "[2J") || driving.MatchString(log) {
		t.Errorf("the log has %q", log)
	}
}
