package schedule_test

import (
	"testing"
	"time"

	"sanmon.dev/sanmon/internal/schedule"
)

func TestNext(t *testing.T) {
	friday := time.Date(2027, time.January, 1, 12, 0, 30, 0, time.UTC)
	for text, want := range map[string]string{
		"*/5 * * * *":       "2027-01-01 12:05:00",
		"@daily":            "2027-01-02 00:00:00",
		"0 0 * * 7":         "2027-01-03 00:00:00",
		"0 0 L * *":         "2027-01-31 00:00:00",
		"0 0 1 1 * 2030":    "2030-01-01 00:00:00",
		"*/20 * * * * * *":  "2027-01-01 12:00:40",
		"0 0 30 2 *":        "0001-01-01 00:00:00",
		"TZ=UTC":            "",
		"61 * * * *":        "",
		"* * * * * * * * *": "",
		"often":             "",
	} {
		var got string
		if parsed, err := schedule.Extended(text); err == nil {
			got = parsed.Next(friday).Format(time.DateTime)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if _, err := schedule.Standard("0 0 L * *"); err == nil {
		t.Error("a standard schedule has no L")
	}
}
