package gator_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"sanmon.dev/sanmon/internal/cli/exit"
	"sanmon.dev/sanmon/internal/cli/gator"
	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/manifest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gator": func() {
		code, cause := exit.Split(gator.NewCommand().Execute(), 1)
		if cause != nil {
			fmt.Fprintln(os.Stderr, cause)
		}
		os.Exit(code)
	}})
}

func TestScripts(t *testing.T) { testscript.Run(t, testscript.Params{Dir: "testdata"}) }

func run(t *testing.T, args ...string) (stdout string, err error) {
	var out, warnings strings.Builder
	command := gator.NewCommand()
	command.SetArgs(args)
	command.SetIn(strings.NewReader(""))
	command.SetOut(&out)
	command.SetErr(&warnings)
	err = command.ExecuteContext(t.Context())
	return out.String(), err
}

// The outcomes are those of gator itself.
func TestFixturesOfTest(t *testing.T) {
	t.Chdir(corpustest.Path(t, "corpus", "gator-cli", "test", "fixtures"))
	const (
		defaults = "policies/default "
		actions  = "policies/default/template_k8srequiredprobes.yaml manifests/no-policies/with-violations.yaml policies/enforcement_action/k8srequiredprobes/"
	)
	for _, c := range []struct {
		files      string
		violations int
		fails      bool
	}{
		{"manifests/with-policies/no-violations-2.yaml", 0, false},
		{"manifests/with-policies/no-violations.yaml", 0, false},
		{"manifests/with-policies/with-violations-2.yaml", 0, false},
		{"manifests/with-policies/with-violations-and-defaults.yaml", 1, true},
		{"manifests/with-policies/with-violations-rego-v1.yaml", 1, true},
		{"manifests/with-policies/with-violations.yaml", 1, true},
		{"manifests/different-extensions", 1, true},
		{"manifests/expansion", 1, true},
		{"manifests/expansion/expansion-w-ns-selector.yaml", 1, true},
		{"manifests/invalid-resources/constraint.yaml", 0, true},
		{"manifests/invalid-resources/object.yaml", 0, true},
		{"manifests/invalid-resources/template.yaml", 0, true},
		{defaults + "manifests/no-policies/no-violations.yaml", 0, false},
		{defaults + "manifests/no-policies/violating-ns.yaml", 1, true},
		{defaults + "manifests/no-policies/with-violations.yaml", 1, true},
		{defaults + "manifests/referential-data", 2, true},
		{actions + "foo.yaml", 1, false},
		{actions + "deny.yaml", 1, true},
	} {
		args := []string{"test"}
		for file := range strings.FieldsSeq(c.files) {
			args = append(args, "-f", file)
		}
		out, err := run(t, args...)
		if strings.Count(out, "] Message: ") != c.violations || (err != nil) != c.fails {
			t.Errorf("%s: want %d violations and failure %v, got %v:\n%s", c.files, c.violations, c.fails, err, out)
		}
	}
}

func TestFixturesOfVerify(t *testing.T) {
	out, err := run(t, "verify", "-v", corpustest.Path(t, "corpus", "gator-cli", "verify"))
	if err != nil || strings.Count(out, "    --- PASS") != 9 {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestFixturesOfExpand(t *testing.T) {
	folders, err := filepath.Glob(filepath.Join(corpustest.Path(t, "corpus", "gator-cli", "expand", "fixtures"), "*"))
	if err != nil || len(folders) == 0 {
		t.Fatalf("found no fixtures: %v", err)
	}
	for _, folder := range folders {
		out, err := run(t, "expand", "-n", filepath.Join(folder, "input"))
		got := manifest.Batch{Sources: corpustest.Parse(t, out)}.Objects()
		want := manifest.Batch{Sources: corpustest.Read(t, filepath.Join(folder, "output"))}.Objects()
		// A fixture that records no output only has to succeed.
		if err != nil || len(got) == 0 || len(want) > 0 && !doc.Equal(doc.List(got), doc.List(want)) {
			t.Errorf("%s: %v:\n%s", folder, err, out)
		}
	}
}
