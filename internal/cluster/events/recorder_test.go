package events

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/report"
)

func newRecorder() *Recorder {
	return New(Options{Metrics: prometheus.NewRegistry(), Loaded: func() (*feed.Snapshot, *kyvernoconfig.Config) { return nil, &kyvernoconfig.Config{} }})
}

func TestLimits(t *testing.T) {
	one := report.Resource{Name: "one"}
	for name, test := range map[string]struct {
		event       func(n string) Event
		least, most int
	}{
		"repeats":    {func(string) Event { return Event{Regarding: one} }, 1, 1},
		"one object": {func(n string) Event { return Event{Regarding: one, Message: n} }, objectBurst, 2 * objectBurst},
		"admission":  {func(n string) Event { return Event{Source: Admission, Regarding: report.Resource{Name: n}} }, queueLength, queueLength},
		"a scan":     {func(n string) Event { return Event{Source: Scan, Regarding: report.Resource{Name: n}} }, queueLength / 2, queueLength / 2},
		"successes":  {func(n string) Event { return Event{Reason: PolicyApplied, Regarding: report.Resource{Name: n}} }, 0, 0},
	} {
		r := newRecorder()
		for i := range 1000 {
			r.Emit(test.event(fmt.Sprint(i)))
		}
		if len(r.queue) < test.least || len(r.queue) > test.most {
			t.Errorf("%s: %d Events are queued, want %d to %d", name, len(r.queue), test.least, test.most)
		}
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	r := newRecorder()
	r.Emit(Event{Regarding: report.Resource{Name: "one"}, Message: strings.Repeat("門", 1000)})
	if message := (<-r.queue).Message; len(message) > maxNote || !utf8.ValidString(message) || !strings.HasSuffix(message, "門...") {
		t.Errorf("got %d bytes: %q", len(message), message)
	}
}
