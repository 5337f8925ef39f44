package manifest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sanmon.dev/sanmon/internal/manifest"
)

type endless struct{}

func (endless) Read(buffer []byte) (int, error) { return len(buffer), nil }

func TestSizeIsLimited(t *testing.T) {
	file := filepath.Join(t.TempDir(), "large.yaml")
	write(t, file, pod)
	if err := os.Truncate(file, manifest.MaxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, "-"} {
		if _, err := (&manifest.Reader{Stdin: endless{}}).Read(path); err == nil || !strings.Contains(err.Error(), "larger than the limit of 256 MiB") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestNestingAndAliasesAreLimited(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	aliased := func(levels int, leaf string) string {
		text := pod + "a0: &a0 " + leaf + "\n"
		for i := range levels {
			text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
		}
		return text
	}
	const deep, aliases = "nested deeper than the limit of 1000 levels", "YAML aliases expand this document beyond the limit"
	for name, example := range map[string][2]string{
		"YAML within":    {pod + "spec: " + nested(999)},
		"YAML":           {pod + "spec: " + nested(1002), deep},
		"YAML by far":    {pod + "spec: " + nested(1<<20), deep},
		"block YAML":     {pod + "spec:\n" + strings.Repeat("- ", 1<<20), deep},
		"JSON within":    {`{"apiVersion": "v1", "kind": "Pod", "spec": ` + nested(999) + "}"},
		"JSON":           {`{"apiVersion": "v1", "kind": "Pod", "spec": ` + nested(1001) + "}", deep},
		"aliases within": {aliased(2, strings.Repeat("x", 100_000))},
		"many values":    {aliased(12, "x"), aliases},
		"long values":    {aliased(2, strings.Repeat("x", 200_000)), aliases},
		"a cycle":        {pod + "spec: &a [*a]", "contains itself"},
	} {
		if _, err := read(example[0]); (err == nil) != (example[1] == "") || err != nil && !strings.Contains(err.Error(), example[1]) {
			t.Errorf("%s: got %.200v, want %q", name, err, example[1])
		}
	}
}
