package template

import (
	"errors"
	"strings"
)

const opening = "(("

// split cuts text at its placeholders. There is one more literal than expressions: they alternate.
func split(text string) (literals, expressions []string, err error) {
	literal := ""
	for {
		before, after, found := strings.Cut(text, opening)
		if !found {
			return append(literals, literal+text), expressions, nil
		}
		if unescaped, escaped := strings.CutSuffix(before, `\`); escaped {
			literal, text = literal+unescaped+opening, after
			continue
		}
		end, err := closing(after)
		if err != nil {
			return nil, nil, err
		}
		expression := strings.TrimSpace(after[:end])
		if expression == "" {
			return nil, nil, errors.New("empty placeholder")
		}
		literals, expressions = append(literals, literal+before), append(expressions, expression)
		literal, text = "", after[end+len("))"):]
	}
}

// closing finds the )) that ends an expression, past its own parentheses and strings.
func closing(text string) (int, error) {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"', c == '\'':
			quote = c
		case c == '(':
			depth++
		case c != ')':
		case depth > 0:
			depth--
		case strings.HasPrefix(text[i:], "))"):
			return i, nil
		default:
			return 0, errors.New("unbalanced parenthesis in placeholder")
		}
	}
	return 0, errors.New("unterminated placeholder: missing closing '))'")
}
