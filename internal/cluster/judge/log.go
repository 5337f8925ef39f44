package judge

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"time"

	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// logQueue is how many records may wait for a slow reader.
const logQueue = 16 << 10

// entry is the result record, with what is known of the request.
type entry struct {
	Time time.Time `json:"time"`
	report.Record
	Operation   policy.Operation `json:"operation,omitempty"`
	Subresource string           `json:"subresource,omitempty"`
	User        string           `json:"user,omitempty"`
	RequestUID  string           `json:"requestUid,omitempty"`
	DryRun      bool             `json:"dryRun,omitempty"`
	// With Shadow or Bypass the request was admitted, whatever Blocks says.
	Shadow bool   `json:"shadow,omitempty"`
	Bypass string `json:"bypass,omitempty"`
}

// Log is the decision log. It drops records rather than delay a request. The nil Log does nothing.
type Log struct {
	lines   chan []byte
	dropped func()
}

// NewLog returns a log that calls dropped for each record that it loses.
func NewLog(dropped func()) *Log {
	return &Log{lines: make(chan []byte, logQueue), dropped: dropped}
}

// Run writes the records to out, one a line, until ctx has ended and none waits.
func (l *Log) Run(ctx context.Context, out io.Writer) {
	buffered := bufio.NewWriter(out)
	for {
		select {
		case line := <-l.lines:
			_, err := buffered.Write(line)
			if err == nil && len(l.lines) == 0 {
				err = buffered.Flush()
			}
			if err != nil {
				l.dropped()
				buffered.Reset(out)
			}
		case <-ctx.Done():
			if len(l.lines) == 0 {
				return
			}
		}
	}
}

func (l *Log) admission(result *policy.Result, request *policy.Request, shadow bool, open *bypass.Bypass) {
	if l == nil {
		return
	}
	e := entry{
		Record: recordOf(result, report.SubjectOf(request), "admission"), Operation: request.Operation, Subresource: request.SubResource,
		User: request.User.Username, RequestUID: request.UID, DryRun: request.DryRun, Shadow: shadow,
	}
	if open != nil {
		e.Bypass = open.Name
	}
	l.write(e)
}

// Scanned records what a scan has found. bypass is set for the scan after one.
func (l *Log) Scanned(bypass string, result *policy.Result, resource report.Resource) {
	if l != nil {
		l.write(entry{Record: recordOf(result, resource, "inventory-audit"), Bypass: bypass})
	}
}

func recordOf(result *policy.Result, resource report.Resource, phase string) report.Record {
	record := report.NewRecord(result, resource, &policy.Source{})
	record.Phase = phase
	return record
}

// write encodes at once, so that the queue keeps no request alive.
func (l *Log) write(e entry) {
	e.Time = time.Now().UTC()
	line, err := json.Marshal(e)
	if err != nil {
		l.dropped()
		return
	}
	select {
	case l.lines <- append(line, '\n'):
	default:
		l.dropped()
	}
}

// Record puts into the decision log what a scan objects to, or could not decide. It waits
// for a slow reader, so that the list is complete, and leaves half of the queue to admission.
func (s *Set) Record(ctx context.Context, result *policy.Result, resource report.Resource) {
	log := s.court.Log
	if log == nil || result.Decision != policy.Violation && result.Decision != policy.Error && result.Reason != policy.UserRequired {
		return
	}
	for len(log.lines) > logQueue/2 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	log.Scanned("", result, resource)
}
