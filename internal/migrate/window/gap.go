package window

import (
	"context"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Admitted returns a redacted record of each write between two times that rules match, with their decision if it can be known.
// Without an audit log it finds only the objects that still exist, and their times are whole seconds.
func Admitted(ctx context.Context, api *inspect.API, rules []*policy.Rule, from, to time.Time, logs evidence.Logs) (records []evidence.Record, err error) {
	judge, err := replay.New(ctx, api, rules, nil)
	if err != nil {
		return nil, err
	}
	redactor, history, audited := evidence.NewRedactor(), replay.History{}, map[report.Resource]bool{}
	judge.OnLookUp(redactor.Learn)
	reader := evidence.Reader{Types: api.Types(), Redactor: redactor}
	_, err = reader.Read(ctx, evidence.Logs{Audit: logs.Audit}, func(request *evidence.Request) {
		if !replay.Sees(rules, request) {
			return
		}
		write, known := history.Next(request)
		if !request.Admitted || request.DryRun || request.Time.Add(request.Took).Before(from) || request.Time.After(to) {
			return
		}
		if !known && write.Object == nil {
			write = replay.Outline(request)
		} else if !known {
			write.Old = write.Object
		}
		if decided := judge.Decide(ctx, write); len(decided) > 0 {
			record := evidence.Weightiest(decided)
			if request.Stamp(&record); !known {
				record.Decision, record.Reason, record.Message = "", "", ""
			}
			records, audited[evidence.NameOf(record.Resource)] = append(records, record), known
		}
	})
	if err != nil {
		return nil, err
	}
	err = replay.EachStored(ctx, api, rules, func(object doc.Object) {
		written, ok := writtenBetween(object, from.Truncate(time.Second), to)
		if !ok || audited[evidence.NameOf(report.ResourceOf(object))] {
			return
		}
		if decided := judge.Decide(ctx, replay.Write{Operation: policy.Create, Object: object}); len(decided) > 0 {
			record := evidence.Weightiest(decided)
			record.Time = written
			records = append(records, record)
		}
	})
	slices.SortStableFunc(records, func(a, b evidence.Record) int { return a.Time.Compare(b.Time) })
	redactor.LearnCluster(ctx, api)
	for i, record := range records {
		records[i] = redactor.Export(record)
	}
	return records, err
}

// writtenBetween returns when an object was created or changed, apart from its status, if that lies between two times.
func writtenBetween(object doc.Object, from, to time.Time) (time.Time, bool) {
	stamps := []string{doc.Get[string](object, "metadata", "creationTimestamp")}
	for _, entry := range doc.Get[[]any](object, "metadata", "managedFields") {
		if doc.Get[string](entry, "subresource") != "status" {
			stamps = append(stamps, doc.Get[string](entry, "time"))
		}
	}
	for _, stamp := range stamps {
		if at, err := time.Parse(time.RFC3339, stamp); err == nil && !at.Before(from) && !at.After(to) {
			return at, true
		}
	}
	return time.Time{}, false
}
