package rego

import (
	"cmp"
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// ref returns what a reference leads to. The loop of its last step is called name.
func (t *translator) ref(s state, ref ast.Ref, name string) []outcome {
	var found []outcome
	rest := ref[1:]
	switch root, isVar := ref[0].Value.(ast.Var); {
	case !isVar:
		found = t.eval(s, ref[0], "")
	case s.vars[root] != nil:
		found = []outcome{{s, s.vars[root]}}
	case ref[0].Equal(ast.InputRootDocument):
		found = []outcome{{s, t.input}}
	case !ref[0].Equal(ast.DefaultRootDocument):
		t.refuse("the variable %s, which has no value here,", cmp.Or(t.nameOf(ref[0]), "_"))
	case len(rest) > 0 && rest[0].Equal(ast.StringTerm("inventory")):
		found, rest = t.inventory(s, rest[1:], name)
	default:
		found, rest = t.document(s, ref)
	}
	for i, key := range rest {
		elementName := ""
		if i == len(rest)-1 {
			elementName = name
		}
		found = flatMap(found, func(o outcome) []outcome { return t.subscript(o, key, elementName) })
	}
	return flatMap(found, func(o outcome) []outcome { return o.continued(defined(o.path, o.value)) })
}

// defined turns a field that may be absent into a test and its value.
func defined(p path, v value) []solution {
	if field, ok := v.(*term); ok && field.e.Optional() {
		return p.yields(field.with(field.e.Value()), field.e.Present())
	}
	return p.yields(v)
}

// subscript takes one step of a reference. Its values may be optional.
func (t *translator) subscript(base outcome, key *ast.Term, name string) []outcome {
	if !base.isPattern(key) {
		return flatMap(t.eval(base.state, key, ""), func(o outcome) []outcome { return o.continued(t.descend(o.path, base.value, o.value)) })
	}
	how := iteration{name: name, keyName: t.nameOf(key), keyed: base.usage.needsKey(key), pattern: base.known(key), exact: base.exact}
	return flatMap(t.members(base.path, base.value, how), func(member solution) []outcome {
		return transform(t.match(base.on(member.path), key, member.key), func(s state) outcome { return outcome{s, member.value} })
	})
}

// known returns as much of a pattern as has a value, with nil for the rest.
func (s state) known(pattern *ast.Term) value {
	if name, ok := pattern.Value.(ast.Var); ok {
		return s.vars[name]
	}
	if ast.IsScalar(pattern.Value) {
		return fromAST(pattern)
	}
	if kind, parts := partsOf(pattern); kind != 0 {
		return assemble(kind, transform(parts, s.known))
	}
	return nil
}

// lookup returns the member of a collection that has a key.
func (t *translator) lookup(p path, collection, key value) []solution {
	return flatMap(t.descend(p, collection, key), func(found solution) []solution { return defined(found.path, found.value) })
}

// descend is [translator.lookup] for a chain of fields, which needs but one test at its end.
func (t *translator) descend(p path, collection, key value) []solution {
	if at, ok := key.(*position); ok {
		return p.yields(at.element)
	}
	switch collection := collection.(type) {
	case *term:
		return t.descendTerm(p, collection, key)
	case *composite:
		if _, isTerm := key.(*term); isTerm && toAST(key) == nil && collection.kind == objectKind && collection.isTable() {
			return t.descendTerm(p, t.term(p, collection), key)
		}
	case *stream:
		if name, ok := literal[string](key); ok && collection.field != nil {
			return collection.field(p, name)
		}
		if collection.kind == arrayKind {
			return t.descendTerm(p, t.term(p, collection), key)
		}
	}
	members := t.members(p, collection, iteration{keyed: true, pattern: key})
	found := flatMap(members, func(member solution) []solution {
		return member.path.yields(member.value, t.equal(member.path, member.key, key))
	})
	if collection.possible() == setKind {
		return p.yields(key, reachable(len(p), found))
	}
	return found
}

// isTable reports whether v has several constants of one kind, under keys of one kind.
func (v *composite) isTable() bool {
	alike := func(parts []value) bool {
		return !slices.ContainsFunc(parts, func(part value) bool {
			return part.possible().widened() != parts[0].possible().widened() || !part.possible().within(scalarKind&^nullKind)
		})
	}
	return len(v.items) > 2 && toAST(v) != nil && alike(v.items) && alike(v.keys) && (v.kind != objectKind || v.keys[0].possible() == textKind)
}

func (t *translator) descendTerm(p path, base *term, keyValue value) []solution {
	switch {
	case keyValue.possible() != textKind:
		base = base.expected(collectionKind)
	case base.assumed && base.kinds&collectionKind == arrayKind:
		// Optional selection fails on a list, so this must stay a possibility to test for.
		base = &term{e: base.e.As(nil), kinds: arrayKind | objectKind, rough: base.rough}
	default:
		base = base.expected(objectKind)
	}
	if keyValue.possible()&(textKind|numberKind) == 0 || base.kinds&collectionKind == 0 {
		return nil
	}
	key := t.exact(p, keyValue)
	if key.kinds == fractionKind {
		t.refuse("an index that is computed with fractions")
	}
	var found []solution
	if base.kinds&objectKind != 0 && key.kinds&textKind != 0 {
		found = t.field(p, base, key)
	}
	if base.kinds&arrayKind != 0 && key.kinds&integerKind != 0 {
		t.requireExact(base)
		for _, list := range defined(p, base) {
			whole := asTerm(list.value)
			found = append(found, list.path.yields(base.part(narrow(whole, arrayKind).e.At(key.e)), is(whole, arrayKind), is(key, integerKind))...)
		}
	}
	return found
}

func (t *translator) field(p path, base, key *term) []solution {
	name, isConstant := literal[string](key)
	// Optional selection finds nothing in a scalar, so most fields need no test of their parent's type.
	if base.kinds != objectKind && (!isConstant || base.kinds != anyKind || expr.Identifier(name) != name) {
		return flatMap(defined(p, base), func(whole solution) []solution {
			object := asTerm(whole.value)
			return flatMap(whole.path.yields(narrow(object, objectKind), is(object, objectKind)), func(o solution) []solution {
				return t.field(o.path, asTerm(o.value), key)
			})
		})
	}
	if !isConstant {
		return p.yields(base.part(asMap(base).At(narrow(key, textKind).e)), is(key, textKind))
	}
	if !slices.ContainsFunc(base.nodes(), func(node *schema.Node) bool { return node == nil || node.Type == "" || node.Fields[name] != nil }) {
		return nil
	}
	field := base.e.Field(name)
	switch {
	case field.Op == expr.OpNone:
		return nil
	case isOwnName(field):
		// It is always there in a cluster, but not in a file with generateName.
		t.noteNameless()
		field = base.e.As(schema.Metadata()).Field(name).Or(expr.Lit(""))
	}
	member := base.part(field)
	if slices.ContainsFunc(base.nodes(), func(node *schema.Node) bool { return writtenAsNull(node, name) }) {
		member.kinds |= nullKind
	}
	return p.yields(member)
}

func isOwnName(field *expr.Expr) bool {
	return field.IsSelect("name") && field.Args[0].IsSelect("metadata") &&
		expr.Equal(field.Args[0].Args[0], expr.Ident("object"))
}

// asMap returns an object as a map, whose elements may have the schema of any of its fields.
func asMap(object *term) *expr.Expr {
	e := object.e
	var nodes []*schema.Node
	for _, node := range object.nodes() {
		if node.Form == schema.Map {
			nodes = append(nodes, node)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(node.Fields)) {
			nodes = append(nodes, &schema.Node{Form: schema.Map, Element: node.Fields[name]})
		}
		if node.Type == "" {
			nodes = append(nodes, &schema.Node{Form: schema.Map})
		}
		if e == object.e {
			// The checker lets nobody index a typed object, or loop over it.
			e = expr.Dyn(e.Or(expr.Map()))
		}
	}
	return e.As(nodes...)
}

// iteration says what a loop is for.
type iteration struct {
	name, keyName string
	// keyed is set if an array's indexes are needed.
	keyed   bool
	pattern value
	exact   bool
}

// maxUnrolled is the number of constants up to which a loop over them is written out.
const maxUnrolled = 4

// members returns a solution for each member of a collection, or for each loop that yields some.
func (t *translator) members(p path, collection value, how iteration) []solution {
	switch c := collection.(type) {
	case *term:
		return t.termMembers(p, c, how)
	case *composite:
		if c.kind == setKind && how.exact && toAST(c) == nil || c.kind != objectKind && len(c.items) > maxUnrolled && c.isTable() && !t.withValues {
			return t.listedMembers(p, c, how)
		}
		found := make([]solution, len(c.items))
		for i, item := range c.items {
			found[i] = solution{p, c.keys[i], item}
		}
		return found
	case *stream:
		if c.kind == arrayKind && how.keyed || c.kind != arrayKind && how.exact {
			return t.listedMembers(p, c, how)
		}
		found := c.members(p, how.pattern, how.exact)
		for i, member := range found {
			if c.kind == arrayKind {
				found[i].key = &position{member.value}
			}
		}
		return found
	}
	return nil
}

// listedMembers loops over a collection as a CEL value.
func (t *translator) listedMembers(p path, collection value, how iteration) []solution {
	if collection.possible() != setKind {
		return t.termMembers(p, t.term(p, collection), how)
	}
	how.keyed, how.name = false, cmp.Or(how.name, how.keyName)
	return transform(t.termMembers(p, t.list(p, collection, true), how), func(member solution) solution {
		return solution{member.path, member.value, member.value}
	})
}

func (t *translator) termMembers(p path, collection *term, how iteration) []solution {
	if collection = collection.expected(collectionKind); collection.kinds&collectionKind == 0 {
		return nil
	}
	if collection.kinds != arrayKind && collection.kinds != objectKind {
		return flatMap(defined(p, collection), func(found solution) []solution {
			whole := asTerm(found.value)
			wanted := collectionKind
			if how.keyed && how.pattern != nil && how.pattern.possible() == textKind {
				wanted = objectKind
			}
			narrowed := narrow(whole, wanted)
			return flatMap(found.path.yields(nil, is(whole, wanted)), func(o solution) []solution { return t.loop(o.path, narrowed, how) })
		})
	}
	return t.loop(p, collection, how)
}

func (t *translator) loop(p path, collection *term, how iteration) []solution {
	name := expr.Singular(lastName(collection.e))
	if len(how.name) > 1 || name == "" {
		name = cmp.Or(how.name, "item")
	}
	enter := func(name string, over *expr.Expr, nodes ...*schema.Node) *expr.Expr {
		variable := expr.Local(name, over).As(nodes...)
		p = p.then(&step{over: over, variable: variable, unordered: collection.kinds != arrayKind || collection.rough})
		return variable
	}
	if collection.kinds == objectKind {
		entries := asMap(collection)
		key := enter(cmp.Or(how.keyName, "key"), entries.Or(expr.Map()), &schema.Node{Form: schema.String})
		return []solution{{p, text(key), collection.part(entries.At(key).Value())}}
	}
	whole, elements := collection.e.Or(expr.List()), elementsOf(collection)
	if how.keyed {
		t.requireExact(collection)
		keys := &schema.Node{Form: schema.IntOrString}
		if collection.kinds == arrayKind {
			keys.Form = schema.Integer
		}
		key := enter(cmp.Or(how.keyName, "i"), eachEntry(whole, entryKey), keys)
		return []solution{{p, typed(key), collection.part(collection.e.At(key).Value().As(elements...))}}
	}
	if collection.kinds != arrayKind {
		whole = t.values(whole)
	}
	element := collection.part(enter(name, whole, elements...))
	return []solution{{p, &position{element}, element}}
}

func elementsOf(collection *term) []*schema.Node {
	return transform(collection.nodes(), func(node *schema.Node) *schema.Node {
		if node == nil {
			return nil
		}
		return node.Element
	})
}

// The variables of a comprehension with two. No other name has an underscore, so they hide none.
const (
	entryKey   = "k_"
	entryValue = "v_"
)

// values lists the values of what may be a list or a map.
func (t *translator) values(collection *expr.Expr) *expr.Expr {
	const twoVariables = 33
	if release := t.in.KubeVersion; release == nil || release.Minor() >= twoVariables {
		return eachEntry(collection, entryValue)
	}
	ofMap := expr.Collect(collection.As(), "key", func(key *expr.Expr) *expr.Expr { return collection.As().At(key).Value() })
	return expr.If(hasType(collection, objectKind), ofMap, collection)
}

// eachEntry lists the keys or the values of a list or a map.
func eachEntry(collection *expr.Expr, which string) *expr.Expr {
	return collection.Call("transformList", expr.Ident(entryKey), expr.Ident(entryValue), expr.Ident(which))
}

// lastName returns the name of the field or variable that e reads, or "".
func lastName(e *expr.Expr) string {
	switch e.Op {
	case expr.OpSelect, expr.OpNamed, expr.OpLocal:
		return e.Name
	case expr.OpOrValue:
		return lastName(e.Args[0])
	}
	return ""
}
