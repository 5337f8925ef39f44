package migrate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/census"
	"sanmon.dev/sanmon/internal/migrate/state"
	"sanmon.dev/sanmon/internal/report"
)

// stage is changes that belong in one commit. A stage must be in force before the next one starts.
type stage struct {
	// name is empty for a check, which has no changes.
	name, title string
	changes     []change
}

func (s stage) needed() []change { return slices.DeleteFunc(slices.Clone(s.changes), change.isIdle) }

// plan is all that a step changes for good.
type plan []stage

func (p plan) changes() (all []change) {
	for _, s := range p {
		all = append(all, s.changes...)
	}
	return all
}

// propose prints the plan, and emits it if that is wanted. It reports whether to apply it: then no change is another's or would be refused.
// commit is called before the plan is emitted or applied, with the event that starts it.
func (r *run) propose(ctx context.Context, p plan, commit func(state.Entry) error) (apply bool, err error) {
	var owned []string
	r.say("Plan:")
	for i, s := range p {
		r.say("  %d. %s", i+1, s.title)
		for _, c := range s.needed() {
			line := c.String()
			if found, isOwned := c.owner(); isOwned {
				line += ", which " + found.String() + " owns"
				owned = append(owned, fmt.Sprintf("%s owns %s", found, census.ResourceOf(c.object)))
			}
			r.say("       %s", report.OneLine(line))
			for _, detail := range c.details() {
				r.say("         %s", report.OneLine(detail))
			}
		}
		if s.name != "" && len(s.needed()) == 0 {
			r.say("       already so")
		}
	}
	switch {
	case r.Emit != "":
		return false, r.emit(p, commit)
	case owned != nil:
		return false, refuse("nothing was changed: %s and would write it back.\n"+
			"Make the change at the source: --emit DIR writes it as patches. Once they are in the cluster, run this step again with --apply",
			strings.Join(slices.Compact(owned), ", "))
	case !r.Apply:
		r.say("Nothing was changed. --apply does this, and --emit DIR writes it as patches.")
		return false, nil
	}
	if err := r.rehearse(ctx, p); err != nil {
		return false, fmt.Errorf("nothing was changed: %w", err)
	}
	return true, commit(state.Entry{Event: state.Begin})
}

// rehearse makes a dry run of each change, so that a step does not stop half-way for a right or a webhook.
func (r *run) rehearse(ctx context.Context, p plan) error {
	var created []string
	for _, s := range p {
		for _, c := range s.needed() {
			// A constraint needs the template of this plan to exist, and a binding its policy.
			if r.client(c.object) == nil || slices.Contains(created, doc.Get[string](c.object, "spec", "policyName")) {
				continue
			}
			if c.verb == state.Create {
				created = append(created, kube.Name(c.object))
			}
			if _, err := r.send(ctx, c, metav1.DryRunAll); err != nil && (c.verb != state.Delete || !apierrors.IsNotFound(err)) {
				return r.explain(c, err)
			}
		}
	}
	return nil
}

// emit writes each stage as a Kustomize component.
func (r *run) emit(p plan, commit func(state.Entry) error) error {
	folder := filepath.Join(r.Emit, state.FileName(r.id+r.engine))
	if err := commit(state.Entry{Event: state.Emitted, Text: folder}); err != nil {
		return err
	}
	// What an earlier run of this step wrote would pass for a part of this plan.
	earlier, _ := os.ReadDir(folder) // It need not exist.
	for _, entry := range earlier {
		if text, _ := os.ReadFile(filepath.Join(folder, entry.Name(), componentFile)); strings.HasPrefix(string(text), emittedMark) && strings.HasPrefix(entry.Name(), string(r.step)+"-") {
			if err := os.RemoveAll(filepath.Join(folder, entry.Name())); err != nil {
				return err
			}
		}
	}
	written := 0
	for _, s := range p {
		if len(s.needed()) == 0 {
			continue
		}
		written++
		path := filepath.Join(folder, fmt.Sprintf("%s-%d-%s", r.step, written, s.name))
		if err := writeComponent(path, s); err != nil {
			return err
		}
		r.tell("WROTE", "%s", path)
	}
	if written == 0 {
		r.say("Nothing is left to change. --apply confirms that and records it.")
		return nil
	}
	r.say("The cluster was not changed. Commit the folders in that order, each once the last is in force. Then run this step with --apply, which confirms and records it.")
	return nil
}

const (
	// componentFile has no extension, so that kubectl apply -f passes over it.
	componentFile = "Kustomization"
	emittedMark   = "# Written by sanmon migrate"
)

func writeComponent(folder string, s stage) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	component := doc.Object{"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
	files := map[string]doc.Object{componentFile: component}
	for i, c := range s.needed() {
		name := fmt.Sprintf("%02d-%s-%s.yaml", i+1, strings.ToLower(kube.KindOf(c.object).Kind), state.FileName(kube.Name(c.object)))
		content := census.Stub(census.ResourceOf(c.object))
		switch c.verb {
		case state.Create:
			files[name], component["resources"] = c.object, append(doc.Get[[]any](component, "resources"), name)
			continue
		case state.Delete:
			content["$patch"] = "delete"
		default:
			patch := c.patch()
			for _, path := range leaves(patch, nil) {
				content = doc.Set(content, path, doc.Get[any](patch, path...))
			}
		}
		files[name], component["patches"] = content, append(doc.Get[[]any](component, "patches"), doc.Object{"path": name})
	}
	for name, content := range files {
		mode := os.FileMode(0o644)
		if isSecret(content) {
			mode = 0o600
		}
		text, err := yaml.Marshal(content)
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name), fmt.Appendf(nil, "%s: %s\n%s", emittedMark, report.OneLine(s.title), text), mode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
