package rego

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
)

// validations returns a check for each violation, whose value is its message.
func validations(violations []solution) []form.Validation {
	violations = mergeLoops(0, violations, "")
	sameMessage := func(a, b solution) bool { return !dependsOn(a.value, a.path) && identical(a.value, b.value) }
	return transform(groupBy(violations, sameMessage), func(group []solution) form.Validation {
		p, message := group[0].path, group[0].value.(*term).e
		check := form.Validation{Message: outline(message)}
		if !p.binds(message) {
			check.Allow, check.MessageExpression = expr.Not(reachable(0, group)), message
			return check
		}
		i := p.firstLoop()
		loop := p[i]
		offenders := expr.Named(subject(check.Message), expr.Bind("filter", loop.over, loop.variable, walkable(p[i+1:])))
		check.Allow = expr.Implies(walkable(p[:i]), expr.Eq(expr.Size(offenders), expr.Lit(0)))
		check.MessageExpression = joinedMessages(offenders, p[i:], message)
		return check
	})
}

// joinedMessages returns the messages of the elements that have passed p, which begins with their loop.
func joinedMessages(elements *expr.Expr, p path, message *expr.Expr) *expr.Expr {
	return expr.Bind("map", elements, p[0].variable, messageOn(p[1:], message)).Call("join", expr.Lit("; "))
}

// messageOn returns the messages at the end of a path that is known to be walkable.
func messageOn(p path, message *expr.Expr) *expr.Expr {
	if !p.binds(message) {
		return message
	}
	p = p[p.firstLoop():]
	if loop := p[0]; loop.shared != nil {
		rest := transform(p[1:], func(s *step) *step { return s.substituted(loop.variable, loop.shared) })
		return messageOn(rest, replaced(message, loop.variable, loop.shared))
	}
	return joinedMessages(expr.Bind("filter", p[0].over, p[0].variable, walkable(p[1:])), p, message)
}

// outline returns the constant parts of a message, for when its expression fails.
func outline(message *expr.Expr) string {
	switch {
	case message.Op == expr.OpBinary:
		return outline(message.Args[0]) + outline(message.Args[1])
	case message.Op == expr.OpIf, message.Op == expr.OpOrValue:
		return slices.MaxFunc(transform(message.Args[1:], outline), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	}
	if fixed, ok := message.Literal.(string); ok {
		return fixed
	}
	return "..."
}

// subject names what a check finds by the first words of its message.
func subject(message string) string {
	const maxWords = 7
	clause, _, _ := strings.Cut(strings.NewReplacer("...", " ", ", ", ":", ". ", ":").Replace(message), ":")
	words := strings.FieldsFunc(clause, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) })
	words = slices.DeleteFunc(words, func(word string) bool {
		return slices.Contains([]string{"a", "an", "the", "is", "are", "to", "of"}, strings.ToLower(word))
	})
	if len(words) == 0 {
		return "offenders"
	}
	if first := words[0]; first == strings.ToUpper(first) {
		words[0] = strings.ToLower(first)
	}
	name := strings.Join(words[:min(len(words), maxWords)], " ")
	return strings.ToLower(name[:1]) + name[1:]
}
