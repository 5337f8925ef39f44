package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/schema"
)

// width is the longest line, without the indentation that YAML adds.
const width = 100

type precedence uint8

const (
	conditional precedence = iota
	disjunction
	conjunction
	relation
	addition
	multiplication
	unary
	primary
)

func precedenceOf(e *Expr) precedence {
	switch e.Op {
	case OpIf, OpVerbatim:
		return conditional
	case OpOr:
		return disjunction
	case OpAnd:
		return conjunction
	case OpNot:
		return unary
	case OpNeeding:
		return precedenceOf(e.Args[0])
	case OpPresent:
		if field := e.Args[0]; field.Op == OpIndex && !field.Args[0].Optional() && field.key().Form() == schema.String {
			return relation
		}
	case OpLiteral:
		if strings.HasPrefix(literal(e.Literal), "-") {
			return unary
		}
	case OpBinary:
		switch e.Name {
		case "+", "-":
			return addition
		case "*", "/", "%":
			return multiplication
		}
		return relation
	}
	return primary
}

// String returns e as CEL, on several lines if it is long. Parameters are spelled
// params and look-ups as Kyverno has them; a target rewrites them first if it differs.
func (e *Expr) String() string {
	var out strings.Builder
	layout(e).write(&out, 0)
	return strings.TrimSpace(out.String())
}

func layout(e *Expr) block {
	switch e.Op {
	case OpLiteral:
		return text(literal(e.Literal))
	case OpVerbatim:
		return verbatim(e)
	case OpNamed:
		return text("variables." + e.Name)
	case OpParams:
		return text("params")
	case OpNone:
		return text("optional.none()")
	case OpSelect:
		return row(operand(e.Args[0], primary), text("."+mark(e.MayLack)+e.Name))
	case OpIndex:
		return row(operand(e.Args[0], primary), text("["+mark(e.MayLack)), layout(e.Args[1]), text("]"))
	case OpPresent:
		return presence(e)
	case OpOrValue:
		return method(e.Args[0], "orValue", e.Args[1:])
	case OpCall:
		return enclosed(e.Name+"(", layouts(e.Args), ")")
	case OpMethod:
		return method(e.Args[0], e.Name, e.Args[1:])
	case OpLoop:
		variables, bodies := e.Args[1].Name, e.Args[2:]
		if e.Name == "transformList" {
			variables, bodies = variables+", "+bodies[0].Name, bodies[1:]
		}
		return row(operand(e.Args[0], primary), hanging("."+e.Name+"("+variables+",", layouts(bodies), ")"))
	case OpNot:
		return row(text("!"), operand(e.Args[0], primary))
	case OpAnd:
		return joined(" &&", operands(e.Args, relation))
	case OpOr:
		// The parentheses around && are for the reader.
		return joined(" ||", operands(e.Args, relation))
	case OpBinary:
		return binary(e)
	case OpIf:
		return branches(e)
	case OpList:
		return enclosed("[", uniform(e.Args), "]")
	case OpMap, OpStruct:
		return enclosed(e.Name+"{", entries(e), "}")
	case OpGet:
		return enclosed("resource.Get(", layouts(e.Args), ")")
	case OpListAll:
		return row(text("dyn("), enclosed("resource.List(", layouts(e.Args), ")"), text(").items"))
	case OpNeeding:
		return layout(e.Args[0])
	}
	return text(e.Name)
}

func mark(optional bool) string {
	if optional {
		return "?"
	}
	return ""
}

func layouts(list []*Expr) []block { return operands(list, conditional) }

func operands(list []*Expr, least precedence) []block {
	blocks := make([]block, len(list))
	for i, e := range list {
		blocks[i] = operand(e, least)
	}
	return blocks
}

func operand(e *Expr, least precedence) block {
	if precedenceOf(e) < least {
		return enclosed("(", []block{layout(e)}, ")")
	}
	return layout(e)
}

func method(receiver *Expr, name string, args []*Expr) block {
	return row(operand(receiver, primary), enclosed("."+name+"(", layouts(args), ")"))
}

func presence(e *Expr) block {
	switch field := e.Args[0]; {
	case precedenceOf(e) == relation:
		return row(operand(field.key(), addition), text(" in "), operand(field.Args[0], addition))
	case field.Op == OpSelect && !field.Args[0].Optional():
		return row(text("has("), layout(field.Value()), text(")"))
	default:
		return method(field, "hasValue", nil)
	}
}

func binary(e *Expr) block {
	level := precedenceOf(e)
	if level == relation {
		return row(operand(e.Args[0], addition), text(" "+e.Name+" "), operand(e.Args[1], addition))
	}
	parts, left := []block{operand(e.Args[1], level+1)}, e.Args[0]
	for ; left.Op == OpBinary && left.Name == e.Name; left = left.Args[0] {
		parts = append(parts, operand(left.Args[1], level+1))
	}
	parts = append(parts, operand(left, level))
	slices.Reverse(parts)
	return joined(" "+e.Name, parts)
}

func branches(e *Expr) block {
	var parts []block
	for ; e.Op == OpIf; e = e.Args[2] {
		parts = append(parts, row(operand(e.Args[0], disjunction), hanging(" ?", []block{operand(e.Args[1], disjunction)}, "")))
	}
	return joined(" :", append(parts, operand(e, disjunction)))
}

func entries(e *Expr) []block {
	var keys, values []*Expr
	for entry := range slices.Chunk(e.Args, 2) {
		keys, values = append(keys, entry[0]), append(values, entry[1])
	}
	keyBlocks, valueBlocks := uniform(keys), uniform(values)
	if e.Op == OpStruct {
		valueBlocks = layouts(values)
		for i, key := range keys {
			keyBlocks[i] = text(fmt.Sprint(key.Literal))
		}
	}
	for i := range keys {
		keyBlocks[i] = row(text(mark(values[i].Optional())), keyBlocks[i], text(": "), valueBlocks[i])
	}
	return keyBlocks
}

// uniform lays out the members of a literal, which must all have one static type.
func uniform(members []*Expr) []block {
	if sharedType(members) != "" || len(members) < 2 {
		return layouts(members)
	}
	return layouts(each(members, func(member *Expr) *Expr {
		if staticType(member) == "dyn" || member.Optional() {
			return member
		}
		return Dyn(member)
	}))
}

func sharedType(members []*Expr) string {
	if len(members) == 0 || slices.ContainsFunc(members[1:], func(e *Expr) bool { return staticType(e) != staticType(members[0]) }) {
		return ""
	}
	return staticType(members[0])
}

// staticType names the type that CEL's checker gives e, or is "" where that is not evident.
func staticType(e *Expr) string {
	switch e.Op {
	case OpStruct:
		return e.Name
	case OpList:
		if element := sharedType(e.Args); element != "" {
			return "list of " + element
		}
	case OpMap:
		var values []*Expr
		for entry := range slices.Chunk(e.Args, 2) {
			values = append(values, entry[1])
		}
		if value := sharedType(values); value != "" {
			return "map of " + value
		}
	case OpIdent:
		if e.Name == "object" || e.Name == "oldObject" {
			return "dyn"
		}
	case OpSelect, OpIndex:
		if staticType(e.Args[0]) == "dyn" && !e.Optional() {
			return "dyn"
		}
	case OpOrValue:
		// Whichever type an engine gives these, it gives them all the same.
		if e.Args[1].Op == OpLiteral && staticType(e.Args[0].Value()) == "dyn" {
			return "field or " + staticType(e.Args[1])
		}
	case OpBinary:
		if precedenceOf(e) == relation {
			return schema.Boolean.String()
		}
		return sharedType(e.Args)
	case OpLiteral, OpPresent, OpNot, OpAnd, OpOr, OpCall, OpLoop:
		if e.IsCall("dyn") {
			return "dyn"
		}
		if form := e.evidentForm(); form >= schema.String {
			return form.String()
		}
	}
	return ""
}

func literal(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		return quote(value)
	case float64:
		number := strconv.FormatFloat(value, 'g', -1, 64)
		if !strings.ContainsAny(number, ".e") {
			number += ".0"
		}
		return number
	}
	return fmt.Sprint(value)
}

func quote(value string) string {
	printable := !strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) })
	quoted := strconv.Quote(value)
	switch {
	case strings.Contains(value, "'"):
		return quoted
	case printable && strings.Contains(value, `\`) && !strings.HasSuffix(value, `\`):
		return "r'" + value + "'"
	}
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'"
}
