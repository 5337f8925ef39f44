package judge

import (
	"context"
	"time"

	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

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
