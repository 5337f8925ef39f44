package corpustest

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check tries a property a number of times from a fixed seed, so that a run can be
// repeated. The flags -rapid.seed and -rapid.checks explore further.
func Check(t *testing.T, times int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(times), "rapid.nofailfile": "true"} {
		if setting := flag.Lookup(name); setting.Value.String() == setting.DefValue {
			if err := setting.Value.Set(value); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = setting.Value.Set(setting.DefValue) }() // The default is valid.
		}
	}
	rapid.Check(t, property)
}
