package kyverno

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/condition"
	"sanmon.dev/sanmon/internal/dialect/kyverno/filter"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/lang/cel/validation"
	"sanmon.dev/sanmon/internal/policy"
)

// policyCompiler holds what the rules of one policy share.
type policyCompiler struct {
	dialect         *dialect
	source          *policy.Source
	spec            *spec.Policy
	policy          *policy.Policy
	exceptions      []*exception
	matchConditions validation.Conditions
	failurePolicy   policy.FailurePolicy
	// reads is what the match conditions read.
	reads policy.Reads
	// byStage gathers the rules as they are compiled.
	byStage [policy.Cleanup + 1][]*rule
}

// ruleCompiler compiles one rule, or one of its autogen variants.
type ruleCompiler struct {
	*scope.Compiler
	parent     *policyCompiler
	written    *spec.Rule
	exceptions []*exception
	// compiled is filled in as the parts of the rule are compiled.
	compiled *policy.Rule
}

func (d *dialect) compilePolicy(build *policy.Build, source *policy.Source, exceptions []*policy.Source) []*policy.Rule {
	p := &policyCompiler{dialect: d, source: source, spec: &spec.Policy{}, policy: policy.NewPolicy(source), reads: policy.Reads{Fields: doc.Select()}}
	if !decodeSpec(build, source, p.spec) {
		return nil
	}
	p.spec.DropEmptyActions()
	p.policy.Namespace = namespaceOf(source)
	p.policy.FirstRuleOnly = p.spec.ApplyRules == "One"
	p.policy.Scans = isOn(p.spec.Background)
	p.failurePolicy = policy.FailurePolicy(p.spec.FailurePolicy)
	if webhook := p.spec.WebhookConfiguration; webhook != nil {
		p.failurePolicy = cmp.Or(policy.FailurePolicy(webhook.FailurePolicy), p.failurePolicy)
		if len(webhook.MatchConditions) > 0 {
			c := validation.NewCompiler(build, source, d.environments[cel.Declarations{}])
			p.matchConditions = c.Conditions(doc.Path{"spec", "webhookConfiguration", "matchConditions"}, webhook.MatchConditions)
			p.reads = policy.Reads{Fields: c.Fields(), User: c.ReadsUser()}
		}
	}
	for _, exception := range exceptions {
		p.exceptions = append(p.exceptions, compileException(d.compiler(build, exception)))
	}
	checkPolicy(build, source, p.spec)
	rules := p.rules(build)
	p.introduceSiblings()
	return withPinning(rules)
}

func (p *policyCompiler) introduceSiblings() {
	for _, stage := range p.byStage {
		blocks := make([]*filter.Block, len(stage))
		for i, evaluator := range stage {
			if blocks[i] = evaluator.match; evaluator.match.NamesSubresource() {
				evaluator.siblings = blocks
			}
		}
	}
}

func decodeSpec(build *policy.Build, source *policy.Source, target any) bool {
	if source.Object["spec"] == nil {
		build.Errorf(source, nil, "spec is required")
		return false
	}
	return build.Decode(source, doc.Path{"spec"}, target)
}

// isOn reads a switch whose default is true.
func isOn(setting *bool) bool { return setting == nil || *setting }

func rulePath(i int) doc.Path { return doc.Path{"spec", "rules"}.Index(i) }

// rules compiles the rules as written, and after them their autogen variants.
func (p *policyCompiler) rules(build *policy.Build) []*policy.Rule {
	var written []*rule
	var rules []*policy.Rule
	for i := range p.spec.Rules {
		compiled, evaluator := p.rule(build, rulePath(i), &p.spec.Rules[i])
		rules, written = append(rules, compiled), append(written, evaluator)
	}
	if build.Failed() {
		return nil
	}
	if !p.spec.CanAutogen() {
		return rules
	}
	named, expanded := p.controllers()
	for i := range p.spec.Rules {
		variants, err := p.spec.Rules[i].Autogen(expanded)
		if err != nil {
			build.Errorf(p.source, rulePath(i), "cannot derive rules for Pod controllers: %v", err)
		}
		for _, variant := range variants {
			// The warnings would repeat those of the rule as written.
			quiet := &policy.Build{Lenient: build.Lenient, Probe: build.Probe, Trace: build.Trace}
			compiled, evaluator := p.rule(quiet, rulePath(i), &variant)
			if err := quiet.Err(); err != nil {
				build.Errorf(p.source, rulePath(i), "in the derived rule %s: %v", variant.Name, err)
			}
			if variant.Validate != nil {
				evaluator.onlyKinds = named
			}
			rules = append(rules, compiled)
		}
	}
	// Derived rules replace any that were stored with the policy.
	for _, evaluator := range written {
		if len(rules) > len(written) && strings.HasPrefix(evaluator.name, spec.AutogenPrefix) {
			evaluator.exceptKinds = expanded
		}
	}
	return rules
}

// controllers returns the kinds that the policy names for autogen, and those with "all" spelt out.
// Kyverno understands "all" when it mutates, but not when it validates.
func (p *policyCompiler) controllers() (named, expanded []string) {
	annotation, isSet := p.policy.Annotations.Lookup(spec.ControllersAnnotation)
	if !isSet {
		return spec.PodControllers(), spec.PodControllers()
	}
	if named = strings.Split(annotation, ","); annotation == "all" {
		return named, spec.PodControllers()
	}
	return named, named
}

func (p *policyCompiler) rule(build *policy.Build, path doc.Path, written *spec.Rule) (*policy.Rule, *rule) {
	evaluator := &rule{policy: p.policy, name: written.Name, matchConditions: p.matchConditions}
	c := &ruleCompiler{Compiler: p.dialect.compiler(build, p.source), parent: p, written: written, compiled: &policy.Rule{
		Policy: p.policy, Name: written.Name, Executor: policy.Kyverno, FailurePolicy: p.failurePolicy,
		Location: p.source.At(path), Scope: filter.Scope(&written.Match), Evaluator: evaluator,
	}}
	c.Reads = p.reads
	if c.Namespace != "" {
		c.compiled.Scope.Namespaces = []string{c.Namespace}
	}
	evaluator.match = filter.Compile(c.Compiler, path.Child("match"), &written.Match, filter.Match)
	evaluator.exclude = filter.Compile(c.Compiler, path.Child("exclude"), written.Exclude, filter.Exclude)
	evaluator.gate = compileGate(c.Compiler, path, written.Context, written.Preconditions)
	for _, exception := range p.exceptions {
		if exception.covers(keyOf(p.policy.Namespace, p.policy.Name), written.Name) {
			c.exceptions = append(c.exceptions, exception)
			c.Reads.Fields = c.Reads.Fields.Union(exception.reads.Fields)
			if exception.reads.Inventory {
				c.LooksUp(exception.reads.Kinds...)
			}
		}
	}
	evaluator.exceptions = c.exceptions
	if c.checkRule(path) {
		evaluator.action = c.action(path, evaluator)
	}
	c.checkVariables()
	evaluator.properties = c.properties(path.Child("reportProperties"))
	c.Reads.User = c.Reads.User || evaluator.match.NamesUsers() || evaluator.exclude.NamesUsers()
	c.compiled.Reads = readsOf(c.Compiler)
	p.byStage[c.compiled.Stage] = append(p.byStage[c.compiled.Stage], evaluator)
	return c.compiled, evaluator
}

func (c *ruleCompiler) action(path doc.Path, evaluator *rule) action {
	if len(c.written.VerifyImages) > 0 {
		c.compiled.Stage, evaluator.skipsDelete = policy.Validate, true
		return c.imageRule(path)
	}
	if c.written.Validate != nil {
		c.compiled.Stage = policy.Validate
		return c.validation(path)
	}
	c.compiled.Stage, c.compiled.Action = policy.Generate, policy.ActionMutate
	evaluator.skipsDelete = !slices.ContainsFunc(c.written.Match.Filters(), func(f spec.Filter) bool {
		return slices.Contains(f.Resources.Operations, string(policy.Delete))
	})
	if c.written.Generate != nil {
		return c.generation(path.Child("generate"))
	}
	if c.compiled.HasTargets = c.written.Mutate.Targets != nil; !c.compiled.HasTargets {
		c.compiled.Stage, evaluator.skipsDelete = policy.Mutate, true
	}
	return c.mutation(path)
}

func compileGate(c *scope.Compiler, path doc.Path, entries []spec.ContextEntry, preconditions any) gate {
	return gate{c.Entries(path.Child("context"), entries), condition.Compile(c.Compiler, path.Child("preconditions"), preconditions)}
}

// readsOf sums up what c has compiled, with the fields that were noted in c.Reads beforehand.
func readsOf(c *scope.Compiler) policy.Reads {
	if c.Usage.Roles {
		c.LooksUp(scope.BindingKinds()...)
	}
	reads := c.Reads
	reads.Fields = reads.Fields.Union(c.Usage.Fields())
	reads.Network, reads.User = reads.Network || c.Usage.Network, reads.User || c.Usage.User
	return reads
}
