package convert

import (
	"context"
	"fmt"
	"slices"

	"sanmon.dev/sanmon/internal/admissible"
	"sanmon.dev/sanmon/internal/convert/constraint"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/diff"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/inventory"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// unexplained names the refusal for a difference that no note accounts for.
const unexplained = "difference"

// Search says what the closing comparison tried.
type Search struct {
	Requests int           `json:"requests"`
	Old      diff.Coverage `json:"oldCoverage"`
	New      diff.Coverage `json:"newCoverage"`
	// Inconclusive, if set, says why finding no difference means little.
	Inconclusive string `json:"inconclusive,omitempty"`
	// Matched says that the source saw at least one of the requests.
	Matched bool `json:"-"`
}

// compare reads the output back from its text, and holds it against the source.
func (j *job) compare(ctx context.Context, result *Result) error {
	documents, err := manifest.Parse("output", result.YAML)
	if err != nil {
		return err
	}
	old, updated := diff.Side{Sources: result.Sources, Engine: j.options.Engine}, diff.Side{}
	if j.options.Target != form.Gatekeeper {
		old.Sources = nil
		for _, source := range result.Sources {
			old.Sources = append(old.Sources, constraint.AsEnforced(j.input.Main, source))
		}
	}
	for _, document := range documents {
		updated.Sources = append(updated.Sources, document.Source)
	}
	pairs := [][2]diff.Side{{old, updated}}
	// A template that gains a CEL half must also serve the constraints that nobody has written yet.
	if j.source == j.input.Main && kube.KindOf(j.source.Object).Group == gatekeeper.TemplateGroup && len(j.input.Related) > 0 {
		pairs = append(pairs, [2]diff.Side{{Sources: old.Sources[:1], Engine: old.Engine}, {Sources: updated.Sources[:1]}})
	}
	options := diff.Options{Seed: j.options.Seed, Budget: j.options.Budget, Inventory: j.inventory(), Fixtures: j.fixtures(), Registries: j.options.Registries}
	result.Search = &Search{}
	var inconclusive []string
	searched := 0
	for _, sides := range pairs {
		found, err := diff.Compare(ctx, sides[0], sides[1], options)
		if err != nil {
			return err
		}
		for _, pair := range found.Pairs {
			result.Search.add(pair)
			if searched++; pair.Inconclusive != "" {
				inconclusive = append(inconclusive, pair.Inconclusive)
			}
			for _, difference := range pair.Differences {
				j.account(result, &difference)
			}
			if pair.Disarmed {
				j.refuseDisarmed(result)
			}
		}
	}
	if searched > 0 && len(inconclusive) == searched {
		result.Search.Inconclusive = inconclusive[0]
	}
	return nil
}

func (s *Search) add(pair diff.Pair) {
	s.Requests, s.Matched = s.Requests+pair.Requests, s.Matched || pair.Matched
	s.Old.Reached, s.Old.Branches = s.Old.Reached+pair.Old.Reached, s.Old.Branches+pair.Old.Branches
	s.New.Reached, s.New.Branches = s.New.Reached+pair.New.Reached, s.New.Branches+pair.New.Branches
}

// inventory is what the user named as such, and what policies cannot be run without. The
// comparison makes up the rest, which a sample of the same name would keep it from varying.
func (j *job) inventory() []doc.Object {
	objects := manifest.Batch{Sources: j.options.Inventory}.Objects()
	for _, source := range j.input.Inventory[len(objects):] {
		kind := kube.KindOf(source.Object).Kind
		if kind == "CustomResourceDefinition" || kind == "GlobalContextEntry" || slices.Contains(j.input.Used, source) {
			objects = append(objects, source.Object)
		}
	}
	return objects
}

func (j *job) fixtures() []diff.Fixture {
	// What is no request is only a sample the fewer.
	fixtures, _, _ := diff.Fixtures(slices.DeleteFunc(slices.Clone(j.input.Samples), func(source *policy.Source) bool {
		group := kube.KindOf(source.Object).Group
		return group == "cli.kyverno.io" || group == "test.gatekeeper.sh" || group == "kustomize.config.k8s.io"
	}))
	return fixtures
}

// account puts a difference down to a finding, or else adds one for it.
func (j *job) account(result *Result, difference *diff.Difference) {
	for i := range result.Findings {
		if finding := &result.Findings[i]; explains(finding, difference) {
			if finding.Difference == nil {
				finding.Difference = difference
			}
			return
		}
	}
	note := form.Note{Kind: form.Loss, At: j.source.Location, Name: string(difference.Ability), Text: difference.Summary}
	switch {
	case difference.Witness != nil && difference.OfflineOnly:
		note.Kind, note.Name, note.Text = form.Quirk, "invalid-object", "an object that kube-apiserver would refuse anyway is decided differently"
	case difference.Ability == diff.Exceptions && difference.Direction == diff.Stricter:
		note.Text = "exceptions are now conditions of the policy, and new PolicyExceptions will have no effect"
	case difference.Witness != nil:
		note.Kind, note.Name, note.Text = form.Refusal, unexplained, fmt.Sprintf("the output would be %s than the source", difference.Direction)
	case difference.Class != diff.Evidence:
		note.Kind = form.Refusal
	}
	const mostWitnesses = 3
	namesakes := 0
	for _, finding := range result.Findings {
		if finding.Name == note.Name {
			namesakes++
		}
	}
	if namesakes == 0 || note.Name == unexplained && namesakes < mostWitnesses {
		finding := j.finding(note)
		finding.Difference = difference
		result.Findings = append(result.Findings, finding)
	}
}

// refuseDisarmed keeps a quirk from excusing an output that misses every request on which the source acts.
func (j *job) refuseDisarmed(result *Result) {
	if slices.ContainsFunc(result.Findings, func(f Finding) bool { return f.Kind == form.Refusal }) {
		return
	}
	for _, quirk := range result.Findings {
		d := quirk.Difference
		if quirk.Name != form.UnregisteredRequests || d == nil || d.Old.Decision != policy.Violation {
			continue
		}
		// An object that no cluster holds says nothing of what the source is for.
		if d.Operation != policy.Delete || admissible.Check(witnessOf(d).Request.Subject(), j.input.Types) == nil {
			finding := j.finding(form.Note{
				Kind: form.Refusal, Name: unexplained, At: j.source.Location,
				Text: "the source was seen to act only on requests that the output leaves out; list the template's operations in spec.targets",
			})
			finding.Difference = d
			result.Findings = append(result.Findings, finding)
			return
		}
	}
}

func explains(finding *Finding, difference *diff.Difference) bool {
	switch {
	case difference.Witness != nil && finding.Explains != nil:
		return finding.Explains(witnessOf(difference))
	case difference.Witness != nil:
		return finding.Because != ""
	case finding.Name == form.ReplicationControllerAutogen:
		return slices.Equal(difference.Controllers, []string{"ReplicationController"})
	case difference.Ability == diff.Inventory, difference.Ability == diff.ExternalData:
		// The clause that was left out may have been the one to read them.
		return finding.Name == string(difference.Ability) || finding.Because != ""
	default:
		return finding.Name == string(difference.Ability)
	}
}

func witnessOf(difference *diff.Difference) form.Witness {
	subject := difference.Object
	if subject == nil {
		subject = difference.OldObject
	}
	request := policy.NewRequest(inventory.New(difference.Inventory...).World(), difference.Operation, subject)
	if request.SubResource = difference.SubResource; difference.Operation == policy.Update {
		request.OldObject = difference.OldObject
	}
	request.User = difference.Requester
	side := func(answer diff.Answer) form.Side {
		return form.Side{Decision: answer.Decision, Message: answer.Message, Patch: answer.Patch, Objects: answer.Objects}
	}
	return form.Witness{
		Request: request, Old: side(difference.Old), New: side(difference.New),
		Inventory: difference.Inventory, Stricter: difference.Direction == diff.Stricter, ParametersMissing: difference.ParametersMissing,
	}
}
