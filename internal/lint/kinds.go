package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/schema"
)

// selector is one entry by which a policy names what it is about. An empty list means all.
type selector struct {
	at               doc.Path
	groups, versions []string
	// name is a kind, or with isResource a plural.
	name, subresource string
	isResource        bool
}

// subject is the objects that a rule is about, as far as they are known.
type subject struct {
	types   []kube.Type
	schemas []*schema.Node
	// open says that there are also others, of which only the metadata is known.
	open bool
	// everything is where all kinds are selected, if anywhere.
	everything doc.Path
}

func (s *subject) add(other subject) {
	s.types, s.schemas, s.open = append(s.types, other.types...), append(s.schemas, other.schemas...), s.open || other.open
}

func (s subject) kinds() (kinds []string) {
	for _, known := range s.types {
		if !slices.Contains(kinds, known.Kind) {
			kinds = append(kinds, known.Kind)
		}
	}
	return kinds
}

// only reports whether all that the subject can be is known, and as wanted.
func (s subject) only(wanted func(kube.Type) bool) bool {
	return !s.open && len(s.types) > 0 && !slices.ContainsFunc(s.types, func(known kube.Type) bool { return !wanted(known) })
}

func isClusterWide(known kube.Type) bool { return !known.Namespaced && known.Kind != "Namespace" }

func lists(patterns []string, name string) bool {
	return len(patterns) == 0 || glob.CompileSet(patterns).Match(name)
}

func (s selector) nameOf(known kube.Type) string {
	if s.isResource {
		return known.Resource
	}
	return known.Kind
}

// resolve returns what selectors select, without a word about their faults.
func (l *linter) resolve(selectors []selector) (s subject) {
	for _, entry := range selectors {
		if glob.HasWildcard(entry.name) {
			if s.open = true; entry.name == "*" && lists(entry.groups, "any.example") && slices.Contains([]string{"", "*"}, entry.subresource) {
				s.everything = entry.at
			}
			continue
		}
		described := false
		for _, known := range l.selected(entry) {
			s.types = append(s.types, known)
			for _, version := range known.Versions {
				node := schema.Of(kubeschema.GroupVersionKind{Group: known.Group, Version: version, Kind: known.Kind}, l.types)
				if node != nil && lists(entry.versions, version) {
					s.schemas, described = append(s.schemas, node), true
				}
			}
		}
		// The request for most subresources has an object of another kind.
		s.open = s.open || !described || !slices.Contains([]string{"", "status", "ephemeralcontainers", "resize"}, entry.subresource)
	}
	return s
}

func (l *linter) selected(entry selector) (types []kube.Type) {
	for known := range l.types.All() {
		if entry.nameOf(known) == entry.name && lists(entry.groups, known.Group) {
			types = append(types, known)
		}
	}
	return types
}

// checkSelectors reports the entries that select nothing, and returns what the others do.
func (d *document) checkSelectors(selectors []selector) subject {
	for _, entry := range selectors {
		if entry.name == "" || glob.HasWildcard(entry.name) || strings.Contains(entry.name, "{{") {
			continue
		}
		// An old version beside the present one is there for old clusters.
		hasSibling := slices.ContainsFunc(selectors, func(other selector) bool { return other.name == entry.name && d.isServed(other) })
		switch removal := removalOf(entry); {
		case hasSibling:
		case removal == "":
			d.checkUnserved(entry)
		case !d.huntsVersions():
			d.report(Deprecated, entry.at, entry.name+" "+removal, "Match the kind and version that replaced it, or remove the rule.")
		}
	}
	return d.resolve(selectors)
}

func (l *linter) isServed(entry selector) bool {
	return slices.ContainsFunc(l.selected(entry), func(known kube.Type) bool {
		return known.Kind != "PodSecurityPolicy" && slices.ContainsFunc(known.Versions, func(version string) bool { return lists(entry.versions, version) })
	})
}

// checkUnserved tells a slip from a custom resource, about which nothing is known.
func (d *document) checkUnserved(entry selector) {
	if found := d.selected(entry); len(found) > 0 {
		// Without a group, a custom resource may have the name of a built-in one.
		if len(entry.groups) > 0 && !slices.Contains(entry.groups, "*") {
			d.report(UnknownKind, entry.at, fmt.Sprintf("%s has no version %s", entry.name, strings.Join(entry.versions, " or ")), "Write "+quote(found[0].Versions[0])+".")
		}
		return
	}
	if slices.Contains(subresourceKinds(), entry.name) {
		return
	}
	closed := len(entry.groups) > 0 && !slices.ContainsFunc(entry.groups, func(group string) bool { return !isClosed(group) })
	var meant, elsewhere string
	for known := range d.types.All() {
		switch name := entry.nameOf(known); {
		case name == entry.name:
			elsewhere = cmp.Or(elsewhere, quote(known.Group))
		case lists(entry.groups, known.Group) && (isSlipFor(entry.name, name) || strings.EqualFold(entry.name, known.Kind) || strings.EqualFold(entry.name, known.Resource)):
			meant = name
		}
	}
	switch where := "in the group " + strings.Join(quoted(entry.groups), " or "); {
	case elsewhere != "" && closed:
		d.report(UnknownKind, entry.at, fmt.Sprintf("there is no %s %s", entry.name, where), "Name its group, "+elsewhere+".")
	case meant != "":
		d.report(UnknownKind, entry.at, quote(entry.name)+" matches nothing that is built in", "Write "+quote(meant)+".")
	case closed:
		d.report(UnknownKind, entry.at, fmt.Sprintf("there is no %s %s", entry.name, where), "Correct the name or the group.")
	}
}

// isClosed reports whether no custom resource can be in a group. Those need a dot in theirs, and no version.
func isClosed(group string) bool {
	return !glob.HasWildcard(group) && (!strings.Contains(group, ".") || strings.Contains(group, "/") || group == "rbac.authorization.k8s.io" || group == "networking.k8s.io")
}

// isSlipFor is strict, since many custom kinds have names like built-in ones: Route and Role.
func isSlipFor(written, name string) bool {
	letters := func(word string) []byte { return slices.Sorted(slices.Values([]byte(strings.ToLower(word)))) }
	distance := levenshtein.ComputeDistance(strings.ToLower(written), strings.ToLower(name))
	return distance <= 1 && len(name) > 4 || distance <= 2 && slices.Equal(letters(written), letters(name))
}

func quoted(texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, quote(text))
	}
	return all
}

// subresourceKinds are those of requests, which nothing stores.
func subresourceKinds() []string {
	return strings.Fields("Scale Eviction TokenRequest PodExecOptions PodAttachOptions PodPortForwardOptions PodProxyOptions NodeProxyOptions ServiceProxyOptions")
}

func (d *document) checkWildcard(s subject) {
	if s.everything != nil {
		d.report(WildcardMatch, s.everything, "the rule matches every kind, so Events, Leases and all other writes wait for it, and its errors can block them",
			"List the kinds that it is about.")
	}
}
