package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/dialect/kyverno/anchor"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/schema"
)

// anyKey stands in a path for a key or an index that is not known. Lists may also be left out.
const anyKey = "*"

// mention is one place where a policy names a field of the object.
type mention struct {
	at policy.Location
	// paths are the fields that it may mean.
	paths []doc.Path
	// inCode says that it stands in an expression, which may have been written for more kinds than the rule matches.
	inCode bool
	writes bool
}

// stray is where a path leaves a schema.
type stray struct {
	parent doc.Path
	key    string
	node   *schema.Node
}

// follow returns nil if node has the path, or may have it.
func follow(node *schema.Node, path doc.Path) *stray {
	var parent doc.Path
	for _, key := range path {
		isIndex := key == anyKey || strings.Trim(key, "-0123456789") == ""
		if node.Form == schema.List && isIndex {
			node = node.Element
			continue
		}
		for node.Form == schema.List {
			// In CEL, 'x' in list looks the same as a key of a map.
			if node = node.Element; node.Form == schema.String {
				return nil
			}
		}
		switch {
		case isIndex, strings.ContainsAny(key, "*?$") || strings.Contains(key, "{{") || strings.Contains(key, "__"):
			return nil
		case node.Form == schema.Map && node.Element.Form == schema.String:
			node = node.Element
		case node.Form == schema.Object && node.Fields[key] != nil:
			node = node.Fields[key]
		case node.Form == schema.Object && len(node.Fields) > 0, node.Form == schema.String, node.Form == schema.Boolean, node.Form == schema.Integer:
			return &stray{parent, key, node}
		default:
			return nil
		}
		parent = parent.Child(key)
	}
	return nil
}

// strayFrom returns nil if any schema has any of the paths, and otherwise the way that came furthest.
func strayFrom(schemas []*schema.Node, paths []doc.Path) (furthest *stray) {
	for _, node := range schemas {
		for _, path := range paths {
			found := follow(node, path)
			if found == nil {
				return nil
			}
			if furthest == nil || len(found.parent) > len(furthest.parent) {
				furthest = found
			}
		}
	}
	return furthest
}

func isMetadata(path doc.Path) bool { return len(path) > 0 && path[0] == "metadata" }

// checkFields reports each field, once, that none of the subject's kinds has.
func (d *document) checkFields(s subject, mentions []mention) {
	owner, schemas := strings.Join(s.kinds(), " or "), s.schemas
	if s.open || len(schemas) == 0 {
		owner, schemas = "an object", []*schema.Node{{Form: schema.Object, Fields: map[string]*schema.Node{"metadata": schema.Metadata()}}}
		mentions = slices.DeleteFunc(slices.Clone(mentions), func(m mention) bool {
			return slices.ContainsFunc(m.paths, func(path doc.Path) bool { return !isMetadata(path) })
		})
	}
	// Code that fits these kinds somewhere may have branches for others.
	fits := slices.ContainsFunc(mentions, func(m mention) bool {
		return slices.ContainsFunc(m.paths, func(path doc.Path) bool {
			return !isMetadata(path) && len(path) > 0 && (len(path) > 1 || path[0] != "spec") && !slices.Contains([]string{"kind", "apiVersion"}, path[0]) &&
				strayFrom(schemas, []doc.Path{path}) == nil
		})
	})
	d.reportStrays(owner, schemas, slices.DeleteFunc(slices.Clone(mentions), func(m mention) bool {
		return m.inCode && fits && strayFrom(schemas, m.paths) != nil && strayFrom(d.builtInSchemas(), m.paths) == nil
	}))
}

func (d *document) reportStrays(owner string, schemas []*schema.Node, mentions []mention) {
	seen := map[string]bool{}
	for _, m := range slices.SortedStableFunc(slices.Values(mentions), func(a, b mention) int { return cmp.Compare(len(a.paths[0]), len(b.paths[0])) }) {
		found := strayFrom(schemas, m.paths)
		if found == nil || seen[found.parent.Child(found.key).String()] {
			continue
		}
		field := found.parent.Child(found.key).String()
		seen[field] = true
		fix := suggest(found.key, slices.Sorted(maps.Keys(found.node.Fields)), "Correct the path.")
		if moved := placeOf(found.key, found.node, 4); moved != nil {
			fix = "Write " + found.parent.Child(moved...).String() + "."
		} else if found.node.Form != schema.Object {
			fix = fmt.Sprintf("%s is %s. Quote a key that has dots in it.", found.parent, found.node.Form)
		}
		d.reportAt(UnknownField, m.at, fmt.Sprintf("%s has no field %s", owner, field), fix)
	}
}

// placeOf finds a field that was looked for too high up, as containers is in the spec of a Deployment.
func placeOf(key string, node *schema.Node, depth int) doc.Path {
	if node.Fields[key] != nil {
		return doc.Path{key}
	}
	for _, name := range []string{"spec", "template", "jobTemplate", "metadata", "securityContext"} {
		if below := node.Fields[name]; below != nil && depth > 0 {
			if path := placeOf(key, below, depth-1); path != nil {
				return doc.Path{name}.Child(path...)
			}
		}
	}
	return nil
}

func (l *linter) builtInSchemas() (schemas []*schema.Node) {
	for known := range l.types.All() {
		for _, version := range known.Versions {
			if node := schema.Of(kubeschema.GroupVersionKind{Group: known.Group, Version: version, Kind: known.Kind}, l.types); node != nil {
				schemas = append(schemas, node)
			}
		}
	}
	return schemas
}

// comment finds one in Rego or CEL.
var comment = lazyregexp.New(`(?m)(^|\s)(#|//).*$`)

// checkInitContainers looks for a check of what an init container can do just as well. Code is where they would be named.
func (d *document) checkInitContainers(code doc.Path, mentions []mention) {
	named := false
	d.eachText(code, func(at doc.Path, text string) {
		named = named || !strings.HasPrefix(at[len(at)-1], "message") && strings.Contains(comment().ReplaceAllString(text, ""), "initContainers")
	})
	if named || slices.Contains(d.reported[d.Location], InitContainers) {
		return
	}
	for _, m := range mentions {
		for _, path := range m.paths {
			path = slices.DeleteFunc(slices.Clone(path), func(key string) bool { return key == anyKey })
			i := slices.Index(path, "containers")
			if i < 1 || path[i-1] != "spec" || i+1 == len(path) || !slices.Contains([]string{"image", "securityContext", "env", "envFrom", "volumeMounts", "resources"}, path[i+1]) {
				continue
			}
			d.reported[d.Location] = append(d.reported[d.Location], InitContainers)
			d.reportAt(InitContainers, m.at, path[i+1]+" is checked in containers, but not in initContainers, which can do the same",
				"Check initContainers too, and ephemeralContainers if they matter.")
			return
		}
	}
}

// mayBeMissing reports whether keys, which may have anchors, lead through a field that many objects leave out and that has no default.
func mayBeMissing(keys []string) bool {
	return slices.ContainsFunc(keys, func(written string) bool {
		_, key := anchor.Parse(written)
		return slices.Contains([]string{"labels", "annotations", "securityContext", "resources"}, key)
	})
}
