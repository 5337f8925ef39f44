package migrate

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
)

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

// saved returns the objects of a part of the policy's folder.
func (r *run) saved(part state.Part) ([]doc.Object, error) {
	sources, err := r.Dir.Read(r.id, part)
	return manifest.Batch{Sources: sources}.Objects(), err
}

func writeExport(path string, objects []doc.Object) error {
	manifests := make([]doc.Object, len(objects))
	for i, object := range objects {
		manifests[i] = exportable(object)
	}
	return state.WriteObjects(path, manifests)
}
