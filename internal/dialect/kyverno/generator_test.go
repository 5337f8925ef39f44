package kyverno_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"sanmon.dev/sanmon/internal/doc"
)

type object = doc.Object

// generator makes random rules, and objects that they have something to say about.
type generator struct{ *rand.Rand }

func (g generator) pick(values ...any) any { return values[g.IntN(len(values))] }

func (g generator) text(values ...string) string { return values[g.IntN(len(values))] }

func (g generator) some(most int, make func() any) []any {
	list := []any{}
	for range g.IntN(most + 1) {
		list = append(list, make())
	}
	return list
}

func (g generator) scalar() any { return g.pick(scalars()...) }

func scalars() []any {
	return []any{nil, "", "a", "ab", "b", "*", "a*", true, false, "true", int64(0), int64(1), int64(5), int64(-3), int64(90), 1.5,
		"0", "5", "1.5", "1Gi", "1024Mi", "500m", "1h", "90s", "1.2.3", "1.10.0", "1-10", `["a","b"]`, int64(1000680001), "1000680001"}
}

func operators() []string {
	return []string{"Equals", "NotEquals", "AnyIn", "AllIn", "AnyNotIn", "AllNotIn", "GreaterThan", "GreaterThanOrEquals",
		"LessThan", "LessThanOrEquals", "DurationGreaterThan", "DurationLessThanOrEquals"}
}

func (g generator) value(depth int) any {
	switch choice := g.IntN(10); {
	case depth == 0 || choice < 4:
		return g.scalar()
	case choice < 7:
		return g.fields(depth)
	case choice < 9:
		return g.some(3, func() any { return g.fields(depth) })
	default:
		return g.some(3, g.scalar)
	}
}

func (g generator) fields(depth int) object {
	fields := object{}
	for range g.IntN(5) {
		fields[g.text("a", "b", "c")] = g.value(depth - 1)
	}
	return fields
}

func (g generator) labels() object {
	labels := object{}
	for range g.IntN(3) {
		labels[g.text("app", "tier", "x.io/a")] = g.text("", "a", "b")
	}
	return labels
}

func (g generator) widget(name string) object {
	return object{"apiVersion": "example.com/v1", "kind": "Widget", "spec": g.fields(3),
		"metadata": object{"name": name, "namespace": g.text("shop", "lab"), "labels": g.labels(), "annotations": g.labels()}}
}

func (g generator) variable(root string) string {
	return "{{ " + root + g.text(".a", ".b", ".c", ".a.b", ".a[].b", ".b[0]") + g.text("", " || ''", " || `[]`", " || `0`") + " }}"
}

func (g generator) leaf(root string) any {
	switch g.IntN(12) {
	case 0:
		return g.text("", ">", "x-") + g.variable(root)
	case 1, 2, 3:
		return g.scalar()
	default:
		return g.text("*", "*", "?*", "!a", "!*", "a | b", "a* & !ab", ">0", "<5", ">=1", "<=1Gi", ">1m", "<2h", "!5", "0-5", "1!-5", "512Mi-2Gi", "!true", "> 1 & < 100 | a")
	}
}

func (g generator) pattern(root string, depth int) object {
	pattern := object{}
	for range 1 + g.IntN(2) {
		anchor := g.text("%s", "%s", "=(%s)", "=(%s)", "=(%s)", "(%s)", "<(%s)", "X(%s)", "^(%s)")
		value := g.leaf(root)
		switch choice := g.IntN(8); {
		case anchor == "^(%s)" && depth == 0:
			anchor = "%s"
		case anchor == "^(%s)", depth > 0 && choice < 2:
			value = []any{g.pattern(root, depth-1)}
		case depth > 0 && choice < 4:
			value = g.pattern(root, depth-1)
		case choice == 4:
			value = []any{value}
		}
		pattern[fmt.Sprintf(anchor, g.text("a", "b", "c"))] = value
	}
	return pattern
}

func (g generator) conditions(root string) object {
	operand := func(variables int) any {
		switch choice := g.IntN(6); {
		case choice < variables:
			return g.variable(root)
		case choice == 5:
			return g.some(3, func() any { return cmp.Or(g.scalar(), "a") })
		default:
			return cmp.Or(g.scalar(), "a")
		}
	}
	condition := func() any {
		return object{"key": operand(3), "value": operand(1), "message": g.text("", "", "why"), "operator": g.text(operators()...)}
	}
	if g.IntN(3) > 0 {
		return object{"all": []any{condition()}}
	}
	return object{"any": append(g.some(1, condition), condition()), "all": g.some(1, condition)}
}

func (g generator) check(root string, wrap func(object) object, depth int) object {
	switch choice := g.IntN(9); {
	case choice < 3:
		return object{"pattern": wrap(g.pattern(root, 2))}
	case choice == 3:
		return object{"anyPattern": []any{wrap(g.pattern(root, 1)), wrap(g.pattern(root, 1))}}
	case choice < 7 || depth == 0:
		return object{"deny": object{"conditions": g.conditions(root)}}
	default:
		loop := g.check("element", func(pattern object) object { return pattern }, depth-1)
		loop["list"] = root + g.text(".a", ".b", ".[a, b][]", ".c[].a")
		if g.IntN(4) == 0 {
			loop["preconditions"] = g.conditions("element")
		}
		return object{"foreach": []any{loop}}
	}
}

func (g generator) filter() object {
	resources := object{"kinds": []any{g.text("Widget", "Widget", "example.com/v1/Widget", "v1/Widget", "example.com/*/Widget")}}
	switch g.IntN(12) {
	case 0:
		resources["names"] = []any{"w1*"}
	case 1:
		resources["namespaces"] = []any{"sh?p"}
	case 2:
		resources["selector"] = object{"matchLabels": object{g.text("app", "x.io/*"): g.text("a", "?*")}}
	case 3:
		resources["annotations"] = object{g.text("app", "x.io/*"): g.text("a", "*")}
	case 4:
		resources["operations"] = []any{g.text("CREATE", "UPDATE", "DELETE")}
	}
	return object{"resources": resources}
}

func (g generator) validateRule() object {
	const root = "request.object.spec"
	validate := g.check(root, func(pattern object) object { return object{"spec": pattern} }, 2)
	if g.IntN(12) == 0 {
		key := fmt.Sprintf(g.text("%s", "=(%s)", "X(%s)", "(%s)"), g.text("app", "x.io/*"))
		validate = object{"pattern": object{"metadata": object{"labels": object{key: g.text("a", "?*", "*")}}}}
	}
	validate["failureAction"] = g.text("Enforce", "Audit")
	validate["message"] = g.text("", "no", "no.", "{{ request.object.metadata.name }} is wrong", "has "+g.variable(root))
	rule := object{"name": "rule", "match": object{"any": []any{g.filter()}}, "validate": validate}
	switch g.IntN(10) {
	case 0:
		rule["preconditions"] = g.conditions(root)
	case 1:
		rule["exclude"] = object{"any": []any{g.filter()}}
	case 2:
		rule["context"] = []any{object{"name": "own", "variable": object{"jmesPath": root + ".a", "default": g.pick(nil, object{"a": "a"})}}}
		rule["preconditions"] = g.conditions("own")
	}
	return rule
}

// sparse keeps about half of the fields, and all that are named.
func (g generator) sparse(fields object, kept ...string) object {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(kept, key) && g.IntN(2) == 0 {
			delete(fields, key)
		}
	}
	return fields
}

// distinct makes one element for some of the keys, in a random order.
func (g generator) distinct(make func(key string) any, keys ...string) []any {
	list := []any{}
	for _, i := range g.Perm(len(keys))[:1+g.IntN(len(keys))] {
		list = append(list, make(keys[i]))
	}
	return list
}

func (g generator) container(name string) any {
	return g.sparse(object{
		"name": name, "image": g.text("web:1", "db:latest"), "imagePullPolicy": g.text("Always", "Never"), "args": []any{g.text("x", "y")},
		"env":             g.distinct(func(name string) any { return object{"name": name, "value": g.text("1", "on", "v")} }, "A", "B", "C"),
		"ports":           []any{g.sparse(object{"containerPort": g.pick(int64(80), int64(443)), "protocol": "TCP", "name": g.text("p", "q")}, "containerPort")},
		"securityContext": g.sparse(object{"runAsUser": g.pick(int64(0), int64(1000680001)), "privileged": g.pick(true, false)}),
	}, "name", "image")
}

func (g generator) podBody() object {
	return object{
		"metadata": g.sparse(object{"labels": g.labels(), "finalizers": g.distinct(func(name string) any { return name }, "x.io/a", "x.io/b")}),
		"spec": g.sparse(object{
			"containers": g.distinct(g.container, "one", "two", "three"), "hostNetwork": g.pick(true, false), "priority": g.pick(int64(1), nil),
			"tolerations": []any{object{"key": g.text("a", "b")}},
			"volumes":     g.distinct(func(name string) any { return object{"name": name, "emptyDir": g.sparse(object{"medium": "Memory"})} }, "v", "w"),
		}, "containers"),
	}
}

func (g generator) pod(name string) object {
	pod := doc.Set(doc.Set(g.podBody(), doc.Path{"metadata", "name"}, name), doc.Path{"metadata", "namespace"}, "shop")
	pod["apiVersion"], pod["kind"] = "v1", "Pod"
	return pod
}

// anchored puts anchors, nulls and directives into a patch.
func (g generator) anchored(tree any, depth int) any {
	switch tree := tree.(type) {
	case []any:
		if _, ofObjects := tree[0].(object); ofObjects {
			// Of several anchored elements Kyverno removes the wrong ones.
			tree[0] = g.anchored(tree[0], depth+1)
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			value := tree[key]
			_, isText := value.(string)
			switch choice := g.IntN(14); {
			case depth == 0 || choice > 5 || key == "containerPort":
				tree[key] = g.anchored(value, depth+1)
			case key == "name" && choice == 5:
				tree["$patch"] = g.text("delete", "replace")
			case key == "name" || isText && choice < 2:
				delete(tree, key)
				tree[g.text("(", "(", "(", "<(")+key+")"] = g.pick(value, "*", "*o*")
			case choice == 5 && !isText:
				tree[key] = nil
			default:
				delete(tree, key)
				tree["+("+key+")"] = value
			}
		}
	}
	return tree
}

func (g generator) jsonPatch() string {
	pointer := func() string {
		return g.text("/metadata/labels/app", "/metadata/annotations/x.io~1a", "/spec/tolerations/-", "/spec/tolerations/0", "/spec/tolerations/-1/key",
			"/spec/containers/0/args/1", "/spec/containers/1/env/0/value", "/spec/containers/-1/image", "/spec/x/y/2/z", "/spec/priority", "/spec/hostNetwork/x")
	}
	operation := func() any {
		op := object{"op": g.text("add", "add", "add", "remove", "replace", "copy", "move", "test"), "path": pointer(), "value": g.pick("a", "b")}
		if op["op"] == "copy" || op["op"] == "move" {
			op["from"] = g.text("/spec/containers/0/name", "/spec/containers/0/args/0")
		}
		return op
	}
	text, _ := json.Marshal(append(g.some(1, operation), operation())) // A tree always encodes.
	return string(text)
}

func (g generator) mutateRule(podName string) object {
	mutate := object{"patchStrategicMerge": g.anchored(g.podBody(), 0)}
	switch g.IntN(6) {
	case 0:
		mutate = object{"patchesJson6902": g.jsonPatch()}
	case 2:
		mutate = object{"patchStrategicMerge": object{"spec": object{g.text("hostNetwork", "priority", "hostname"): g.scalar(),
			"containers": []any{object{"(name)": "*", g.text("image", "+(tty)", "args"): g.pick(g.scalar(), []any{g.scalar()})}}}}}
	case 1:
		element := g.anchored(g.container("{{ element.name }}"), 1)
		mutate = object{"foreach": []any{object{"list": "request.object.spec.containers", "patchStrategicMerge": object{"spec": object{"containers": []any{element}}}}}}
	}
	return object{"name": "rule", "mutate": mutate, "match": object{"any": []any{object{"resources": object{"kinds": []any{"Pod"}, "names": []any{podName}}}}}}
}

func clusterPolicy(name string, rule object) object {
	return object{"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": object{"name": name}, "spec": object{"background": false, "rules": []any{rule}}}
}
