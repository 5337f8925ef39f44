package rego

import (
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

func (c *invocation) patterned() value {
	switch c.name {
	case ast.RegexMatch.Name, ast.RegexMatchDeprecated.Name:
		if pattern, ok := literal[string](c.args[0]); !ok {
			c.noteComputedPattern()
		} else if _, err := regexp.Compile(pattern); err != nil {
			return c.undefined()
		}
		return boolean(c.text(1).Call("matches", c.text(0)))
	case ast.RegexFind.Name:
		pattern := c.constantText(0)
		if _, err := regexp.Compile(pattern); err != nil {
			return c.undefined()
		}
		return listOf(c.text(1).Call("findAll", expr.Lit(pattern), c.whole(2)), &schema.Node{Form: schema.String})
	case ast.GlobMatch.Name:
		return boolean(c.text(2).Call("matches", expr.Lit(c.globPattern())))
	}
	return nil
}

// globPattern returns the regular expression of a constant glob.
func (c *invocation) globPattern() string {
	glob, character := c.constantText(0), c.globCharacter()
	if strings.ContainsAny(glob, `[]\`) || strings.Count(glob, "{") != strings.Count(glob, "}") {
		c.refuse("a glob with character classes or escapes")
	}
	pattern, depth := "", 0
	for _, token := range regexp.MustCompile(`(?s)\*\*|.`).FindAllString(glob, -1) {
		switch {
		case token == "**":
			pattern += ".*"
		case token == "*":
			pattern += character + "*"
		case token == "?":
			pattern += character
		case token == "{":
			pattern, depth = pattern+"(", depth+1
		case token == "}" && depth > 0:
			pattern, depth = pattern+")", depth-1
		case token == "," && depth > 0:
			pattern += "|"
		default:
			pattern += regexp.QuoteMeta(token)
		}
	}
	return "(?s)^" + pattern + "$"
}

// globCharacter returns the pattern of a character that is no delimiter.
func (c *invocation) globCharacter() string {
	if c.args[1].possible() == nullKind {
		return "."
	}
	delimiters, ok := c.args[1].(*composite)
	if !ok || toAST(delimiters) == nil {
		c.refuse("%s with computed delimiters", c.name)
	}
	if len(delimiters.items) == 0 {
		return expr.NoneOf(".")
	}
	return expr.NoneOf(strings.Join(transform(delimiters.items, func(item value) string {
		delimiter, _ := literal[string](item)
		return delimiter
	}), ""))
}
