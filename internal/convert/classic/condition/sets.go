package condition

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/classic/query"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/dialect/kyverno/pattern"
	"sanmon.dev/sanmon/internal/glob"
	"sanmon.dev/sanmon/internal/schema"
)

// membership is AnyIn, AllIn, AnyNotIn, AllNotIn, In or NotIn.
func (c comparer) membership(operator string, key, value *expr.Expr) *expr.Expr {
	if key.Form() == schema.Any && !query.IsSingular(key) {
		asList := c.among(operator, query.AsList(query.Dynamic(key)), value)
		if query.IsPlural(key) {
			return asList
		}
		if key.Op != expr.OpLocal {
			return expr.If(expr.HasType(key, "list"), asList, c.among(operator, query.Dynamic(key), value))
		}
	}
	return c.among(operator, key, value)
}

func (c comparer) among(operator string, key, value *expr.Expr) *expr.Expr {
	isList, legacy := key.Form() == schema.List, operator == "In" || operator == "NotIn"
	s := set{
		comparer: c, negated: strings.Contains(operator, "Not"), all: operator == "In" || strings.HasPrefix(operator, "All"),
		legacy: legacy, exact: isList && legacy, keyIsList: isList,
	}
	switch {
	case !isScalar(key) && !isList:
		return expr.Lit(false)
	case value.Form() == schema.Any && !query.IsPlural(value) && !query.IsSingular(value):
		return expr.If(expr.HasType(value, "list"), s.decide(key, query.AsList(query.Dynamic(value))), s.decide(key, compare.Text(query.Dynamic(value))))
	case value.Form() == schema.Any && query.IsPlural(value):
		return s.decide(key, query.AsList(value))
	case value.Form() == schema.Any:
		return s.decide(key, compare.Text(value))
	}
	return s.decide(key, value)
}

type set struct {
	comparer
	negated, all, keyIsList bool
	// legacy is In or NotIn, and exact says that there are no wildcards.
	legacy, exact bool
}

func (s set) decide(key, value *expr.Expr) *expr.Expr {
	switch {
	case value.Form() == schema.List:
		return s.inList(key, value)
	case !isScalar(value):
		return expr.Lit(false)
	case compare.IsNumeric(value) || value.Form() == schema.Boolean:
		return expr.And(expr.Lit(s.keyIsList && !s.all && !s.legacy), s.inList(key, expr.List(value)))
	case value.Op == expr.OpLiteral:
		return s.inText(key, value)
	case compare.IsSetting(value):
		return s.inSetting(key, value)
	}
	s.env.ValueQuirk("list-in-value", s.path, "text in the resource that spells a list or a range stands for itself, where Kyverno read it as that",
		value, func(text string) bool { return json.Valid([]byte(text)) || pattern.IsRange(text) })
	return s.inWord(key, value)
}

// quantify asks holds of the key, or of its elements.
func (s set) quantify(key *expr.Expr, holds expr.Body) *expr.Expr {
	each := func(element *expr.Expr) *expr.Expr { return query.OnMember(element, holds) }
	switch {
	case !s.keyIsList:
		return holds(key)
	case s.all:
		return query.Every(key, each)
	default:
		return query.Some(key, each)
	}
}

func (s set) inList(key, members *expr.Expr) *expr.Expr {
	if s.exact && !holdsText(members) {
		// Only an empty list is then a list of strings.
		return expr.And(expr.Eq(expr.Size(members), expr.Lit(0)), s.inList(key, expr.List()))
	}
	if !s.exact {
		s.noteWildcards(key)
		s.noteWildcards(members)
	}
	return s.quantify(key, func(key *expr.Expr) *expr.Expr {
		return expr.Eq(s.contains(members, printed(key)).AsForm(schema.Boolean), expr.Lit(!s.negated))
	})
}

func holdsText(list *expr.Expr) bool {
	elements := list.Args
	if list.Op != expr.OpList {
		elements = []*expr.Expr{query.Sample(list)}
	}
	return !slices.ContainsFunc(elements, func(e *expr.Expr) bool {
		return !isScalar(e) || compare.IsNumeric(e) || e.Form() == schema.Boolean || query.IsNull(e)
	})
}

// printed is a member as Kyverno compares it.
func printed(member *expr.Expr) *expr.Expr {
	if query.IsNull(member) {
		return expr.Lit("<nil>")
	}
	return member
}

// inText decides against a constant: a range, a list in JSON, or one member.
func (s set) inText(key, value *expr.Expr) *expr.Expr {
	written, _ := value.Literal.(string)
	var listed []string
	switch {
	case pattern.IsRange(written) && !s.legacy:
		return s.quantify(key, func(key *expr.Expr) *expr.Expr { return s.inRange(printed(key), written) })
	case json.Unmarshal([]byte(written), &listed) == nil:
		s.env.ValueQuirk("pattern-as-value", s.path, "a value that is the very text of the list is not in it, where Kyverno took it to be",
			key, func(text string) bool { return text == written })
		return s.inJSON(key, expr.Lit(listed))
	case json.Valid([]byte(written)):
		// It is no list, so the operator holds only for that very text.
		return expr.And(expr.Lit(!s.negated || s.exact), s.isOnly(key, value))
	}
	return s.inWord(key, value)
}

func (s set) isOnly(key, value *expr.Expr) *expr.Expr {
	if !s.keyIsList {
		return compare.Wildcard(compare.Text(key), value)
	}
	s.all = true
	return expr.And(expr.Eq(expr.Size(key), expr.Lit(1)), s.quantify(key, func(key *expr.Expr) *expr.Expr { return expr.Eq(compare.Text(printed(key)), value) }))
}

// inWord decides against text that is one member. The old operators want JSON, and else hold only for a match.
func (s set) inWord(key, value *expr.Expr) *expr.Expr {
	if !s.legacy && s.keyIsList {
		return s.inList(key, expr.List(value))
	}
	s.noteWildcards(value)
	if s.legacy {
		return expr.And(expr.Lit(!s.negated || s.keyIsList), s.isOnly(key, value))
	}
	return expr.Eq(s.resembles(key, value).AsForm(schema.Boolean), expr.Lit(!s.negated))
}

// inJSON decides against a list that was text. A lone key must be one of its members to the letter.
func (s set) inJSON(key, members *expr.Expr) *expr.Expr {
	s.exact = s.exact || !s.keyIsList
	return s.inList(key, members)
}

// inSetting decides against text from the cluster, where a list is kept as JSON.
func (s set) inSetting(key, value *expr.Expr) *expr.Expr {
	parsed := expr.Needing(expr.Need{Name: "kyverno-library", Construct: "a list in JSON", At: s.env.Location(s.path)}, expr.Call("json.unmarshal", value))
	members := parsed.As(&schema.Node{Form: schema.List, Element: &schema.Node{Form: schema.String}})
	word := s.inWord(key, value)
	if sample := query.Sample(key); !s.legacy && (compare.IsNumeric(key) || s.keyIsList && compare.IsNumeric(sample)) {
		bound := func(i int) *expr.Expr {
			return expr.Call("int", value.Call("split", expr.Lit("-")).At(expr.Lit(i)).Value())
		}
		word = expr.If(value.Call("matches", expr.Lit("^[0-9]+-[0-9]+$")), s.quantify(key, func(key *expr.Expr) *expr.Expr {
			return expr.Eq(expr.And(compare.Numbers(key, ">=", bound(0)), compare.Numbers(key, "<=", bound(1))), expr.Lit(!s.negated))
		}), word)
	}
	return expr.If(value.Call("matches", expr.Lit(`^\s*\[`)), s.inJSON(key, members), word)
}

func (s set) inRange(key *expr.Expr, span string) *expr.Expr {
	bounds := pattern.Terms(span)[0][0].Bounds
	low, high := expr.Lit(bounds[0].Operand), expr.Lit(bounds[1].Operand)
	if s.negated && s.keyIsList && !s.all {
		return expr.Or(compare.Sizes(key, "<", low), compare.Sizes(key, ">", high))
	}
	return expr.Eq(expr.And(compare.Sizes(key, ">=", low), compare.Sizes(key, "<=", high)), expr.Lit(!s.negated))
}

func (s set) contains(members, key *expr.Expr) *expr.Expr {
	resembles := func(member *expr.Expr) *expr.Expr {
		return query.OnMember(member, func(member *expr.Expr) *expr.Expr {
			member = printed(member)
			test := s.resembles(key, member)
			if s.exact || !isScalar(key) || !isScalar(member) {
				return test
			}
			if key.Op != expr.OpLiteral && compare.MeansWildcards(key) {
				test = expr.Or(test, compare.AnyWildcard(compare.Text(member), compare.Text(key)))
			}
			return test
		})
	}
	if members.Op != expr.OpList {
		return query.Some(members, func(member *expr.Expr) *expr.Expr { return expr.Or(resembles(member), s.isAll(member), s.isAll(key)) })
	}
	var plain, wildcards []*expr.Expr
	for _, member := range members.Args {
		if test := resembles(member); test.Op == expr.OpBinary {
			plain = append(plain, test)
		} else {
			wildcards = append(wildcards, test)
		}
	}
	return expr.Or(slices.Concat(plain, []*expr.Expr{expr.And(expr.Lit(len(members.Args) > 0), s.isAll(key))}, wildcards)...)
}

// isAll keeps the one wildcard of a resource that Kubernetes itself reads so: a * in the rule of a role grants everything.
func (s set) isAll(e *expr.Expr) *expr.Expr {
	if s.negated || s.exact || !e.SomeSchema(func(node *schema.Node) bool { return slices.Contains(node.Examples, "*") }) {
		return expr.Lit(false)
	}
	return expr.Eq(e, expr.Lit("*"))
}

// resembles compares two scalars as text. The one that the policy wrote may be a wildcard.
func (s set) resembles(key, member *expr.Expr) *expr.Expr {
	if key.Op == expr.OpLiteral && member.Op != expr.OpLiteral && (compare.MeansWildcards(key) || !compare.MeansWildcards(member)) {
		key, member = member, key
	}
	written := fmt.Sprint(member.Literal)
	whole, err := strconv.ParseInt(written, 10, 64)
	switch constant := member.Op == expr.OpLiteral; {
	case !isScalar(key) || !isScalar(member):
		if key.Form() == schema.List || member.Form() == schema.List {
			// Kyverno compares the way in which it prints them, and no scalar looks like a list.
			return expr.And(expr.Lit(key.Form() == member.Form()), query.Equal(key, member))
		}
		return query.Equal(key, member)
	case !constant && key.Form() == member.Form() && key.Form() != schema.String && (key.Form() != schema.Any || s.exact || !compare.MeansWildcards(member)):
		return expr.Eq(key, member)
	case constant && key.Form() == schema.Boolean && !glob.HasWildcard(written):
		return expr.And(expr.Lit(written == "true" || written == "false"), expr.Eq(key, expr.Lit(written == "true")))
	case constant && key.Form() == schema.Integer && !glob.HasWildcard(written):
		return expr.And(expr.Lit(err == nil), expr.Eq(key, expr.Lit(whole)))
	case constant:
		member = expr.Lit(written)
	}
	if s.exact {
		return expr.Eq(compare.Text(key), compare.Text(member))
	}
	return compare.Wildcard(compare.Text(key), compare.Text(member))
}
