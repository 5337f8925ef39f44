package jmespath

import (
	"fmt"
	"slices"
	"strings"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/growth"
	"sanmon.dev/sanmon/internal/policy"
)

// maxOperators bounds how deeply an expression can nest. The parser recurses, and a full stack ends the process.
const maxOperators = 10_000

var errTooLarge error = fatalError{policy.ErrValueTooLarge}

func checkComplexity(source string) error {
	operators := 0
	var quote byte
	for i := 0; i < len(source) && len(source) > maxOperators; i++ {
		switch c := source[i]; {
		case quote != 0 && c == '\\' && (quote != '\'' || strings.HasPrefix(source[i:], `\'`)):
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'', c == '"', c == '`':
			quote = c
		case strings.IndexByte("([{!&|.*<>=", c) >= 0:
			operators++
		}
	}
	if operators > maxOperators {
		return fmt.Errorf("%w: the expression has more than the limit of %d operators", policy.ErrBudget, maxOperators)
	}
	return nil
}

// allowance is what a loop may still add to its result.
type allowance int

func (a *allowance) spend(value any) error {
	if *a -= allowance(doc.Size(value, int(*a))); *a < 0 {
		return errTooLarge
	}
	return nil
}

// picks reports whether node's value is no larger than the current one. Measuring costs
// about as much as evaluating, so it is left out for these, which are most expressions.
func picks(node syntax.ASTNode) bool {
	switch node.NodeType {
	case syntax.ASTLiteral, syntax.ASTFunctionExpression:
		return false
	case syntax.ASTComparator, syntax.ASTNotExpression:
		return true
	case syntax.ASTFilterProjection:
		return picks(node.Children[0]) && picks(node.Children[1])
	default:
		// A multi-select adds its brackets and keys, however little it picks.
		return node.NodeType != syntax.ASTMultiSelectList && node.NodeType != syntax.ASTMultiSelectHash &&
			!slices.ContainsFunc(node.Children, func(child syntax.ASTNode) bool { return !picks(child) })
	}
}

// measured holds a multi-select to the limit, unless it takes different fields of an object.
// Different variables may hold the same value.
func measured(node syntax.ASTNode, run evaluator) evaluator {
	apart := takesFieldsApart(node.Children)
	return func(env *Env, current any) (any, error) {
		value, err := run(env, current)
		if _, plain := current.(doc.Object); err == nil && (!plain || !apart) && doc.Size(value, policy.MaxValueBytes) > policy.MaxValueBytes {
			return nil, errTooLarge
		}
		return value, err
	}
}

func takesFieldsApart(parts []syntax.ASTNode) bool {
	taken := map[string]bool{}
	for _, part := range parts {
		if part.NodeType == syntax.ASTKeyValPair {
			part = part.Children[0]
		}
		path, ok := FieldPath(part)
		if !ok || taken[path[0]] {
			return false
		}
		taken[path[0]] = true
	}
	return true
}

// limited holds a function to the limit: before it runs if its result can be many times its arguments.
func limited(name string, run body) body {
	predict := predictor(name)
	return func(env *Env, args arguments) (any, error) {
		if predict != nil && predict(args) > policy.MaxValueBytes {
			return nil, errTooLarge
		}
		value, err := run(env, args)
		if text, _ := value.(string); len(text) > policy.MaxValueBytes || name == "parse_yaml" && doc.Size(value, policy.MaxValueBytes) > policy.MaxValueBytes {
			return nil, errTooLarge
		}
		return value, err
	}
}

func predictor(name string) func(arguments) int {
	switch name {
	case "join":
		return func(a arguments) int { return growth.Join(a.list(1), a.text(0)) }
	case "split":
		return func(a arguments) int { return growth.Split(a.text(0), a.text(1)) }
	case "replace", "replace_all":
		return func(a arguments) int { return growth.Replace(a.text(0), a.text(1), a.text(2)) }
	case "regex_replace_all", "regex_replace_all_literal":
		return func(a arguments) int { return growth.ReplaceMatches(a.text(0), a.text(1), a.text(2)) }
	case "merge":
		return func(a arguments) int { return doc.Size(a[0], policy.MaxValueBytes) }
	default:
		return nil
	}
}
