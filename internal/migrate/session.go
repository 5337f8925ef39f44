// Package migrate moves the enforcement of a policy from one implementation to another in a live cluster.
//
// A step reads the cluster and does what is left to do, so running it again resumes it. It writes
// each change to the journal first, and keeps the actions that a rollback restores in the state folder.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"sanmon.dev/sanmon/internal/cluster/connect"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

// Session is a state folder, a cluster, and what the user allows a step to do to it.
type Session struct {
	Dir     state.Dir
	Clients *connect.Clients
	Out     io.Writer

	// Apply changes the cluster, and Emit writes the changes to a folder. With neither, a step prints its plan.
	Apply bool
	Emit  string
	// Skip names the gates to pass over, and Because why.
	Skip    []string
	Because string
	Logs    evidence.Logs
}

// Refusal says that a step was not safe or did not have its effect, as opposed to bad input or a cluster that does not answer.
type Refusal struct{ error }

func refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

func isRefusal(err error) bool {
	_, refused := errors.AsType[Refusal](err)
	return refused
}

// ErrEmpty says that there was no policy to look at.
var ErrEmpty = errors.New("there is no policy")

// run is one command's work.
type run struct {
	*Session
	step       state.Step
	baseline   *state.Baseline
	journal    state.Journal
	cluster    *census.Census
	clusterUID string

	// id or engine is what the step is about.
	id, engine string
	progress   state.Progress
	// gates are held back until the step begins.
	gates []state.Entry
}

// open reads the state and the cluster. A step that will write holds the folder until done is called.
func (s *Session) open(ctx context.Context, step state.Step) (r *run, done func(), err error) {
	r, done = &run{Session: s, step: step}, func() {}
	if r.baseline, err = s.Dir.Baseline(); err != nil {
		return nil, nil, err
	}
	if s.Apply || s.Emit != "" {
		if done, err = s.Dir.Lock(); err != nil {
			return nil, nil, err
		}
	}
	if err := r.read(ctx); err != nil {
		done()
		return nil, nil, err
	}
	return r, done, nil
}

// openPolicy is open for a step on one policy.
func (s *Session) openPolicy(ctx context.Context, step state.Step, id string) (*run, func(), error) {
	r, done, err := s.open(ctx, step)
	if err != nil {
		return nil, nil, err
	}
	if r = r.about(id); r.progress.Old == nil {
		if _, err := r.baseline.Find(id); err != nil {
			done()
			return nil, nil, err
		}
	}
	return r, done, nil
}

func (r *run) read(ctx context.Context) (err error) {
	if r.journal, err = r.Dir.Journal(); err != nil {
		return err
	}
	if r.clusterUID, err = r.Dir.CheckCluster(ctx, r.Clients); err != nil {
		return err
	}
	return r.look(ctx)
}

func (r *run) look(ctx context.Context) (err error) {
	r.cluster, err = census.Take(ctx, r.Clients)
	return err
}

// about returns the same look at the cluster, for a policy.
func (r *run) about(id string) *run {
	focused := *r
	focused.id, focused.progress = id, r.journal.Progress(id)
	return &focused
}

// sides returns the policy's implementations that the cluster holds. Before a shadow they are all old.
func (r *run) sides() (old, updated census.Side) {
	if r.progress.New != nil {
		updated = r.cluster.All.Named(r.progress.New.Objects)
	}
	if r.progress.Old != nil {
		return r.cluster.All.Named(r.progress.Old.Objects), updated
	}
	frozen, _ := r.baseline.Find(r.id) // A policy that was not frozen has no old side.
	return r.cluster.All.Named(frozen.Objects), updated
}

// record appends to the journal.
func (r *run) record(entry state.Entry) error {
	entry.Step, entry.PolicyID, entry.Engine = r.step, r.id, r.engine
	entry, err := r.Dir.Append(entry)
	if err != nil {
		return fmt.Errorf("the journal cannot be written, so the step stops: %w", err)
	}
	r.journal = append(r.journal, entry)
	r.progress = r.journal.Progress(r.id)
	return nil
}

// begin records what the gates found, and then entry, which commits the step.
func (r *run) begin(entry state.Entry) error {
	for _, each := range append(r.gates, entry) {
		if err := r.record(each); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) say(format string, args ...any) { fmt.Fprintf(s.Out, format+"\n", args...) }

// tell prints one finding, which may quote the cluster, behind a word in capitals.
func (s *Session) tell(word, format string, args ...any) {
	s.say("%-9s %s", word, report.OneLine(fmt.Sprintf(format, args...)))
}

// command returns a command line for the same state folder.
func (s *Session) command(format string, args ...any) string {
	line := "sanmon migrate " + fmt.Sprintf(format, args...)
	if s.Dir != state.Default {
		line += " --dir " + string(s.Dir)
	}
	return line
}

// mustNotBeIn refuses to work on top of an interrupted step.
func (r *run) mustNotBeIn(steps ...state.Step) error {
	if !slices.Contains(steps, r.progress.Unfinished) {
		return nil
	}
	return refuse("the %s of %s was not finished; go on with: %s", r.progress.Unfinished, r.id, r.next())
}

// next returns the command with which the policy's migration goes on, or "".
func (r *run) next() string {
	switch p := r.progress; {
	case p.Unfinished == state.Shadow, p.New == nil && p.Last == state.Freeze && p.Unfinished == "":
		return r.command("shadow %s --new PATH --apply", r.id)
	case p.Unfinished != "":
		return r.command("%s %s --apply", p.Unfinished, r.id)
	case p.Last == state.Cutover:
		return r.command("retire %s --apply", r.id)
	case p.Last == state.Retire:
		return ""
	default:
		return r.command("cutover %s --apply", r.id)
	}
}
