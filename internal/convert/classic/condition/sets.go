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
	if key.Form() == schema.Any && isPlural(key) {
		key = query.AsList(key)
	}
	isList := key.Form() == schema.List
	s := set{
		comparer: c, negated: strings.Contains(operator, "Not"), all: operator == "In" || strings.HasPrefix(operator, "All"),
		exact: isList && (operator == "In" || operator == "NotIn"), keyIsList: isList,
	}
	if !isScalar(key) && !isList {
		return expr.Lit(false)
	}
	holds := s.test(key, value)
	switch {
	case holds == nil:
		return expr.Lit(false)
	case !isList:
		return holds(key)
	case key.Op == expr.OpList:
		tests := make([]*expr.Expr, len(key.Args))
		for i, element := range key.Args {
			tests[i] = holds(element)
		}
		if s.all {
			return expr.And(tests...)
		}
		return expr.Or(tests...)
	case s.all:
		return query.Every(key, holds)
	default:
		return query.Some(key, holds)
	}
}

// isPlural guesses from its name whether a field without a schema is a list. If it is wrong, the CEL fails.
func isPlural(e *expr.Expr) bool {
	return e.Op == expr.OpSelect && query.ElementName(e) != "item" && !strings.HasSuffix(e.Name, "us")
}

type set struct {
	comparer
	negated, all, keyIsList bool
	// exact says that there are no wildcards.
	exact bool
}

// test returns what is asked of each key, or nil if the operator never holds for such a value.
func (s set) test(keys, value *expr.Expr) expr.Body {
	written, isText := value.Literal.(string)
	var listed []string
	switch {
	case isText && pattern.IsRange(written):
		return func(key *expr.Expr) *expr.Expr { return s.inRange(key, written) }
	case isText && json.Unmarshal([]byte(written), &listed) == nil:
		value = expr.Lit(listed)
	case isText && json.Valid([]byte(written)) && s.negated:
		return nil
	case value.Form() == schema.Any:
		value = query.AsList(value)
		if value.Op == expr.OpSelect && !isPlural(value) {
			value = expr.List(value.AsForm(schema.Any))
		}
	case value.Form() == schema.List:
	case !isScalar(value), (compare.IsNumeric(value) || value.Form() == schema.Boolean) && (!s.keyIsList || s.all):
		return nil
	case compare.IsSetting(value):
		// A ConfigMap holds a list as JSON.
		parsed := expr.Needing(expr.Need{Name: "kyverno-library", Construct: "a list in JSON", At: s.env.Location(s.path)}, expr.Call("json.unmarshal", value))
		value = expr.If(value.Call("matches", expr.Lit(`^\s*\[`)), parsed, expr.List(value)).As(&schema.Node{Form: schema.List, Element: &schema.Node{Form: schema.String}})
	default:
		value = expr.List(value)
	}
	if !s.exact {
		s.noteWildcards(keys)
		if !compare.IsSetting(value) {
			s.noteWildcards(value)
		}
	}
	return func(key *expr.Expr) *expr.Expr {
		return expr.Eq(s.contains(value, key).AsForm(schema.Boolean), expr.Lit(!s.negated))
	}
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
	if members.Op != expr.OpList {
		return query.Some(members, func(member *expr.Expr) *expr.Expr {
			if compare.IsSetting(members) && !s.exact {
				return compare.AnyWildcard(compare.Text(key), compare.Text(member))
			}
			return expr.Or(s.resembles(key, member), s.isAll(member), s.isAll(key))
		})
	}
	var plain, wildcards []*expr.Expr
	for _, member := range members.Args {
		if test := s.resembles(key, member); test.Op == expr.OpBinary {
			plain = append(plain, test)
		} else {
			wildcards = append(wildcards, test)
		}
	}
	return expr.Or(slices.Concat(plain, []*expr.Expr{s.isAll(key)}, wildcards)...)
}

// isAll keeps the one wildcard of a resource that Kubernetes itself reads so: a * in the rule of a role grants everything.
func (s set) isAll(e *expr.Expr) *expr.Expr {
	if s.negated || s.exact || !slices.ContainsFunc(e.Schemas(), func(node *schema.Node) bool { return node != nil && slices.Contains(node.Examples, "*") }) {
		return expr.Lit(false)
	}
	return expr.Eq(e, expr.Lit("*"))
}

// resembles compares two scalars as text. The one that the policy wrote may be a wildcard.
func (s set) resembles(key, member *expr.Expr) *expr.Expr {
	if key.Op == expr.OpLiteral && member.Op != expr.OpLiteral {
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
	case !constant && key.Form() == member.Form() && key.Form() != schema.String:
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
