package contract

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/gatekeeper"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/policy"
)

// holdsParameters returns a test for the objects that the policies may take parameters
// from: those of a paramKind and, for Kyverno, which has no such thing, ConfigMaps.
func (impl *implementation) holdsParameters() func(doc.Object) bool {
	kinds := map[schema.GroupKind]bool{
		{Kind: "ConfigMap"}: slices.ContainsFunc(impl.rules, func(rule *policy.Rule) bool { return rule.Executor.Family() == policy.KyvernoFamily }),
	}
	for _, source := range impl.policies {
		fields(source.Object["spec"], func(key string, value any) {
			if key == "paramKind" {
				kinds[kube.KindOf(doc.Get[doc.Object](value)).GroupKind()] = true
			}
		})
	}
	return func(object doc.Object) bool { return kinds[kube.KindOf(object).GroupKind()] }
}

// setting is the value that one document gives a parameter.
type setting struct {
	holder string
	value  any
	// text says that the holder can only store strings.
	text bool
}

func (r *run) parametersProblem(impl *implementation) string {
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(r.Parameters)) {
		wanted, settings := r.Parameters[name], impl.settings(name, r.shared)
		if len(settings) == 0 {
			problems = append(problems, "there is no parameter "+name)
		}
		for _, s := range settings {
			if !s.equals(wanted) {
				problems = append(problems, fmt.Sprintf("%s is %s in %s, not %s", name, show(s.value), s.holder, show(wanted)))
			}
		}
	}
	return strings.Join(problems, "; ")
}

func (impl *implementation) settings(name string, shared []doc.Object) []setting {
	settings := impl.variables(name)
	add := func(object doc.Object, parents ...doc.Path) {
		kind := kube.KindOf(object).Kind
		for _, parent := range parents {
			if value, found := doc.Lookup(object, parent.Child(name)...); found {
				settings = append(settings, setting{kind + " " + kube.Name(object), value, kind == "ConfigMap"})
				return
			}
		}
	}
	for _, source := range impl.policies {
		if gatekeeper.IsConstraint(source) {
			add(source.Object, doc.Path{"spec", "parameters"})
		}
	}
	for _, object := range impl.parameterObjects(shared) {
		add(object, doc.Path{"data"}, doc.Path{"spec"}, nil)
	}
	return settings
}

// parameterObjects leaves out those that only lie beside the ones that the cases made the rules read.
func (impl *implementation) parameterObjects(shared []doc.Object) []doc.Object {
	var all, read []doc.Object
	holdsParameters := impl.holdsParameters()
	for _, object := range slices.Concat(impl.objects, shared) {
		if holdsParameters(object) {
			if all = append(all, object); impl.lookedUp[identityOf(object)] {
				read = append(read, object)
			}
		}
	}
	if len(read) > 0 {
		return read
	}
	return all
}

// variables returns the values of a Kyverno values file whose dotted names end in name.
func (impl *implementation) variables(name string) (settings []setting) {
	sets := []doc.Object{impl.inputs.Values.Global}
	for _, values := range impl.inputs.Values.Policies {
		if !slices.ContainsFunc(impl.rules, func(rule *policy.Rule) bool { return rule.Policy.Name == values.Name }) {
			continue
		}
		for _, rule := range values.Rules {
			sets = append(sets, rule.Values)
		}
		for _, resource := range values.Resources {
			sets = append(sets, resource.Values)
		}
	}
	for _, set := range sets {
		set = maps.Clone(set)
		maps.DeleteFunc(set, func(key string, _ any) bool { return isAboutRequest(key) })
		fields(set, func(key string, value any) {
			if strings.HasSuffix("."+key, "."+name) {
				settings = append(settings, setting{"the values file", value, true})
			}
		})
	}
	return settings
}

func isAboutRequest(variable string) bool { return strings.HasPrefix(variable+".", "request.") }

// equals lets text stand for the number, boolean, list or object that it spells in JSON,
// and for a list of strings that it separates by commas.
func (s setting) equals(wanted any) bool {
	text, isText := s.value.(string)
	if _, wantsText := wanted.(string); wantsText || !isText || !s.text {
		return doc.Equal(s.value, wanted)
	}
	if decoded, err := doc.Decode(text); err == nil && doc.Equal(decoded, wanted) {
		return true
	}
	return doc.Equal(doc.List(strings.Split(strings.ReplaceAll(text, ", ", ","), ",")), wanted)
}

func show(value any) string {
	text, _ := json.Marshal(value) // A document always encodes.
	return string(text)
}
