package ttl_test

import (
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/dialect/kyverno/ttl"
	"sanmon.dev/sanmon/internal/doc"
)

func TestExpiry(t *testing.T) {
	for value, want := range map[string]string{
		"90s":                "2027-01-01 00:01:30",
		"0":                  "2027-01-01 00:00:00",
		"1w2d":               "2027-01-10 00:00:00",
		"3days":              "2027-01-04 00:00:00",
		"1.5d":               "2027-01-02 12:00:00",
		"2030-05-06":         "2030-05-06 00:00:00",
		"2030-05-06T070809Z": "2030-05-06 07:08:09",
		"":                   "",
		"10":                 "",
		"10ay":               "",
		"1y2d":               "",
		"never-1h":           "",
		"999999d":            "",
	} {
		var got string
		object := doc.Object{"metadata": doc.Object{"creationTimestamp": "2027-01-01T00:00:00Z", "labels": doc.Object{ttl.Label: value}}}
		if expiry, err := ttl.Expiry(object); err == nil {
			got = expiry.Format(time.DateTime)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}
