package rego

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/convert/form"
)

// validations returns the checks for some violations, whose values are their messages.
func validations(violations []solution) []form.Validation {
	return transform(groupBy(sharingFilters(mergeLoops(0, violations, "")), sameMessage), func(group []solution) form.Validation {
		p, message := group[0].path, messageOf(group[0])
		check := form.Validation{Message: outline(message)}
		if strings.Trim(check.Message, ". ") == "" {
			check.Message = ""
		}
		if !p.binds(message) {
			check.Allow, check.MessageExpression = expr.Not(reachable(0, group)), message
			return check
		}
		i := p.firstLoop()
		loop := p[i]
		offends := walkable(transform(group, func(s solution) path { return s.path[i+1:].substituted(s.path[i].variable, loop.variable) })...)
		offenders := expr.Named(subject(check.Message), expr.Bind("filter", loop.over, loop.variable, offends))
		check.Allow = expr.Implies(walkable(p[:i]), expr.Eq(expr.Size(offenders), expr.Lit(0)))
		check.MessageExpression = joinedMessages(offenders, p[i:], message)
		return check
	})
}

// withPlainName drops the fallback of the object's name from a message, which may fail without harm.
func withPlainName(message *expr.Expr) *expr.Expr {
	return expr.Rewrite(message, func(e *expr.Expr) *expr.Expr {
		if e.Op == expr.OpOrValue && isOwnName(e.Args[0]) {
			return e.Args[0].Value()
		}
		return nil
	})
}

func messageOf(violation solution) *expr.Expr { return asTerm(violation.value).e }

// sameMessage reports whether two violations say the same, of the request or of the elements of one list.
func sameMessage(a, b solution) bool {
	if !a.path.binds(messageOf(a)) {
		return identical(a.value, b.value)
	}
	i := a.path.firstLoop()
	return i == b.path.firstLoop() && slices.EqualFunc(a.path[:i], b.path[:i], (*step).same) && expr.Equal(a.path[i].over, b.path[i].over) &&
		!a.path[i+1:].binds(messageOf(a)) && expr.Equal(messageOf(a), replaced(messageOf(b), b.path[i].variable, a.path[i].variable))
}

// sharingFilters names a list without its exempt elements, where several violations begin by passing over those.
func sharingFilters(violations []solution) []solution {
	filters := transform(violations, func(s solution) *expr.Expr {
		i := s.path.firstLoop()
		if i < 0 || i+1 == len(s.path) || s.path[i].shared != nil || !s.path[i+1].isWorthSharing() {
			return nil
		}
		return expr.Bind("filter", s.path[i].over, s.path[i].variable, s.path[i+1].test)
	})
	shared := slices.Clone(violations)
	for n, filter := range filters {
		isSame := func(other *expr.Expr) bool { return other != nil && expr.Equal(filter, other) }
		if filter != nil && (slices.ContainsFunc(filters[:n], isSame) || slices.ContainsFunc(filters[n+1:], isSame)) {
			p := violations[n].path
			i := p.firstLoop()
			loop := *p[i]
			loop.over = expr.Named("relevant_"+cmp.Or(lastName(loop.over), "items"), filter)
			shared[n].path = p[:i].then(&loop).then(p[i+2:]...)
		}
	}
	return shared
}

func (s *step) isWorthSharing() bool { return s.test != nil && !s.leaning && weight(s.test) >= heavy }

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
		return messageOn(p[1:].substituted(loop.variable, loop.shared), replaced(message, loop.variable, loop.shared))
	}
	return joinedMessages(expr.Bind("filter", p[0].over, p[0].variable, walkable(p[1:])), p, message)
}

// outline returns the constant parts of a message, for when its expression fails.
func outline(message *expr.Expr) string {
	if message.Op == expr.OpIf || message.Op == expr.OpOrValue {
		return slices.MaxFunc(transform(message.Args[1:], outline), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	}
	return fixedParts(message)
}

func fixedParts(message *expr.Expr) string {
	if message.Op == expr.OpBinary {
		return fixedParts(message.Args[0]) + fixedParts(message.Args[1])
	}
	if fixed, ok := message.Literal.(string); ok {
		return fixed
	}
	return "..."
}

// subject names what a check finds by the first words of its message.
func subject(message string) string {
	const maxWords = 7
	clause, _, _ := strings.Cut(strings.NewReplacer("...", " ", "'s ", " ", ", ", ":", ". ", ":").Replace(message), ":")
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
