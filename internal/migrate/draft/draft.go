package draft

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Origin is where a fixture comes from.
type Origin string

// The origins, as a case's name has them.
const (
	Logged Origin = "logged"
	Stored Origin = "stored"
	MadeUp Origin = "made-up"
)

// Result is one policy's draft. Without cases nothing was written.
type Result struct {
	PolicyID            string
	Allowed, Violations int
	Origins             map[Origin]int
	// Notes say what was left out, and why.
	Notes []string
}

// Drafter writes contracts into a state folder.
type Drafter struct {
	API  *inspect.API
	Dir  state.Dir
	Logs evidence.Logs
	// Redactor is nil if fixtures are to be written as they are.
	Redactor *evidence.Redactor
}

// subject is a policy whose contract is being drafted.
type subject struct {
	id      string
	sources []*policy.Source
	// rules are its validations.
	rules    []*policy.Rule
	judge    *replay.Judge
	examples []example
	// disputed counts what Sanmon and the old engine decide differently, and failed what a rule could not decide.
	disputed, failed int
	// incomplete says where examples could not be looked for.
	incomplete error
}

// Draft replaces the contracts of some policies. It reads the logs once.
func (d *Drafter) Draft(ctx context.Context, ids []string) (results []Result, err error) {
	if _, err := d.Dir.CheckCluster(ctx, d.API.Clients); err != nil {
		return nil, err
	}
	var subjects []*subject
	var rules []*policy.Rule
	for _, id := range ids {
		s, err := d.open(ctx, id)
		if err != nil {
			// A cluster's policies have many owners, so a broken one does not hold up the others.
			results = append(results, Result{PolicyID: id, Notes: []string{err.Error()}})
			continue
		}
		subjects, rules = append(subjects, s), append(rules, s.rules...)
	}
	history := replay.History{}
	reader := evidence.Reader{Types: d.API.Types(), Redactor: d.Redactor, Keep: func(record *evidence.Record) bool { return slices.ContainsFunc(rules, record.IsOf) }}
	_, err = reader.Read(ctx, d.Logs, func(request *evidence.Request) {
		if request.Probe || !replay.Sees(rules, request) {
			return
		}
		if write, known := history.Next(request); known {
			for _, s := range subjects {
				s.addLogged(ctx, request, write)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	d.Redactor.LearnCluster(ctx, d.API)
	for _, s := range subjects {
		s.incomplete = errors.Join(d.addStored(ctx, s), s.makeUp(ctx))
	}
	for _, s := range subjects {
		result, err := d.write(ctx, s)
		if err != nil {
			return results, fmt.Errorf("%s: %w", s.id, err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (d *Drafter) open(ctx context.Context, id string) (*subject, error) {
	sources, err := d.Dir.Read(id, state.Old)
	if err != nil {
		return nil, err
	}
	set, err := load.Standard(load.Options{}).Load(sources)
	if err != nil {
		return nil, err
	}
	judge, err := replay.New(ctx, d.API, set.Rules, nil)
	if err != nil {
		return nil, err
	}
	judge.OnLookUp(d.Redactor.Learn)
	return &subject{id: id, sources: sources, rules: replay.Validations(set.Rules), judge: judge}, nil
}

// addLogged takes the old engine's word on a request where it has given one.
func (s *subject) addLogged(ctx context.Context, request *evidence.Request, write replay.Write) {
	if !replay.Sees(s.rules, request) || !request.Admitted && !request.Denied {
		return
	}
	var said policy.Decision
	own := slices.DeleteFunc(slices.Clone(request.Results), func(record evidence.Record) bool { return !record.Identify(s.rules) })
	if len(own) > 0 {
		said = evidence.Weightiest(own).Decision
	} else if request.Admitted && !slices.ContainsFunc(s.rules, func(rule *policy.Rule) bool { return rule.Action != policy.ActionDeny }) {
		said = policy.Allow
	}
	s.consider(ctx, example{Write: write, origin: Logged}, said)
}

func (d *Drafter) addStored(ctx context.Context, s *subject) error {
	// Without the right to read reports, Sanmon's decisions go unconfirmed, as they do where nothing scans.
	scanned, _, _ := evidence.Scans(ctx, d.API, s.rules, "")
	violating := map[report.Resource]bool{}
	for _, record := range scanned {
		about := evidence.NameOf(record.Resource)
		violating[about] = violating[about] || record.Decision == policy.Violation
	}
	return replay.EachStored(ctx, d.API, s.rules, func(object doc.Object) {
		d.Redactor.Learn(object)
		var said policy.Decision
		if violates, onRecord := violating[evidence.NameOf(report.ResourceOf(object))]; violates {
			said = policy.Violation
		} else if onRecord {
			said = policy.Allow
		}
		s.consider(ctx, example{Write: replay.Write{Operation: policy.Create, Object: object}, origin: Stored}, said)
	})
}
