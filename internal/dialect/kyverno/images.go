package kyverno

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sanmon.dev/sanmon/internal/dialect/kyverno/attest"
	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/image"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// imageRule is a rule's verifyImages. It runs in both phases: [imagePinner] writes the digests
// that it has verified into the object, and validation verifies whichever digests arrive.
// Only the cache carries anything from one to the other.
type imageRule struct {
	entries    []*imageEntry
	extractors map[string][]extractor
	pins       bool
	action     policy.Action
	overrides  []override
	warns      bool
}

// imageEntry is one entry of verifyImages.
type imageEntry struct {
	references             glob.Set
	verifyDigest, required bool
	// settings is the entry without its conditions. fixed is what it comes to if it holds no variable.
	settings *template.Template
	fixed    *imagePlan
	// conditions has those of each attestation.
	conditions [][]*condition.Block
	deny       *condition.Block
	denies     bool
	denial     *wording
}

type imagePlan struct {
	*attest.Plan
	skipped glob.Set
}

func (p *imagePlan) verifies() bool { return len(p.Signatures)+len(p.Attestations) > 0 }

type extractor struct {
	image.Extractor
	query *template.Expression
}

func (c *ruleCompiler) imageRule(rulePath doc.Path) action {
	c.Usage.ReadsAll()
	c.Reads.Registry = true
	shared := c.parent.spec
	r := &imageRule{
		extractors: c.extractors(rulePath.Child("imageExtractors")), pins: c.written.PinsImages(), warns: shared.EmitWarning,
		overrides: c.overrides(doc.Path{"spec", "validationFailureActionOverrides"}, shared.ValidationFailureActionOverrides),
	}
	for i := range c.written.VerifyImages {
		r.entries = append(r.entries, c.imageEntry(rulePath.Child("verifyImages").Index(i), &c.written.VerifyImages[i]))
	}
	r.action = c.actionFor(cmp.Or(c.written.ImageFailureAction(), shared.ValidationFailureAction))
	c.compiled.Action = r.action
	return r
}

func (c *ruleCompiler) imageEntry(path doc.Path, written *spec.ImageVerification) *imageEntry {
	checkAction(c.Build, c.Source, path.Child("failureAction"), written.FailureAction)
	c.Build.OneOf(c.Source, path.Child("type"), written.Type, spec.Cosign, spec.SigstoreBundle, spec.Notary)
	written.ImageRegistryCredentials.Check(c.Build, c.Source, path.Child("imageRegistryCredentials"))
	if len(written.References()) == 0 {
		c.Errorf(path, "imageReferences is required")
	} else if slices.ContainsFunc(written.References(), template.HasVariable) {
		c.Errorf(path.Child("imageReferences"), "cannot hold variables")
	}
	var builder attest.Builder
	builder.Plan(written)
	c.reportAttestors(path, &builder)

	e := &imageEntry{references: glob.CompileSet(written.References()), verifyDigest: isOn(written.VerifyDigest), required: isOn(written.Required)}
	settings := *written
	settings.Attestations, settings.Validate = slices.Clone(written.Attestations), spec.ImageValidation{}
	// The variables of conditions are the fields of a predicate, which nobody knows yet.
	roots := len(c.Usage.Roots)
	for i := range settings.Attestations {
		var blocks []*condition.Block
		for j, block := range settings.Attestations[i].Conditions {
			blocks = append(blocks, condition.Compile(c.Compiler.Compiler, path.Child("attestations").Index(i).Child("conditions").Index(j), block))
		}
		e.conditions, settings.Attestations[i].Conditions = append(e.conditions, blocks), nil
	}
	if validation := written.Validate; validation.Deny != nil {
		e.denies, e.deny = true, condition.Compile(c.Compiler.Compiler, path.Child("validate", "deny", "conditions"), validation.Deny.Conditions)
		e.denial = &wording{rule: c.written.Name, written: validation.Message, message: c.Message(path.Child("validate", "message"), validation.Message), queries: c.Cache}
	}
	c.Usage.Roots = c.Usage.Roots[:roots]
	e.settings = c.settings(path, settings)
	if constant, isConstant := e.settings.Constant(); isConstant {
		e.fixed, _ = planOf(constant) // Its faults have been reported.
	}
	return e
}

// settings compiles a struct of the spec in which any text may hold variables.
func (c *ruleCompiler) settings(path doc.Path, written any) *template.Template {
	tree, err := doc.From(written)
	if err != nil {
		c.Errorf(path, "%v", err)
	}
	return c.Tree(path, tree)
}

func (c *ruleCompiler) reportAttestors(path doc.Path, builder *attest.Builder) {
	for _, fault := range builder.Faults {
		c.Errorf(path.Child(fault.Path...), "%v", fault.Err)
	}
	for _, doubt := range builder.Doubts {
		c.Build.Warnf(c.Source, path.Child(doubt.Path...), "no signature can meet this attestor: %v", doubt.Err)
	}
}

func planOf(settings any) (*imagePlan, error) {
	var written spec.ImageVerification
	if err := doc.Into(settings, &written); err != nil {
		return nil, err
	}
	var builder attest.Builder
	plan := builder.Plan(&written)
	return &imagePlan{plan, glob.CompileSet(written.SkipImageReferences)}, builder.Err()
}

func (e *imageEntry) plan(s *scope.Scope) (*imagePlan, error) {
	if e.fixed != nil {
		return e.fixed, nil
	}
	settings, err := e.settings.Render(s)
	if err != nil {
		return nil, err
	}
	return planOf(settings)
}

// covers also tries the tag of an image that has a digest. Kyverno does not, so that
// a digest takes an image out of a pattern such as "app:*".
func (e *imageEntry) covers(s *scope.Scope, found image.Found) bool {
	return e.references.Match(found.String()) || found.Digest != "" && found.Tag != "" && !s.CLI() && e.references.Match(found.Tagged())
}

func (c *ruleCompiler) extractors(path doc.Path) map[string][]extractor {
	compiled := map[string][]extractor{}
	for _, kind := range slices.Sorted(maps.Keys(c.written.ImageExtractors)) {
		if len(c.written.ImageExtractors[kind]) == 0 {
			c.Errorf(path.Child(kind), "an extractor is required")
		}
		for i, written := range c.written.ImageExtractors[kind] {
			at, steps := path.Child(kind).Index(i), written.Steps()
			if len(steps) == 0 {
				c.Errorf(at, "path is required")
				continue
			}
			if written.JMESPath != "" && c.written.PinsImages() {
				c.Errorf(at.Child("jmesPath"), "can be used only with mutateDigest: false, as a digest could not be written back")
			}
			compiled[kind] = append(compiled[kind], extractor{
				image.Extractor{Name: cmp.Or(written.Name, "custom"), Path: steps[:len(steps)-1], Value: steps[len(steps)-1], Key: written.Key},
				c.Expression(at.Child("jmesPath"), written.JMESPath, false),
			})
		}
	}
	return compiled
}

// images returns those of the object that the rule is about.
func (r *imageRule) images(s *scope.Scope) (found []image.Found, err error) {
	kind := kube.KindOf(s.Object).Kind
	if custom, isCustom := r.extractors[kind]; !isCustom {
		found, err = image.Containers(kind, s.Object)
	} else if found, err = image.Extract(bound(custom, s), s.Object); err == nil {
		s.Bind("images", image.Variable(found))
	}
	return slices.DeleteFunc(found, func(f image.Found) bool {
		return !slices.ContainsFunc(r.entries, func(e *imageEntry) bool { return e.covers(s, f) })
	}), err
}

func bound(custom []extractor, s *scope.Scope) []image.Extractor {
	extractors := make([]image.Extractor, len(custom))
	for i, e := range custom {
		extractors[i] = e.Extractor
		extractors[i].Convert = func(text string) (string, error) {
			value, err := s.Apply(e.query, text)
			converted, isText := value.(string)
			if err == nil && !isText {
				err = fmt.Errorf("jmesPath must produce a string, but produced %v", value)
			}
			return converted, err
		}
	}
	return extractors
}

// withPinning adds the mutating half of each verifyImages rule.
func withPinning(rules []*policy.Rule) []*policy.Rule {
	if len(rules) == 0 {
		return nil
	}
	// Under applyRules: One, no other kind of rule keeps an image from being verified.
	group := rules[0].Policy
	if group.FirstRuleOnly && slices.ContainsFunc(rules, isOtherRule) {
		group = new(*group)
	}
	for _, compiled := range rules {
		evaluator, _ := compiled.Evaluator.(*rule)
		if images, ok := evaluator.action.(*imageRule); ok {
			compiled.Policy = group
			half, pinner := *compiled, *evaluator
			pinner.action = imagePinner{images}
			half.Stage, half.Action, half.Repeat, half.Evaluator = policy.Mutate, policy.ActionMutate, policy.Last, &pinner
			rules = append(rules, &half)
		}
	}
	return rules
}

func isOtherRule(compiled *policy.Rule) bool {
	evaluator, _ := compiled.Evaluator.(*rule)
	_, verifies := evaluator.action.(*imageRule)
	return !verifies
}
