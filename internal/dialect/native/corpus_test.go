package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/corpustest"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/suite"
	"sanmon.dev/sanmon/internal/suite/kyvernotest"
)

func TestLibraryAsRecordedFromServer(t *testing.T) {
	library := corpustest.Path(t, "corpus", "vap-library")
	tables, err := filepath.Glob(filepath.Join(library, "*", "expected.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	cases := 0
	for _, table := range tables {
		folder := filepath.Dir(table)
		files, err := filepath.Glob(filepath.Join(folder, "p*.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		loaded := loadOffline(t, corpustest.Read(t, append(files, filepath.Join(library, "params-crd.yaml"))...))
		expected := readExpected(t, table)
		for _, source := range corpustest.Read(t, filepath.Join(folder, "resources.yaml")) {
			cases++
			request := loaded.creation(t, source.Object)
			want := expected[request.Kind.Kind+"\t"+kube.Name(source.Object)]
			read, _ := loaded.Fields(request, policy.Validate).Apply(request.Object).(doc.Object)
			for part, request := range map[string]*policy.Request{"whole": request, "the fields read": request.WithObject(read)} {
				got := "allow\t"
				if verdict := loaded.Run(t.Context(), request); verdict.Denied() {
					got = string(verdict.Results[0].Decision) + "\t" + verdict.Results[0].Message
				}
				if got != want {
					t.Errorf("%s, %s:\ngot  %s\nwant %s", source.Location, part, got, want)
				}
			}
		}
	}
	if cases != 623 {
		t.Errorf("decided %d cases, want 623", cases)
	}
}

// readExpected maps kind and name to decision and message.
func readExpected(t *testing.T, file string) map[string]string {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	expected := map[string]string{}
	for line := range strings.Lines(string(text)) {
		columns := strings.Split(strings.TrimRight(line, "\n"), "\t")
		expected[strings.Join(columns[:2], "\t")] = strings.Join(columns[2:], "\t")
	}
	return expected
}

func TestKyvernoCLISuites(t *testing.T) {
	root := corpustest.Path(t, "corpus", "kyverno-cli")
	files, err := suite.Find(filepath.Join(root, "test-validating-admission-policy"),
		filepath.Join(root, "test-mutating-admission-policy"), filepath.Join(root, "test", "validating-admission-policies"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d suites: %v", len(files), err)
	}
	for _, file := range files {
		result, err := kyvernotest.Run(t.Context(), file.Path, kyvernotest.Options{})
		if err != nil || result.Count(suite.Passed) == 0 {
			t.Errorf("%s: no case passed: %v", file.Path, err)
		}
		for _, test := range result.Cases {
			if test.Status == suite.Failed {
				t.Errorf("%s: %s: %s", file.Path, test.Name, test.Message)
			}
		}
	}
}
