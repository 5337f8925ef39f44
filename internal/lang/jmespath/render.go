package jmespath

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	syntax "github.com/kyverno/go-jmespath"
)

// Operator spells a comparison's operator, whose constants the parser keeps private.
func Operator(node syntax.ASTNode) string {
	return map[string]string{"tEQ": "==", "tNE": "!=", "tLT": "<", "tLTE": "<=", "tGT": ">", "tGTE": ">="}[fmt.Sprint(node.Value)]
}

// render writes a node for people to read. The parser keeps no positions to quote from.
func render(node syntax.ASTNode) string {
	parts := make([]string, len(node.Children))
	for i, child := range node.Children {
		parts[i] = render(child)
		if strength(child) < strength(node) && !enclosed(node, i) {
			parts[i] = "(" + parts[i] + ")"
		}
	}
	switch node.NodeType {
	case syntax.ASTField:
		return renderKey(node)
	case syntax.ASTCurrentNode:
		return "@"
	case syntax.ASTLiteral:
		if text, ok := node.Value.(string); ok {
			return "'" + strings.ReplaceAll(text, "'", `\'`) + "'"
		}
		encoded, _ := json.Marshal(node.Value)
		return "`" + string(encoded) + "`"
	case syntax.ASTSubexpression:
		return parts[0] + "." + parts[1]
	case syntax.ASTIndex:
		return fmt.Sprintf("[%d]", node.Value)
	case syntax.ASTSlice:
		return renderSlice(node)
	case syntax.ASTFlatten:
		return parts[0] + "[]"
	case syntax.ASTProjection:
		if left := node.Children[0]; left.NodeType != syntax.ASTFlatten && !isSlice(left) {
			parts[0] += "[*]"
		}
		return parts[0] + projected(parts[1])
	case syntax.ASTFilterProjection:
		return parts[0] + "[?" + parts[2] + "]" + projected(parts[1])
	case syntax.ASTValueProjection:
		return strings.TrimPrefix(parts[0]+".*", ".") + projected(parts[1])
	case syntax.ASTMultiSelectList:
		return "[" + strings.Join(parts, ", ") + "]"
	case syntax.ASTMultiSelectHash:
		return "{" + strings.Join(parts, ", ") + "}"
	case syntax.ASTKeyValPair:
		return renderKey(node) + ": " + parts[0]
	case syntax.ASTFunctionExpression:
		return fmt.Sprintf("%v(%s)", node.Value, strings.Join(parts, ", "))
	case syntax.ASTExpRef:
		return "&" + parts[0]
	case syntax.ASTNotExpression:
		return "!" + parts[0]
	case syntax.ASTComparator:
		return strings.Join(parts, " "+Operator(node)+" ")
	case syntax.ASTAndExpression:
		return strings.Join(parts, " && ")
	case syntax.ASTOrExpression:
		return strings.Join(parts, " || ")
	case syntax.ASTPipe:
		return strings.Join(parts, " | ")
	default:
		return strings.Join(parts, "")
	}
}

func strength(node syntax.ASTNode) int {
	switch node.NodeType {
	case syntax.ASTPipe:
		return 1
	case syntax.ASTOrExpression:
		return 2
	case syntax.ASTAndExpression:
		return 3
	case syntax.ASTComparator:
		return 4
	default:
		return 5
	}
}

// enclosed reports whether brackets already set a child apart.
func enclosed(parent syntax.ASTNode, child int) bool {
	switch parent.NodeType {
	case syntax.ASTFunctionExpression, syntax.ASTMultiSelectList, syntax.ASTKeyValPair, syntax.ASTExpRef:
		return true
	default:
		return parent.NodeType == syntax.ASTFilterProjection && child == 2
	}
}

func isSlice(node syntax.ASTNode) bool {
	return node.NodeType == syntax.ASTIndexExpression && node.Children[1].NodeType == syntax.ASTSlice
}

func projected(text string) string {
	if text == "" || text[0] == '[' {
		return text
	}
	return "." + text
}

func renderKey(node syntax.ASTNode) string {
	key, _ := node.Value.(string)
	if plain, err := Parse(key); err == nil && plain.NodeType == syntax.ASTField && plain.Value == key {
		return key
	}
	return strconv.Quote(key)
}

func renderSlice(node syntax.ASTNode) string {
	bounds, _ := node.Value.([]*int)
	texts := make([]string, len(bounds))
	for i, bound := range bounds {
		if bound != nil {
			texts[i] = strconv.Itoa(*bound)
		}
	}
	return "[" + strings.TrimSuffix(strings.Join(texts, ":"), ":") + "]"
}
