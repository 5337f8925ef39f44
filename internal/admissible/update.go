package admissible

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

//go:embed updates.txt
var updatesText string

// immutability is one entry of updates.txt.
type immutability struct{ fixed, exempt []route }

var immutabilities = sync.OnceValue(func() map[string]immutability {
	table := map[string]immutability{}
	for name, word := range schema.Entries(updatesText) {
		entry := table[name]
		if rest, exempt := strings.CutPrefix(word, "-"); exempt {
			entry.exempt = append(entry.exempt, parseRoute(rest))
		} else if word != "" {
			entry.fixed = append(entry.fixed, parseRoute(word))
		}
		table[name] = entry
	}
	return table
})

// CheckUpdate returns nil if old could be stored and then be replaced by updated, through a
// subresource or, if that is empty, directly. A change that the server would discard is refused.
func CheckUpdate(old, updated doc.Object, subresource string, types *kube.Types) error {
	before, err := decodeValid(old, types)
	if err != nil {
		return fmt.Errorf("the old object: %w", err)
	}
	after, err := decodeValid(updated, types)
	if err != nil {
		return err
	}
	identity := immutability{fixed: []route{{{"apiVersion", "kind"}}, {{"metadata"}, {"name", "namespace", "uid", "resourceVersion", "deletionTimestamp", "deletionGracePeriodSeconds"}}}}
	if err := identity.check(before, after); err != nil {
		return err
	}
	kind := kube.KindOf(after)
	node := schema.Of(kind, types)
	switch {
	case subresource == "status":
		return immutability{fixed: []route{{{"spec"}}}}.check(before, after)
	case subresource == "ephemeralcontainers" && isPod(after):
		return cmp.Or(immutabilities()["Pod/"+subresource].check(before, after),
			demand(includes(after, before, "ephemeralContainers"), "spec.ephemeralContainers: can only be added to"))
	case subresource != "" && (subresource != "scale" || kind.Kind != "Scale"):
		return fmt.Errorf("the rules of the subresource %q of %s are not known", subresource, kind.Kind)
	case node == nil:
		return nil
	case node.Type == "":
		return checkCustom(after, before, node, types.ForKind(kind.GroupKind()).Version(kind.Version))
	case isPod(after):
		err = checkPodUpdate(before, after)
	case node.Type == "Service" && doc.Get[string](before, "spec", "clusterIP") == "None":
		// Whether a headless Service has a selector decides its address families.
		err = immutability{fixed: []route{{{"spec"}, {"selector"}}}}.check(before, after)
	case before["immutable"] == true:
		err = immutability{fixed: []route{{{"immutable", "data", "binaryData", "stringData"}}}}.check(before, after)
	}
	return cmp.Or(err, immutabilities()[kind.Kind].check(before, after))
}

func (i immutability) check(before, after doc.Object) error {
	before, after = i.withoutExempt(before), i.withoutExempt(after)
	for _, fixed := range i.fixed {
		var parent doc.Path
		for _, step := range fixed[:len(fixed)-1] {
			parent = append(parent, step[0])
		}
		for _, key := range fixed[len(fixed)-1] {
			if path := parent.Child(key); !doc.Equal(doc.Get[any](before, path...), doc.Get[any](after, path...)) {
				return fault(path, errors.New("changes where it is immutable"))
			}
		}
	}
	return nil
}

func (i immutability) withoutExempt(object doc.Object) doc.Object {
	if len(i.exempt) > 0 {
		object = clone(object)
	}
	for _, exempt := range i.exempt {
		last := len(exempt) - 1
		exempt[:last].each(object, func(owner doc.Object) {
			maps.DeleteFunc(owner, func(key string, _ any) bool { return slices.Contains(exempt[last], key) })
		})
	}
	return object
}

// includes tells whether a list in whole's spec has every element of that in part's.
func includes(whole, part doc.Object, key string) bool {
	for _, wanted := range doc.Get[[]any](part, "spec", key) {
		if !slices.ContainsFunc(doc.Get[[]any](whole, "spec", key), func(element any) bool { return doc.Equal(element, wanted) }) {
			return false
		}
	}
	return true
}

func checkPodUpdate(before, after doc.Object) error {
	oldDeadline, newDeadline := doc.Get[int64](before, "spec", "activeDeadlineSeconds"), doc.Get[int64](after, "spec", "activeDeadlineSeconds")
	return cmp.Or(
		demand(oldDeadline == 0 || 0 < newDeadline && newDeadline <= oldDeadline, "spec.activeDeadlineSeconds: can only be lowered"),
		demand(includes(after, before, "tolerations"), "spec.tolerations: can only be added to"),
		demand(includes(before, after, "schedulingGates"), "spec.schedulingGates: can only be removed"),
		demand(maps.Equal(appArmorAnnotations(before), appArmorAnnotations(after)), "metadata.annotations: those for AppArmor are immutable"))
}

func appArmorAnnotations(pod doc.Object) kube.StringMap {
	annotations := maps.Clone(kube.Annotations(pod))
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return !strings.HasPrefix(key, appArmorPrefix) })
	return annotations
}
