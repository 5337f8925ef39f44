package kyverno

import (
	"fmt"

	"sanmon.dev/sanmon/internal/dialect/kyverno/patch"
	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// edit returns a changed copy of object, which shares the rest.
type edit interface {
	apply(s *scope.Scope, object doc.Object) (doc.Object, error)
}

// mutator is the mutate block of a rule without targets.
type mutator struct {
	edit  edit
	warns bool
}

func (c *ruleCompiler) mutation(rulePath doc.Path) action {
	written, path := c.written.Mutate, rulePath.Child("mutate")
	// What is not decoded could not be part of the patched object.
	c.Usage.ReadsAll()
	if onUpdate := written.MutateExistingOnPolicyUpdate; len(written.Targets) == 0 && (c.parent.spec.MutateExistingOnPolicyUpdate || onUpdate != nil && *onUpdate) {
		c.Errorf(path, "mutateExistingOnPolicyUpdate needs targets")
	}
	c.Target = written.Targets != nil
	change := c.edit(path, doc.Path{"mutate"}, &written.Edit)
	if single, isPatch := change.(*patchEdit); isPatch {
		single.restOfRule = c.restOfRule(rulePath)
	}
	if written.Targets != nil {
		return c.targets(path.Child("targets"), change)
	}
	return &mutator{change, c.parent.spec.EmitWarning}
}

// restOfRule compiles the other parts of the rule as one template. Kyverno substitutes all
// of them before it applies a lone patch, so a variable that nobody needs can still fail.
func (c *ruleCompiler) restOfRule(path doc.Path) *template.Template {
	tree, err := doc.From(doc.Object{"context": c.written.Context, "preconditions": c.written.Preconditions, "targets": c.written.Mutate.Targets})
	if err != nil {
		c.Errorf(path, "%v", err)
	}
	// Each of these parts reports its own faults.
	silent := template.Compiler{Build: &policy.Build{}, Source: c.Source, Cache: c.Cache, Target: c.Target}
	return silent.Tree(path, tree)
}

func (m *mutator) apply(r *rule, s *scope.Scope) policy.Outcome {
	if outcome, admitted := r.admit(s); !admitted {
		return outcome
	}
	// The kind and namespace that were written into the object for the rule's sake must not become a patch.
	object := s.Request.Object
	if s.CLI() {
		object = s.Object
	}
	if object == nil {
		return policy.Outcome{Decision: policy.NoMatch}
	}
	edited, err := m.edit.apply(s, object)
	switch {
	case err != nil:
		return policy.Failed(err)
	case doc.Equal(object, edited):
		return skipped("no patches applied")
	default:
		return policy.Outcome{Decision: policy.Allow, Message: describeMutation(edited), Patched: edited, Warn: m.warns}
	}
}

func describeMutation(object doc.Object) string {
	message := "mutated " + kube.KindOf(object).Kind + "/" + kube.Name(object)
	if namespace := kube.Namespace(object); namespace != "" {
		return message + " in namespace " + namespace
	}
	return message
}

// edit compiles the edit at path. References and {{ @ }} see it as standing at base.
func (c *ruleCompiler) edit(path, base doc.Path, written *spec.Edit) edit {
	if len(written.ForEach) > 0 {
		if written.PatchStrategicMerge != nil || written.PatchesJSON6902 != "" {
			c.Errorf(path, "foreach cannot be used together with a patch")
		}
		return c.editLoops(path.Child("foreach"), written.ForEach)
	}
	key, tree, compiled := "patchStrategicMerge", written.PatchStrategicMerge, &patchEdit{compile: patch.Strategic}
	switch {
	case tree == nil && written.PatchesJSON6902 == "":
		c.Errorf(path, "one of patchStrategicMerge, patchesJson6902 and foreach is required")
		return compiled
	case tree == nil:
		key, tree, compiled.compile = "patchesJson6902", written.PatchesJSON6902, compileJSONPatch
	case written.PatchesJSON6902 != "":
		c.Build.Warnf(c.Source, path.Child("patchesJson6902"), "is ignored beside patchStrategicMerge")
	}
	compiled.template, compiled.traced = c.TreeBelow(path.Child(key), base.Child(key), tree), c.tracePatch(path.Child(key), tree)
	if constant, isConstant := compiled.template.Constant(); isConstant {
		var err error
		if compiled.patch, err = compiled.compile(constant, c.Build.Probe); err != nil {
			c.Errorf(path.Child(key), "%v", err)
		}
	}
	return compiled
}

func compileJSONPatch(tree any, _ policy.Probe) (patch.Patch, error) {
	text, isText := tree.(string)
	if !isText {
		return nil, fmt.Errorf("patchesJson6902 must be a string, found %s", doc.TypeName(tree))
	}
	return patch.JSON(text)
}

// patchEdit is one patch. If it holds variables, it is compiled once they are substituted.
type patchEdit struct {
	patch      patch.Patch
	template   *template.Template
	compile    func(tree any, probe policy.Probe) (patch.Patch, error)
	restOfRule *template.Template
	traced     *tracedPatch
}

func (p *patchEdit) apply(s *scope.Scope, object doc.Object) (doc.Object, error) {
	tree, err := p.template.Render(s)
	// A request that was kept for later lacks the data of an old Secret, which its preconditions may name.
	if err == nil && p.restOfRule != nil && s.Request.Duty != policy.Resume {
		_, err = p.restOfRule.Render(s)
	}
	if err != nil {
		return nil, fmt.Errorf("variable substitution failed: %w", err)
	}
	compiled, edited := p.patch, object
	if compiled == nil {
		compiled, err = p.compile(tree, nil)
	}
	if err == nil {
		edited, err = compiled.Apply(object)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to patch resource: %w", err)
	}
	if p.traced != nil {
		p.traced.note(s, tree, object, edited)
	}
	return edited, nil
}

type editLoop struct {
	loop
	descending bool
	body       edit
}

// loopsEdit is mutate.foreach.
type loopsEdit []editLoop

func (c *ruleCompiler) editLoops(path doc.Path, written []spec.MutationLoop) edit {
	loops := make(loopsEdit, len(written))
	for i := range written {
		entry := &written[i]
		c.Build.OneOf(c.Source, path.Index(i).Child("order"), entry.Order, "Ascending", "Descending")
		head, done := c.loop(path.Index(i), &entry.Loop)
		c.readsLate(&entry.Loop, entry.ForEach != nil)
		// A merge moves the element that it names to the front, so going backwards keeps their order.
		descending := entry.Order == "Descending" || entry.Order == "" && entry.PatchStrategicMerge != nil
		loops[i] = editLoop{head, descending, c.edit(path.Index(i), nil, &entry.Edit)}
		done()
	}
	return loops
}

// apply shows each loop, as request.object, what the loops before it made.
func (loops loopsEdit) apply(s *scope.Scope, object doc.Object) (doc.Object, error) {
	defer func(before doc.Object) { s.Object = before }(s.Object)
	for i := range loops {
		list, err := s.List(loops[i].list)
		if err != nil {
			return nil, fmt.Errorf("failed to evaluate list: %w", err)
		}
		if object, err = loops[i].apply(s, list, object); err != nil {
			return nil, fmt.Errorf("failed to mutate elements: %w", err)
		}
		if s.Target == nil {
			s.Object = object
		}
	}
	return object, nil
}

func (l *editLoop) apply(s *scope.Scope, list []any, object doc.Object) (doc.Object, error) {
	err := l.each(s, list, l.descending, func() (err error) {
		object, err = l.body.apply(s, object)
		return err
	})
	return object, err
}
