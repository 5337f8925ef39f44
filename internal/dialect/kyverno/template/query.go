package template

import (
	"errors"
	"fmt"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"sanmon.dev/sanmon/internal/lang/jmespath"
	"sanmon.dev/sanmon/internal/policy"
)

// Scope is the variables that queries see.
type Scope interface {
	// Search evaluates a query on the variables.
	Search(query *Query) (any, error)
	// Deleting reports whether the request is a DELETE, on which {{ }} reads request.oldObject for request.object.
	Deleting() bool
}

// Query is a JMESPath expression. One that does not parse fails when it is evaluated.
type Query struct {
	text    string
	program *jmespath.Program
	err     error
	clause  *policy.Clause
}

func newQuery(text string, probe policy.Probe) *Query {
	query := &Query{text: strings.TrimSpace(text)}
	if query.text == "" {
		query.err = errors.New("invalid query (nil)")
	} else if query.program, query.err = jmespath.CompileWithProbe(query.text, probe); query.err != nil {
		query.err = fmt.Errorf("incorrect query %s: %w", query.text, query.err)
	}
	return query
}

// Eval evaluates the query on root, a tree or a [jmespath.Lazy].
func (q *Query) Eval(env *jmespath.Env, root any) (any, error) {
	if q.err != nil {
		return nil, q.err
	}
	value, err := q.program.Eval(env, root)
	if q.clause != nil {
		q.clause.NoteValue(value, err)
	}
	if err != nil {
		return nil, &queryError{err}
	}
	return value, nil
}

// queryError words its text late, because missing keys are common and often absorbed.
type queryError struct{ cause error }

func (e *queryError) Error() string { return "JMESPath query failed: " + e.cause.Error() }
func (e *queryError) Unwrap() error { return e.cause }

// Mentions reports whether name stands in the text as a word that no dot precedes.
// That, and not evaluation, is what makes Kyverno load a context entry.
func (q *Query) Mentions(name string) bool {
	for from := 0; name != ""; {
		i := strings.Index(q.text[from:], name)
		if i < 0 {
			return false
		}
		start, end := from+i, from+i+len(name)
		if (start == 0 || !isAlphanumeric(q.text[start-1]) && q.text[start-1] != '.') &&
			(end == len(q.text) || !isAlphanumeric(q.text[end]) && q.text[end] != '_') {
			return true
		}
		from = start + 1
	}
	return false
}

func isAlphanumeric(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

const (
	cachedQueries        = 2048
	maxCachedQueryLength = 2048
)

// Cache keeps the queries whose text is known only once variables are substituted.
// It is safe for concurrent use.
type Cache struct {
	queries *lru.Cache[string, *Query]
}

// NewCache returns an empty cache of bounded size.
func NewCache() *Cache {
	queries, _ := lru.New[string, *Query](cachedQueries) // It fails only for a size below 1.
	return &Cache{queries}
}

func (c *Cache) query(text string) *Query {
	if query, ok := c.queries.Get(text); ok {
		return query
	}
	// The text may share the memory of a whole request.
	text = strings.Clone(text)
	query := newQuery(text, nil)
	if len(text) <= maxCachedQueryLength {
		c.queries.Add(text, query)
	}
	return query
}

// Render substitutes the variables of a text that was put together for this request.
func (c *Cache) Render(scope Scope, written string) (any, error) {
	if !HasVariable(written) {
		return Unescape(written), nil
	}
	return (&site{self: "request.object", cache: c}).parse(written, c.query).render(scope)
}

// Expression is a jmesPath field: a query whose text may hold variables.
type Expression struct {
	query *Query
	text  *Template
	cache *Cache
}

// Resolve substitutes the variables, if there are any.
func (e *Expression) Resolve(scope Scope) (*Query, error) {
	if e.query != nil {
		return e.query, nil
	}
	text, err := e.text.RenderText(scope)
	if err != nil {
		return nil, err
	}
	return e.cache.query(text), nil
}
