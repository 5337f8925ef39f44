package kyverno

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/scope"
	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

const labelPrefix = "generate.kyverno.io/"

// generator is a rule's generate block: one blueprint, or loops.
type generator struct {
	single      *blueprint
	loops       []generateLoop
	synchronize bool
}

type generateLoop struct {
	loop
	body *blueprint
}

// blueprint makes objects from data, from one source, or from the sources of some kinds.
type blueprint struct {
	reference
	data        *template.Template
	source      reference
	sourceKinds []*template.Template
	selector    labelSelector
}

func (c *ruleCompiler) generation(path doc.Path) action {
	written := c.written.Generate
	c.Usage.ReadsObject(doc.Path{"metadata", "uid"})
	compiled := &generator{synchronize: written.Synchronize}
	if len(written.ForEach) == 0 {
		compiled.single = c.blueprint(path, &written.Blueprint)
	} else if written.Data != nil || written.Clone.Name != "" || len(written.CloneList.Kinds) > 0 {
		c.Errorf(path, "foreach cannot be used together with data, clone or cloneList")
	}
	for i := range written.ForEach {
		at := path.Child("foreach").Index(i)
		head, done := c.loop(at, &written.ForEach[i].Loop)
		compiled.loops = append(compiled.loops, generateLoop{head, c.blueprint(at, &written.ForEach[i].Blueprint)})
		done()
	}
	return compiled
}

func (c *ruleCompiler) blueprint(path doc.Path, written *spec.Blueprint) *blueprint {
	compiled := &blueprint{reference: c.reference(path, written.Reference)}
	c.confine(path, written.Namespace)
	if c.Namespace != "" && written.Namespace == "" {
		c.Errorf(path, "a Policy must name its own namespace here")
	}
	if count(written.Data != nil, written.Clone.Name != "", len(written.CloneList.Kinds) > 0) > 1 {
		c.Errorf(path, "only one of data, clone and cloneList can be used")
	}
	if len(written.CloneList.Kinds) > 0 {
		at := path.Child("cloneList")
		c.confine(at, written.CloneList.Namespace)
		compiled.source = c.reference(at, spec.Reference{Namespace: written.CloneList.Namespace})
		compiled.selector = c.labelSelector(at.Child("selector"), written.CloneList.Selector)
		for i, kind := range written.CloneList.Kinds {
			listed := listedKind(kind)
			c.looksUp(listed.APIVersion, listed.Kind)
			compiled.sourceKinds = append(compiled.sourceKinds, c.Tree(at.Child("kinds").Index(i), kind))
		}
		return compiled
	}
	if written.Kind == "" || written.Name == "" {
		c.Errorf(path, "kind and name are required")
	}
	c.LooksUp()
	if written.Clone.Name == "" {
		compiled.data = c.TreeBelow(path.Child("data"), doc.Path{"data"}, written.Data)
		return compiled
	}
	c.looksUp(written.APIVersion, written.Kind)
	c.confine(path.Child("clone"), written.Clone.Namespace)
	compiled.source = c.reference(path.Child("clone"), spec.Reference{Namespace: written.Clone.Namespace, Name: written.Clone.Name})
	return compiled
}

// triggered is [rule.admit] for a rule that acts on other objects, as far as the request's duty goes.
func (r *rule) triggered(s *scope.Scope) (outcome policy.Outcome, proceed bool) {
	switch s.Request.Duty {
	case policy.Select:
		return allowed(""), false
	case policy.Resume:
		s.Define(r.context)
		return outcome, true
	}
	if outcome, proceed = r.admit(s); proceed && s.Request.Duty == policy.Decide {
		return allowed(""), false
	}
	return outcome, proceed
}

func (g *generator) apply(r *rule, s *scope.Scope) policy.Outcome {
	if outcome, triggered := r.triggered(s); !triggered {
		return outcome
	}
	if s.Request.DryRun {
		return skipped("nothing is generated on a dry run")
	}
	s.ShowTrigger()
	objects, err := g.objects(r, s)
	outcome, preview := policy.Outcome{Decision: policy.Allow}, s.Request.Duty == policy.Preview
	if err != nil {
		if outcome = failed("failed to generate", err); preview {
			return outcome
		}
	}
	for _, object := range objects {
		if preview && !g.synchronize && !s.CLI() {
			existing, err := s.Request.World.Cluster.Get(s.Context(), kube.KindOf(object), kube.Namespace(object), kube.Name(object))
			if err != nil {
				return failed("failed to get target resource", err)
			} else if existing != nil {
				continue
			}
		}
		outcome.Generated = append(outcome.Generated, labelGenerated(object, r, s.Subject()))
	}
	if len(outcome.Generated) == 0 && preview && !s.CLI() {
		return skipped("there is nothing to generate")
	}
	return outcome
}

// objects goes on after an element that fails, and returns the first error with the rest.
func (g *generator) objects(r *rule, s *scope.Scope) ([]doc.Object, error) {
	if g.single != nil {
		return g.single.objects(s, r.policy)
	}
	var all []doc.Object
	var firstErr error
	for i := range g.loops {
		l := &g.loops[i]
		elements, err := s.List(l.list)
		if err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("failed to evaluate foreach list %d: %w", i, err))
			continue
		}
		err = l.each(s, elements, false, func() error {
			objects, err := l.body.objects(s, r.policy)
			all, firstErr = append(all, objects...), cmp.Or(firstErr, err)
			return nil
		})
		firstErr = cmp.Or(firstErr, err)
	}
	return all, firstErr
}

func (b *blueprint) objects(s *scope.Scope, owner *policy.Policy) ([]doc.Object, error) {
	target, err := b.render(s)
	if err = cmp.Or(err, checkConfinement(owner, target.Namespace)); err != nil {
		return nil, err
	}
	if b.data != nil {
		return b.fromData(s, target)
	}
	origin, err := b.source.render(s)
	if err = cmp.Or(err, checkConfinement(owner, origin.Namespace)); err != nil {
		return nil, err
	}
	sources, err := b.sources(s, target, origin)
	var copies []doc.Object
	for _, source := range sources {
		name := target.Name
		if b.sourceKinds != nil {
			name = kube.Name(source)
		}
		if kube.Namespace(source) != target.Namespace || kube.Name(source) != name {
			copies = append(copies, cloneOf(source, target.Namespace, name))
		}
	}
	return copies, err
}

func (b *blueprint) fromData(s *scope.Scope, target spec.Reference) ([]doc.Object, error) {
	rendered, err := b.data.Render(s)
	data, isObject := rendered.(doc.Object)
	if err != nil || !isObject && rendered != nil {
		return nil, cmp.Or(err, errors.New("data must be an object"))
	}
	object := named(data, target.Namespace, target.Name)
	object["kind"] = cmp.Or(kube.KindOf(data).Kind, target.Kind)
	object["apiVersion"] = target.APIVersion
	if target.APIVersion == "" {
		object["apiVersion"] = kindOf(s, target).GroupVersion().String()
	}
	return []doc.Object{object}, nil
}

// listedKind reads an entry of cloneList.kinds, which is [apiVersion/]Kind.
func listedKind(written string) spec.Reference {
	slash := strings.LastIndex(written, "/")
	return spec.Reference{APIVersion: written[:max(slash, 0)], Kind: written[slash+1:]}
}

// kindOf finds the group and version of a reference that leaves them out.
func kindOf(s *scope.Scope, written spec.Reference) schema.GroupVersionKind {
	if written.APIVersion == "" {
		if kinds := kindsMatching(s.Request.World.Cluster.Types(), spec.ParseKind(written.Kind)); len(kinds) > 0 {
			return kinds[0]
		}
	}
	return schema.FromAPIVersionAndKind(written.APIVersion, written.Kind)
}

func (b *blueprint) sources(s *scope.Scope, target, origin spec.Reference) ([]doc.Object, error) {
	if b.sourceKinds == nil {
		source, err := get(s, kindOf(s, target), origin.Namespace, origin.Name)
		if err != nil {
			return nil, fmt.Errorf("source resource: %w", err)
		}
		return []doc.Object{source}, nil
	}
	selector, err := b.selector.render(s)
	if err != nil {
		return nil, err
	}
	var sources []doc.Object
	for _, kind := range b.sourceKinds {
		written, err := kind.RenderText(s)
		if err != nil {
			return nil, err
		}
		found, err := list(s, kindOf(s, listedKind(written)), origin.Namespace, selector)
		if err != nil {
			return nil, fmt.Errorf("failed to list source resource for cloneList %s: %w", written, err)
		}
		sources = append(sources, found...)
	}
	return sources, nil
}

// named returns a copy of object whose top level and metadata may be changed.
func named(object doc.Object, namespace, name string) doc.Object {
	object = doc.Set(object, doc.Path{"metadata", "name"}, name)
	metadata := doc.Get[doc.Object](object, "metadata")
	if metadata["namespace"] = namespace; namespace == "" {
		delete(metadata, "namespace")
	}
	return object
}

func cloneOf(source doc.Object, namespace, name string) doc.Object {
	object := named(source, namespace, name)
	metadata := doc.Get[doc.Object](object, "metadata")
	for _, key := range []string{"uid", "selfLink", "creationTimestamp", "managedFields", "resourceVersion"} {
		delete(metadata, key)
	}
	if namespace != kube.Namespace(source) {
		delete(metadata, "ownerReferences")
	}
	return withLabels(object, identityLabels("source", source))
}

// labelGenerated adds the labels by which Kyverno finds what a rule has made.
func labelGenerated(object doc.Object, r *rule, trigger doc.Object) doc.Object {
	labels := identityLabels("trigger", trigger)
	labels["app.kubernetes.io/managed-by"] = "kyverno"
	labels[labelPrefix+"policy-name"] = r.policy.Name
	labels[labelPrefix+"policy-namespace"] = r.policy.Namespace
	labels[labelPrefix+"rule-name"] = r.name
	return withLabels(object, labels)
}

func identityLabels(role string, object doc.Object) doc.Object {
	prefix, kind := labelPrefix+role, kube.KindOf(object)
	return doc.Object{
		prefix + "-group": kind.Group, prefix + "-version": kind.Version, prefix + "-kind": kind.Kind,
		prefix + "-namespace": kube.Namespace(object), prefix + "-uid": doc.Get[string](object, "metadata", "uid"),
	}
}

func withLabels(object, added doc.Object) doc.Object {
	labels := doc.Object{}
	maps.Copy(labels, kube.Labels(object))
	maps.Copy(labels, added)
	return doc.Set(object, doc.Path{"metadata", "labels"}, labels)
}
