package plan

import (
	"crypto/sha256"
	"fmt"

	"sanmon.dev/sanmon/internal/lang/rego/builtin"
	"sanmon.dev/sanmon/internal/lang/rego/value"
)

// Signature describes a rule apart from its template.
type Signature struct {
	// Digest is equal for rules that compute the same in the same way.
	Digest [sha256.Size]byte
	// Size counts the expressions, with those of the rules that it applies.
	Size int
	// OfReview says that the rule depends on nothing but the review and its arguments.
	OfReview bool
}

// largestSize keeps a size from overflowing, as it can double with each rule.
const largestSize = 1 << 20

// Signature returns the signature of a finished rule.
func (r *Rule) Signature() *Signature {
	if r.signature == nil {
		s := &signer{Signature: Signature{OfReview: true}, numbers: map[int]int{}}
		s.exprs(r.Params...)
		s.exprs(r.Value)
		s.Digest, s.Size = sha256.Sum256(s.text), min(s.Size, largestSize)
		r.signature = new(s.Signature)
	}
	return r.signature
}

// signer spells a rule out.
type signer struct {
	Signature
	text []byte
	// numbers renames slots in the order in which they appear.
	numbers map[int]int
}

func (s *signer) write(format string, args ...any) { s.text = fmt.Appendf(s.text, format, args...) }

func (s *signer) exprs(exprs ...*Expr) {
	s.write("(")
	for _, e := range exprs {
		if e != nil {
			s.expr(e)
		}
		s.write(",")
	}
	s.write(")")
}

func (s *signer) expr(e *Expr) {
	s.Size++
	s.write("%d:", e.Op)
	switch e.Op {
	case Constant:
		// In a list, a string is quoted.
		s.write("%q", value.AppendText(nil, []any{e.Value}))
	case Variable:
		if s.numbers[e.Slot] == 0 {
			s.numbers[e.Slot] = len(s.numbers) + 1
		}
		s.write("%d", s.numbers[e.Slot])
	case Input, Parameters, Inventory:
		s.OfReview = false
	case Call:
		s.write("%q", e.Name)
		s.OfReview = s.OfReview && !builtin.Volatile(e.Name)
	case Apply:
		applied := e.Rule.Signature()
		s.write("%x", applied.Digest)
		s.Size, s.OfReview = s.Size+applied.Size, s.OfReview && applied.OfReview
	default:
	}
	s.exprs(e.Args...)
	for _, clause := range e.Clauses {
		s.write("%d", clause.Role)
		s.body(clause.Body)
		s.exprs(clause.Heads...)
	}
}

func (s *signer) body(body Body) {
	s.write("{")
	for _, step := range body {
		s.write("%d", step.Action)
		s.exprs(step.Expr, step.Key, step.Value, step.Only)
		s.body(step.Body)
	}
	s.write("}")
}
