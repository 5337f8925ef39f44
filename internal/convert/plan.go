package convert

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"sanmon.dev/sanmon/internal/convert/classic"
	"sanmon.dev/sanmon/internal/convert/classicchange"
	"sanmon.dev/sanmon/internal/convert/constraint"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/convert/kyvernocel"
	"sanmon.dev/sanmon/internal/convert/native"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/dialect/kyvernocel/api"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/load"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// job is what is converted, compared and written together.
type job struct {
	options *Options
	source  *policy.Source
	input   *form.Input
	// frontEnds is empty for a policy that is in the target's language already.
	frontEnds []form.FrontEnd
	// suffix keeps apart the outputs of policies that have one name and different kinds.
	suffix string
}

func plan(sources []*policy.Source, options *Options) ([]*job, []policy.Diagnostic, error) {
	set, err := load.Standard(load.Options{GatekeeperEngine: options.Engine}).Load(sources)
	types := kube.NewTypes(manifest.Batch{Sources: slices.Concat(options.Inventory, set.Inventory)}.Objects()...)
	expansions := set.Sources(func(rule *policy.Rule) bool { return rule.Stage == policy.Expand })
	for _, source := range sources {
		if group := kube.KindOf(source.Object).Group; options.Target == form.Gatekeeper && (group == gatekeeper.ExpansionGroup || group == gatekeeper.ConfigGroup) {
			set.Warnings = append(set.Warnings, policy.Diagnostic{
				Location: source.Location, Message: "this is not written, so keep it. It will also hold for constraints made from other languages, which is not compared",
			})
		}
	}
	var jobs []*job
	add := func(source, main *policy.Source, related ...*policy.Source) {
		jobs = append(jobs, &job{options: options, source: source, input: &form.Input{
			Main: main, Related: related, Types: types, Target: options.Target, KubeVersion: options.KubeVersion, Engine: options.Engine,
		}})
	}
	for _, unit := range set.Units() {
		first := unit.Sources[0]
		switch group := kube.KindOf(first.Object).Group; {
		case group == gatekeeper.ConstraintGroup && options.Target == form.Gatekeeper:
			template := unit.Sources[1]
			if !slices.ContainsFunc(jobs, func(j *job) bool { return j.source == template }) {
				add(template, template)
			}
			in := jobs[slices.IndexFunc(jobs, func(j *job) bool { return j.source == template })].input
			in.Related = append(in.Related, first)
		case group == gatekeeper.ConstraintGroup:
			add(first, unit.Sources[1], slices.Concat(unit.Sources[:1], unit.Sources[2:], expansions)...)
		case group == gatekeeper.ExpansionGroup:
			// The constraints that they feed answer for them.
		case strings.HasSuffix(group, ".gatekeeper.sh"):
			for _, source := range unit.Sources {
				if kube.KindOf(source.Object).Group == group {
					add(source, source)
				}
			}
		case first.Object["kind"] != api.ExceptionKind:
			add(first, first, unit.Sources[1:]...)
		}
	}
	slices.SortStableFunc(jobs, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.source.Location.File, b.source.Location.File), cmp.Compare(a.source.Location.Line, b.source.Location.Line))
	})
	for _, j := range jobs {
		j.frontEnds = frontEnds(j.input)
		j.share(set.Inventory)
	}
	for _, j := range jobs {
		if slices.ContainsFunc(jobs, j.clashesWith) {
			j.suffix = "-" + strings.ToLower(kube.KindOf(j.source.Object).Kind)
		}
	}
	return jobs, set.Warnings, err
}

func (j *job) clashesWith(other *job) bool {
	a, b := j.source.Object, other.source.Object
	return len(other.frontEnds) > 0 && a["kind"] != b["kind"] && kube.Name(a) == kube.Name(b) && kube.Namespace(a) == kube.Namespace(b)
}

// share gives the job its part of the objects that were found among the policies. Those
// near it come first, since a library may have many of one name.
func (j *job) share(objects []*policy.Source) {
	folder, _ := filepath.Split(j.source.Location.File)
	var near, far []*policy.Source
	for _, object := range objects {
		if strings.HasPrefix(object.Location.File, folder) {
			near = append(near, object)
		} else {
			far = append(far, object)
		}
	}
	const mostSamples = 200
	j.input.Samples = slices.Clone(near[:min(len(near), mostSamples)])
	if j.source.Location.File != manifest.StdinName {
		// Tests are by custom in folders that were passed over, or not named. Most policies have none.
		customary := []string{filepath.Join(folder, ".kyverno-test")}
		if len(near) == 0 || j.source != j.input.Main {
			customary = append(customary, filepath.Join(filepath.Dir(j.input.Main.Location.File), "samples"))
		}
		tests, _ := (&manifest.Reader{Lenient: true}).Read(customary...)
		for _, source := range tests.Sources[:min(len(tests.Sources), mostSamples)] {
			if !gatekeeper.IsConstraint(source) && !slices.ContainsFunc(near, func(known *policy.Source) bool { return known.Location == source.Location }) {
				j.input.Samples = append(j.input.Samples, source)
			}
		}
	}
	j.input.Inventory = slices.Concat(j.options.Inventory, near, far)
}

// passedOver warns of each object that the output has built in while the input has a different one of that name.
func (j *job) passedOver() (warnings []policy.Diagnostic) {
	for _, used := range j.input.Used {
		for _, other := range j.input.Inventory {
			if identityOf(other.Object) == identityOf(used.Object) && !doc.Equal(other.Object, used.Object) {
				warnings = append(warnings, policy.Diagnostic{Location: used.Location, Message: "the output has these values built in, and not the different ones at " + other.Location.String()})
				break
			}
		}
	}
	return warnings
}

func frontEnds(in *form.Input) []form.FrontEnd {
	hasRule := func(test func(rule any) bool) bool {
		return slices.ContainsFunc(doc.Get[[]any](in.Main.Object, "spec", "rules"), test)
	}
	changes := func(rule any) bool {
		return len(doc.Get[doc.Object](rule, "mutate"))+len(doc.Get[doc.Object](rule, "generate")) > 0
	}
	switch kind := kube.KindOf(in.Main.Object); {
	case kind.Group == "kyverno.io":
		var all []form.FrontEnd
		if hasRule(func(rule any) bool { return !changes(rule) }) {
			all = append(all, classic.Read)
		}
		if hasRule(changes) || strings.HasSuffix(kind.Kind, "CleanupPolicy") {
			all = append(all, classicchange.Read)
		}
		return all
	case kind.Group == api.Group && in.Target == form.KyvernoCEL, kind.Group == admissionv1.GroupName && in.Target == form.VAP:
		return nil
	case kind.Group == api.Group && strings.TrimPrefix(kind.Kind, "Namespaced") == api.ValidatingKind:
		return []form.FrontEnd{kyvernocel.Read}
	case kind.Kind == "ValidatingAdmissionPolicy":
		return []form.FrontEnd{native.Read}
	case kind.Group == gatekeeper.TemplateGroup && in.Target != form.Gatekeeper:
		return []form.FrontEnd{constraint.Read}
	case kind.Group == gatekeeper.TemplateGroup && !constraint.HasCEL(in.Main):
		return []form.FrontEnd{constraint.ReadHalf}
	case strings.HasSuffix(kind.Group, ".gatekeeper.sh") && in.Target == form.Gatekeeper:
		return nil
	default:
		return []form.FrontEnd{refuseKind}
	}
}

func refuseKind(in *form.Input) []*form.Policy {
	kind := kube.KindOf(in.Main.Object)
	note := form.Note{Kind: form.Refusal, Name: "kind", At: in.Main.Location, Text: fmt.Sprintf("there is no conversion of the kind %s to %s", kind.Kind, in.Target)}
	if kind.Group == api.Group {
		note.KeptBy = form.KyvernoCEL
	}
	in.Note(note)
	return nil
}
