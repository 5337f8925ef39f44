package gatekeeper

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper/mutator"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper/target"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

type expansionSpec struct {
	ApplyTo           []target.ApplyTo        `json:"applyTo"`
	TemplateSource    string                  `json:"templateSource"`
	GeneratedGVK      metav1.GroupVersionKind `json:"generatedGVK"`
	EnforcementAction string                  `json:"enforcementAction"`
}

// expansion makes up the object that a workload would go on to create.
type expansion struct {
	source     *policy.Source
	exemptions *target.Exemptions
	applyTo    []target.ApplyTo
	from       doc.Path
	generated  schema.GroupVersionKind
	action     policy.Action
}

func compileExpansions(build *policy.Build, sources []*policy.Source, exemptions *target.Exemptions, conflict mutator.Report) []*policy.Rule {
	var expansions []*expansion
	for _, source := range sources {
		var spec expansionSpec
		if build.Decode(source, doc.Path{"spec"}, &spec) {
			expansions = append(expansions, compileExpansion(build, source, spec, exemptions))
		}
	}
	var rules []*policy.Rule
	for _, e := range expansions {
		switch path := (doc.Path{"spec", "generatedGVK"}); {
		case e.covers(e.generated):
			build.Errorf(e.source, path, "the template generates a kind that it also applies to")
		case e.inCycle(expansions):
			conflict(e.source, path, "the template forms an expansion cycle with others, so it is not applied")
		default:
			rules = append(rules, e.rule())
		}
	}
	return rules
}

func compileExpansion(build *policy.Build, source *policy.Source, spec expansionSpec, exemptions *target.Exemptions) *expansion {
	if len(kube.Name(source.Object)) > maxNameLength {
		build.Errorf(source, doc.Path{"metadata", "name"}, "an ExpansionTemplate's name has at most %d characters", maxNameLength)
	}
	if len(spec.ApplyTo) == 0 || spec.TemplateSource == "" || spec.GeneratedGVK.Kind == "" {
		build.Errorf(source, doc.Path{"spec"}, "applyTo, templateSource and generatedGVK are all required")
	}
	for i, entry := range spec.ApplyTo {
		if !entry.Overlaps(entry) {
			build.Warnf(source, doc.Path{"spec", "applyTo"}.Index(i), "this applies to nothing unless groups, versions and kinds are all given")
		}
	}
	e := &expansion{
		source: source, exemptions: exemptions, applyTo: spec.ApplyTo,
		from: strings.Split(spec.TemplateSource, "."), generated: schema.GroupVersionKind(spec.GeneratedGVK),
	}
	if spec.EnforcementAction != "" {
		checkAction(build, source, doc.Path{"spec", "enforcementAction"}, spec.EnforcementAction)
		e.action = newEnforcement(spec.EnforcementAction).action
	}
	return e
}

func (e *expansion) rule() *policy.Rule {
	rule := &policy.Rule{
		Policy: policy.NewPolicy(e.source), Executor: policy.GatekeeperMutation, Stage: policy.Expand,
		Action: e.action, SeesImplied: true, Location: e.source.Location, Evaluator: e,
	}
	for _, entry := range e.applyTo {
		rule.Scope.Kinds = append(rule.Scope.Kinds, entry.Kinds...)
	}
	return rule
}

func (e *expansion) covers(kind schema.GroupVersionKind) bool {
	return slices.ContainsFunc(e.applyTo, func(entry target.ApplyTo) bool { return entry.Covers(kind) })
}

// inCycle reports whether what e generates leads, through all, back to e.
func (e *expansion) inCycle(all []*expansion) bool {
	reached := []*expansion{e}
	for i := 0; i < len(reached); i++ {
		if e.covers(reached[i].generated) {
			return true
		}
		for _, next := range all {
			if next.covers(reached[i].generated) && !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return false
}

// Evaluate implements [policy.Evaluator].
func (e *expansion) Evaluate(_ context.Context, request *policy.Request) policy.Outcome {
	subject, parent := target.Of(request), request.Subject()
	if parent == nil || !e.covers(subject.Kind) || e.exemptions.FromValidation(subject) {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	object := doc.Get[doc.Object](parent, e.from...)
	if object == nil {
		return policy.Failed(fmt.Errorf("could not find source field %q in resource %s", strings.Join(e.from, "."), kube.Name(parent)))
	}
	object = doc.Set(object, doc.Path{"metadata", "name"}, strings.ToLower(kube.Name(parent)+"-"+e.generated.Kind))
	// The top two levels are now copies, and may be written.
	object["apiVersion"], object["kind"] = e.generated.ToAPIVersionAndKind()
	metadata := doc.Get[doc.Object](object, "metadata")
	if subject.Namespace != "" {
		metadata["namespace"] = subject.Namespace
	} else if subject.Point == target.Gator {
		delete(metadata, "namespace")
	}
	addOwner(metadata, subject.Kind, kube.Name(parent))
	return policy.Outcome{Decision: policy.Allow, Generated: []doc.Object{object}}
}

func addOwner(metadata doc.Object, kind schema.GroupVersionKind, name string) {
	version := kind.GroupVersion().String()
	owners := doc.Get[[]any](metadata, "ownerReferences")
	listed := slices.ContainsFunc(owners, func(owner any) bool {
		return doc.Get[string](owner, "apiVersion") == version && doc.Get[string](owner, "kind") == kind.Kind && doc.Get[string](owner, "name") == name
	})
	if name != "" && !listed {
		metadata["ownerReferences"] = append(slices.Clip(owners), doc.Object{"apiVersion": version, "kind": kind.Kind, "name": name, "uid": ""})
	}
}
