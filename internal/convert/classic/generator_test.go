package classic_test

import (
	"math/rand/v2"
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// dice makes up Pods, and rules that read them.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// some returns an object with a value for each field. Those whose names end in ? are left out now and then.
func (d dice) some(fields ...any) doc.Object {
	object := doc.Object{}
	for i := 0; i < len(fields); i += 2 {
		written, _ := fields[i].(string)
		if name, optional := strings.CutSuffix(written, "?"); !optional || d.IntN(3) > 0 {
			if value, isObject := fields[i+1].(doc.Object); !optional || !isObject || len(value) > 0 {
				object[name] = fields[i+1]
			}
		}
	}
	return object
}

func (d dice) list(element func(i int) any) []any {
	list := make([]any, 1+d.IntN(2))
	for i := range list {
		list[i] = element(i)
	}
	return list
}

func (d dice) texts(choices ...string) []any {
	return d.list(func(int) any { return pick(d, choices...) })
}

func (d dice) containers(names ...string) []any {
	return d.list(func(i int) any {
		return d.some("name", names[i], "args?", d.texts("a", "b", "--debug"),
			"image", pick(d, "nginx", "nginx:1.2.3", "ghcr.io/acme/web:latest", "localhost:5000/db@sha256:"+strings.Repeat("a", 64)),
			"ports?", d.list(func(int) any {
				return d.some("containerPort", pick[int64](d, 2, 80, 443), "hostPort?", pick[int64](d, 80, 5000), "name?", pick(d, "web", "db"))
			}),
			"resources", d.some("limits?", d.some("memory?", pick(d, "512Mi", "1Gi", "2Gi"), "cpu?", pick(d, "500m", "1", "2"))),
			"securityContext?", d.some("privileged?", pick(d, true, false), "runAsUser?", pick[int64](d, 0, 2, 1000),
				"capabilities?", d.some("add?", d.texts("CHOWN", "NET_RAW"), "drop?", d.texts("ALL", "NET_RAW"))))
	})
}

func (d dice) pod() doc.Object {
	return d.some("apiVersion", "v1", "kind", "Pod",
		"metadata", d.some("name", pick(d, "web", "db-a"), "namespace", pick(d, "shop", "dev"),
			"labels?", d.some("app?", pick(d, "web", "db", "Web", ""), "acme.io/team?", pick(d, "a", "b"), "acme.io/tier?", pick(d, "a", "web")),
			"annotations?", d.some("ttl?", pick(d, "90s", "2h", "soon"), "count?", pick(d, "2", "80", "many"), "version?", pick(d, "1.2.3", "2.0.0", "new"),
				"hosts?", pick(d, "a,b", "web", `["a","web"]`), "since?", pick(d, "2024-01-02T03:04:05Z", "2031-01-01T00:00:00Z"))),
		"spec", d.some("containers", d.containers("web", "db"), "initContainers?", d.containers("a", "b"),
			"hostNetwork?", true, "priority?", pick[int64](d, -5, 0, 2, 80), "serviceAccountName?", pick(d, "web", "default"),
			"nodeSelector?", d.some("app?", pick(d, "web", "db"), "zone?", "a"),
			"volumes?", d.list(func(i int) any {
				return doc.Object{"name": []string{"a", "web"}[i], pick(d, "hostPath", "nfs"): doc.Object{"path": pick(d, "/var/run", "/data/../etc")}}
			})))
}

// grammar has the forms of a query by its sort. <sort> stands for another; the first list needs no more depth.
func grammar() map[string][2][]string {
	return map[string][2][]string{
		"text": {{
			"'web'", "'a'", "$.metadata.name", "$.metadata.labels.app", `$.metadata.labels."acme.io/team"`, "$.spec.serviceAccountName",
			"request.namespace", "request.operation", "<container>.name", "<container>.image", "$.metadata.annotations.hosts",
			"images.containers.web.registry", "images.containers.db.tag", "request.oldObject.metadata.labels.app", "request.userInfo.username",
		}, {
			"(<text> || '')", "(<text> || <text>)", "(<texts>)[0]", "(<texts>)[-1]", "to_upper(<text>)", "to_lower(<text>)", "join('-', <texts>)",
			"replace_all(<text>, 'e', 'a')", "replace(<text>, 'e', '', `1`)", "trim(<text>, 'wb')", "trim_prefix(<text>, 'w')", "truncate(<text>, `2`)",
			"not_null(<text>, <text>)", "to_string(<number>)", "to_string(<flag>)", "(<flag> && 'a' || 'web')", "lookup(<map>, <text>)", "max(<texts>)",
			"regex_replace_all('(e)b', <text>, '$1')", "base64_decode(base64_encode(<text>))", "type(<any>)", "image_normalize(<container>.image)",
		}},
		"number": {{"`2`", "`80`", "`1.5`", "$.spec.priority", "<container>.securityContext.runAsUser", "<container>.ports[0].hostPort"}, {
			"length(<texts>)", "length(<containers>)", "length(<text>)", "length(<map>)", "(<number> || `0`)", "add(<number>, <number>)", "subtract(<number>, <number>)",
			"multiply(<number>, <number>)", "divide(<number>, <number>)", "modulo(<number>, `3`)", "sum(<numbers>)", "max(<numbers>)", "min(<numbers>)",
			"abs(<number>)", "ceil(<number>)", "floor(<number>)", "to_number($.metadata.annotations.count)", "compare(<text>, <text>)", "divide(<amount>, <amount>)",
		}},
		"amount": {{"'1Gi'", "<container>.resources.limits.memory", "<container>.resources.limits.cpu"}, {
			"(<amount> || '0')", "(<amount> || '')", "add(<amount>, <amount>)", "multiply(<amount>, `2`)", "sum((<containers>)[].resources.limits.memory)",
		}},
		"measure": {{"$.metadata.annotations.ttl", "$.metadata.annotations.count", "$.metadata.annotations.version"}, {
			"(<measure> || '')", "time_diff('2024-01-02T02:04:05Z', $.metadata.annotations.since)",
		}},
		"flag": {{"$.spec.hostNetwork", "<container>.securityContext.privileged"}, {
			"(<text> == <text>)", "(<text> != <text>)", "(<number> > <number>)", "(<number> <= <number>)", "(<number> == <number>)", "(<any> == `null`)", "(<texts> == <texts>)",
			"(<flag> && <flag>)", "(<flag> || <flag>)", "(<flag> || `false`)", "!(<any>)", "contains(<texts>, <text>)", "contains(<text>, 'e')", "starts_with(<text>, <text>)",
			"ends_with(<text>, 'b')", "regex_match('^w', <text>)", "pattern_match('?e*', <text>)", "equal_fold(<text>, 'WEB')", "label_match(<map>, <map>)",
			"semver_compare($.metadata.annotations.version, '>1.5.0')", "time_before($.metadata.annotations.since, '2030-01-01T00:00:00Z')",
		}},
		"texts": {{"<container>.args", "<container>.securityContext.capabilities.drop", "$.spec.volumes[].name", "$.spec.volumes[].hostPath.path", "`[\"a\",\"web\"]`"}, {
			"(<containers>)[].name", "(<containers>)[*].image", "(<containers>)[].args[]", "(<containers>)[].ports[].name", "(<texts> || `[]`)", "(<texts> || '')", "keys(<map>)", "values(<map>)",
			"split(<text>, ',')", "sort(<texts>)", "reverse(<texts>)", "(<texts>)[1:]", "(<texts>)[?@ != 'a']", "[<text>, <text>]", "[<texts>, <texts>][]", "map(&name, <containers>)",
			"images.containers.*.registry", "images.[containers, initContainers][].*.name[]", "(<map>).*", "to_array(<text>)", "items(<map>, 'k', 'v')[].k", "(<texts>)[].to_upper(@)",
		}},
		"numbers": {{"<container>.ports[].containerPort", "<container>.ports[].hostPort"}, {
			"(<containers>)[].ports[].hostPort", "(<containers>)[].securityContext.runAsUser", "(<numbers>)[?@ > `2`]", "[<number>, <number>]", "(<containers>)[].length(name)",
		}},
		"map": {{"$.metadata.labels", "$.spec.nodeSelector"}, {"(<map> || `{}`)", "merge(<map>, <map>)", "{app: <text>}"}},
		"containers": {{"$.spec.containers", "$.spec.initContainers", "$.spec.[containers, initContainers][]"}, {
			"(<containers>)[?<filter>]", "(<containers> || `[]`)", "(<containers>)[:1]", "sort_by(<containers>, &image)",
		}},
		"container": {{"$.spec.containers[0]", "$.spec.initContainers[-1]"}, {"(<containers> | [0])", "max_by(<containers>, &name)"}},
		"filter": {{
			"name == 'web'", "args", "securityContext.privileged", "securityContext.privileged != `true`", "securityContext.runAsUser > `0`", "contains(image, ':')",
			"contains(args, 'a')", "ports[?hostPort]", "resources.limits.memory == null", "length(args || `[]`) > `1`",
		}, {"!(<filter>)", "(<filter> && <filter>)", "(<filter> || <filter>)"}},
		"any": {{"<text>", "<number>", "<flag>", "<texts>", "<map>"}, {"<text>", "<texts>"}},
	}
}

var nonterminal = regexp.MustCompile(`<[a-z]+>`)

// writer makes up the parts of one rule.
type writer struct {
	dice
	grammar map[string][2][]string
	// inLoop lets queries read the element, which is a container.
	inLoop bool
}

func (w writer) query(sort string, depth int) string {
	forms := w.grammar[sort][0]
	if depth > 0 && w.IntN(4) > 0 {
		forms = w.grammar[sort][1]
	}
	if sort == "container" && w.inLoop {
		return "element"
	}
	return nonterminal.ReplaceAllStringFunc(strings.ReplaceAll(pick(w.dice, forms...), "$.", "request.object."), func(inner string) string {
		return w.query(strings.Trim(inner, "<>"), depth-1)
	})
}

func (w writer) variable(sort string, depth int) string { return "{{ " + w.query(sort, depth) + " }}" }

func (w writer) condition(depth int) any {
	equality := pick(w.dice, "Equals", "NotEquals")
	order := pick(w.dice, equality, "GreaterThan", "GreaterThanOrEquals", "LessThan", "LessThanOrEquals")
	membership := pick(w.dice, "AnyIn", "AllIn", "AnyNotIn", "AllNotIn", "AnyIn", "AnyNotIn", "In", "NotIn")
	type shape struct {
		key, operator string
		values        []any
	}
	s := pick(w.dice,
		shape{"text", equality, []any{"web", "", "?*", "*e*", "a", w.variable("text", 0), "db-" + w.variable("text", 0)}},
		shape{"text", membership, []any{[]any{"web", "a", ""}, []any{"*e*", "db"}, "w*", `["a","web"]`, w.variable("texts", 1), w.variable("text", 0)}},
		shape{"texts", membership, []any{[]any{"web", "a", "ALL"}, []any{"*e*", "db"}, "a", []any{}, w.variable("texts", 0)}},
		shape{"texts", equality, []any{[]any{"a"}, []any{}, "", w.variable("texts", 0)}},
		shape{"number", order, []any{int64(0), int64(1), int64(2), "2", 1.5, w.variable("number", 0)}},
		shape{pick(w.dice, "number", "numbers"), membership, []any{[]any{int64(2), int64(80)}, []any{"80", "4*"}, "1-100", int64(80)}},
		shape{"amount", order, []any{"1Gi", "1024Mi", "1", "750m", "", w.variable("amount", 0)}},
		shape{"measure", pick(w.dice, order, "DurationGreaterThan", "DurationLessThanOrEquals"), []any{"1h", "120m", "10", int64(80), "1.5.0"}},
		shape{"flag", equality, []any{true, false, "true"}},
		shape{"flag", equality, []any{true, w.variable("flag", 0)}},
		shape{"map", equality, []any{doc.Object{"app": "web"}, w.variable("map", 0)}})
	return doc.Object{"key": w.variable(s.key, depth), "operator": s.operator, "value": pick(w.dice, s.values...)}
}

func (w writer) conditions() any {
	list := func() []any { return w.list(func(int) any { return w.condition(w.IntN(2)) }) }
	return pick[any](w.dice, list(), doc.Object{"any": list()}, doc.Object{"all": list()}, doc.Object{"any": list(), "all": list()})
}

// anchored keeps one or two of the fields, each with an anchor or none.
func (w writer) anchored(fields ...any) doc.Object {
	object := doc.Object{}
	for _, i := range w.Perm(len(fields) / 2)[:min(1+w.IntN(2), len(fields)/2)] {
		key, _ := fields[2*i].(string)
		anchors := []string{"", "", "", "=", "=", "=", "(", "<", "X"}
		if list, _ := fields[2*i+1].([]any); len(list) > 0 && doc.TypeName(list[0]) == "object" {
			anchors = append(anchors, "^", "^")
		}
		if anchor := pick(w.dice, anchors...); anchor != "" {
			key = strings.TrimSuffix(anchor, "(") + "(" + key + ")"
		}
		object[key] = fields[2*i+1]
	}
	return object
}

func (w writer) textPattern() any {
	return pick[any](w.dice, "web", "*", "?*", "!web", "web | a", "!*:latest & !nginx", "*e?", "", nil, "{{ request.object.metadata.name }}", "{{ request.namespace }}-* | db")
}

func (w writer) containerPattern() doc.Object {
	number := func() any {
		return pick[any](w.dice, int64(80), int64(0), "0", ">0", "<100", "!0", "2-80", "2!-80", "80 | 443", "8*", "?*")
	}
	amount := func() any {
		return pick[any](w.dice, "?*", "<=1Gi", ">500m", "1024Mi", "!1", "512Mi-1Gi", int64(1), "*Mi")
	}
	return w.anchored("name", w.textPattern(), "image", w.textPattern(), "args", pick(w.dice, []any{"a | b"}, []any{"!--*"}),
		"ports", []any{w.anchored("containerPort", number(), "hostPort", number(), "name", w.textPattern())},
		"resources", w.anchored("limits", w.anchored("memory", amount(), "cpu", amount())),
		"securityContext", w.anchored("privileged", pick[any](w.dice, true, false, "false", "!true"), "runAsUser", number(),
			"capabilities", w.anchored("drop", pick[any](w.dice, []any{"ALL"}, "!NET_*"))))
}

func (w writer) podPattern() doc.Object {
	container := w.containerPattern()
	spec := w.anchored("containers", []any{container}, "initContainers", []any{pick(w.dice, container, w.containerPattern())},
		"hostNetwork", pick[any](w.dice, true, false, "false"), "priority", pick[any](w.dice, ">=0", int64(2)), "serviceAccountName", w.textPattern(),
		"volumes", []any{w.anchored("name", w.textPattern(), "hostPath", w.anchored("path", "!/var/*"))})
	metadata := w.anchored("name", w.textPattern(), "labels", w.anchored("app", w.textPattern(), "acme.io/*", w.textPattern()),
		"annotations", w.anchored("ttl", pick(w.dice, "<1h", "120m"), "count", pick(w.dice, ">10", "2")))
	return pick(w.dice, doc.Object{"spec": spec}, doc.Object{"spec": spec}, doc.Object{"metadata": metadata}, w.anchored("spec", spec, "metadata", metadata))
}
