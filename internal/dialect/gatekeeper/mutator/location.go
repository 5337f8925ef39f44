package mutator

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// step is one move along a location: into an object's field, or into those elements
// of a list whose field has a value.
type step struct {
	field  string
	inList bool
	// value is a string or an int64. In a list, nil selects every element.
	value any
}

// location is a parsed path such as spec.containers[name: *].image.
type location []step

func (l location) last() step { return l[len(l)-1] }

const (
	digits      = "0123456789"
	nameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" + digits
)

// parseLocation reads
//
//	location = part {"." part}
//	part     = name ["[" name ":" ("*" | integer | name) "]"]
//
// A name is quoted if it starts with a digit or holds more than letters, digits, _ and -.
func parseLocation(text string) (location, error) {
	p := &locationParser{rest: text}
	var steps location
	for more := true; more && p.err == nil; more = p.accept(".") {
		steps = append(steps, step{field: p.name()})
		if p.accept("[") {
			steps = append(steps, p.selector())
		}
	}
	if p.skipSpace(); p.rest != "" {
		p.fail(`expected "." or the end`)
	}
	if p.err != nil {
		return nil, fmt.Errorf("invalid location %q: %w", text, p.err)
	}
	return steps, nil
}

type locationParser struct {
	rest string
	err  error
}

func (p *locationParser) selector() step {
	selector := step{field: p.name(), inList: true}
	p.expect(":")
	if !p.accept("*") {
		selector.value = p.key()
	}
	p.expect("]")
	return selector
}

func (p *locationParser) key() any {
	number := p.take(digits)
	if number == "" {
		return p.name()
	}
	value, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		p.fail("the number is too large")
	}
	return value
}

func (p *locationParser) name() string {
	p.skipSpace()
	switch {
	case p.rest == "", strings.IndexByte(digits, p.rest[0]) >= 0:
	case p.rest[0] == '"', p.rest[0] == '\'':
		return p.quoted()
	default:
		if name := p.take(nameLetters); name != "" {
			return name
		}
	}
	p.fail("expected a name")
	return ""
}

func (p *locationParser) quoted() string {
	var name strings.Builder
	for i := 1; i < len(p.rest); i++ {
		if p.rest[i] == p.rest[0] {
			p.rest = p.rest[i+1:]
			return name.String()
		}
		if p.rest[i] == '\\' && i+1 < len(p.rest) {
			i++
		}
		name.WriteByte(p.rest[i])
	}
	p.fail("the quote is never closed")
	return ""
}

func (p *locationParser) take(letters string) string {
	rest := strings.TrimLeft(p.rest, letters)
	taken := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return taken
}

func (p *locationParser) skipSpace() { p.take(" \t\r\n") }

func (p *locationParser) accept(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *locationParser) expect(token string) {
	if !p.accept(token) {
		p.fail("expected " + strconv.Quote(token))
	}
}

func (p *locationParser) fail(problem string) {
	switch {
	case p.err != nil:
	case p.rest == "":
		p.err = errors.New(problem + " at the end")
	default:
		p.err = fmt.Errorf("%s at %q", problem, p.rest)
	}
}

// Fields returns the keys along a location, with the field by which each list is searched as a path of its own.
func Fields(written string) (paths []doc.Path) {
	steps, _ := parseLocation(written)
	var path doc.Path
	for _, step := range steps {
		if step.inList {
			paths = append(paths, path.Child(step.field))
		} else {
			path = path.Child(step.field)
		}
	}
	return append(paths, path)
}
