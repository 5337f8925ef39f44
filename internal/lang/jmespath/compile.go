package jmespath

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	syntax "github.com/kyverno/go-jmespath"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/policy"
)

// evaluator computes a node's value from the current one. With an error the value is nil.
type evaluator func(env *Env, current any) (any, error)

type compiler struct {
	probe   policy.Probe
	effects effects
	// unread is the source after the last big integer that was recovered from it.
	unread string
}

func (c *compiler) compile(node syntax.ASTNode) evaluator {
	if path, ok := FieldPath(node); ok {
		return walk(path)
	}
	switch node.NodeType {
	case syntax.ASTIdentity, syntax.ASTCurrentNode:
		return func(_ *Env, current any) (any, error) { return force(current) }
	case syntax.ASTLiteral:
		value := c.literal(node.Value)
		return func(*Env, any) (any, error) { return value, nil }
	case syntax.ASTSubexpression, syntax.ASTIndexExpression:
		return chain(c.compile(node.Children[0]), c.compile(node.Children[1]))
	case syntax.ASTPipe:
		return chain(c.orNull(node.Children[0]), c.orNull(node.Children[1]))
	case syntax.ASTIndex:
		position, _ := node.Value.(int)
		return index(position)
	case syntax.ASTSlice:
		bounds, _ := node.Value.([]*int)
		return slice(bounds[0], bounds[1], bounds[2])
	case syntax.ASTFlatten:
		return flatten(c.compile(node.Children[0]))
	case syntax.ASTProjection:
		return c.projection(node)
	case syntax.ASTFilterProjection:
		list := swallowErrors(c.compile(node.Children[0]))
		keep := c.branch(node.Children[2], c.orNull(node.Children[2]))
		return project(list, keep, c.orNull(node.Children[1]), picks(node.Children[1]))
	case syntax.ASTValueProjection:
		return project(objectValues(c.compile(node.Children[0])), nil, c.orNull(node.Children[1]), picks(node.Children[1]))
	case syntax.ASTMultiSelectList:
		return measured(node, selectList(c.eachOrNull(node.Children)))
	case syntax.ASTMultiSelectHash:
		keys := make([]string, len(node.Children))
		for i, pair := range node.Children {
			keys[i], _ = pair.Value.(string)
		}
		return measured(node, selectObject(keys, c.eachOrNull(node.Children)))
	case syntax.ASTKeyValPair:
		return c.compile(node.Children[0])
	case syntax.ASTComparator:
		return c.observed(node, comparison(Operator(node), c.orNull(node.Children[0]), c.orNull(node.Children[1])))
	case syntax.ASTOrExpression:
		left, right := node.Children[0], node.Children[1]
		return shortCircuit(true, c.branch(left, c.orNull(left)), c.branch(right, c.orNull(right)))
	case syntax.ASTAndExpression:
		left, right := node.Children[0], node.Children[1]
		return shortCircuit(false, c.branch(left, c.orNull(left)), c.branch(right, c.compile(right)))
	case syntax.ASTNotExpression:
		return chain(c.orNull(node.Children[0]), func(_ *Env, value any) (any, error) { return !truthy(value), nil })
	case syntax.ASTFunctionExpression:
		return c.call(node)
	case syntax.ASTExpRef:
		return failing(errors.New("an expression reference can only be the argument of a function"))
	default:
		return failing(fmt.Errorf("Unknown AST node: %s", node.NodeType))
	}
}

// orNull compiles a node in a place where a missing key reads as null.
func (c *compiler) orNull(node syntax.ASTNode) evaluator {
	run := c.compile(node)
	switch node.NodeType {
	case syntax.ASTField, syntax.ASTSubexpression, syntax.ASTIndexExpression, syntax.ASTAndExpression, syntax.ASTKeyValPair:
		return func(env *Env, current any) (any, error) {
			value, err := run(env, current)
			if IsNotFound(err) {
				return nil, nil
			}
			return value, err
		}
	default:
		// No other node lets a missing key through.
		return run
	}
}

func (c *compiler) eachOrNull(nodes []syntax.ASTNode) []evaluator {
	compiled := make([]evaluator, len(nodes))
	for i, node := range nodes {
		compiled[i] = c.orNull(node)
	}
	return compiled
}

func (c *compiler) projection(node syntax.ASTNode) evaluator {
	list := c.orNull(node.Children[0])
	if node.Children[1].NodeType == syntax.ASTIdentity {
		return chain(list, withoutNulls)
	}
	return project(list, nil, c.orNull(node.Children[1]), picks(node.Children[1]))
}

// branch reports a condition to the probe, unless the node does so itself.
func (c *compiler) branch(node syntax.ASTNode, run evaluator) evaluator {
	switch node.NodeType {
	case syntax.ASTComparator, syntax.ASTAndExpression, syntax.ASTOrExpression, syntax.ASTLiteral:
		return run
	default:
		return c.observed(node, run)
	}
}

func (c *compiler) observed(node syntax.ASTNode, run evaluator) evaluator {
	if c.probe == nil {
		return run
	}
	decided := c.probe(render(node))
	return func(env *Env, current any) (any, error) {
		value, err := run(env, current)
		if err == nil {
			decided(truthy(value))
		}
		return value, err
	}
}

// Literal returns the value of a literal as a document tree, for those who translate an expression.
func Literal(node syntax.ASTNode) any { return wholeNumbers(node.Value) }

// literal turns the parser's whole floats into integers. The parser rounds an
// integer beyond 2^53, so that one is read again from the source.
func (c *compiler) literal(value any) any {
	if rounded, ok := value.(float64); ok && math.Abs(rounded) >= maxExactFloat {
		for rest, more := c.unread, true; more; {
			var text string
			text, rest, more = strings.Cut(rest, "`")
			if exact, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && float64(exact) == rounded {
				c.unread = rest
				return exact
			}
		}
	}
	return wholeNumbers(value)
}

// FieldPath recognises a.b.c, which is most of what policies ask.
func FieldPath(node syntax.ASTNode) (doc.Path, bool) {
	switch node.NodeType {
	case syntax.ASTField:
		key, _ := node.Value.(string)
		return doc.Path{key}, true
	case syntax.ASTSubexpression:
		if right, ok := FieldPath(node.Children[1]); ok {
			if left, ok := FieldPath(node.Children[0]); ok {
				return append(left, right...), true
			}
		}
	}
	return nil, false
}

func failing(err error) evaluator {
	return func(*Env, any) (any, error) { return nil, err }
}
