package migrate

import (
	"testing"

	"sanmon.dev/sanmon/internal/doc"
)

func TestFirstReleaseFor(t *testing.T) {
	for expression, want := range map[string]uint{
		"object.metadata.name.endsWith(params.data.suffix)":   30,
		"object.metadata.labels.all(key, value, value != '')": 32,
		"semver(variables.tag).major() > 1":                   33,
	} {
		if got := firstReleaseFor(doc.Object{"validations": []any{doc.Object{"expression": expression}}}); got != want {
			t.Errorf("%s: got 1.%d, want 1.%d", expression, got, want)
		}
	}
}
