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
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/action"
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

// saved returns the objects of a part of the policy's folder.
func (r *run) saved(part state.Part) ([]doc.Object, error) {
	sources, err := r.Dir.Read(r.id, part)
	return manifest.Batch{Sources: sources}.Objects(), err
}

// form is a side with the actions that it has when it is in charge, its parameters and its engine's settings.
type form struct {
	side    census.Side
	objects []doc.Object
	// broken is why Sanmon cannot load it.
	broken error
}

func newForm(objects []doc.Object) form {
	side, err := census.Load(objects)
	return form{side, objects, err}
}

// restore returns a stored object with its action in the form.
func (f form) restore(object doc.Object) doc.Object {
	return action.Restore(object, census.Find(f.objects, object))
}

// deny is restore that leaves a native policy failing open, if it does.
func (f form) deny(object doc.Object) doc.Object {
	if kube.KindOf(object).Group == admissionGroup {
		return action.RestoreAction(object, census.Find(f.objects, object))
	}
	return f.restore(object)
}

// savedForm returns a side as the state folder has it. Without one, a step would take the actions that it finds for those to restore.
func (r *run) savedForm(part state.Part) (form, error) {
	objects, err := r.saved(part)
	saved := newForm(objects)
	if err == nil && len(saved.side) == 0 {
		err = fmt.Errorf("%s is missing or has no policy, so the actions to restore are not known", r.Dir.Path(r.id, part))
	}
	return saved, err
}

// formOf returns a side as it is stored now, with the actions that it has in another form.
func (r *run) formOf(ctx context.Context, side census.Side, actions form) (form, error) {
	parameters, err := r.cluster.Parameters(ctx, side)
	var objects []doc.Object
	for _, object := range slices.Concat(parameters, r.cluster.Settings(side), side.Objects()) {
		objects = append(objects, exportable(action.WithoutPass(actions.restore(object))))
	}
	return newForm(objects), err
}

// exportable returns a stored object as the state folder may hold it.
func exportable(object doc.Object) doc.Object {
	if object = census.Manifest(object); isSecret(object) {
		return evidence.NewRedactor().Object(object)
	}
	return object
}

func isSecret(object doc.Object) bool {
	return object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

// isRedacted is true of a Secret as the state folder has it.
func isRedacted(object doc.Object) bool {
	data := func(secret doc.Object) []any { return []any{secret["data"], secret["stringData"]} }
	return isSecret(object) && (object["data"] != nil || object["stringData"] != nil) && doc.Equal(data(object), data(exportable(object)))
}

func (r *run) save(part state.Part, objects []doc.Object) error {
	return writeExport(r.Dir.Path(r.id, part), objects)
}

func (f form) journalled() *state.Side {
	return &state.Side{Revision: f.side.Revision(), Objects: f.side.Resources()}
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
