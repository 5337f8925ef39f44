package window

import (
	"context"
	"errors"
	"slices"
	"time"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// comparison is a summary in the making.
type comparison struct {
	Pair
	Summary  Summary
	old, new *replay.Judge
	// rules are the validations of both sides.
	rules []*policy.Rule
	seen  situations
	// uids are those of the stored objects, which Gatekeeper's records lack.
	uids map[report.Resource]string
	// deleted are the parameters that are gone at this point of the audit log.
	deleted map[report.Resource]bool
}

// Compare returns the summary of one pair, redacted.
func Compare(ctx context.Context, api *inspect.API, pair Pair, logs evidence.Logs) (*Summary, error) {
	summaries, err := CompareAll(ctx, api, []Pair{pair}, logs, evidence.NewRedactor())
	if err != nil {
		return nil, err
	}
	return summaries[0], nil
}

// CompareAll returns a summary for each pair. It reads the logs once.
func CompareAll(ctx context.Context, api *inspect.API, pairs []Pair, logs evidence.Logs, redactor *evidence.Redactor) (summaries []*Summary, err error) {
	var comparisons []*comparison
	var rules []*policy.Rule
	for _, pair := range pairs {
		c, err := newComparison(ctx, api, pair)
		if err != nil {
			return nil, err
		}
		c.old.OnLookUp(redactor.Learn)
		c.new.OnLookUp(redactor.Learn)
		comparisons, rules = append(comparisons, c), append(rules, c.rules...)
	}
	history := replay.History{}
	reader := evidence.Reader{Types: api.Types(), Redactor: redactor, Keep: func(record *evidence.Record) bool {
		return slices.ContainsFunc(comparisons, func(c *comparison) bool {
			return (record.Objects() || c.covers(record.Time)) && slices.ContainsFunc(c.rules, record.IsOf)
		})
	}}
	logged, err := reader.Read(ctx, logs, func(request *evidence.Request) {
		var write replay.Write
		var known bool
		if replay.Sees(rules, request) {
			write, known = history.Next(request)
		}
		for _, c := range comparisons {
			c.addRequest(ctx, request, write, known)
		}
	})
	if err != nil {
		return nil, err
	}
	metrics, metricsErr := readMetrics(ctx, api)
	redactor.LearnCluster(ctx, api)
	for _, c := range comparisons {
		// A kind that cannot be read might hold the one object on which the sides part.
		if err := replay.EachStored(ctx, api, c.rules, func(object doc.Object) { c.addStored(ctx, object, redactor) }); err != nil {
			return nil, err
		}
		c.addScans(ctx, api, logged)
		c.Summary.Old, c.Summary.New = metrics.of(c.Old, c.Summary.Old), metrics.of(c.New, c.Summary.New)
		c.note(metricsErr)
		c.Summary.Unseen = c.unseen(len(logs.Audit)+len(logs.Engine) > 0)
		c.Summary.conclude()
		summaries = append(summaries, &c.Summary)
	}
	for _, summary := range summaries {
		summary.redact(redactor)
	}
	return summaries, ctx.Err()
}

func newComparison(ctx context.Context, api *inspect.API, pair Pair) (*comparison, error) {
	if pair.To.IsZero() {
		pair.To = time.Now().UTC()
	}
	before, oldErr := replay.New(ctx, api, pair.Old, nil)
	after, newErr := replay.New(ctx, api, pair.New, nil)
	pair.Old, pair.New = replay.Validations(pair.Old), replay.Validations(pair.New)
	return &comparison{
		Pair: pair, Summary: Summary{From: pair.From, To: pair.To}, old: before, new: after, rules: slices.Concat(pair.Old, pair.New),
		seen: situations{}, uids: map[report.Resource]string{}, deleted: map[report.Resource]bool{},
	}, errors.Join(oldErr, newErr)
}

func (c *comparison) covers(moment time.Time) bool {
	return !moment.Before(c.From) && !moment.After(c.To)
}

func (c *comparison) note(err error) {
	if err != nil {
		c.Summary.Notes = append(c.Summary.Notes, err.Error())
	}
}

func (c *comparison) keep(records ...evidence.Record) {
	for _, record := range records {
		record.PolicyID = c.ID
		c.Summary.Records = append(c.Summary.Records, record)
	}
}

func (c *comparison) addStored(ctx context.Context, object doc.Object, redactor *evidence.Redactor) {
	redactor.Learn(object)
	write := replay.Write{Operation: policy.Create, Object: object}
	before, after := replayed(c.old.Decide(ctx, write)), replayed(c.new.Decide(ctx, write))
	if len(before.records)+len(after.records) == 0 {
		return
	}
	about := report.ResourceOf(object)
	c.uids[evidence.NameOf(about)] = about.UID
	c.keep(slices.Concat(before.records, after.records)...)
	c.count(&c.Summary.Objects, before, after, Difference{Resource: about, Object: object})
}

// addScans prefers what the cluster holds now to what a log has.
func (c *comparison) addScans(ctx context.Context, api *inspect.API, logged []evidence.Record) {
	for _, side := range []struct {
		rules    []*policy.Rule
		observed *Observed
	}{{c.Old, &c.Summary.Old}, {c.New, &c.Summary.New}} {
		records, notes, err := evidence.Scans(ctx, api, side.rules, "")
		c.Summary.Notes = append(c.Summary.Notes, notes...)
		c.note(err)
		type finding struct {
			about         report.Resource
			rule, message string
		}
		found := map[finding]bool{}
		for i, record := range slices.Concat(records, logged) {
			about := evidence.NameOf(record.Resource)
			uid, stored := c.uids[about]
			// A log repeats a finding at each scan, and still has it when the object is gone.
			if key := (finding{about, record.Rule, record.Message}); !found[key] && (i < len(records) || stored && record.Identify(side.rules)) {
				if found[key] = true; record.Resource.UID == "" {
					record.Resource.UID = uid
				}
				if c.keep(record); record.Decision == policy.Violation {
					side.observed.Scanned++
				}
			}
		}
	}
}

// count adds what the sides said of one request or object, and reports whether that could be compared.
func (c *comparison) count(tally *Tally, before, after answer, d Difference) bool {
	tally.Old.add(before)
	tally.New.add(after)
	if !before.known || !after.known || len(c.Old) == 0 || len(c.New) == 0 {
		tally.NotCompared++
		return false
	}
	d.Difference, d.Direction = differ(before, after)
	if why := doubtOf(before, after); d.Difference == "" && why != "" {
		c.Summary.leaveOut(tally, 1, why)
		return false
	}
	tally.checked = tally.checked || after.matched && after.Decision != policy.Skip
	if tally.Compared++; before.replayed || after.replayed {
		tally.Replayed++
	}
	d.Old, d.New = before.Answer, after.Answer
	if d.Difference != "" {
		if tally.Differ++; len(c.Summary.Differences) < maxDifferences {
			c.Summary.Differences = append(c.Summary.Differences, d)
		}
	}
	return true
}
