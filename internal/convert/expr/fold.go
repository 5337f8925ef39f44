package expr

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

// fold evaluates an operator or a common function whose operands are constants.
func fold(e *Expr) *Expr {
	if e.Op != OpBinary && e.Op != OpCall && e.Op != OpMethod {
		return e
	}
	if e.IsCall("string") && len(e.Args) == 1 && e.Args[0].Form() == schema.String {
		return e.Args[0]
	}
	if list := e.Args; e.Name == "flatten" && list[0].IsLoop("map") && list[0].Args[len(list[0].Args)-1].Is([]any{}) {
		return List()
	}
	constant, _ := List(e.Args...).Constant()
	var result any
	switch operands, _ := constant.([]any); len(operands) {
	case 1:
		result = foldUnary(e.Name, operands[0])
	case 2:
		result = foldBinary(e.Name, operands[0], operands[1])
	}
	if result == nil {
		return e
	}
	return Lit(result)
}

func foldUnary(function string, operand any) any {
	if number, ok := operand.(int64); ok && function == "string" {
		return strconv.FormatInt(number, 10)
	}
	if function != "size" {
		return nil
	}
	switch operand := operand.(type) {
	case string:
		return utf8.RuneCountInString(operand)
	case []any:
		return len(operand)
	case doc.Object:
		return len(operand)
	}
	return nil
}

func foldBinary(operator string, a, b any) any {
	if operator == "==" || operator == "!=" {
		return doc.Equal(a, b) == (operator == "==")
	}
	switch b := b.(type) {
	case []any:
		if operator == "in" {
			return slices.ContainsFunc(b, func(element any) bool { return doc.Equal(a, element) })
		}
	case int64:
		if a, ok := a.(int64); ok {
			return foldOrder(operator, cmp.Compare(a, b))
		}
	case string:
		if a, ok := a.(string); ok {
			return foldText(operator, a, b)
		}
	}
	return nil
}

func foldText(operator, a, b string) any {
	switch operator {
	case "+":
		return a + b
	case "startsWith":
		return strings.HasPrefix(a, b)
	case "endsWith":
		return strings.HasSuffix(a, b)
	case "contains":
		return strings.Contains(a, b)
	case "matches":
		if matched, err := regexp.MatchString(b, a); err == nil {
			return matched
		}
	}
	return foldOrder(operator, strings.Compare(a, b))
}

func foldOrder(operator string, order int) any {
	return map[string]any{"<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0}[operator]
}

// evidentForm is the form that e has whatever its operands are.
func (e *Expr) evidentForm() schema.Form {
	switch e.Op {
	case OpLiteral:
		switch e.Literal.(type) {
		case string:
			return schema.String
		case int64:
			return schema.Integer
		case float64:
			return schema.Number
		case bool:
			return schema.Boolean
		}
	case OpPresent, OpNot, OpAnd, OpOr:
		return schema.Boolean
	case OpList, OpListAll:
		return schema.List
	case OpMap:
		return schema.Map
	case OpNamed, OpNeeding:
		return e.Args[0].Form()
	case OpIf:
		if form := e.Args[1].Form(); form == e.Args[2].Form() {
			return form
		}
	case OpBinary:
		if precedenceOf(e) == relation {
			return schema.Boolean
		}
		if form := cmp.Or(e.Args[0].Form(), e.Args[1].Form()); form <= schema.Number {
			return form
		}
	case OpCall, OpMethod, OpLoop:
		return resultForm(e.Name)
	}
	return schema.Any
}

func resultForm(function string) schema.Form {
	switch function {
	case "all", "exists", "exists_one", "startsWith", "endsWith", "contains", "matches", "isQuantity", "isLessThan", "isGreaterThan":
		return schema.Boolean
	case "filter", "map", "split", "flatten", "distinct", "sort", "findAll":
		return schema.List
	case "size", "int", "indexOf", "compareTo":
		return schema.Integer
	case "string", "join", "format", "lowerAscii", "upperAscii", "replace", "substring", "trim", "find":
		return schema.String
	case "double":
		return schema.Number
	}
	return schema.Any
}
