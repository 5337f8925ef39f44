// Package mocks restates what a test of a classic policy mocks. Such a test sets variables,
// which CEL policies do not have, so it has to supply the objects that they stood for.
package mocks

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/dialect/kyverno/spec"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernofile"
	"sanmon.dev/sanmon/internal/policy"
)

// Scene is what a test supplies. It grows as the test's cases are carried over.
type Scene struct {
	Values kyvernofile.Values
	User   kyvernofile.UserInfo
	// Objects are those of the context file.
	Objects []doc.Object
	// Native says that the output is a native policy, which Kyverno's tests give only a CREATE and no objects.
	Native bool
}

// Carry takes in the mocks under which a rule of source decided an object. It returns the
// operation that they ask for, and the names of those that the rule reads and no object can stand for.
func (s *Scene) Carry(source doc.Object, ruleName string, object doc.Object) (operation policy.Operation, lost []string) {
	for _, rule := range doc.Get[[]any](source, "spec", "rules") {
		name := doc.Get[string](rule, "name")
		if ruleName != "" && !slices.Contains([]string{"", spec.AutogenPrefix, spec.AutogenPrefix + "cronjob-"}, strings.TrimSuffix(ruleName, name)) {
			continue
		}
		// No test looks at a message, and documents always encode.
		text, _ := json.Marshal(doc.Delete(doc.Get[doc.Object](rule), doc.Path{"validate", "message"}))
		mocked := s.mocked(kube.Name(source), name, kube.Name(object))
		for _, variable := range slices.Sorted(maps.Keys(mocked)) {
			value := mocked[variable]
			if variable == kyvernofile.OperationKey {
				if operation = policy.Operation(doc.Get[string](value)); s.Native && operation != policy.Create {
					lost = append(lost, variable)
				}
			} else if reads(text, variable) && !s.supply(source, rule, object, variable, value) {
				lost = append(lost, variable)
			}
		}
	}
	// The others are not among a test's operations, and are the same to Kyverno as CREATE.
	if operation != policy.Update && operation != policy.Delete {
		operation = ""
	}
	return operation, slices.Compact(lost)
}

func (s *Scene) mocked(policyName, ruleName, objectName string) doc.Object {
	mocked := doc.Object{}
	maps.Copy(mocked, s.Values.Global)
	for _, p := range s.Values.Policies {
		for _, resource := range p.Resources {
			if p.Name == policyName && resource.Name == objectName {
				maps.Copy(mocked, resource.Values)
			}
		}
		for _, rule := range p.Rules {
			if p.Name == policyName && rule.Name == ruleName {
				maps.Copy(mocked, rule.Values)
				for name, values := range rule.ForeachValues {
					mocked[name] = doc.Get[any](values, "0")
				}
			}
		}
	}
	return mocked
}

// reads tells from a rule's text whether it may read a variable.
func reads(rule []byte, variable string) bool {
	steps := strings.SplitN(variable, ".", 3)
	root := steps[0]
	if root == "request" && len(steps) > 1 {
		root += "." + steps[1]
	}
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(root) + `\b`).Match(rule)
}

// supply reports whether the scene now gives a variable its value, or the mock never had an effect.
func (s *Scene) supply(source doc.Object, rule any, object doc.Object, variable string, value any) bool {
	root, below, _ := strings.Cut(variable, ".")
	entry := entryOf(rule, root)
	text, isText := value.(string)
	switch {
	case entry["variable"] != nil:
		return true
	case entry["configMap"] != nil:
		key, inData := strings.CutPrefix(below, "data.")
		namespace := cmp.Or(doc.Get[string](entry, "configMap", "namespace"), kube.Namespace(source), "default")
		return inData && isText && !s.Native && s.setData(namespace, doc.Get[string](entry, "configMap", "name"), strings.Trim(key, `"`), text)
	case variable == "request.namespace":
		return text == kube.Namespace(object)
	case variable == "serviceAccountName" && isText:
		s.User.User.Username = cmp.Or(s.User.User.Username, "system:serviceaccount:default:"+text)
		return strings.HasSuffix(s.User.User.Username, ":"+text)
	case strings.HasPrefix(variable, "request.object."):
		return doc.Equal(doc.Get[any](object, strings.Split(variable, ".")[2:]...), value)
	}
	return false
}

// entryOf finds a context entry, in the rule or in one of its loops.
func entryOf(tree any, name string) doc.Object {
	for _, entry := range doc.Get[[]any](tree, "context") {
		if doc.Get[string](entry, "name") == name {
			return doc.Get[doc.Object](entry)
		}
	}
	for _, holder := range []any{tree, doc.Get[any](tree, "validate"), doc.Get[any](tree, "mutate"), doc.Get[any](tree, "generate")} {
		for _, loop := range doc.Get[[]any](holder, "foreach") {
			if entry := entryOf(loop, name); entry != nil {
				return entry
			}
		}
	}
	return nil
}

// setData fails for a computed name, and for a key to which another case gave another value.
func (s *Scene) setData(namespace, name, key, text string) bool {
	if strings.Contains(namespace+name, "{{") {
		return false
	}
	i := slices.IndexFunc(s.Objects, func(o doc.Object) bool {
		return o["kind"] == "ConfigMap" && kube.Namespace(o) == namespace && kube.Name(o) == name
	})
	if i < 0 {
		i, s.Objects = len(s.Objects), append(s.Objects, doc.Object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": doc.Object{"name": name, "namespace": namespace}})
	}
	if known, isSet := doc.Lookup(s.Objects[i], "data", key); isSet {
		return known == text
	}
	s.Objects[i] = doc.Set(s.Objects[i], doc.Path{"data", key}, text)
	return true
}
