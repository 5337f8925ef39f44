package census

import (
	"cmp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/cluster/inspect"
	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/evidence/replay"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/migrate/action"
	"sanmon.dev/sanmon/internal/migrate/owner"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/report"
)

// Implementation is a policy in one language: one policy or constraint, and the objects that belong to it.
type Implementation struct {
	ID, Revision string
	Main         doc.Object
	// Template is a constraint's, and Bindings are a native policy's.
	Template   doc.Object
	Bindings   []doc.Object
	Exceptions []doc.Object
	// Generated are the native bindings and then the policies that its engine made of it.
	Generated []doc.Object
	// Rules is empty if Sanmon cannot load it. Its own engine may well run it.
	Rules []*policy.Rule
}

// Language returns gatekeeper, kyverno, kyverno-cel, vap or map for a main object, and "" for any other.
func Language(object doc.Object) string {
	switch kind := kube.KindOf(object); {
	case kind.Group == gatekeeper.ConstraintGroup, kind.Group == "mutations.gatekeeper.sh":
		return "gatekeeper"
	case !strings.HasSuffix(kind.Kind, "Policy"):
		return ""
	case kind.Group == "kyverno.io":
		return string(policy.Kyverno)
	case kind.Group == "policies.kyverno.io":
		return string(policy.KyvernoCEL)
	case kind.Kind == action.PolicyKind:
		return string(policy.VAP)
	case kind.Kind == "MutatingAdmissionPolicy":
		return string(policy.MAP)
	default:
		return ""
	}
}

// Group finds the implementations among objects, and gives each its rules.
func Group(objects []doc.Object, rules []*policy.Rule) (all Side) {
	rulesOf := map[string][]*policy.Rule{}
	for _, rule := range rules {
		key := inspect.Key(rule.Policy.Source.Object)
		rulesOf[key] = append(rulesOf[key], rule)
	}
	sources := map[string]bool{}
	var parts []doc.Object
	for _, object := range objects {
		sources[nameOf(object)] = true
		if Language(object) == "" || owner.GeneratorOf(object) != "" {
			parts = append(parts, object)
		}
	}
	for _, object := range objects {
		// A generated policy whose source is gone stands on its own, and still denies.
		if Language(object) == "" || Language(object) == string(policy.VAP) && sources[owner.GeneratorOf(object)] {
			continue
		}
		i := &Implementation{Main: object, Rules: rulesOf[inspect.Key(object)]}
		i.gather(parts)
		i.identify()
		all = append(all, i)
	}
	tellApart(all)
	return all
}

func nameOf(object doc.Object) string { return kube.KindOf(object).Kind + "/" + kube.Name(object) }

func (i *Implementation) gather(parts []doc.Object) {
	kind, name := kube.KindOf(i.Main), kube.Name(i.Main)
	var generated []doc.Object
	for _, part := range parts {
		switch partKind, generator := kube.KindOf(part), owner.GeneratorOf(part); {
		case partKind.Kind == kind.Kind+"Binding" && doc.Get[string](part, "spec", "policyName") == name:
			i.Bindings = append(i.Bindings, part)
		case partKind.Group == gatekeeper.TemplateGroup && gatekeeper.ConstraintGroup == kind.Group &&
			doc.Get[string](part, "spec", "crd", "spec", "names", "kind") == kind.Kind:
			i.Template = part
		case partKind.Kind == "PolicyException" && i.isExceptedBy(part):
			i.Exceptions = append(i.Exceptions, part)
		case partKind.Kind == action.BindingKind && generator == nameOf(i.Main):
			i.Generated = append(i.Generated, part)
		case partKind.Kind == action.PolicyKind &&
			(generator == nameOf(i.Main) || kind.Group == gatekeeper.ConstraintGroup && generator == "ConstraintTemplate/"+strings.ToLower(kind.Kind)):
			generated = append(generated, part)
		}
	}
	i.Generated = append(i.Generated, generated...)
}

func (i *Implementation) isExceptedBy(exception doc.Object) bool {
	kind, name := kube.KindOf(i.Main), kube.Name(i.Main)
	return kube.KindOf(exception).Group == kind.Group && (slices.ContainsFunc(doc.Get[[]any](exception, "spec", "exceptions"), func(entry any) bool {
		return doc.Get[string](entry, "policyName") == strings.TrimPrefix(kube.Namespace(i.Main)+"/"+name, "/")
	}) || slices.ContainsFunc(doc.Get[[]any](exception, "spec", "policyRefs"), func(reference any) bool {
		return doc.Get[string](reference, "name") == name && doc.Get[string](reference, "kind") == kind.Kind
	}))
}

func (i *Implementation) identify() {
	identity := policy.NewPolicy(&policy.Source{Object: i.Main})
	if len(i.Rules) > 0 {
		identity = i.Rules[0].Policy
	}
	i.ID, i.Revision = identity.ID, identity.Revision
	if namespace := kube.Namespace(i.Main); namespace != "" && !strings.HasPrefix(i.ID, namespace+"/") {
		i.ID = namespace + "/" + i.ID
	}
}

// tellApart gives their kind to Gatekeeper's objects that share only a name, which is usual among constraints.
func tellApart(all Side) {
	byName := map[string]Side{}
	for _, i := range all {
		if i.Family() == policy.GatekeeperFamily && !i.Labelled() {
			byName[i.ID] = append(byName[i.ID], i)
		}
	}
	for _, namesakes := range byName {
		for _, i := range namesakes {
			if len(namesakes) > 1 {
				i.ID = nameOf(i.Main)
			}
		}
	}
}

// Labelled reports whether the id was given, and is more than a name.
func (i *Implementation) Labelled() bool { return kube.Annotations(i.Main).Has(policy.IDAnnotation) }

// String returns language/name.
func (i *Implementation) String() string { return Language(i.Main) + "/" + kube.Name(i.Main) }

// Family returns the product whose language it is in.
func (i *Implementation) Family() policy.Family {
	if language := Language(i.Main); language != "gatekeeper" {
		return policy.Executor(language).Family()
	}
	return policy.GatekeeperFamily
}

// IsNative reports whether kube-apiserver runs it.
func (i *Implementation) IsNative() bool { return i.Family() == policy.NativeFamily }

// Own returns the objects that choose its action: the main one, then its bindings.
func (i *Implementation) Own() []doc.Object { return append([]doc.Object{i.Main}, i.Bindings...) }

// Validates reports whether it has an action, as opposed to only changing the cluster.
func (i *Implementation) Validates() bool { return slices.ContainsFunc(i.Own(), action.Validates) }

// Denies reports whether it is set to deny.
func (i *Implementation) Denies() bool { return slices.ContainsFunc(i.Own(), action.Denies) }

// Loaded reports whether its engine says that it runs the stored generation. kube-apiserver does not say.
func (i *Implementation) Loaded() bool {
	status, generation := i.Main["status"], doc.Get[int64](i.Main, "metadata", "generation")
	// Kyverno leaves the generation out.
	isBehind := func(entry any) bool {
		return cmp.Or(doc.Get[int64](entry, "observedGeneration"), generation) != generation
	}
	switch Language(i.Main) {
	case "gatekeeper":
		pods := doc.Get[[]any](status, "byPod")
		return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod any) bool { return isBehind(pod) || !doc.Get[bool](pod, "enforced") })
	case string(policy.Kyverno):
		return slices.ContainsFunc(doc.Get[[]any](status, "conditions"), func(condition any) bool {
			return doc.Get[string](condition, "type") == "Ready" && doc.Get[string](condition, "status") == "True" && !isBehind(condition)
		})
	case string(policy.KyvernoCEL):
		return doc.Get[bool](status, "conditionStatus", "ready") && !slices.ContainsFunc(doc.Get[[]any](status, "conditionStatus", "conditions"), isBehind)
	default:
		return true
	}
}

// ResourceOf names an object, whichever incarnation of it.
func ResourceOf(object doc.Object) report.Resource {
	resource := report.ResourceOf(object)
	resource.UID = ""
	return resource
}

// Stub returns an object that has only the name of resource.
func Stub(resource report.Resource) doc.Object {
	metadata := doc.Object{"name": resource.Name}
	if resource.Namespace != "" {
		metadata["namespace"] = resource.Namespace
	}
	return doc.Object{"apiVersion": resource.APIVersion, "kind": resource.Kind, "metadata": metadata}
}

// Find returns the object among all that has the kind and the name of like, or nil.
func Find(all []doc.Object, like doc.Object) doc.Object {
	key := inspect.Key(like)
	for _, object := range all {
		if kube.Name(object) == kube.Name(like) && inspect.Key(object) == key {
			return object
		}
	}
	return nil
}

// Manifest returns a stored object as it could be applied again.
func Manifest(object doc.Object) doc.Object {
	manifest := replay.AsWritten(object, "")
	if len(kube.Annotations(manifest)) == 0 {
		return doc.Delete(manifest, doc.Path{"metadata", "annotations"})
	}
	return manifest
}
