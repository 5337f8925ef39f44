package fast

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/growth"
)

// operands are the arguments of a call, the receiver first.
type operands [3]any

// shortcut does a common call on our own values, and charges for it. If the
// arguments are not the usual ones it does neither, and cel-go's binding is called.
type shortcut func(*Machine, operands) (result any, ok bool)

func (c *compiler) shortcut(e ast.Expr, args []ast.Expr) shortcut {
	name := e.AsCall().FunctionName()
	if name == overloads.Matches || name == "find" || name == "findAll" {
		return c.regexShortcut(name, args)
	}
	if found := operatorShortcut(name); found != nil {
		return found
	}
	for _, overload := range c.checked.GetOverloadIDs(e.ID()) {
		if found := overloadShortcut(overload); found != nil {
			return found
		}
	}
	return nil
}

// operatorShortcut covers the functions that have one binding for all their overloads.
func operatorShortcut(name string) shortcut {
	switch name {
	case operators.Less:
		return comparison(-1, -1)
	case operators.LessEquals:
		return comparison(-1, 0)
	case operators.Greater:
		return comparison(1, 1)
	case operators.GreaterEquals:
		return comparison(0, 1)
	case overloads.Size:
		return size
	}
	return nil
}

func overloadShortcut(overload string) shortcut {
	switch overload {
	case overloads.StartsWithString:
		return affix(strings.HasPrefix)
	case overloads.EndsWithString:
		return affix(strings.HasSuffix)
	case overloads.ContainsString:
		return contains
	case overloads.StringToString:
		return identity[string]
	case overloads.IntToInt:
		return identity[int64]
	case overloads.ToDyn:
		return func(m *Machine, args operands) (any, bool) { m.cost++; return args[0], true }
	case "optional_hasValue":
		return hasValue
	case "optional_value":
		return valueOf
	case "string_lower_ascii":
		return lowerASCII
	case "string_replace_string_string":
		return replace
	case "string_split_string":
		return split
	case "list_join_string":
		return joinWith
	}
	return nil
}

// comparison holds if comparing gives an order from low to high.
func comparison(low, high int) shortcut {
	return func(m *Machine, args operands) (any, bool) {
		x, ok := args[0].(int64)
		y, alike := args[1].(int64)
		if !ok || !alike {
			return nil, false
		}
		m.cost++
		order := cmp.Compare(x, y)
		return low <= order && order <= high, true
	}
}

func size(m *Machine, args operands) (any, bool) {
	var length int
	switch value := args[0].(type) {
	case []any:
		length = len(value)
	case doc.Object:
		length = len(value)
	case string:
		length = utf8.RuneCountInString(value)
	default:
		return nil, false
	}
	m.cost++
	return int64(length), true
}

func twoTexts(args operands) (first, second string, ok bool) {
	first, ok = args[0].(string)
	second, alike := args[1].(string)
	return first, second, ok && alike
}

func affix(has func(text, part string) bool) shortcut {
	return func(m *Machine, args operands) (any, bool) {
		text, part, ok := twoTexts(args)
		if !ok {
			return nil, false
		}
		m.cost += scanCost(uint64(len(part)))
		return has(text, part), true
	}
}

func contains(m *Machine, args operands) (any, bool) {
	text, part, ok := twoTexts(args)
	if !ok {
		return nil, false
	}
	m.cost += scanCost(uint64(len(text))) * scanCost(uint64(len(part)))
	return strings.Contains(text, part), true
}

func identity[T any](m *Machine, args operands) (any, bool) {
	if _, ok := args[0].(T); !ok {
		return nil, false
	}
	m.cost++
	return args[0], true
}

func hasValue(m *Machine, args operands) (any, bool) {
	_, state := unwrap(args[0])
	if state == plain {
		return nil, false
	}
	m.cost++
	return state == present, true
}

func valueOf(m *Machine, args operands) (any, bool) {
	value, state := unwrap(args[0])
	if state != present {
		return nil, false
	}
	m.cost++
	return value, true
}

func lowerASCII(m *Machine, args operands) (any, bool) {
	text, ok := args[0].(string)
	if !ok || strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return nil, false
	}
	m.cost += scanCost(uint64(len(text)))
	if lower := strings.ToLower(text); lower != text {
		m.makes(len(lower))
		return lower, true
	}
	return args[0], true
}

func replace(m *Machine, args operands) (any, bool) {
	text, old, ok := twoTexts(args)
	replacement, alike := args[2].(string)
	if !ok || !alike {
		return nil, false
	}
	if m.cost += scanCost(2 * uint64(len(text))); !m.makes(growth.Replace(text, old, replacement)) {
		return Failure{}, true
	}
	return strings.ReplaceAll(text, old, replacement), true
}

func split(m *Machine, args operands) (any, bool) {
	text, separator, ok := twoTexts(args)
	if !ok {
		return nil, false
	}
	if m.cost += scanCost(2 * uint64(len(text))); !m.makes(growth.Split(text, separator)) {
		return Failure{}, true
	}
	return doc.List(strings.Split(text, separator)), true
}

func joinWith(m *Machine, args operands) (any, bool) {
	list, ok := args[0].([]any)
	separator, alike := args[1].(string)
	if !ok || !alike || slices.ContainsFunc(list, func(element any) bool { _, ok := element.(string); return !ok }) {
		return nil, false
	}
	var joined any = ""
	if len(list) == 1 {
		joined = list[0]
	} else if len(list) > 1 {
		if !m.makes(growth.Join(list, separator)) {
			return Failure{}, true
		}
		texts := make([]string, 0, 8)
		for _, element := range list {
			text, _ := element.(string)
			texts = append(texts, text)
		}
		joined = strings.Join(texts, separator)
	}
	m.cost += scanCost(2 * sizeOf(joined))
	return joined, true
}
