package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/policy"
)

// Shadow installs the new form of a policy, from files, so that it cannot refuse a request.
func (s *Session) Shadow(ctx context.Context, id string, files []*policy.Source) error {
	r, done, err := s.openPolicy(ctx, state.Shadow, id)
	if err != nil {
		return err
	}
	defer done()
	if err := r.mustNotBeIn(state.Cutover, state.Rollback, state.Retire); err != nil {
		return err
	}
	if r.progress.Last == state.Cutover {
		return refuse("%s was handed over, and a shadow would leave it without a denier; first run: %s", id, r.command("rollback %s --apply", id))
	}
	if r.progress.Last == state.Retire && r.progress.Unfinished == "" {
		// The policy moves on once more, from what the last freeze found.
		r.progress.Old, r.progress.New = nil, nil
	}
	chosen, others, err := r.choose(files)
	if err != nil {
		return err
	}
	live, earlier := r.sides()
	if live, err = r.oldBeside(live, chosen); err != nil {
		return err
	}
	if err := r.mustBeInCharge(live, earlier); err != nil {
		return err
	}
	old, err := r.formOf(ctx, live, form{})
	if err != nil {
		return err
	}
	updated := r.arm(chosen, others, live.Denies())
	r.say("%s: %s is to observe beside %s", id, chosen, live)
	for _, setting := range r.cluster.Settings(chosen) {
		if doc.Get[string](setting, "spec", "enforcementAction") == "deny" {
			r.tell("WARNING", "%s makes every constraint deny the objects that it implies, also one that observes", census.ResourceOf(setting))
		}
	}
	installs, err := r.install(ctx, updated, old, earlier)
	if err != nil {
		return err
	}
	p := plan{{"observe", "Install the new policy so that it cannot deny", installs}}
	if stale := r.staleParts(updated, earlier); len(stale) > 0 {
		p = append(p, stage{"remove", "Remove what only the last shadow had", changes(state.Delete, stale...)})
	}
	apply, err := r.propose(ctx, p, func(entry state.Entry) error {
		if err := cmp.Or(r.save(state.Old, old.objects), r.save(state.New, updated.objects)); err != nil {
			return err
		}
		entry.Old, entry.New = old.journalled(), updated.journalled()
		return r.begin(entry)
	})
	if !apply || err != nil {
		return err
	}
	if err := r.apply(ctx, p.changes()...); err != nil {
		return err
	}
	if err := r.expectLoaded(ctx, updated.side); err != nil {
		return err
	}
	// No status says when kube-apiserver runs a policy, and the window must not start before that.
	if slices.ContainsFunc(chosen, (*census.Implementation).IsNative) {
		time.Sleep(settling)
	}
	if err := r.record(state.Entry{Event: state.Done}); err != nil {
		return err
	}
	r.say("%s observes. Let it see traffic, and compare: %s\nThen hand over: %s", chosen, r.command("report %s", id), r.next())
	return nil
}

// mustBeInCharge finds a hand-over that no step has recorded. A shadow would take its denier away, and save the old side as observing.
func (r *run) mustBeInCharge(old, earlier census.Side) error {
	if len(r.cluster.Denying(old)) > 0 || r.progress.Old == nil {
		return nil
	}
	saved, err := r.savedForm(state.Old)
	if earlier.Denies() || r.progress.Proposed && saved.side.Denies() {
		return refuse("%s no longer denies, so a shadow would leave no denier; first run: %s", old, r.command("rollback %s --apply", r.id))
	}
	return err
}

// choose returns the implementations in files that are this policy's, and the objects that are no policies.
func (r *run) choose(files []*policy.Source) (chosen census.Side, others []doc.Object, err error) {
	set, err := load.Standard(load.Options{}).Load(files)
	if err != nil {
		return nil, nil, err
	}
	all := census.Group(manifest.Batch{Sources: files}.Objects(), set.Rules)
	// As in diff, a policy that was split has parts whose ids begin with its own.
	ownerOf := func(i *census.Implementation) (longest string) {
		for _, id := range append(r.baseline.IDs(), r.id) {
			if (i.ID == id || strings.HasPrefix(i.ID, id+"-")) && len(id) > len(longest) {
				longest = id
			}
		}
		return longest
	}
	chosen = all.Where(func(i *census.Implementation) bool { return ownerOf(i) == r.id })
	if len(chosen) == 0 && (len(all) == 1 || !slices.ContainsFunc(all, func(i *census.Implementation) bool { return ownerOf(i) != "" })) {
		chosen = all
	}
	for _, i := range chosen {
		switch changes := slices.ContainsFunc(i.Rules, changesCluster); {
		case i.Validates() && changes:
			return nil, nil, fmt.Errorf("%s also mutates or generates, which no shadow can; put its validation in a policy of its own", i)
		case census.Language(i.Main) == string(policy.VAP) && len(i.Bindings) == 0:
			return nil, nil, fmt.Errorf("%s has no binding in --new, so it would do nothing", i)
		case !i.Validates():
			r.tell("NOTE", "%s changes the cluster, so it has no shadow and is left out. Apply it in place of the old rule; verify asks for it", i)
		case !r.cluster.HasEngine(i):
			return nil, nil, refuse("no engine in this cluster has a webhook for %s; install Sanmon or %s first", i, i.Family())
		}
	}
	if chosen = chosen.Where((*census.Implementation).Validates); len(chosen) == 0 {
		return nil, nil, fmt.Errorf("--new has no validating policy for %s (it has: %s); one of several is known by its name or the annotation %s", r.id, all, policy.IDAnnotation)
	}
	return chosen, manifest.Batch{Sources: set.Inventory}.Objects(), nil
}

// changesCluster leaves out the pinning of images, which a shadow turns off.
func changesCluster(rule *policy.Rule) bool {
	return dutyOf(rule) != "" && !strings.HasSuffix(rule.Policy.Kind, action.ImagePolicyKind)
}

// oldBeside returns the old side, given all that has the policy's id: the new one may be in the cluster already.
func (r *run) oldBeside(found, updated census.Side) (old census.Side, err error) {
	old = found.Without(updated)
	for _, i := range updated {
		// A denial names its policy by language and name alone.
		if len(old) == 0 && len(found) > 0 || slices.ContainsFunc(old, func(other *census.Implementation) bool { return other.String() == i.String() }) {
			return nil, fmt.Errorf("the new policy %s has the language and the name of the old one; give it another name, so that both can run", i)
		}
	}
	validating := old.Where((*census.Implementation).Validates)
	switch stored := r.cluster.All.Named(updated.Resources()); {
	case len(old) == 0:
		return nil, refuse("the cluster no longer has the policy %s; see what it has: %s", r.id, r.command("freeze"))
	case len(validating) == 0:
		return nil, refuse("%s validates nothing, so there is no denial to hand over. Apply its successor, then run: %s", old, r.command("retire %s --apply", r.id))
	case len(validating.Where(func(i *census.Implementation) bool { return !i.Labelled() })) > 1:
		return nil, refuse("%s share only a name. Give them the same or different values of the annotation %s, and freeze again", old, policy.IDAnnotation)
	case stored.Denies() && len(r.cluster.Denying(old)) == 0:
		return nil, refuse("%s denies already and %s does not, so a shadow would leave no denier", stored, old)
	}
	for _, i := range r.cluster.All.Named(updated.Resources()).Without(found) {
		if i.ID != r.id && (i.Denies() || slices.Contains(r.baseline.IDs(), i.ID)) {
			return nil, refuse("the cluster has %s already, as the policy %s; give the new one another name", i, i.ID)
		}
	}
	return validating, nil
}

// arm returns the new side with its id, its parameters and the actions that it is to have after the hand-over.
func (r *run) arm(chosen census.Side, others []doc.Object, oldDenies bool) form {
	for i, object := range others {
		if stored, _ := r.cluster.API.Find(kube.KindOf(object).GroupKind()); stored.Namespaced && kube.Namespace(object) == "" {
			others[i] = doc.Set(object, doc.Path{"metadata", "namespace"}, metav1.NamespaceDefault)
		}
	}
	parameters := chosen.ParametersIn(others)
	for _, object := range others {
		if census.Find(parameters, object) == nil && !strings.HasSuffix(kube.KindOf(object).Group, "cli.kyverno.io") && kube.KindOf(object).Kind != "Suite" {
			r.tell("NOTE", "%s is left out: the new policy does not refer to it", census.ResourceOf(object))
		}
	}
	objects := slices.Concat(parameters, chosen.Objects())
	for i, object := range objects {
		if object = census.Manifest(owner.WithoutMarks(object)); census.Language(object) != "" {
			object = withID(object, r.id)
		}
		// Files that were written as a shadow say nothing of the action to come.
		if oldDenies && !chosen.Denies() {
			object = action.Deny(object)
		}
		objects[i] = object
	}
	return newForm(objects)
}

// install returns the changes after which the cluster has a form, observing. A stored object is edited and never
// created anew: kube-apiserver stops following a policy's ConfigMaps if it is deleted and created again.
func (r *run) install(ctx context.Context, f, other form, earlier census.Side) (all []change, err error) {
	for _, object := range f.objects {
		wanted := action.Observe(object)
		stored, err := r.get(ctx, wanted)
		if err != nil {
			return nil, err
		}
		if isRedacted(object) {
			r.tell("NOTE", "%s is left out: its data is redacted", census.ResourceOf(object))
			continue
		}
		if stored == nil {
			all = append(all, changes(state.Create, wanted)...)
			continue
		}
		c := edits([]doc.Object{stored}, func(stored doc.Object) doc.Object { return overlay(stored, wanted) })[0]
		switch {
		case r.hasNoEffect(ctx, c, wanted):
		case census.Find(other.objects, object) != nil, !r.mayReplace(stored, f, earlier):
			return nil, refuse("the cluster has %s already with other content, and other policies may depend on it; give the new one another name", census.ResourceOf(object))
		default:
			all = append(all, c)
		}
	}
	parameters, err := r.cluster.Parameters(ctx, f.side)
	for _, missing := range missingParameters(f.side, slices.Concat(parameters, f.objects), true) {
		r.tell("WARNING", "there is no %s, so the shadow checks nothing yet. It refuses nothing either", missing)
	}
	for _, i := range f.side {
		for _, binding := range r.bindingsOf(i) {
			if census.Find(f.objects, binding) == nil && census.Find(earlier.Own(), binding) == nil {
				return nil, refuse("%s binds a policy of the name %s, and is not in --new; add it or delete it", census.ResourceOf(binding), kube.Name(i.Main))
			}
		}
	}
	return all, err
}

// bindingsOf returns the stored bindings that name a native policy, whether or not that is stored.
func (r *run) bindingsOf(i *census.Implementation) []doc.Object {
	return census.Group(append([]doc.Object{i.Main}, r.cluster.Objects...), nil)[0].Bindings
}

// mayReplace is true of what belongs to the new side alone.
func (r *run) mayReplace(stored doc.Object, f form, earlier census.Side) bool {
	if census.Find(f.side.Own(), stored) != nil {
		name := doc.Get[string](stored, "spec", "policyName")
		return name == "" || name == doc.Get[string](census.Find(f.objects, stored), "spec", "policyName")
	}
	strangers := r.cluster.All.Without(f.side).Without(earlier)
	return census.Find(strangers.Objects(), stored) == nil && len(strangers.ParametersIn([]doc.Object{stored})) == 0 &&
		(census.Find(earlier.Objects(), stored) != nil || slices.Equal(owner.Writers(stored), []string{owner.Manager}))
}

// overlay returns stored with the content of wanted, and with its labels and annotations added.
func overlay(stored, wanted doc.Object) doc.Object {
	result := maps.Clone(wanted)
	result["apiVersion"], result["metadata"] = stored["apiVersion"], stored["metadata"]
	if status, has := stored["status"]; has {
		result["status"] = status
	}
	for _, field := range []string{"labels", "annotations"} {
		for key, value := range doc.Get[doc.Object](wanted, "metadata", field) {
			result = doc.Set(result, doc.Path{"metadata", field, key}, value)
		}
	}
	return result
}

// hasNoEffect asks kube-apiserver, since a stored object differs from its manifest by defaults.
func (r *run) hasNoEffect(ctx context.Context, c change, wanted doc.Object) bool {
	if c.isIdle() {
		return true
	}
	result, err := r.send(ctx, c, metav1.DryRunAll)
	if err != nil {
		return false
	}
	content := func(object doc.Object) doc.Object {
		if census.Language(wanted) == "" {
			object = doc.Delete(object, doc.Path{"metadata"})
		}
		return census.Manifest(object)
	}
	return doc.Equal(content(result.Object), content(c.object))
}

// staleParts returns the bindings, and then the policies, of an earlier shadow that the new one lacks.
func (r *run) staleParts(updated form, earlier census.Side) []doc.Object {
	if going := earlier.Without(updated.side); r.isLastReader(going) && !slices.ContainsFunc(updated.side, readsConfigMaps) {
		kept := going.Where(readsConfigMaps)
		r.tell("NOTE", "%s of the last shadow goes on observing: without any policy that has ConfigMap parameters, kube-apiserver would not follow those of a later one", kept)
		earlier = earlier.Without(kept)
	}
	return slices.DeleteFunc(bindingsFirst(earlier), func(object doc.Object) bool { return census.Find(updated.objects, object) != nil })
}
