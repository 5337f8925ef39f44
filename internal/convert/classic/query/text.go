package query

import (
	"regexp"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
	"sanmon.dev/sanmon/internal/dialect/kyverno/template"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/schema"
)

// A variable is cut out of its text and leaves a hole: a word that JMESPath takes in a name and in a string.
const (
	holeStart = "__sanmon_hole_"
	holeEnd   = "__"
	// jsonMark stands before a hole whose value keeps its type.
	jsonMark = "__sanmon_json_"
)

type part struct {
	text   string
	isHole bool
	hole   int
}

func hasHoles(text string) bool { return strings.Contains(text, holeStart) }

func cutHoles(text string) []part {
	var parts []part
	for {
		before, rest, found := strings.Cut(text, holeStart)
		if before != "" {
			parts = append(parts, part{text: before})
		}
		if !found {
			return parts
		}
		var number string
		number, text, _ = strings.Cut(rest, holeEnd)
		hole, _ := strconv.Atoi(number)
		parts = append(parts, part{isHole: true, hole: hole})
	}
}

// quoteHoles makes `{{ x }}` and [{{ x }}] parse.
func quoteHoles(source string) string {
	if !hasHoles(source) {
		return source
	}
	const hole = `\s*(` + holeStart + `\d+` + holeEnd + `)\s*`
	source = regexp.MustCompile("`"+hole+"`").ReplaceAllString(source, "'"+jsonMark+"${1}'")
	return regexp.MustCompile(`\[`+hole+`\]`).ReplaceAllString(source, "."+jsonMark+"${1}")
}

func jsonHole(text string) (hole int, ok bool) {
	if text, ok = strings.CutPrefix(text, jsonMark); ok {
		hole = cutHoles(text)[0].hole
	}
	return hole, ok
}

// cut translates the variables of a text, the innermost first, and returns it with holes in their places.
func (t *translator) cut(text string, missing missingKey) string {
	if hasHoles(text) {
		t.unsupported("jmespath", "a text that holds "+holeStart)
		return ""
	}
	for {
		before, inside, after, found := template.CutVariable(text)
		if !found {
			return template.Unescape(text)
		}
		source := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(inside), "-"))
		root := t.root(strings.Contains(source, "request.object"))
		if source == "@" {
			root = t.variable("@")
		}
		value := t.search(source, root, missing)
		t.sources = append(t.sources, source)
		text = before + holeStart + strconv.Itoa(len(t.holes)) + holeEnd + after
		t.holes = append(t.holes, value)
	}
}

// join returns a text with the values of its holes written into it.
func (t *translator) join(text string) Value {
	joined := Of(expr.Lit(""))
	for _, part := range cutHoles(text) {
		next := Of(expr.Lit(part.text))
		if part.isHole {
			next = t.holes[part.hole].Map(func(e *expr.Expr) Value { return Of(written(e)) })
		}
		joined = Of(expr.Add(joined.leaf, next.Expr().AsForm(schema.String))).After(joined, next)
	}
	return joined
}

func (t *translator) text(text string) Value {
	text = t.cut(text, isAnError)
	if parts := cutHoles(text); len(parts) == 1 && parts[0].isHole {
		return t.holes[parts[0].hole]
	}
	return t.join(text)
}

func (env *Env) tree(tree any) Value {
	var parts []Value
	below := func(tree any) *expr.Expr {
		parts = append(parts, env.tree(tree))
		return parts[len(parts)-1].Expr()
	}
	switch tree := tree.(type) {
	case string:
		return (&translator{Env: env}).text(tree)
	case []any:
		elements := make([]*expr.Expr, len(tree))
		for i, element := range tree {
			elements[i] = below(element)
		}
		return Of(expr.List(elements...)).After(parts...)
	case doc.Object:
		var entries []expr.Entry
		for _, key := range sortedKeys(tree) {
			entries = append(entries, expr.Entry{Key: below(key), Value: below(tree[key])})
		}
		return Of(expr.Map(entries...)).After(parts...)
	}
	return Of(expr.Lit(tree))
}

// Tree translates a tree whose strings and keys may hold variables. A string that
// is one variable and nothing else keeps that variable's type.
func (env *Env) Tree(path doc.Path, tree any) Value {
	env = env.at(path)
	return env.checked(env.tree(env.Resolve(path, tree)))
}

// Resolve returns tree with each $( ) replaced.
func (env *Env) Resolve(path doc.Path, tree any) any {
	resolved, err := template.ResolveReferences(tree)
	if err != nil {
		env.Refuse("reference", path, "%v", err)
	}
	return resolved
}

// Text translates a string that may hold variables.
func (env *Env) Text(path doc.Path, text string) *expr.Expr {
	env = env.at(path)
	return env.checked(env.text(text)).Expr()
}

func (env *Env) text(text string) Value {
	return env.tree(text).Map(func(e *expr.Expr) Value {
		if IsNull(e) {
			return Of(expr.Lit(""))
		}
		return Of(written(e))
	})
}

// List translates the list of a foreach. It is empty where the query finds nothing.
func (env *Env) List(path doc.Path, source string) *expr.Expr {
	env = env.at(path)
	t := &translator{Env: env}
	list := swallowed(t.search(source, t.root(false), readsAsNull))
	return env.checked(list.Map(func(e *expr.Expr) Value {
		switch {
		case IsNull(e):
			return Of(expr.List())
		case AsList(e).Form() != schema.List:
			return Of(listOf(e))
		}
		return Of(AsList(e))
	})).Expr()
}

// ListFails tells when the list of a foreach is an error. A key that is missing makes none.
func (env *Env) ListFails(source string) *expr.Expr {
	tree, err := jmespath.Parse(source)
	if err != nil {
		return expr.Lit(false)
	}
	t := &translator{Env: env.Scratch()}
	causes := []*expr.Expr{t.node(tree, t.root(false), readsAsNull).Fails()}
	for cause := range null().After(t.loaded...).Fails().Nodes() {
		if cause.IsBinary("==") && IsNull(cause.Args[1]) && compare.IsSetting(cause.Args[0]) {
			causes = append(causes, cause)
		}
	}
	return expr.Or(causes...)
}

// Message translates a text that cannot change a decision, so a missing field reads as nothing.
// A variable that the target cannot have is left as it is written, and then the text is not whole.
func (env *Env) Message(text string) (message *expr.Expr, whole bool) {
	t := &translator{Env: env.Scratch()}
	text, whole = t.cut(text, readsAsNull), true
	for i, hole := range t.holes {
		t.holes[i] = hole.Map(t.shown)
		if t.holes[i].Expr().Contains(func(e *expr.Expr) bool {
			return e.IsCall(variableMarker, imagesMarker, imageMarker) || e.Need != nil && env.In.Target != form.KyvernoCEL
		}) {
			t.holes[i], whole = Of(expr.Lit("{{ "+t.sources[i]+" }}")), false
		}
	}
	return t.join(text).Expr(), whole
}

// shown is a value as a message has it.
func (env *Env) shown(e *expr.Expr) Value {
	switch {
	case IsNull(e):
		return Of(expr.Lit(""))
	case e.Form() == schema.List && Sample(e).Form() == schema.String:
		return Of(e.Call("join", expr.Lit(", ")))
	case e.Form() == schema.List || isMapping(e):
		return Of(expr.Needing(env.need("kyverno-library", "an object in a message"), expr.Call("json.marshal", e).AsForm(schema.String)))
	}
	return Of(e)
}
